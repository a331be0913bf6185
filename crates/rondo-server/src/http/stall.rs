//! Finds a connection that is getting nowhere, though it is not the server that it waits for.
//!
//! A peer that stops reading blocks the socket. On HTTP/2 it may instead read on, answer pings and
//! keep its window shut, which shows only in that nothing moves.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    task::{self, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::Version;
use http_body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

use super::{HttpBody, lasting, response::Response};

/// Fewer bytes than this in a period may be nothing but pings.
const PINGS: usize = 1024;

/// A connection, and what it has done in the current period.
pub(super) struct Activity {
    socket: Mutex<TcpStream>,
    /// A body that is written once hyper has sent its head. See [`lasting`](super::lasting).
    pub(super) set_aside: Mutex<Option<HttpBody>>,
    written: AtomicUsize,
    /// Whether the last write found the socket full.
    blocked: AtomicBool,
    /// Whether the server has had a turn: a request came, or a response gave a frame.
    moved: AtomicBool,
    /// How many responses wait for the server.
    owed: AtomicUsize,
}

impl Activity {
    pub(super) fn of(socket: TcpStream) -> Arc<Self> {
        let (set_aside, written, blocked, moved, owed) = Default::default();
        Arc::new(Self { socket: socket.into(), set_aside, written, blocked, moved, owed })
    }

    /// The body that was set aside, if all that came before it has been written.
    pub(super) fn take_set_aside(&self) -> Option<HttpBody> {
        self.set_aside.lock().take().filter(|_| !self.blocked.load(Relaxed))
    }

    /// Waits for a whole `period` in which the connection got nowhere.
    pub(super) async fn stalled(&self, period: Duration) {
        loop {
            tokio::time::sleep(period).await;
            let (owes, written) = (self.owed.load(Relaxed) > 0, self.written.swap(0, Relaxed));
            let is_in_use = self.moved.swap(false, Relaxed) || owes || written >= PINGS;
            if !is_in_use || written == 0 && self.blocked.load(Relaxed) {
                return tracing::debug!("a connection that gets nowhere is closed");
            }
        }
    }

    /// Follows one request to the end of its response. A future as the argument would be held twice.
    pub(super) async fn follow<F: Future<Output = Result<Response, !>>>(
        self: Arc<Self>,
        version: Version,
        respond: impl FnOnce() -> F,
    ) -> Result<http::Response<Followed>, !> {
        let mut turn = Turn { activity: self, is_owed: false };
        turn.set_owed(true);
        let mut response = respond().await?;
        if version == Version::HTTP_11 {
            lasting::set_aside(&mut response, &turn.activity);
        }
        turn.set_owed(false);
        Ok(response.map(|body| Followed { body, turn }))
    }

    pub(super) fn follow_body(self: Arc<Self>, body: HttpBody) -> Followed {
        Followed { body, turn: Turn { activity: self, is_owed: false } }
    }

    fn wrote(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        self.blocked.store(written.is_pending(), Relaxed);
        if let Poll::Ready(Ok(bytes)) = written {
            self.written.fetch_add(bytes, Relaxed);
        }
        written
    }
}

/// Whether one response waits for the server or for the peer.
struct Turn {
    activity: Arc<Activity>,
    is_owed: bool,
}

impl Turn {
    fn set_owed(&mut self, is_owed: bool) {
        self.activity.moved.store(true, Relaxed);
        match (std::mem::replace(&mut self.is_owed, is_owed), is_owed) {
            (false, true) => _ = self.activity.owed.fetch_add(1, Relaxed),
            (true, false) => _ = self.activity.owed.fetch_sub(1, Relaxed),
            _ => {}
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.set_owed(false);
    }
}

pub(super) struct Followed {
    body: HttpBody,
    turn: Turn,
}

impl Body for Followed {
    type Data = Bytes;
    type Error = !;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut task::Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, !>>> {
        let frame = Pin::new(&mut self.body).poll_frame(task);
        self.turn.set_owed(frame.is_pending());
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A socket that reports its writes.
#[derive(Clone)]
pub(super) struct Socket(pub(super) Arc<Activity>);

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        task: &mut task::Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.socket.lock()).poll_read(task, into)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        task: &mut task::Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut *self.0.socket.lock()).poll_write(task, bytes);
        self.0.wrote(written)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        task: &mut task::Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // The kernel takes one small piece faster than two.
        let mut joined = [0; 1024];
        if let [head, body] = parts
            && let Some(joined) = joined.get_mut(..head.len() + body.len())
        {
            joined[..head.len()].copy_from_slice(head);
            joined[head.len()..].copy_from_slice(body);
            return self.poll_write(task, joined);
        }
        let written = Pin::new(&mut *self.0.socket.lock()).poll_write_vectored(task, parts);
        self.0.wrote(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        // hyper flushes once it has written the head, and an error is what makes it let go.
        Poll::Ready(match *self.0.set_aside.lock() {
            Some(_) => Err(io::ErrorKind::Other.into()),
            None => Ok(()),
        })
    }

    fn poll_shutdown(self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.socket.lock()).poll_shutdown(task)
    }
}
