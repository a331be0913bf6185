//! What a page is told: one JSON object a line, for as long as its session lasts.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::UNIX_EPOCH,
};

use axum::body::Body;
use futures_util::stream;
use rondo_mcp::{Value, json};
use tokio::sync::mpsc;

/// How far a page may fall behind before it misses traffic.
const MOST_UNREAD_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub(crate) struct Events {
    lines: mpsc::UnboundedSender<String>,
    unread: Arc<AtomicUsize>,
    missed: Arc<AtomicUsize>,
}

impl Events {
    pub(crate) fn new() -> (Self, Body) {
        let (lines, mut receiver) = mpsc::unbounded_channel::<String>();
        let events = Self { lines, unread: Arc::default(), missed: Arc::default() };
        let unread = events.unread.clone();
        let body = Body::from_stream(stream::poll_fn(move |task| {
            let mut batch = Vec::new();
            receiver.poll_recv_many(task, &mut batch, 256).map(|count| {
                let text = batch.concat();
                unread.fetch_sub(text.len(), Relaxed);
                (count > 0).then_some(Ok::<_, !>(text))
            })
        }));
        (events, body)
    }

    /// For what the page waits on, which the limits on jobs and questions bound.
    pub(crate) fn send(&self, kind: &str, mut event: Value) {
        event["type"] = kind.into();
        event["at"] = (UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64() * 1000.0).into();
        let line = format!("{event}\n");
        self.unread.fetch_add(line.len(), Relaxed);
        self.lines.send(line).ok();
    }

    /// For what a server can send without end. The page learns how much it missed.
    pub(crate) fn offer(&self, kind: &str, event: Value) {
        if self.unread.load(Relaxed) > MOST_UNREAD_BYTES {
            self.missed.fetch_add(1, Relaxed);
            return;
        }
        if let count @ 1.. = self.missed.swap(0, Relaxed) {
            self.send("missed", json!({ "count": count }));
        }
        self.send(kind, event);
    }

    pub(crate) async fn page_gone(&self) {
        self.lines.closed().await;
    }
}
