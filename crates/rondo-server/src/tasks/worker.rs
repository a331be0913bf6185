//! Runs one task under its lease, until it ends, asks, or passes to another process.
//!
//! The worker alone writes the task, and never polls the handler while it does, or once the lease
//! may have run out. So a process that has stalled finds that the task is gone before it does more.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    task::Poll,
    time::Duration,
};

use rondo_wire::{Revision, RpcError, encode::Object, names::method};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::Instrument;

use super::{
    Status, call,
    record::{Key, State, Stored},
    schedule::{follow_up, interrupted},
};
use crate::{
    BoxFuture, Context, Reply,
    edge::{poll_guarded, stopped},
    engine::Engine,
    journal::{Played, Round, play},
    store::{RETRY, Watch},
};

/// Progress is stored after the first of these waits, and no more often than the second.
const PROGRESS_DELAYS: (Duration, Duration) =
    (Duration::from_millis(20), Duration::from_millis(500));
/// How long the last write may take, once the time for a shutdown is up.
const LAST_WRITE: Duration = Duration::from_secs(2);
const LARGEST_RESULT: usize = 32 << 20;

type Handler<'a> = BoxFuture<'a, Result<Played, RpcError>>;

pub(super) struct Worker {
    engine: Arc<Engine>,
    key: Key,
    /// What the record says of its worker while it is ours.
    name: String,
    version: u64,
    /// The lease holds at least this long.
    held_until: Instant,
    renew_at: Instant,
    stop: Watch,
    status: Status,
    /// The last change that listeners were told of.
    announced: u64,
}

/// The task is no longer this worker's.
struct Lost;

/// Why the handler is polled no more.
enum End {
    Played(Result<Played, RpcError>),
    Cancelled,
    Shutdown,
}

impl Worker {
    /// It is made before the write that gives it the task, so that it misses no cancellation and
    /// never overrates its lease.
    pub(super) fn new(engine: Arc<Engine>, key: Key, name: String) -> Self {
        let (stop, now) = (engine.server.store.events().watch([key.stop()]), Instant::now());
        let status = Status::default();
        let (held_until, renew_at) = (now, now);
        Self { engine, key, name, version: 0, held_until, renew_at, stop, status, announced: 0 }
    }

    /// Notes that the write has succeeded.
    pub(super) fn holds(&mut self, version: u64) {
        self.version = version;
        self.leased(self.held_until);
    }

    pub(super) async fn run(mut self, mut task: Stored) {
        self.announced = task.updated;
        let engine = self.engine.clone();
        tokio::select! {
            _ = self.work(&mut task) => {}
            () = async { engine.expired.raised().await; sleep(LAST_WRITE).await } => {}
        }
    }

    async fn work(&mut self, task: &mut Stored) -> Result<(), Lost> {
        let end = match self.restore(task).await {
            Ok(cx) => self.play(&cx, task).await?,
            Err(error) => End::Played(Err(error)),
        };
        let work = task.work().ok_or(Lost)?;
        work.worker = None;
        match end {
            End::Played(Ok(Played::Paused(pause))) => {
                (work.journal, work.interruptions) = (pause.journal.to_json(), 0);
                work.answers.clear();
                if pause.questions.is_empty() {
                    sleep(RETRY).await;
                }
                pause.questions.into_iter().for_each(|(key, question)| work.ask(key, &question));
                task.touch();
            }
            End::Played(Ok(Played::Done(reply))) => task.end(completed(&reply)),
            End::Played(Err(error)) => {
                task.end(State::Failed(error.fit(Revision::LATEST, method::CALL_TOOL)))
            }
            End::Cancelled => task.end(State::Cancelled),
            // Each step that has finished is stored already.
            End::Shutdown if work.resumable => {}
            End::Shutdown => task.end(State::Failed(interrupted(false))),
        }
        self.write(task).await
    }

    async fn restore(&self, task: &mut Stored) -> Result<Context, RpcError> {
        let missing = || call::unreadable("it is gone");
        let work = task.work().ok_or_else(missing)?;
        let own_record = match work.call {
            Some(_) => None,
            None => loop {
                match self.engine.server.store.get(&self.key.call()).await {
                    Ok(record) => break record,
                    Err(_) => sleep(RETRY).await,
                }
            },
        };
        let json = own_record.as_ref().map(|record| &*record.data);
        let json = json.or(work.call.as_ref().map(|call| call.get())).ok_or_else(missing)?;
        let cx = call::restore(&self.engine, json, &self.key.0, self.status.clone())?;
        let journal = serde_json::from_str(work.journal.get()).map_err(call::unreadable)?;
        cx.begin_round(Round::in_task(journal, work.answers.clone(), work.resumable));
        Ok(cx)
    }

    async fn play(&mut self, cx: &Context, task: &mut Stored) -> Result<End, Lost> {
        let mut handler: Handler<'_> =
            Box::pin(play(cx).instrument(crate::telemetry::task_span(cx)));
        let mut end = self.drive(cx, &mut handler, task).await;
        if let Ok(End::Cancelled) = end {
            task.end(State::Cancelled);
            end = self.write(task).await.and(Err(Lost));
        }
        if !matches!(end, Ok(End::Played(_))) {
            cx.0.cancel.raise();
        }
        // Within the lease nobody can have taken the task over, so it was cancelled or has expired.
        if end.is_err() && Instant::now() < self.held_until {
            tokio::select! {
                biased;
                _ = poll_fn(|waker| poll_guarded(&mut handler, waker)) => {}
                () = stopped(cx) => {}
            }
        }
        cx.mark_answered();
        // The handler's destructors are its own code too.
        catch_unwind(AssertUnwindSafe(|| drop(handler))).ok();
        end
    }

