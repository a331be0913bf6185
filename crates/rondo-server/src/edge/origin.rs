//! What a transport knows of where a message came from.

use std::sync::{Arc, OnceLock};

use rondo_wire::{Response, RpcError};

use super::{Handshake, Session};
use crate::{
    Caller,
    outbox::{Framing, Outbox},
};

#[derive(Clone, Default)]
pub(crate) struct Origin {
    /// The stdio connection, or the HTTP session of an earlier revision.
    pub(crate) session: Option<Arc<Session>>,
    pub(crate) caller: Option<Arc<Caller>>,
    /// Known only where there is a rate limit.
    pub(crate) address: Option<std::net::IpAddr>,
    /// On HTTP it is made only when a call has something to send before its answer.
    pub(crate) outbox: OnceLock<Arc<Outbox>>,
    /// Whether the client takes nothing but the answer.
    pub(crate) answer_only: bool,
    /// Where progress goes, if the call is a task.
    pub(crate) task: Option<crate::tasks::Status>,
    #[cfg(feature = "http")]
    pub(crate) headers: Option<http::HeaderMap>,
}

impl Origin {
    /// The way to the client before the answer, if there is one.
    pub(crate) fn outbox(&self) -> Option<&Arc<Outbox>> {
        (!self.answer_only)
            .then(|| self.outbox.get_or_init(|| Arc::new(Outbox::new(Framing::Events))))
    }

    pub(crate) fn handshake(&self) -> Option<Arc<Handshake>> {
        self.session.as_ref()?.handshake()
    }

    /// Hands a client's response to the call that waits for it, if one does.
    pub(crate) fn deliver(&self, response: Response) {
        if let Some(session) = &self.session {
            session.deliver(response);
        }
    }
}

#[cfg(feature = "http")]
impl Origin {
    pub(crate) fn is_http(&self) -> bool {
        self.headers.is_some()
    }

    /// The one value of a header. A repeated one is an error.
    pub(crate) fn header(&self, name: &str) -> Result<Option<&[u8]>, RpcError> {
        let Some(headers) = &self.headers else { return Ok(None) };
        let sent = headers.get_all(name).iter().map(http::HeaderValue::as_bytes);
        rondo_wire::headers::single(name, sent)
    }
}

#[cfg(not(feature = "http"))]
impl Origin {
    pub(crate) fn is_http(&self) -> bool {
        false
    }

    pub(crate) fn header(&self, _: &str) -> Result<Option<&[u8]>, RpcError> {
        Ok(None)
    }
}
