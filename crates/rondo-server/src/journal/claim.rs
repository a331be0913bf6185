//! Keeps the steps of a round that arrives twice from running twice.
//!
//! It keeps two kinds of record for a call. `answer/...` holds the digest of an answer that
//! a step has relied on. `step/...` is empty while its step runs, under a lease, and then holds the
//! outcome.

use std::{
    future::poll_fn, mem::DropGuard, sync::atomic::Ordering::Relaxed, task::Poll, time::Duration,
};

use parking_lot::Mutex;
use rondo_wire::RpcError;
use smol_str::SmolStr;
use tokio::time::Instant;

use super::{Answer, Fact, Json, Outcome, Round, Slot, Source, Trust, step::StepWork};
use crate::{
    Context,
    store::{Draft, Record, Store, insist},
    token,
};

const FIRST_WAIT: Duration = Duration::from_millis(5);
/// How long a call that has run no step waits for the store, before it goes on without.
const PATIENCE: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_millis(250);

/// Runs a step unless another arrival of the round has, or does: then it gives that outcome.
/// `None` means that the call was cancelled before the step began.
pub(super) async fn run_once(
    cx: &Context,
    slot: &Slot,
    idempotency_key: String,
    work: StepWork<'_>,
) -> Result<Option<Outcome>, RpcError> {
    let server = &cx.engine().server;
    prepare(cx, slot).await?;
    let claim = Claim { cx, store: &*server.store, slot, key: format!("step/{idempotency_key}") };
    let (version, since) = match claim.acquire(true).await? {
        Acquired::Ours(version, since) => (version, Mutex::new(since)),
        Acquired::Settled(outcome) => return Ok(outcome),
    };
    let if_dropped = DropGuard::new((), |()| claim.give_up(version));
    let mut work = work(idempotency_key);
    let is_held = || since.lock().elapsed() < server.limits.lease;
    // After a stall, the step goes no further until it is known that nobody has taken it over.
    let while_held = poll_fn(|task| match is_held() {
        true => work.as_mut().poll(task),
        false => Poll::Pending,
    });
    let outcome = tokio::select! {
        biased;
        () = claim.keep_leased(version, &since) => None,
        outcome = while_held => Some(outcome),
    };
    DropGuard::dismiss(if_dropped);
    drop(work);
    if let Some(outcome) = &outcome
        && claim.record(version, outcome).await
    {
        return Ok(Some(outcome.clone()));
    }
    // We stalled past the lease and another arrival took over, so its outcome is the one.
    match claim.acquire(false).await? {
        Acquired::Settled(outcome) => Ok(outcome),
        Acquired::Ours(..) => outcome.map(Some).ok_or_else(|| interrupted(slot)),
    }
}

/// Holds the call to this store and to its answers, before something that must happen once.
pub(super) async fn prepare(cx: &Context, slot: &Slot) -> Result<(), RpcError> {
    let server = &cx.engine().server;
    if cx.round().journal.home != server.store.id() && !server.at_least_once_steps {
        return Err(RpcError::internal(format!(
            "The {slot} cannot run here, because this call began in a process with another store. \
             Give all replicas one shared store, or choose `at_least_once_steps`"
        )));
    }
    pin_answers(cx).await
}

struct Claim<'a> {
    cx: &'a Context,
    store: &'a dyn Store,
    slot: &'a Slot,
    key: String,
}

enum Acquired {
    /// The version of the claim, and a time before its lease began.
    Ours(u64, Instant),
    Settled(Option<Outcome>),
}

