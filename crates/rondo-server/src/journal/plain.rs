//! Rounds by hand, for handlers that relay questions or keep their own state.

use rondo_wire::{RawObject, model::Question};
use serde::{Serialize, de::DeserializeOwned};

use super::Json;
use crate::{Context, Result};

/// Ends a round with questions and state that the handler manages itself.
///
/// The handler is called again, from any revision, and reads [`Context::input_response`] and
/// [`Context::request_state`]. Nothing checks the answers for it, so prefer [`Context::ask`].
#[derive(Clone, Debug, Default)]
#[must_use = "return it from the handler"]
pub struct InputRequired {
    pub(super) questions: Vec<(String, Question)>,
    pub(super) state: Option<Json>,
    pub(super) relayed: Option<RawObject>,
}

impl InputRequired {
    /// No questions yet. With none, the client simply calls again.
    pub fn new() -> Self {
        Self::default()
    }

    /// A round that another server wrote, for a client of 2026-07-28. All its members but the state
    /// are sent as the text that they are. Its questions are not checked, and others are not added.
    /// In a task, or for an earlier revision, one with questions fails the call.
    pub fn relayed(members: RawObject) -> Self {
        Self { relayed: Some(members), ..Self::default() }
    }

    /// Adds a question, in place of any with the same key.
    pub fn question(mut self, key: impl Into<String>, question: Question) -> Self {
        let key = key.into();
        self.questions.retain(|(other, _)| *other != key);
        self.questions.push((key, question));
        self
    }

    /// Sets the state for the next round. The client can neither read nor change it.
    pub fn state(mut self, state: &impl Serialize) -> Result<Self> {
        self.state = Some(serde_json::value::to_raw_value(state)?.into());
        Ok(self)
    }
}

impl Context {
    /// The client's answer to a question of [`InputRequired`], if it sent one that decodes.
    pub fn input_response<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let answer = self.round_if_begun()?.answers.get(key)?.clone();
        serde_json::from_str(answer.get()).ok()
    }

    /// The state that [`InputRequired`] had in the round before, if it had one that decodes.
    pub fn request_state<T: DeserializeOwned>(&self) -> Option<T> {
        let state = self.round_if_begun()?.journal.own.clone()?;
        serde_json::from_str(state.get()).ok()
    }
}
