//! Streams of events: a request's own, an old server's standing one, and that of HTTP+SSE.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Response, header};
use rondo_wire::{
    model::Change,
    sse::{Event, Events},
};
use tokio::sync::oneshot;

use super::{Fetch, Http, origin::Body};
use crate::{
    Error, RawResult, Result,
    connection::{Connection, Outgoing},
    transport::Backoff,
    watch::Watch,
};

const EVENT_STREAM: &str = "text/event-stream";
/// How many attempts to resume a request's stream may fail in a row.
const MOST_FAILED_RESUMES: usize = 3;
/// How long connecting waits for the standing stream. Some servers hold back its headers.
const LISTEN_WAIT: Duration = Duration::from_millis(500);

pub(super) fn is_stream(response: &Response<Body>) -> bool {
    let kind = response.headers().get(header::CONTENT_TYPE).map(HeaderValue::as_bytes);
    let start = kind.and_then(|kind| kind.get(..EVENT_STREAM.len()));
    response.status().is_success()
        && start.is_some_and(|start| start.eq_ignore_ascii_case(EVENT_STREAM.as_bytes()))
}

/// The next event. The end of the stream is an error, since something is always still expected.
async fn next(events: &mut Events, body: &mut Body) -> Result<Event> {
    loop {
        if let Some(event) = events.next_event().map_err(|e| Error::Protocol(e.to_string()))? {
            return Ok(event);
        }
        let ended = || Error::Disconnected("the server's stream ended with no answer".into());
        events.push(&body.chunk().await?.ok_or_else(ended)?);
    }
}

/// Hands on the messages of a stream until it ends, or until one answers the request `id`.
async fn relay(
    connection: &Arc<Connection>,
    events: &mut Events,
    mut body: Body,
    id: Option<i64>,
) -> Result<RawResult> {
    loop {
        let event = next(events, &mut body).await?;
        if event.name.is_none()
            && let Some(outcome) = connection.receive(event.data, id)
        {
            body.discard();
            return outcome;
        }
    }
}

impl Http {
    /// Reads a request's stream. One of an old server that has event ids is resumed if it breaks.
    pub(super) async fn read_answer(
        &self,
        connection: &Arc<Connection>,
        request: &Outgoing<'_>,
        mut body: Body,
    ) -> Result<RawResult> {
        let mut events = Events::new(connection.settings().max_message_size);
        let (mut backoff, mut failures) = (Backoff::default(), 0);
        loop {
            let before = events.last_id().map(String::from);
            let cause = match relay(connection, &mut events, body, Some(request.id)).await {
                Err(Error::Disconnected(cause)) => cause,
                outcome => return outcome,
            };
            if request.is_modern || events.last_id().is_none() {
                return Err(Error::Disconnected(cause));
            }
            if events.last_id() != before.as_deref() {
                (backoff, failures) = (Backoff::default(), 0);
            }
            events.restart();
            body = loop {
                backoff.wait(events.retry()).await;
                let error = match self.get(connection, events.last_id(), Some(request.watch)).await
                {
                    Ok(body) => break body,
                    Err(error) => error,
                };
                failures += 1;
                if failures >= MOST_FAILED_RESUMES || !is_passing(&error) {
                    return Err(Error::Disconnected(format!(
                        "{cause}, and resuming failed: {error}"
                    )));
                }
            };
        }
    }

    /// Opens the stream on which an old server sends what belongs to no request, and keeps it open.
    pub(crate) async fn listen(&self, connection: &Arc<Connection>) {
        if self.old_endpoint.get().is_some() {
            return;
        }
        let (tried, first_try) = oneshot::channel::<()>();
        let this = connection.clone();
        connection.context.spawn(async move {
            let Some(http) = this.http() else { return };
            tokio::select! {
                () = http.keep_listening(&this, tried) => {}
                _ = this.ended() => {}
            }
        });
        tokio::time::timeout(LISTEN_WAIT, first_try).await.ok();
    }

