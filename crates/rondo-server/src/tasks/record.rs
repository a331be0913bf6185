//! A task as the store holds it. This is a released format: later versions must read it.

use std::{
    collections::BTreeSet,
    time::{Duration, UNIX_EPOCH},
};

use rondo_wire::{
    RpcError,
    model::{Question, Task, TaskStatus},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use crate::{
    engine::Engine,
    journal::{Answers, now},
    store::{Draft, StoreError},
};

const FORMAT: u32 = 1;
const POLL_INTERVALS: (u64, u64) = (50, 2000);

/// The keys and events of one task.
#[derive(Clone)]
pub(super) struct Key(pub(super) String);

impl Key {
    /// What the keys of a server's tasks start with.
    pub(super) fn prefix(engine: &Engine) -> String {
        engine.scoped("task/")
    }

    /// `None` if no task can have this id.
    pub(super) fn of(engine: &Engine, id: &str) -> Option<Self> {
        let plausible = id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        plausible.then(|| Self(Self::prefix(engine) + id))
    }

    fn id(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The record of a call that is too large to be written again with each step.
    pub(super) fn call(&self) -> String {
        format!("{}/call", self.0)
    }

    /// The event that tells the worker to cancel the task.
    pub(super) fn stop(&self) -> String {
        format!("{}/stop", self.0)
    }
}

/// Times are in milliseconds since 1970.
#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    format: u32,
    pub(super) owner: String,
    created: u64,
    /// It grows with each change that a client can see.
    pub(super) updated: u64,
    expires: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    pub(super) state: State,
    /// It has just ended, and the record of its call is still there.
    #[serde(skip)]
    pub(super) leaves_call: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    Open(Box<Work>),
    Completed(Box<RawValue>),
    Failed(RpcError),
    Cancelled,
}

/// All that it takes to go on with a task.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Work {
    /// `None` if it has a record of its own.
    pub(super) call: Option<Box<RawValue>>,
    pub(super) resumable: bool,
    pub(super) journal: Box<RawValue>,
    /// For the next round, by the keys that the handler knows.
    pub(super) answers: Answers,
    pub(super) questions: Vec<Open>,
    /// Every key that a client has been shown.
    pub(super) shown: BTreeSet<String>,
    /// Names the run that holds the lease, or held it last and never gave it back.
    pub(super) worker: Option<String>,
    /// How many workers were lost since a step last finished.
    pub(super) interruptions: u32,
}

/// A question with no answer yet.
#[derive(Serialize, Deserialize)]
pub(super) struct Open {
    /// Its key for the client, which no other question of the task ever has.
    pub(super) shown: String,
    /// Its key for the handler, which asks under the same one again if an answer does not fit.
    pub(super) key: String,
    question: Value,
}

impl Work {
    pub(super) fn ask(&mut self, key: String, question: &Question) {
        let name = key.split('#').next().unwrap_or_default();
        let mut shown = key.clone();
        for number in 2.. {
            if self.shown.insert(shown.clone()) {
                break;
            }
            shown = format!("{name}#{number}");
        }
        self.questions.push(Open { shown, key, question: json!(question) });
    }
}

impl Stored {
    pub(super) fn new(owner: String, lifetime: Duration, work: Work) -> Self {
        let created = now();
        Self {
            format: FORMAT,
            owner,
            created,
            updated: created,
            expires: created.saturating_add(lifetime.as_millis().min(1 << 46) as u64),
            message: None,
            state: State::Open(Box::new(work)),
            leaves_call: false,
        }
    }

    pub(super) fn decode(json: &str) -> Result<Self, RpcError> {
        serde_json::from_str(json).ok().filter(|task: &Self| task.format == FORMAT).ok_or_else(
            || {
                RpcError::internal(
                    "The task was stored by a later version of the server, or is damaged",
                )
            },
        )
    }

    /// The task under `key`, with the version of its record.
    pub(super) async fn load(engine: &Engine, key: &Key) -> Result<Option<(Self, u64)>, RpcError> {
        let Some(record) = engine.server.store.get(&key.0).await? else { return Ok(None) };
        Ok(Some((Self::decode(&record.data)?, record.version)))
    }

    /// Writes the task if its record is still at the `expected` version, and gives the new one.
    pub(super) async fn save(
        &self,
        engine: &Engine,
        key: &Key,
        expected: Option<u64>,
    ) -> Result<Option<u64>, StoreError> {
        let data = serde_json::to_string(self).map_err(|error| StoreError(error.to_string()))?;
        let group = Self::group(engine, &self.owner);
        let mut draft = Draft::new(&data, self.remaining());
        if let State::Open(work) = &self.state {
            draft.group = Some(&group);
            draft.lease = match work.worker {
                Some(_) => Some(engine.limits().lease),
                None => work.questions.is_empty().then_some(Duration::ZERO),
            };
        }
        engine.server.store.put(&key.0, expected, draft).await
    }

    /// What a user's unfinished tasks are counted under.
    pub(super) fn group(engine: &Engine, owner: &str) -> String {
        Key::prefix(engine) + owner
    }

    pub(super) fn remaining(&self) -> Duration {
        Duration::from_millis(self.expires.saturating_sub(now()))
    }

    pub(super) fn work(&mut self) -> Option<&mut Work> {
        match &mut self.state {
            State::Open(work) => Some(work),
            _ => None,
        }
    }

    /// Marks a change that a client can see.
    pub(super) fn touch(&mut self) {
        self.updated = now().max(self.updated + 1);
    }

    pub(super) fn report(&mut self, message: String) {
        self.message = Some(message);
        self.touch();
    }

    /// Gives the task its final state, and forgets its arguments, caller and journal.
    pub(super) fn end(&mut self, state: State) {
        self.message = match &state {
            State::Failed(error) => Some(super::status_message(&error.message)),
            _ => None,
        };
        self.leaves_call = self.work().is_some_and(|work| work.call.is_none());
        self.state = state;
        self.touch();
    }

    /// What a client sees as the task is made: none of its questions or outcome.
    pub(super) fn summary(&self, key: &Key) -> Task {
        let status = match &self.state {
            State::Open(work) if work.questions.is_empty() => TaskStatus::Working,
            State::Open(_) => TaskStatus::InputRequired,
            State::Completed(_) => TaskStatus::Completed,
            State::Failed(_) => TaskStatus::Failed,
            State::Cancelled => TaskStatus::Cancelled,
        };
        let date = |time| {
            humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(time)).to_string()
        };
        let mut task = Task::new(key.id(), status);
        task.status_message.clone_from(&self.message);
        (task.created_at, task.last_updated_at) = (date(self.created), date(self.updated));
        task.ttl_ms = Some(self.expires - self.created);
        // A short task is seen to end soon, and a long one costs few polls.
        let age = now().saturating_sub(self.created);
        task.poll_interval_ms = Some((age / 4).clamp(POLL_INTERVALS.0, POLL_INTERVALS.1));
        task
    }

    pub(super) fn into_details(self, key: &Key) -> Task {
        let mut task = self.summary(key);
        match self.state {
            State::Open(work) if !work.questions.is_empty() => {
                let questions = work.questions.into_iter().map(|open| (open.shown, open.question));
                task.input_requests = Some(questions.collect());
            }
            State::Completed(result) => task.result = Some(result),
            State::Failed(error) => task.error = Some(error),
            State::Open(_) | State::Cancelled => {}
        }
        task
    }
}