    async fn drive(
        &mut self,
        cx: &Context,
        handler: &mut Handler<'_>,
        task: &mut Stored,
    ) -> Result<End, Lost> {
        let (engine, status) = (self.engine.clone(), self.status.clone());
        let mut may_hand_over = task.work().ok_or(Lost)?.resumable;
        let (mut report_at, mut reported) = (None, None);
        loop {
            let renew_at = self.renew_at;
            // `None` asks for a write. After a stall the timers may fire late, so it checks the time.
            let advance = poll_fn(|waker| {
                if Instant::now() >= renew_at {
                    return Poll::Ready(None);
                }
                match poll_guarded(handler, waker) {
                    Poll::Ready(played) => Poll::Ready(Some(End::Played(played))),
                    Poll::Pending if cx.round().unsaved => Poll::Ready(None),
                    Poll::Pending if cx.round().has_halted() => Poll::Ready(Some(End::Shutdown)),
                    Poll::Pending => Poll::Pending,
                }
            });
            tokio::select! {
                biased;
                () = engine.expired.raised() => return Ok(End::Shutdown),
                heard = self.stop.next() => if !heard.events.is_empty() {
                    return Ok(End::Cancelled);
                },
                () = engine.closing.raised(), if may_hand_over => {
                    (cx.round().halted, may_hand_over) = (true, false);
                }
                end = advance => match end {
                    Some(end) => return Ok(end),
                    None if cx.round().unsaved => {
                        let saved = cx.round().save(engine.limits().state_bytes);
                        let work = task.work().ok_or(Lost)?;
                        match saved {
                            Ok(journal) => (work.journal, work.interruptions) = (journal, 0),
                            Err(error) => return Ok(End::Played(Err(error))),
                        }
                        self.write(task).await?;
                    }
                    None => self.renew(task).await?,
                },
                () = status.reported(), if report_at.is_none() => {
                    let soonest = Instant::now() + PROGRESS_DELAYS.0;
                    report_at = reported.map(|at| at + PROGRESS_DELAYS.1).max(Some(soonest));
                }
                () = sleep_until(report_at.unwrap_or(renew_at).min(renew_at)) => {
                    if report_at.take_if(|at| *at <= Instant::now()).is_some()
                        && let Some(message) = status.take()
                    {
                        task.report(message);
                        self.write(task).await?;
                        reported = Some(Instant::now());
                    }
                }
            }
        }
    }

    /// Waits for as long as the store is away, since nothing may happen until this is written.
    async fn write(&mut self, task: &mut Stored) -> Result<(), Lost> {
        if let Some(message) = self.status.take().filter(|_| task.work().is_some()) {
            task.report(message);
        }
        loop {
            let asked = Instant::now();
            match task.save(&self.engine, &self.key, Some(self.version)).await {
                Ok(Some(version)) => {
                    self.version = version;
                    self.leased(asked);
                    break;
                }
                Ok(None) => self.find_version().await?,
                Err(_) if task.remaining().is_zero() => return Err(Lost),
                Err(error) => pause(error).await,
            }
        }
        let changed = std::mem::replace(&mut self.announced, task.updated) != task.updated;
        follow_up(&self.engine, &self.key, task, changed).await;
        Ok(())
    }

    /// While the lease holds, a failure is left for the next attempt.
    async fn renew(&mut self, task: &mut Stored) -> Result<(), Lost> {
        let (asked, lease) = (Instant::now(), self.engine.limits().lease);
        match self.engine.server.store.renew(&self.key.0, self.version, lease).await {
            Ok(true) if Instant::now() < self.held_until => self.leased(asked),
            // Another process may have seen the lease run out. Only a new version stops its write.
            Ok(true) => self.write(task).await?,
            Ok(false) => self.find_version().await?,
            Err(_) if Instant::now() + RETRY < self.held_until => {
                self.renew_at = Instant::now() + RETRY;
            }
            Err(error) => pause(error).await,
        }
        Ok(())
    }

    fn leased(&mut self, since: Instant) {
        let lease = self.engine.limits().lease;
        self.held_until = since + lease;
        self.renew_at = self.held_until.min(Instant::now() + lease / 3);
    }

    /// A write of ours may have arrived although it seemed to fail. Any other ends our claim.
    async fn find_version(&mut self) -> Result<(), Lost> {
        match self.engine.server.store.get(&self.key.0).await {
            Ok(record) => {
                let record = record.ok_or(Lost)?;
                let mut task = Stored::decode(&record.data).map_err(|_| Lost)?;
                task.work().filter(|work| work.worker.as_ref() == Some(&self.name)).ok_or(Lost)?;
                self.version = record.version;
            }
            Err(error) => pause(error).await,
        }
        Ok(())
    }
}

async fn pause(error: impl std::fmt::Display) {
    tracing::debug!(%error, "a task waits for the store");
    sleep(RETRY).await;
}

fn completed(reply: &Reply) -> State {
    let mut json = Vec::new();
    let mut result = Object::begin(&mut json);
    reply.body.write(&mut result);
    result.string("resultType", "complete");
    if let Some(members) = &reply.meta {
        result.value("_meta", members);
    }
    result.end();
    let result = match json.len() {
        0..=LARGEST_RESULT => serde_json::from_slice(&json).map_err(|error| error.to_string()),
        _ => Err(format!("it is over the limit of {LARGEST_RESULT} bytes")),
    };
    result.map(State::Completed).unwrap_or_else(|cause| {
        State::Failed(RpcError::internal(format!("The task's result cannot be kept: {cause}")))
    })
}