impl Claim<'_> {
    async fn acquire(&self, may_take_over: bool) -> Result<Acquired, RpcError> {
        let resumable = may_take_over && self.cx.0.resumable.load(Relaxed);
        let (mut expected, mut wait) = (None, FIRST_WAIT);
        while !self.cx.is_cancelled() {
            let lease = Some(self.cx.engine().limits().lease);
            let running = Draft { lease, ..Draft::new("", lifetime(self.cx)) };
            let asked = Instant::now();
            if let Some(version) = self.store.put(&self.key, expected, running).await? {
                return Ok(Acquired::Ours(version, asked));
            }
            expected = loop {
                match self.store.get(&self.key).await? {
                    None => break None,
                    Some(record) if !record.data.is_empty() => {
                        let outcome = serde_json::from_str(&record.data);
                        let outcome = outcome.map_err(|_| super::step::undecodable(self.slot))?;
                        return Ok(Acquired::Settled(Some(outcome)));
                    }
                    Some(_) if self.cx.is_cancelled() => break None,
                    Some(record) if record.leased => tokio::time::sleep(wait).await,
                    Some(record) if resumable => break Some(record.version),
                    Some(_) => return Err(interrupted(self.slot)),
                }
                wait = LONGEST_WAIT.min(wait * 2);
            };
        }
        Ok(Acquired::Settled(None))
    }

    /// Ends once the claim is no longer ours. While the store is away the step goes on, since its
    /// caller is waiting and nobody can take it over.
    async fn keep_leased(&self, version: u64, since: &Mutex<Instant>) {
        let lease = self.cx.engine().limits().lease;
        loop {
            let due = *since.lock() + lease / 3;
            tokio::time::sleep_until(due).await;
            let asked = Instant::now();
            *since.lock() = match self.store.renew(&self.key, version, lease).await {
                Ok(true) => asked,
                Ok(false) => return,
                Err(_) => Instant::now(),
            };
        }
    }

    /// Records a step that its handler dropped. One that was cut off is left as by a crash.
    fn give_up(&self, version: u64) {
        let is_cut_off = self.cx.is_cancelled() || self.cx.engine().expired.is_raised();
        if is_cut_off || std::thread::panicking() {
            return;
        }
        let (cx, slot, key) = (self.cx.clone(), self.slot.clone(), self.key.clone());
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        runtime.spawn(async move {
            let claim = Claim { cx: &cx, store: &*cx.engine().server.store, slot: &slot, key };
            claim.record(version, &Outcome::dropped(&slot)).await
        });
    }

    /// False means that the claim is no longer ours.
    async fn record(&self, version: u64, outcome: &Outcome) -> bool {
        let data = serde_json::to_string(outcome).unwrap_or_default();
        let write =
            || self.store.put(&self.key, Some(version), Draft::new(&data, lifetime(self.cx)));
        match insist(self.cx.engine().limits().lease, write).await {
            Ok(written) => written.is_some(),
            // The step has run, and this arrival knows how. Another would find it interrupted.
            Err(error) => {
                tracing::warn!(%error, "the outcome of the {} was not stored", self.slot);
                true
            }
        }
    }
}

fn interrupted(slot: &Slot) -> RpcError {
    RpcError::internal(format!(
        "The {slot} was interrupted and may have had its effect. It does not run again, because \
         its handler is not `resumable`"
    ))
}

/// Records outlive the state by as much as a round that began in time may still need them.
pub(super) fn lifetime(cx: &Context) -> Duration {
    cx.round().journal.remaining() + cx.engine().limits().state_lifetime
}

/// An answer that the store does not hold the call to yet.
struct Pin {
    key: String,
    question: SmolStr,
    json: Json,
}

impl Pin {
    fn digest(&self) -> String {
        let mut answer = Vec::new();
        token::write_canonical(&mut answer, self.json.get());
        token::digest(&[self.question.as_bytes(), &answer])
    }

    fn check(&self, stored: Option<Record>) -> Result<(), RpcError> {
        if stored.is_none_or(|pinned| pinned.data == self.digest()) {
            return Ok(());
        }
        Err(RpcError::invalid_params(
            "This round was already sent with different answers, and steps have run on those",
        ))
    }
}

impl Round {
    fn unpinned(&self, from: usize) -> Vec<Pin> {
        let pins = self.journal.entries.iter().skip(self.pinned.max(from)).filter_map(|entry| {
            let Fact::Answer(Answer { key, question, json, trust: Trust::Asked }) = &entry.fact
            else {
                return None;
            };
            let name = token::small_digest(&[self.journal.id.as_bytes(), key.as_bytes()]);
            Some(Pin {
                key: ["answer/", &name].concat(),
                question: question.clone(),
                json: json.clone(),
            })
        });
        pins.collect()
    }

    /// Whether an earlier arrival of this round may have run steps on other answers.
    pub(super) fn may_contradict(&self, cx: &Context) -> bool {
        self.source == Source::Sealed && self.journal.home == cx.engine().server.store.id()
    }
}

async fn pin_answers(cx: &Context) -> Result<(), RpcError> {
    let store = &cx.engine().server.store;
    let (unpinned, entries) = {
        let round = cx.round();
        (round.unpinned(0), round.journal.entries.len())
    };
    for pin in unpinned {
        if store.put(&pin.key, None, Draft::new(&pin.digest(), lifetime(cx))).await?.is_none() {
            pin.check(store.get(&pin.key).await?)?;
        }
    }
    let mut round = cx.round();
    let from = round.pinned;
    round.pinned = round.pinned.max(entries);
    for entry in round.journal.entries.iter_mut().take(entries).skip(from) {
        if let Fact::Answer(answer) = &mut entry.fact {
            answer.trust = Trust::Pinned;
        }
    }
    Ok(())
}

/// Refuses a round that ran no step, if an earlier arrival ran some on other answers.
/// The answers of earlier rounds were checked there, and are checked again only in the last.
pub(super) async fn check_answers(cx: &Context, is_last: bool) -> Result<(), RpcError> {
    let from = if is_last { 0 } else { cx.round().earlier.len() };
    let unpinned = cx.round().unpinned(from);
    let has_steps = cx.0.resumable.load(Relaxed) || cx.round().journal.has_steps();
    for pin in unpinned {
        let read = cx.engine().server.store.get(&pin.key);
        if has_steps {
            pin.check(read.await?)?;
            continue;
        }
        // A handler that only asks must not depend on the store.
        let Ok(Ok(stored)) = tokio::time::timeout(PATIENCE, read).await else { break };
        pin.check(stored)?;
    }
    Ok(())
}
