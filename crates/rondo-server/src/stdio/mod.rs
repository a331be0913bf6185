//! Newline-delimited messages over standard input and output, or any other pair of streams.

mod platform;

use std::{collections::VecDeque, future::poll_fn, io, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use rondo_wire::{
    Malformed, Message, Request, encode, lines::Lines, model::Cancelled, names::method, split_batch,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{
    Result, Server,
    edge::{self, Origin, Session, Started, batch},
    engine::Engine,
    outbox::{CONGESTED, Framing, Outbox},
};

/// A buffer that one large answer has grown beyond this is not kept.
const LARGEST_KEPT_BUFFER: usize = 1 << 20;
/// What a deferred message is counted as, beyond its text.
const DEFERRED_OVERHEAD: usize = 256;
/// How long the last answers may take to be read, beyond the grace that calls have.
const LAST_WRITE: Duration = Duration::from_secs(2);

impl Server {
    /// Serves standard input and output until the input ends or the server is shut down.
    ///
    /// The protocol moves to private descriptors. From then on whatever the process prints goes to
    /// standard error, and its children read an empty standard input.
    pub async fn serve_stdio(self) -> Result<()> {
        Ok(serve_stdio(Engine::start(self)?).await?)
    }

    /// Serves any pair of streams as if they were standard input and output.
    pub async fn serve_io(
        self,
        reader: impl AsyncRead + Unpin,
        writer: impl AsyncWrite + Unpin,
    ) -> Result<()> {
        Ok(serve(Engine::start(self)?, reader, writer).await?)
    }
}

pub(crate) async fn serve_stdio(engine: Arc<Engine>) -> io::Result<()> {
    let stdio = platform::take()?;
    serve(engine, stdio.reader, stdio.writer).await
}

async fn serve(
    engine: Arc<Engine>,
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    engine.join_others();
    let outbox = Arc::new(Outbox::new(Framing::Lines));
    let session = Arc::new(Session::new(engine.server.catalog()));
    let origin = Origin {
        session: Some(session.clone()),
        outbox: outbox.clone().into(),
        ..Origin::default()
    };
    let connection = Connection {
        engine: &engine,
        outbox: &outbox,
        origin,
        deferred: VecDeque::new(),
        deferred_bytes: 0,
    };

    let mut closer = Closer(
        tokio::spawn(close_in_time(engine.clone(), session.clone(), outbox.clone())),
        &session,
    );
    let mut reading = pin!(connection.read(reader));
    let mut writing = pin!(write(&outbox, writer));
    let (mut failure, mut read_all) = (None, false);
    // One task reads and writes, in that order, so that a quick answer needs no wake-up.
    let written = loop {
        tokio::select! {
            biased;
            read = &mut reading, if !read_all => {
                (failure, read_all) = (read.err(), true);
                session.end();
            }
            written = &mut writing => break written,
            _ = &mut closer.0 => return Ok(()),
        }
    };
    if written.is_err() {
        outbox.close();
        session.cancel_all();
        engine.close().await;
    }
    // A client that has closed its end is done with us, which is no failure.
    failure
        .or(written.err())
        .filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
        .map_or(Ok(()), Err)
}

/// Ends what a connection started, also when its future is dropped.
struct Closer<'a>(tokio::task::JoinHandle<()>, &'a Session);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        self.0.abort();
        self.1.end();
        self.1.cancel_all();
    }
}

/// Forwards the changes that an earlier revision subscribed to, and then winds the connection down.
async fn close_in_time(engine: Arc<Engine>, session: Arc<Session>, outbox: Arc<Outbox>) {
    let forward = async {
        loop {
            session.subscription.forward(&outbox, None, engine.limits()).await;
        }
    };
    tokio::select! {
        () = forward => {}
        () = session.ended.raised() => {}
        () = engine.server.shutdown.0.raised() => {}
    }
    let deadline = tokio::time::sleep(engine.limits().shutdown_grace + LAST_WRITE);
    engine.close().await;
    outbox.close();
    deadline.await;
}

async fn write(outbox: &Outbox, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut batch = Vec::new();
    while poll_fn(|task| outbox.poll_take(task, &mut batch)).await {
        writer.write_all(&batch).await?;
        writer.flush().await?;
        batch.clear();
        batch.shrink_to(LARGEST_KEPT_BUFFER);
    }
    Ok(())
}

