//! Turns what a request came to into a status, headers and a body.

use std::{future::poll_fn, sync::Arc, task::Poll};

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use parking_lot::Mutex;
use rondo_wire::{Malformed, RequestId, RpcError, encode, oauth::Challenge};

use super::{
    body::{Events, HttpBody},
    buffer::Buffer,
    bulk::Bulk,
    guard::Accepts,
};
use crate::{
    Context, Limits,
    edge::{Answer, Origin},
    outbox::{Framing, Outbox},
    rate::RETRY_AFTER,
};

pub(super) type Response = http::Response<HttpBody>;

const USUAL_HEADERS: usize = 12;

/// A request that did not run.
pub(crate) struct Refusal {
    status: StatusCode,
    id: Option<RequestId>,
    error: RpcError,
    challenge: Option<Box<str>>,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, cause: impl Into<String>) -> Self {
        Self { status, id: None, error: RpcError::invalid_request(cause), challenge: None }
    }

    #[cfg(feature = "auth")]
    pub(crate) fn challenging(self, challenge: &Challenge) -> Self {
        Self { challenge: Some(challenge.to_string().into()), ..self }
    }

    pub(super) fn with_id(self, id: Option<RequestId>) -> Self {
        Self { id, ..self }
    }

    pub(super) fn into_response(self) -> Response {
        let mut json = Vec::new();
        encode::error(&mut json, self.id.as_ref(), &self.error);
        let whole = Whole {
            status: self.status,
            start: Buffer(json),
            rest: Vec::new(),
            challenge: self.challenge,
        };
        let mut response = whole.into_json();
        if let Some(seconds) = self.error.data.and_then(|data| data[RETRY_AFTER].as_u64()) {
            *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
            response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
        }
        response
    }
}

impl From<RpcError> for Refusal {
    fn from(error: RpcError) -> Self {
        let overloaded = error.code == RpcError::OVERLOADED;
        let status =
            if overloaded { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::BAD_REQUEST };
        Self { status, id: None, error, challenge: None }
    }
}

impl From<Malformed> for Refusal {
    fn from(Malformed { id, error, expects_reply }: Malformed) -> Self {
        Self::from(error).with_id(id.filter(|_| expects_reply))
    }
}

/// The last message of a response, in pieces. It is empty if there is none.
#[derive(Default)]
pub(super) struct Whole {
    status: StatusCode,
    start: Buffer,
    rest: Vec<Bytes>,
    challenge: Option<Box<str>>,
}

impl From<&mut Answer> for Whole {
    fn from(answer: &mut Answer) -> Self {
        let modern = answer.cx.revision().is_modern();
        let status = match answer.result.as_ref().err().map(|error| error.code) {
            Some(RpcError::OVERLOADED) => StatusCode::SERVICE_UNAVAILABLE,
            Some(RpcError::INSUFFICIENT_SCOPE) => StatusCode::FORBIDDEN,
            Some(RpcError::UNSUPPORTED_VERSION) => StatusCode::BAD_REQUEST,
            Some(RpcError::HEADER_MISMATCH | RpcError::MISSING_CAPABILITY) if modern => {
                StatusCode::BAD_REQUEST
            }
            // To a client of an earlier revision, 404 would mean that its session is lost.
            Some(RpcError::METHOD_NOT_FOUND) if modern => StatusCode::NOT_FOUND,
            _ => StatusCode::OK,
        };
        let mut start = Buffer::take();
        let bulk = answer.result.as_mut().map(|reply| Bulk::take_from(&mut reply.body));
        let bulk = bulk.unwrap_or_default();
        let end = answer.write_start(&mut start.0).cloned();
        let mut rest = bulk.put_back(&mut start.0);
        rest.extend(end);
        let challenge =
            (status == StatusCode::FORBIDDEN).then(|| step_up(answer).to_string().into());
        Self { status, start, rest, challenge }
    }
}

/// Tells the client which scopes to ask for.
fn step_up(answer: &Answer) -> Challenge {
    const ERROR: &str = "insufficient_scope";
    let data = answer.result.as_ref().err().and_then(|error| error.data.as_ref());
    let scope = data.and_then(|data| data["scope"].as_str()).unwrap_or_default();
    #[cfg(feature = "auth")]
    if let Some(gate) = &answer.cx.engine().server.gate {
        return gate.challenge(ERROR, scope);
    }
    Challenge::new("Bearer").with("error", ERROR).with("scope", scope)
}

impl From<Vec<u8>> for Whole {
    fn from(json: Vec<u8>) -> Self {
        Self { start: Buffer(json), ..Self::default() }
    }
}

impl Whole {
    /// The response, with the events that came `before` the message, if any did.
    pub(super) fn into_response(self, accepts: Accepts, before: Option<&Arc<Outbox>>) -> Response {
        let mut events = before.map(|outbox| outbox.take_and_close()).unwrap_or_default();
        // The protocol requires this status, which a stream cannot have.
        if self.status == StatusCode::BAD_REQUEST {
            events.clear();
        }
        if events.is_empty()
            && (accepts.json || self.status != StatusCode::OK || self.start.0.is_empty())
        {
            return if self.start.0.is_empty() {
                empty(StatusCode::ACCEPTED)
            } else {
                self.into_json()
            };
        }
        Framing::Events.frame(&mut events, |out| self.write(out));
        event_stream(HttpBody::whole(events))
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.start.0);
        self.rest.iter().for_each(|piece| out.extend_from_slice(piece));
    }

    fn into_json(self) -> Response {
        let mut response = Response::new(HttpBody::pieces(self.start, self.rest));
        *response.status_mut() = self.status;
        // hyper reads the connection's next request into this map, which would have to grow.
        response.headers_mut().reserve(USUAL_HEADERS);
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(challenge) = self.challenge.and_then(|text| text.parse().ok()) {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

pub(super) fn event_stream(body: HttpBody) -> Response {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

/// The response to a request that is still running. Its head is held back until the first message
/// or heartbeat, so that an early error still gets its status.
#[derive(Clone)]
pub(super) struct Pending {
    outbox: Arc<Outbox>,
    head: Arc<Mutex<Head>>,
}

enum Head {
    Held,
    /// The request finished while the head was held.
    Finished(Whole),
    Sent,
}

impl Pending {
    pub(super) fn new(origin: &Origin) -> Self {
        let outbox =
            origin.outbox().cloned().unwrap_or_else(|| Arc::new(Outbox::new(Framing::Events)));
        Self { outbox, head: Arc::new(Mutex::new(Head::Held)) }
    }

    pub(super) fn finish(self, last: Whole) {
        match &mut *self.head.lock() {
            Head::Sent => self.outbox.push(|out| last.write(out)),
            head => *head = Head::Finished(last),
        }
        self.outbox.close();
    }

    pub(super) async fn respond(
        self,
        accepts: Accepts,
        limits: &Limits,
        cancels: Option<Context>,
    ) -> Response {
        let mut events = Events::new(self.outbox.clone(), limits);
        events.cancels = cancels;
        let first = poll_fn(|task| {
            let mut head = self.head.lock();
            if let Head::Finished(last) = &mut *head {
                return Poll::Ready(Err(std::mem::take(last)));
            }
            while let Poll::Ready(Some(first)) = events.poll_next(task) {
                if accepts.events {
                    *head = Head::Sent;
                    return Poll::Ready(Ok(first));
                }
            }
            Poll::Pending
        })
        .await;
        match first {
            Ok(first) => event_stream(HttpBody::stream(first, events)),
            Err(last) => last.into_response(accepts, Some(&self.outbox)),
        }
    }
}
