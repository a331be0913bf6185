//! JSON-RPC batches, which only 2025-03-26 has.

use std::sync::Arc;

use bytes::Bytes;
use rondo_wire::{
    Malformed, Message, Revision, RpcError, encode,
    names::{header, method},
};
use tokio::sync::oneshot;

use super::{Origin, Started, admit::check_named, notice, start};
use crate::{engine::Engine, sync::Counted};

/// The responses to a batch, on their way.
pub(crate) struct Batch {
    coming: Vec<oneshot::Receiver<Vec<u8>>>,
    counted: Counted,
}

impl Batch {
    /// Delivers the array of responses, or no text at all if there are none.
    pub(crate) fn spawn(self, deliver: impl FnOnce(Vec<u8>) + Send + 'static) {
        tokio::spawn(async move {
            let (mut responses, mut array) = (Vec::new(), Vec::new());
            for response in self.coming {
                responses.extend(response.await.ok());
            }
            if !responses.is_empty() {
                encode::array(&mut array, responses, |out, response| out.extend(response));
            }
            deliver(array);
            drop(self.counted);
        });
    }
}

pub(crate) fn start_all(
    engine: &Arc<Engine>,
    messages: Vec<Bytes>,
    origin: &Origin,
) -> Result<Batch, RpcError> {
    let revision = match (origin.header(header::PROTOCOL_VERSION)?, origin.handshake()) {
        (Some(named), _) => Some(check_named(engine, &String::from_utf8_lossy(named))?),
        (None, Some(handshake)) => Some(handshake.revision),
        (None, None) if origin.is_http() => {
            Some(check_named(engine, Revision::ASSUMED_OVER_HTTP.as_str())?)
        }
        (None, None) => None,
    };
    if !revision.is_some_and(Revision::has_batches) {
        return Err(RpcError::invalid_request(
            "Only MCP 2025-03-26 has batches: send each message by itself",
        ));
    }
    // The calls share one way to the client, so it must exist before they do.
    origin.outbox();
    let coming: Vec<_> =
        messages.into_iter().map(|message| start_one(engine, message, origin)).collect();
    Ok(Batch { coming, counted: engine.calls.enter() })
}

/// The sender is dropped for a message that gets no response.
fn start_one(engine: &Arc<Engine>, message: Bytes, origin: &Origin) -> oneshot::Receiver<Vec<u8>> {
    let (sender, receiver) = oneshot::channel();
    let respond = |write: &dyn Fn(&mut Vec<u8>)| {
        let mut response = Vec::new();
        write(&mut response);
        sender.send(response).ok();
    };
    let started = match Message::parse(message) {
        Ok(Message::Request(request))
            if request.params.method() == method::INITIALIZE
                || super::admit::is_stateless(&request.params, None) =>
        {
            Started::Refused(
                request.id,
                RpcError::invalid_request("This request cannot be part of a batch"),
            )
        }
        Ok(Message::Request(request)) => start(engine, request, origin.clone()),
        other => {
            match other {
                Ok(Message::Notification(notification)) => {
                    notice(engine, &notification, origin);
                    #[cfg(feature = "files")]
                    if notification.params.method() == method::ROOTS_CHANGED {
                        let session = origin.session.clone();
                        tokio::spawn(
                            async move { session?.shared.get()?.set_roots(None).await.ok() },
                        );
                    }
                }
                Ok(Message::Response(response)) => origin.deliver(response),
                Err(Malformed { id, error, expects_reply: true }) => {
                    respond(&|out| encode::error(out, id.as_ref(), &error));
                }
                _ => {}
            }
            return receiver;
        }
    };
    match started {
        Started::Refused(id, error) => respond(&|out| encode::error(out, Some(&id), &error)),
        Started::Done(answer) => respond(&|out| answer.write(out)),
        Started::Running(running) => running.spawn(|answer| {
            if let Some(answer) = answer {
                respond(&|out| answer.write(out));
            }
        }),
    }
    receiver
}