struct Connection<'a> {
    engine: &'a Arc<Engine>,
    outbox: &'a Arc<Outbox>,
    origin: Origin,
    /// What arrived while the client was not reading, each with its size. Reading goes on
    /// meanwhile, so that cancellations and responses get through.
    deferred: VecDeque<(Job, usize)>,
    deferred_bytes: usize,
}

/// What will be answered.
enum Job {
    Request(Request),
    Batch(Vec<Bytes>),
    Malformed(Malformed),
}

impl Connection<'_> {
    async fn read(mut self, mut reader: impl AsyncRead + Unpin) -> io::Result<()> {
        let limit = self.engine.limits().message_bytes;
        let (mut lines, mut open) = (Lines::new(limit), true);
        while open || !self.deferred.is_empty() {
            let calls = self.engine.calls.count();
            tokio::select! {
                biased;
                () = self.outbox.room(CONGESTED), if !self.deferred.is_empty() => self.resume(),
                read = reader.read_buf(lines.buffer()), if open && self.deferred_bytes < limit => {
                    open = read? > 0;
                    if !open {
                        lines.finish();
                    }
                    while let Some(line) = lines.next_line() {
                        self.receive(line);
                    }
                }
            }
            // A flood must not starve the calls that it has started.
            if self.engine.calls.count() > calls + 1 {
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    fn receive(&mut self, line: Result<Bytes, Malformed>) {
        let size = line.as_ref().map_or(0, Bytes::len) + DEFERRED_OVERHEAD;
        let Some(job) =
            line.and_then(|line| self.sort(line)).unwrap_or_else(|bad| Some(Job::Malformed(bad)))
        else {
            return;
        };
        if self.deferred.is_empty() && self.outbox.unread() < CONGESTED {
            return self.run(job);
        }
        self.deferred_bytes += size;
        self.deferred.push_back((job, size));
    }

    /// Takes at once what needs no answer.
    fn sort(&mut self, line: Bytes) -> Result<Option<Job>, Malformed> {
        if let Some(messages) = split_batch(&line, self.engine.limits().batch_messages) {
            return Ok(Some(Job::Batch(messages?)));
        }
        match Message::parse(line)? {
            Message::Request(request) => return Ok(Some(Job::Request(request))),
            Message::Response(response) => self.origin.deliver(response),
            Message::Notification(notification) => {
                let cancelled = edge::notice(self.engine, &notification, &self.origin);
                let is_cancelled = |(job, _): &(Job, _)| matches!(job, Job::Request(r) if Some(&r.id) == cancelled.as_ref());
                if let Some(at) =
                    cancelled.as_ref().and_then(|_| self.deferred.iter().position(is_cancelled))
                {
                    self.deferred_bytes -= self.deferred.remove(at).map_or(0, |(_, size)| size);
                }
            }
        }
        Ok(None)
    }

    fn resume(&mut self) {
        while (self.outbox.unread() < CONGESTED || self.outbox.is_closed())
            && let Some((job, size)) = self.deferred.pop_front()
        {
            self.deferred_bytes -= size;
            self.run(job);
        }
    }

    fn run(&self, job: Job) {
        let refuse = |id: Option<&_>, error| {
            self.outbox.push_unannounced(|out| encode::error(out, id, &error))
        };
        match job {
            Job::Request(request) => match edge::start(self.engine, request, self.origin.clone()) {
                Started::Refused(id, error) => refuse(Some(&id), error),
                Started::Done(answer) => self.outbox.push_unannounced(|out| answer.write(out)),
                Started::Running(running) => {
                    let outbox = self.outbox.clone();
                    running.spawn(move |answer| {
                        let Some(answer) = answer else { return };
                        outbox.push(|out| answer.write(out));
                        // A pipe has no stream to close, so the protocol ends a listen this way.
                        if answer.result.is_ok() && answer.cx.params().method() == method::LISTEN {
                            let params = Cancelled::new(answer.cx.id().clone());
                            outbox.push(|out| encode::call(out, None, method::CANCELLED, &params));
                        }
                    });
                }
            },
            Job::Batch(messages) => match batch::start_all(self.engine, messages, &self.origin) {
                Ok(batch) => {
                    let outbox = self.outbox.clone();
                    batch.spawn(move |responses| outbox.push(|out| out.extend(responses)));
                }
                Err(error) => refuse(None, error),
            },
            Job::Malformed(Malformed { id, error, expects_reply }) => {
                if expects_reply {
                    refuse(id.as_ref(), error);
                }
            }
        }
    }
}
