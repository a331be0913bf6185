//! The bodies of requests and responses.

use std::{
    fmt,
    future::poll_fn,
    pin::{Pin, pin},
    sync::{Arc, atomic::AtomicUsize},
    task::{self, Poll, ready},
    time::Duration,
};

use bytes::{Buf, Bytes};
use http::StatusCode;
use http_body::{Body, Frame, SizeHint};
use rondo_wire::names::method;
use tokio::time::{Instant, Sleep};

use super::{arriving::Arriving, response::Refusal};
use crate::{Context, Limits, outbox::Outbox};

/// Reads a whole body, within the limits of size and time.
pub(super) async fn read<B: Body>(
    body: B,
    limits: &Limits,
    held: &AtomicUsize,
) -> Result<Bytes, Refusal> {
    let limit = limits.message_bytes;
    let too_large = || {
        Refusal::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("The message is larger than the limit of {limit} bytes"),
        )
    };
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if declared > limit {
        return Err(too_large());
    }
    let (mut body, mut whole, mut deadline) =
        (pin!(body), Arriving::new(held, declared, limits), None);
    poll_fn(|task| {
        while let Poll::Ready(frame) = body.as_mut().poll_frame(task) {
            let Some(frame) = frame else {
                return Poll::Ready(Ok(whole.take()));
            };
            let frame =
                frame.map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "The body was cut off"))?;
            let Ok(mut data) = frame.into_data() else { continue };
            if whole.len() + data.remaining() > limit {
                return Poll::Ready(Err(too_large()));
            }
            if whole.len() == 0 && body.is_end_stream() {
                return Poll::Ready(Ok(data.copy_to_bytes(data.remaining())));
            }
            whole.push(data)?;
        }
        // Most bodies come with their head, and never need the timer.
        let deadline =
            deadline.get_or_insert_with(|| Box::pin(tokio::time::sleep(limits.read_timeout)));
        ready!(deadline.as_mut().poll(task));
        Poll::Ready(Err(Refusal::new(
            StatusCode::REQUEST_TIMEOUT,
            "The body took too long to arrive",
        )))
    })
    .await
}

/// The body of a response from [`HttpService`](crate::HttpService).
#[derive(Default)]
pub struct HttpBody {
    first: Bytes,
    rest: Rest,
}

/// What follows the first piece.
enum Rest {
    Pieces(std::vec::IntoIter<Bytes>),
    Events(Box<Events>),
    /// Events that are taken to be written by other means.
    Elsewhere,
}

impl Default for Rest {
    fn default() -> Self {
        Self::Pieces(Default::default())
    }
}

/// The events of one response. Dropping it is how the client hangs up.
pub(super) struct Events {
    outbox: Arc<Outbox>,
    heartbeat: Pin<Box<Sleep>>,
    interval: Duration,
    /// The call that a hang-up cancels.
    pub(super) cancels: Option<Context>,
    /// Whether it is the stream of a session's changes.
    pub(super) of_session: bool,
}

impl Events {
    pub(super) fn new(outbox: Arc<Outbox>, limits: &Limits) -> Self {
        let interval = limits.heartbeat;
        let heartbeat = Box::pin(tokio::time::sleep(interval));
        Self { outbox, heartbeat, interval, cancels: None, of_session: false }
    }

    fn is_lasting(&self) -> bool {
        self.of_session
            || self.cancels.as_ref().is_some_and(|cx| cx.params().method() == method::LISTEN)
    }

    /// The next events, or a comment after a silence.
    pub(super) fn poll_next(&mut self, task: &mut task::Context<'_>) -> Poll<Option<Bytes>> {
        let mut events = Vec::new();
        if let Poll::Ready(more) = self.outbox.poll_take(task, &mut events) {
            return Poll::Ready(more.then(|| events.into()));
        }
        ready!(self.heartbeat.as_mut().poll(task));
        self.heartbeat.as_mut().reset(Instant::now() + self.interval);
        Poll::Ready(Some(Bytes::from_static(b":\n\n")))
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        let finished = self.outbox.is_closed();
        self.outbox.close();
        if let Some(cx) = self.cancels.take().filter(|_| !finished) {
            cx.0.cancel.raise();
        }
    }
}

impl HttpBody {
    pub(super) fn whole(all: impl Into<Bytes>) -> Self {
        Self::pieces(all, Vec::new())
    }

    pub(super) fn pieces(first: impl Into<Bytes>, rest: Vec<Bytes>) -> Self {
        Self { first: first.into(), rest: Rest::Pieces(rest.into_iter()) }
    }

    pub(super) fn stream(first: Bytes, events: Events) -> Self {
        Self { first, rest: Rest::Events(Box::new(events)) }
    }

    /// Takes a stream that has no end in sight. What is left in its place never yields.
    pub(super) fn take_lasting(&mut self) -> Option<Self> {
        let is_lasting = matches!(&self.rest, Rest::Events(events) if events.is_lasting());
        is_lasting
            .then(|| std::mem::replace(self, Self { rest: Rest::Elsewhere, ..Self::default() }))
    }
}

impl Body for HttpBody {
    type Data = Bytes;
    type Error = !;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut task::Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, !>>> {
        let first = std::mem::take(&mut self.first);
        let data = match &mut self.rest {
            _ if !first.is_empty() => Some(first),
            Rest::Pieces(pieces) => pieces.next(),
            Rest::Events(events) => ready!(events.poll_next(task)),
            Rest::Elsewhere => return Poll::Pending,
        };
        Poll::Ready(data.map(|data| Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().exact() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        let rest: usize = match &self.rest {
            Rest::Pieces(pieces) => pieces.as_slice().iter().map(Bytes::len).sum(),
            Rest::Events(_) | Rest::Elsewhere => return SizeHint::new(),
        };
        SizeHint::with_exact((self.first.len() + rest) as u64)
    }
}

impl fmt::Debug for HttpBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpBody").finish_non_exhaustive()
    }
}