    async fn keep_listening(&self, connection: &Arc<Connection>, tried: oneshot::Sender<()>) {
        let limit = connection.settings().max_message_size;
        let (mut events, mut backoff) = (Events::new(limit), Backoff::default());
        let (mut tried, mut was_open) = (Some(tried), false);
        loop {
            let opened = self.get(connection, events.last_id(), None).await;
            let first_try = tried.take();
            let mut asked_delay = None;
            match opened {
                Ok(body) => {
                    if first_try.is_none() && events.last_id().is_none() {
                        let all = [Change::Tools, Change::Prompts, Change::Resources];
                        all.iter().for_each(|change| connection.cache.invalidate(change));
                        connection.subscribers.announce_gap();
                    }
                    drop(first_try);
                    was_open = true;
                    match relay(connection, &mut events, body, None).await {
                        // Resuming would only bring the oversized event again.
                        Err(Error::Protocol(_)) => events = Events::new(limit),
                        _ => events.restart(),
                    }
                    asked_delay = events.retry();
                }
                Err(error) if is_passing(&error) => drop(first_try),
                Err(_) if !was_open => return self.refuses_listening.store(true, Relaxed),
                // It may be only the place in the stream that the server has forgotten.
                Err(_) if events.last_id().is_some() => events = Events::new(limit),
                // Servers that have forgotten a session say so with 404, or with 400.
                Err(Error::Http { status: 400 | 404, .. }) => {
                    return connection.retire(Error::SessionLost);
                }
                Err(_) => {}
            }
            backoff.wait(asked_delay).await;
        }
    }

    /// Tries the HTTP+SSE transport, and says whether the server has it.
    pub(crate) async fn open_old_stream(
        &self,
        connection: &Arc<Connection>,
        limit: Duration,
    ) -> Result<bool> {
        let mut events = Events::new(connection.settings().max_message_size);
        let watch = Watch::plain();
        let opening = async {
            let mut body = self.get(connection, None, Some(&watch)).await?;
            Ok((next(&mut events, &mut body).await?, body))
        };
        let (first, body) = match watch.within(limit, opening).await {
            Ok((first, body)) if first.name.as_deref() == Some("endpoint") => (first, body),
            Err(error @ Error::Unauthorized(_)) => return Err(error),
            _ => return Ok(false),
        };
        let named = String::from_utf8_lossy(&first.data);
        let place = self.resolve(&self.place.url, &named, "the server's message endpoint")?;
        self.old_endpoint.get_or_init(|| place);
        let this = connection.clone();
        connection.context.spawn(async move {
            let cause = tokio::select! {
                Err(cause) = relay(&this, &mut events, body, None) => cause,
                cause = this.ended() => cause,
            };
            // No answer can come any more, even to a request that the lost session had taken.
            this.end(Error::Disconnected(cause.to_string()));
        });
        Ok(true)
    }

    async fn get(
        &self,
        connection: &Connection,
        last_id: Option<&str>,
        watch: Option<&Arc<Watch>>,
    ) -> Result<Body> {
        let headers = &|headers: &mut HeaderMap| {
            headers.insert(header::ACCEPT, HeaderValue::from_static(EVENT_STREAM));
            self.name_session(connection, headers);
            if let Some(id) = last_id.and_then(|id| id.parse().ok()) {
                headers.insert("last-event-id", id);
            }
        };
        let (method, place, body) = (Method::GET, &self.place, Bytes::new());
        let fetch = Fetch { method, place, headers, body, watch };
        let response = self.fetch(connection.settings(), fetch).await?;
        if is_stream(&response) {
            return Ok(response.into_body());
        }
        Err(Error::Http { status: response.status().as_u16(), body: String::new() })
    }
}

/// Whether the same attempt may work a little later.
fn is_passing(error: &Error) -> bool {
    matches!(
        error,
        Error::Unreachable(_)
            | Error::Disconnected(_)
            | Error::Http { status: 408 | 409 | 429 | 502..=504, .. }
    )
}
