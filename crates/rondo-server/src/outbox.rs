//! Framed messages on their way to one reader: a stdio connection, or one HTTP response.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    task::{Context, Poll, Waker},
};

use parking_lot::Mutex;
use rondo_wire::lines;
use tokio::sync::Notify;

use crate::sync::until;

/// With this many bytes unread, progress and logs are dropped and stdio starts no more calls.
pub(crate) const CONGESTED: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Framing {
    Lines,
    Events,
}

impl Framing {
    /// Appends the message that `write` writes, if it writes one.
    pub(crate) fn frame(self, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        let (before, after): (&[u8], &[u8]) = match self {
            Self::Lines => (b"", b"\n"),
            Self::Events => (b"data: ", b"\n\n"),
        };
        out.extend_from_slice(before);
        let start = out.len();
        write(out);
        if out.len() == start {
            return out.truncate(start - before.len());
        }
        lines::flatten(&mut out[start..]);
        out.extend_from_slice(after);
    }
}

#[derive(Debug)]
pub(crate) struct Outbox {
    framing: Framing,
    queue: Mutex<Queue>,
    unread: AtomicUsize,
    drained: Notify,
}

#[derive(Debug, Default)]
struct Queue {
    bytes: Vec<u8>,
    closed: bool,
    reader: Option<Waker>,
}

impl Outbox {
    pub(crate) fn new(framing: Framing) -> Self {
        Self {
            framing,
            queue: Mutex::default(),
            unread: AtomicUsize::new(0),
            drained: Notify::new(),
        }
    }

    /// Queues a message. `write` runs under the queue's lock, so what it checks stays true.
    pub(crate) fn push(&self, write: impl FnOnce(&mut Vec<u8>)) {
        self.push_unannounced(write);
        self.wake_reader();
    }

    /// For the task that also reads the outbox, which would only wake itself.
    pub(crate) fn push_unannounced(&self, write: impl FnOnce(&mut Vec<u8>)) {
        let mut queue = self.queue.lock();
        if !queue.closed {
            self.framing.frame(&mut queue.bytes, write);
            self.unread.store(queue.bytes.len(), SeqCst);
        }
    }

    /// Takes no more messages. Those that are queued can still be read.
    pub(crate) fn close(&self) {
        self.queue.lock().closed = true;
        self.wake_reader();
        self.drained.notify_waiters();
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.queue.lock().closed
    }

    #[cfg(feature = "http")]
    pub(crate) async fn closed(&self) {
        until(&self.drained, || self.is_closed()).await;
    }

    pub(crate) fn unread(&self) -> usize {
        self.unread.load(SeqCst)
    }

    /// Waits until fewer than `bytes` are unread, or nobody reads any more.
    pub(crate) async fn room(&self, bytes: usize) {
        until(&self.drained, || self.unread() < bytes || self.is_closed()).await;
    }

    /// Swaps all that is queued with the empty `batch`. False means that no more will come.
    pub(crate) fn poll_take(&self, task: &mut Context<'_>, batch: &mut Vec<u8>) -> Poll<bool> {
        let mut queue = self.queue.lock();
        if queue.bytes.is_empty() {
            if queue.closed {
                return Poll::Ready(false);
            }
            queue.reader.get_or_insert_with(|| task.waker().clone()).clone_from(task.waker());
            return Poll::Pending;
        }
        std::mem::swap(&mut queue.bytes, batch);
        self.unread.store(0, SeqCst);
        drop(queue);
        self.drained.notify_waiters();
        Poll::Ready(true)
    }

    /// All that is queued, for a response that is complete already.
    #[cfg(feature = "http")]
    pub(crate) fn take_and_close(&self) -> Vec<u8> {
        self.close();
        std::mem::take(&mut self.queue.lock().bytes)
    }

    fn wake_reader(&self) {
        let reader = self.queue.lock().reader.take();
        if let Some(reader) = reader {
            reader.wake();
        }
    }
}
