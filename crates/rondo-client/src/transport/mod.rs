//! The ways in which messages travel.

mod child;
mod group;
pub(crate) mod http;
mod pipe;

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    Error, Result, Target,
    connection::{Connection, Context, Session},
    target::Kind,
};

pub(crate) enum Transport {
    Pipe(pipe::Pipe),
    Http(Box<http::Http>),
}

/// Starts the transport. Nothing is sent yet.
pub(crate) fn open(context: &Arc<Context>, target: &Target) -> Result<Session> {
    Ok(Session(match &target.0 {
        Kind::Http(endpoint) => {
            Connection::new(context, Transport::Http(Box::new(http::Http::new(endpoint)?)))
        }
        Kind::Command(command) => child::start(context, command)?,
        Kind::Io(streams) => {
            let used = || Error::Unreachable("these streams were used before".into());
            let (reader, writer) = streams.lock().take().ok_or_else(used)?;
            pipe::start(context, reader, writer)
        }
    }))
}

impl Connection {
    pub(crate) fn http(&self) -> Option<&http::Http> {
        match &self.transport {
            Transport::Http(http) => Some(http),
            Transport::Pipe(_) => None,
        }
    }

    /// Whether each request stands alone, and mirrors parts of itself in headers.
    pub(crate) fn is_modern_http(&self) -> bool {
        self.http().is_some() && self.is_modern()
    }

    /// Whose credentials are in use.
    pub(crate) fn identity(&self) -> u64 {
        self.http().map_or(0, http::Http::identity)
    }

    /// False if an old server has no way to send what belongs to no request.
    pub(crate) fn can_be_notified(&self) -> bool {
        self.http().is_none_or(http::Http::can_listen)
    }
}

/// The waits between attempts to connect, which grow until an attempt lasts.
#[derive(Default)]
pub(crate) struct Backoff {
    delay: Duration,
    last_attempt: Option<Instant>,
}

impl Backoff {
    const SHORTEST: Duration = Duration::from_millis(100);
    const LONGEST: Duration = Duration::from_secs(15);
    const LASTING: Duration = Duration::from_secs(5);

    pub(crate) fn is_new(&self) -> bool {
        self.last_attempt.is_none()
    }

    /// Waits for as long as the server `asked`, if it did.
    pub(crate) async fn wait(&mut self, asked: Option<Duration>) {
        if self.last_attempt.is_some_and(|start| start.elapsed() > Self::LASTING) {
            self.delay = Duration::ZERO;
        }
        self.delay = (self.delay * 2).clamp(Self::SHORTEST, Self::LONGEST);
        tokio::time::sleep(asked.map_or(self.delay, |asked| asked.max(Self::SHORTEST))).await;
        self.last_attempt = Some(Instant::now());
    }
}
