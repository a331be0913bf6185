//! Steps: work that runs once, however often its handler does.

use std::{future::pending, mem::DropGuard, time::Duration};

use rondo_wire::RpcError;
use serde::{Serialize, de::DeserializeOwned};

use super::{Fact, Outcome, Slot, Source, order, round::Reached};
use crate::{BoxFuture, Context, Error, Result, error::Failure, token};

/// How often a running step shows that it is still polled.
const BEAT: Duration = Duration::from_secs(2);

/// Runs the author's closure with the idempotency key.
pub(super) type StepWork<'a> = Box<dyn FnOnce(String) -> BoxFuture<'a, Outcome> + Send + 'a>;

impl Context {
    /// Runs `work` once for this call. In later rounds, and when a round is sent again, it gives
    /// the recorded outcome instead, a failure too.
    ///
    /// `work` gets an idempotency key, the same in every round, to pass to other services. It
    /// cannot ask questions or run steps. If the call is cancelled meanwhile, it still finishes.
    ///
    /// Steps are told apart by `name` and by how often that name has been reached, so a loop must
    /// go in the same order in every round. A `HashMap` or `HashSet` does not: sort it, or put the
    /// item's key in the name.
    pub async fn step<T, F>(
        &self,
        name: impl Into<String>,
        work: impl FnOnce(String) -> F + Send,
    ) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T>> + Send,
    {
        let work: StepWork<'_> = Box::new(|key| {
            Box::pin(self.inside_step(async {
                let value = work(key)
                    .await
                    .and_then(|value| Ok(serde_json::value::to_raw_value(&value)?.into()));
                value.map_or_else(|error| Outcome::Failed(error.0), Outcome::Done)
            }))
        });
        let reached = self.reach(Slot::Step(name.into().into(), 0)).await;
        let value = match self.outcome(&reached, work).await {
            Outcome::Done(value) => value,
            Outcome::Failed(failure) => return Err(Error(failure)),
        };
        if let Ok(value) = serde_json::from_str(value.get()) {
            return Ok(value);
        }
        self.fail(undecodable(&reached.slot)).await
    }

    async fn outcome(&self, reached: &Reached, work: StepWork<'_>) -> Outcome {
        let slot = &reached.slot;
        let begun = {
            let mut round = self.round();
            if let Some(Fact::Outcome(outcome)) = round.recorded(reached) {
                return outcome.clone();
            }
            let held_back = self.is_cancelled()
                || round.detaching
                || round.fatal.is_some()
                || round.ask_the_unasked();
            (!held_back).then(|| {
                round.running_steps += 1;
                round.caught_up = true;
                let place = serde_json::to_vec(slot).unwrap_or_default();
                (token::digest(&[round.journal.id().as_bytes(), &place]), round.source)
            })
        };
        let Some((key, source)) = begun else { return pending().await };
        let end = |outcome: Option<Outcome>| {
            let mut round = self.round();
            round.running_steps -= 1;
            round.beats += 1;
            if let Some(outcome) = outcome {
                round.record(slot.clone(), Fact::Outcome(outcome));
                round.unsaved = round.saves;
            }
        };
        // What the handler drops halfway may have had its effect, so it never runs again.
        let mut known = DropGuard::new(None, |known: Option<Outcome>| {
            end(Some(known.unwrap_or_else(|| Outcome::dropped(slot))));
        });
        let run = async {
            match source {
                Source::Sealed => Box::pin(order::run(self, slot, key, work, &mut known)).await?,
                Source::First | Source::Memory | Source::Task => *known = Some(work(key).await),
            }
            Ok::<_, RpcError>(())
        };
        let ran = tokio::select! {
            biased;
            ran = run => ran,
            never = self.beat() => never,
        };
        let outcome = DropGuard::dismiss(known);
        end(outcome.clone());
        match ran.map(|()| outcome) {
            Ok(Some(outcome)) if self.round().saves => {
                let position = self.round().journal.entries.len() - 1;
                self.turn(position).await;
                outcome
            }
            Ok(Some(outcome)) => outcome,
            Ok(None) => pending().await,
            Err(error) => self.fail(error).await,
        }
    }

    async fn beat(&self) -> ! {
        loop {
            tokio::time::sleep(BEAT).await;
            self.round().beats += 1;
        }
    }

    /// Waits until the handler is seen to poll none of its running steps, which then never end.
    pub(super) async fn steps_left_behind(&self) -> Error {
        loop {
            let before = self.round().beats;
            tokio::time::sleep(3 * BEAT).await;
            if self.round().beats == before {
                let message = "The round cannot end, because the handler has begun steps and no \
                     longer awaits them, as in a loop over a buffered stream: collect them first";
                return RpcError::internal(message).into();
            }
        }
    }
}

impl Outcome {
    pub(super) fn dropped(slot: &Slot) -> Self {
        Self::Failed(Failure::Message(dropped_message(slot)))
    }

    pub(super) fn is_dropped(&self, slot: &Slot) -> bool {
        matches!(self, Self::Failed(Failure::Message(message)) if *message == dropped_message(slot))
    }
}

fn dropped_message(slot: &Slot) -> String {
    format!("The {slot} was dropped before it finished")
}

pub(super) fn undecodable(slot: &Slot) -> RpcError {
    RpcError::internal(format!(
        "What was recorded for the {slot} does not fit its type, and it is never done again: \
         the code may have changed during the call"
    ))
}
