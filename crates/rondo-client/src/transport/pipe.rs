//! One message a line, over a pair of streams.

use std::{
    io,
    panic::AssertUnwindSafe,
    sync::Arc,
    task::{self, Poll, Waker, ready},
    time::Duration,
};

use bytes::{Buf, BytesMut};
use futures_util::FutureExt;
use parking_lot::Mutex;
use rondo_wire::lines::{Lines, flatten};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Transport;
use crate::{
    Builder, Error, Result,
    connection::{Connection, Context},
    target::{Reader, Writer},
};

/// How much may wait for a server that does not read, before more is refused.
const MOST_UNSENT: usize = 64 << 20;
/// How long the last messages may take to leave when the client closes.
const LAST_WRITES: Duration = Duration::from_millis(250);

/// The writing half.
pub(crate) struct Pipe(Mutex<Outbox>);

struct Outbox {
    writer: Option<Writer>,
    unsent: BytesMut,
    failure: Option<io::Error>,
    /// The task that writes what a caller could not.
    driver: Option<Waker>,
}

impl Pipe {
    pub(super) fn new(writer: Writer) -> Self {
        let unsent = BytesMut::new();
        Self(Mutex::new(Outbox { writer: Some(writer), unsent, failure: None, driver: None }))
    }

    /// Queues a whole message. One that `is_alone` is written at once, which saves a switch of
    /// tasks. Others are left to the driver, which writes many in one system call.
    pub(crate) fn write(&self, tap: &Builder, mut message: Vec<u8>, is_alone: bool) -> Result<()> {
        tap.tap_sent(&message);
        flatten(&mut message);
        let mut outbox = self.0.lock();
        if outbox.unsent.len() > MOST_UNSENT {
            return Err(Error::Unreachable("the server does not read its input".into()));
        }
        let was_idle = outbox.unsent.is_empty();
        outbox.unsent.extend_from_slice(&message);
        outbox.unsent.extend_from_slice(b"\n");
        if was_idle && let Some(driver) = outbox.driver.clone() {
            let is_done = is_alone && outbox.flush(&mut task::Context::from_waker(&driver));
            if !is_done {
                drop(outbox);
                driver.wake();
            }
        }
        Ok(())
    }

    /// Writes until that fails.
    fn drive(&self) -> impl Future<Output = io::Error> {
        std::future::poll_fn(|cx| {
            let mut outbox = self.0.lock();
            outbox.driver = Some(cx.waker().clone());
            outbox.flush(cx);
            outbox.failure.take().map_or(Poll::Pending, Poll::Ready)
        })
    }

    async fn close(&self) {
        let (writer, mut unsent) = {
            let mut outbox = self.0.lock();
            (outbox.writer.take(), outbox.unsent.split())
        };
        let Some(mut writer) = writer else { return };
        let closing = async {
            writer.write_all_buf(&mut unsent).await?;
            writer.shutdown().await
        };
        tokio::time::timeout(LAST_WRITES, closing).await.ok();
    }
}

impl Outbox {
    /// Says whether everything has left.
    fn flush(&mut self, cx: &mut task::Context<'_>) -> bool {
        match self.poll_write(cx) {
            Poll::Ready(Ok(())) => return true,
            Poll::Ready(Err(error)) => (self.writer, self.failure) = (None, Some(error)),
            Poll::Pending => {}
        }
        false
    }

    fn poll_write(&mut self, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        let Some(writer) = &mut self.writer else { return Poll::Pending };
        while !self.unsent.is_empty() {
            match ready!(writer.as_mut().poll_write(cx, &self.unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.unsent.advance(written),
            }
        }
        writer.as_mut().poll_flush(cx)
    }
}

/// How long a server that is going away may take to say its last words.
pub(super) const LAST_READS: Duration = Duration::from_millis(500);

pub(super) fn start(context: &Arc<Context>, mut reader: Reader, writer: Writer) -> Arc<Connection> {
    let connection = Connection::new(context, Transport::Pipe(Pipe::new(writer)));
    let this = connection.clone();
    context.spawn(async move {
        let cause = run(&this, &mut reader, std::future::pending()).await;
        this.end(Error::Disconnected(cause));
    });
    connection
}

/// Moves messages until the connection ends or the server is `gone`, then closes the writer. Gives
/// the cause, in case the server's side ended first.
pub(super) async fn run(
    connection: &Arc<Connection>,
    reader: &mut Reader,
    gone: impl Future<Output = ()>,
) -> String {
    let Transport::Pipe(pipe) = &connection.transport else { unreachable!("it has a reader") };
    // The application's callbacks run in here. If one panics, calls must fail and not hang.
    let reading = AssertUnwindSafe(read(connection, reader)).catch_unwind();
    let mut reading = std::pin::pin!(reading.map(|outcome| {
        outcome.unwrap_or_else(|_| Err(io::Error::other("a callback panicked")))
    }));
    // On a task of its own, so that waking it does not poll the reader and the process too.
    let writing = connection.clone();
    let mut writing = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
        let Transport::Pipe(pipe) = &writing.transport else { return };
        tokio::select! {
            error = pipe.drive() => tracing::debug!(%error, "the server's input is closed"),
            _ = writing.ended() => {}
        }
    }));
    let outcome = tokio::select! {
        biased;
        outcome = &mut reading => Some(outcome),
        _ = &mut writing => None,
        () = gone => None,
    };
    if outcome.is_none() && connection.cause().is_none() {
        tokio::time::timeout(LAST_READS, reading).await.ok();
    }
    pipe.close().await;
    match outcome {
        Some(Err(error)) => format!("the connection failed: {error}"),
        _ => "the server closed the connection".into(),
    }
}

async fn read(connection: &Arc<Connection>, reader: &mut Reader) -> io::Result<()> {
    let mut lines = Lines::new(connection.settings().max_message_size);
    loop {
        let is_over = reader.read_buf(lines.buffer()).await? == 0;
        if is_over {
            lines.finish();
        }
        while let Some(line) = lines.next_line() {
            match line {
                Ok(line) => drop(connection.receive(line, None)),
                Err(oversized) => connection.reject_oversized(oversized),
            }
        }
        if is_over {
            return Ok(());
        }
    }
}
