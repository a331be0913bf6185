//! Where a call becomes a task, and what a round does differently inside one.

use std::{future::pending, sync::atomic::Ordering::Relaxed, time::Duration};

use rondo_wire::{RpcError, names::method};
use serde_json::value::{RawValue, to_raw_value};
use sha2::{Digest, Sha256};

use super::{Answer, Answers, Fact, Journal, Round, Slot, Source, Trust, claim, play::check_size};
use crate::{Context, Error, Reply, Result, tasks};

/// A call as it leaves its request.
pub(crate) struct Detached {
    /// The same for each arrival of the round.
    pub(crate) id: String,
    pub(crate) journal: Box<RawValue>,
    pub(crate) answers: Answers,
    pub(crate) resumable: bool,
    /// For how long the round can still arrive again.
    pub(crate) repeatable_for: Duration,
}

const FIRST: Slot = Slot::Detach(1);

impl Context {
    /// Makes the rest of a tool call a task, if its client takes tasks. For any other client the
    /// call simply goes on.
    ///
    /// The client gets the task's handle, and the handler runs again from the top, as it does after
    /// a question. So put side effects that come before this in a [`step`](Self::step). In the task,
    /// questions and steps work as before, and progress becomes the task's status message.
    ///
    /// If the task cannot be stored, or the caller has too many, the call ends with that error.
    pub async fn detach(&self) -> Result<()> {
        let reached = self.reach(Slot::Detach(0)).await;
        let takes_tasks =
            self.params().method() == method::CALL_TOOL && self.client_capabilities().tasks();
        {
            let mut round = self.round();
            if !round.detaching && (reached.slot != FIRST || round.recorded(&reached).is_some()) {
                return Ok(());
            }
            if !takes_tasks {
                round.choose(false);
                return Ok(());
            }
            round.detaching |= !self.is_cancelled() && !round.ask_the_unasked();
        }
        pending().await
    }
}

impl Round {
    /// A round of a task. With `saves`, the handler goes on from a step only once it is stored.
    pub(crate) fn in_task(journal: Journal, answers: Answers, saves: bool) -> Self {
        let mut round = Self::resume(journal, answers, Source::Task);
        round.saves = saves;
        round
    }

    /// The journal to store. The handler must not be polled until it is.
    pub(crate) fn save(&mut self, limit: usize) -> Result<Box<RawValue>, RpcError> {
        self.unsaved = false;
        check_size(&self.journal, limit).map_err(Error::into_rpc)?;
        Ok(self.journal.to_json())
    }

    /// Whether it has been `halted`, and its last step has finished.
    pub(crate) fn has_halted(&self) -> bool {
        self.halted && !self.has_running_steps()
    }

    /// Whether the call is a task counts as an answer of the client's. So a round that is sent
    /// again cannot run its steps both in a task and outside it.
    fn choose(&mut self, is_task: bool) {
        let answer = Answer {
            key: "#detach".into(),
            question: "".into(),
            json: if is_task { RawValue::TRUE } else { RawValue::FALSE }.to_owned().into(),
            trust: Trust::Asked,
        };
        self.record(FIRST, Fact::Answer(answer));
    }
}

impl Journal {
    pub(crate) fn to_json(&self) -> Box<RawValue> {
        to_raw_value(self).expect("a journal is always JSON")
    }
}

/// Ends a round that has reached `detach`, with the task's handle.
pub(super) async fn make_task(cx: &Context) -> Result<Reply> {
    cx.round().choose(true);
    if cx.round().source == Source::Sealed {
        claim::prepare(cx, &FIRST).await?;
    }
    let detached = {
        let mut round = cx.round();
        let answers = std::mem::take(&mut round.answers);
        let journal = &mut round.journal;
        journal.asked.clear();
        journal.entries.retain(|entry| !matches!(entry.fact, Fact::Void));
        check_size(journal, cx.engine().limits().state_bytes)?;
        Detached {
            // Hex never starts with `-`, which a command line would take for an option.
            id: hex::encode(
                &Sha256::new_with_prefix("task").chain_update(journal.id()).finalize()[..16],
            ),
            journal: journal.to_json(),
            answers,
            resumable: cx.0.resumable.load(Relaxed),
            repeatable_for: journal.remaining(),
        }
    };
    tasks::create(cx, detached).await
}
