//! Questions and steps.
//!
//! A handler runs from the top in every round, and `ask` and `step` look in the call's journal
//! first. This module plays one round. Where the journal lives between rounds is the edge's affair.

mod ask;
mod claim;
mod detach;
mod earlier;
mod json;
mod order;
mod plain;
mod play;
mod round;
mod seal;
mod step;

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

pub use ask::{Ask, Refusal};
pub(crate) use detach::Detached;
use json::Json;
pub(crate) use json::members as read_answers;
pub use plain::InputRequired;
pub(crate) use play::{Pause, Played, play};
pub(crate) use round::{Answers, Round, Source};
pub(crate) use seal::{Sealer, binding};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::error::Failure;

/// All that a call remembers from one round to the next.
///
/// Tasks keep it in the store as JSON, so later versions must read what this one writes. Sealed
/// state names no fields, so any change to these types takes a new format in `seal`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Journal {
    /// Names the call in idempotency keys and in the store. It is made when first needed.
    id: String,
    /// The store where the call began.
    home: String,
    /// In milliseconds since 1970. It is set when the first round ends.
    expires: u64,
    /// In the order in which they happened, which replay keeps.
    entries: Vec<Entry>,
    /// The questions that the last round ended with.
    asked: Vec<Asked>,
    /// How many keys each question's name has had.
    keys: BTreeMap<SmolStr, u32>,
    /// The furthest progress that was sent.
    progress: Option<f64>,
    /// How many log messages were sent from outside steps.
    logs: u32,
    /// The state of a handler that returned [`InputRequired`] itself.
    own: Option<Json>,
}

/// Where in a handler something happens: the nth question or step with a name.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Slot {
    Question(SmolStr, u32),
    Step(SmolStr, u32),
    Detach(u32),
}

#[derive(Serialize, Deserialize)]
struct Entry {
    slot: Slot,
    fact: Fact,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Fact {
    Answer(Answer),
    Outcome(Outcome),
    /// An answer that no longer counts. It is left out when the round ends.
    Void,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    key: SmolStr,
    /// The digest of the question that was shown.
    question: SmolStr,
    json: Json,
    trust: Trust,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Trust {
    /// It came with no state, so nothing shows that the question was ever asked.
    Unasked,
    Asked,
    /// The store holds the call to this answer.
    Pinned,
}

/// How a step ended.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Done(Json),
    Failed(#[serde(with = "json")] Failure),
}

#[derive(Clone, Serialize, Deserialize)]
struct Asked {
    slot: Slot,
    key: SmolStr,
    /// The digest of the question that was shown.
    question: SmolStr,
    /// In how many rounds in a row the question has changed.
    changes: u8,
    /// How many answers did not fit it.
    misfits: u8,
}

impl Journal {
    fn id(&mut self) -> &str {
        if self.id.is_empty() {
            self.id = crate::token::random();
        }
        &self.id
    }

    /// How long the call may still go on.
    pub(crate) fn remaining(&self) -> Duration {
        Duration::from_millis(self.expires.saturating_sub(now()))
    }

    fn has_steps(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.slot, Slot::Step(..)))
    }
}

impl std::fmt::Display for Slot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Question(name, _) => write!(f, "question `{name}`"),
            Self::Step(name, _) => write!(f, "step `{name}`"),
            Self::Detach(_) => f.write_str("call of `detach`"),
        }
    }
}

/// In milliseconds since 1970.
pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}
