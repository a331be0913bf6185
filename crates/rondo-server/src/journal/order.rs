//! Makes concurrent steps end in the same order in every arrival of a round.
//!
//! Branches that share a name get its occurrences in the order in which they go on. An arrival that
//! finds every outcome in the store would go on in another order than the one that ran them, and
//! take one branch's step for another's. So the records `order/...` list steps as they end. The
//! first arrival to reach a place in that list writes it, and the others follow.
//!
//! Only a branch that also waits for other things can fail to come to a listed step, and such a
//! branch shares no names. So that step is passed over, and the rest keep their order.

use std::{mem::DropGuard, sync::Arc, time::Duration};

use foldhash::HashSet;
use indexmap::IndexMap;
use rondo_wire::RpcError;
use tokio::{sync::Notify, time::Instant};

use super::{
    Outcome, Slot,
    claim::{self, lifetime},
    round::LAST,
    step::StepWork,
};
use crate::{
    Context,
    store::{Draft, insist},
    token,
};

/// A step that may end and has not after this long is not being polled.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Order {
    /// The place in the list that comes next.
    place: usize,
    next: Next,
    running: HashSet<Slot>,
    /// Those of them that have their outcome, and wait for another to end.
    parked: IndexMap<Slot, Arc<Notify>, foldhash::fast::RandomState>,
    /// Once the list cannot be kept, running steps end as they come and no other begins.
    failure: Option<Box<RpcError>>,
}

#[derive(Default)]
enum Next {
    #[default]
    Unknown,
    Proposed,
    Known(Slot, Instant),
}

/// Runs a step of a round that may arrive twice, and waits until it is the next to end. `known`
/// gets its outcome as soon as there is one. It stays empty if the call was cancelled first.
pub(super) async fn run(
    cx: &Context,
    slot: &Slot,
    idempotency_key: String,
    work: StepWork<'_>,
    known: &mut Option<Outcome>,
) -> Result<(), RpcError> {
    cx.round().order.begin(slot)?;
    let _leave = DropGuard::new((), |()| cx.round().order.leave(slot));
    *known = claim::run_once(cx, slot, idempotency_key, work).await?;
    match known {
        None => {}
        // It never ended, so it has no place. What made its handler drop it may come again.
        Some(outcome) if outcome.is_dropped(slot) => {
            if cx.round().running_steps > 1 {
                tokio::time::sleep(PATIENCE).await;
            }
        }
        Some(_) => agree(cx, slot).await,
    }
    Ok(())
}

async fn agree(cx: &Context, slot: &Slot) {
    loop {
        // Once all that can go on has, every arrival sees the same steps running.
        cx.turn(LAST).await;
        let parked = {
            let mut round = cx.round();
            if round.fatal.is_some() || round.order.may_end(cx, slot) {
                return;
            }
            round.order.parked.entry(slot.clone()).or_default().clone()
        };
        tokio::time::timeout(PATIENCE, parked.notified()).await.ok();
    }
}

impl Order {
    /// For a round that begins with this many outcomes in its journal.
    pub(super) fn after(outcomes: usize) -> Self {
        Self { place: outcomes, ..Self::default() }
    }

    fn begin(&mut self, slot: &Slot) -> Result<(), RpcError> {
        self.failure.clone().map_or(Ok(()), |error| Err(*error))?;
        self.running.insert(slot.clone());
        Ok(())
    }

    fn leave(&mut self, slot: &Slot) {
        self.running.remove(slot);
        self.parked.shift_remove(slot);
        if matches!(&self.next, Next::Known(next, _) if next == slot) {
            self.advance();
        }
        self.wake_one();
    }

    fn advance(&mut self) {
        (self.place, self.next) = (self.place + 1, Next::Unknown);
    }

    /// Wakes the next, or else the latest, which is the likeliest to be still polled.
    fn wake_one(&self) {
        let next = if let Next::Known(next, _) = &self.next { self.parked.get(next) } else { None };
        next.or(self.parked.values().next_back()).inspect(|parked| parked.notify_one());
    }

    fn may_end(&mut self, cx: &Context, slot: &Slot) -> bool {
        if let Next::Known(next, since) = &self.next {
            if next == slot {
                return true;
            }
            let is_parked = self.parked.contains_key(next);
            let patience = if is_parked { PATIENCE } else { cx.engine().limits().lease };
            if self.running.contains(next) && since.elapsed() < patience {
                return false;
            }
            self.advance();
        }
        match self.next {
            _ if self.failure.is_some() => return true,
            // One that runs alone needs no record.
            Next::Unknown if self.running.len() == 1 => {
                self.advance();
                return true;
            }
            Next::Unknown => {
                self.next = Next::Proposed;
                // On a task of its own, since the handler may stop polling this step.
                tokio::spawn(propose(cx.clone(), slot.clone(), self.place));
            }
            _ => {}
        }
        false
    }
}

/// Has the store list `slot` at `place`, unless it lists another.
async fn propose(cx: Context, slot: Slot, place: usize) {
    let store = &cx.engine().server.store;
    let name = token::digest(&[cx.round().journal.id.as_bytes(), &(place as u64).to_le_bytes()]);
    let (key, own) = (format!("order/{name}"), serde_json::to_string(&slot).unwrap_or_default());
    let write = || async {
        match store.put(&key, None, Draft::new(&own, lifetime(&cx))).await? {
            Some(_) => Ok(None),
            None => store.get(&key).await,
        }
    };
    let earlier = insist(cx.engine().limits().lease, write).await;
    let order = &mut cx.round().order;
    match earlier {
        Ok(earlier) => {
            let earlier = earlier.and_then(|record| serde_json::from_str(&record.data).ok());
            order.next = Next::Known(earlier.unwrap_or(slot), Instant::now());
        }
        Err(error) => order.failure = Some(Box::new(error.into())),
    }
    order.wake_one();
}
