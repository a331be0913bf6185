//! Makes concurrent steps end in the same order in every arrival of a round.
//!
//! Branches that share a name get its occurrences in the order in which they go on. An arrival that
//! finds every outcome in the store would go on in another order than the one that ran them, and
//! take one branch's step for another's. So the record `order/...` names the step that was the nth
//! of its call to end. The first arrival to get there writes it, and the others follow.

use std::{mem::DropGuard, sync::Arc, time::Duration};

use foldhash::HashMap;
use rondo_wire::RpcError;
use tokio::{sync::Notify, time::Instant};

use super::{Slot, claim::lifetime, round::LAST};
use crate::{Context, store::Draft, token};

/// A step that may end and has not after this long is not being polled, and is passed over.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Order {
    /// How many steps of the call have ended.
    ended: usize,
    next: Next,
    /// The steps that have their outcome, and wait for another to end.
    parked: HashMap<Slot, Arc<Notify>>,
}

#[derive(Default)]
enum Next {
    #[default]
    Unknown,
    Proposed,
    Known(Slot, Instant),
    Failed(Box<RpcError>),
}

impl Order {
    pub(super) fn after(ended: usize) -> Self {
        Self { ended, ..Self::default() }
    }

    /// Notes that a step has ended, and has one of the others find out which is next.
    pub(super) fn advance(&mut self) {
        (self.ended, self.next) = (self.ended + 1, Next::Unknown);
        self.parked.values().next().inspect(|parked| parked.notify_one());
    }

    fn may_end(&mut self, cx: &Context, slot: &Slot) -> Result<bool, RpcError> {
        match &self.next {
            Next::Unknown => {
                self.next = Next::Proposed;
                // On a task of its own, since the handler may stop polling this step.
                tokio::spawn(propose(cx.clone(), slot.clone(), self.ended));
                Ok(false)
            }
            Next::Proposed => Ok(false),
            Next::Failed(error) => Err(*error.clone()),
            Next::Known(next, _) if next == slot => Ok(true),
            Next::Known(next, since) if self.parked.contains_key(next) => {
                Ok(since.elapsed() >= PATIENCE)
            }
            Next::Known(_, since) if since.elapsed() < cx.engine().limits().lease => Ok(false),
            Next::Known(next, _) => Err(RpcError::internal(format!(
                "When this round was sent before, the {next} ended next, but now it does not: put \
                 whatever decides on steps in a step"
            ))),
        }
    }
}

/// Waits until the step, which has its outcome, is the next to end.
pub(super) async fn agree(cx: &Context, slot: &Slot) -> Result<(), RpcError> {
    let _leave = DropGuard::new((), |()| drop(cx.round().order.parked.remove(slot)));
    loop {
        // Once all that can go on has, every arrival sees the same steps running.
        cx.turn(LAST).await;
        let parked = {
            let mut round = cx.round();
            let is_alone = round.running_steps == 1 && matches!(round.order.next, Next::Unknown);
            if is_alone || round.fatal.is_some() || round.order.may_end(cx, slot)? {
                return Ok(());
            }
            round.order.parked.entry(slot.clone()).or_default().clone()
        };
        tokio::time::timeout(PATIENCE, parked.notified()).await.ok();
    }
}

/// Has the store name `slot` as the step after the first `ended`, unless it names another.
async fn propose(cx: Context, slot: Slot, ended: usize) {
    let store = &cx.engine().server.store;
    let place = token::digest(&[cx.round().journal.id.as_bytes(), &(ended as u64).to_le_bytes()]);
    let (key, own) = (format!("order/{place}"), serde_json::to_string(&slot).unwrap_or_default());
    let earlier = match store.put(&key, None, Draft::new(&own, lifetime(&cx))).await {
        Ok(None) => store.get(&key).await,
        written => written.map(|_| None),
    };
    let round = &mut *cx.round();
    if round.order.ended != ended {
        return;
    }
    match earlier {
        Ok(earlier) => {
            let earlier = earlier.and_then(|record| serde_json::from_str(&record.data).ok());
            // A step that was dropped ends out of turn.
            let is_open = |next: &Slot| round.journal.entries.iter().all(|it| it.slot != *next);
            let next = earlier.filter(is_open).unwrap_or(slot);
            round.order.parked.get(&next).inspect(|parked| parked.notify_one());
            round.order.next = Next::Known(next, Instant::now());
        }
        Err(error) => {
            round.order.parked.values().for_each(|parked| parked.notify_one());
            round.order.next = Next::Failed(Box::new(error.into()));
        }
    }
}
