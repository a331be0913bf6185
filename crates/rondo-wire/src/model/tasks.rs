//! The Tasks extension: calls that go on after their request is answered.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::ClientCapabilities;
use crate::{JsonObject, Params, RpcError, names::method};

/// The id of the Tasks extension.
pub const TASKS: &str = "io.modelcontextprotocol/tasks";

/// Where a task stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    /// It runs, or waits for its turn.
    Working,
    /// It waits for answers.
    InputRequired,
    /// It has a result, which may report a tool's error.
    Completed,
    /// It ended with a protocol error.
    Failed,
    /// It was cancelled.
    Cancelled,
}

impl TaskStatus {
    /// Whether the task is over.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Working | Self::InputRequired)
    }
}

/// A task at one moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Task {
    /// What names it in `tasks/get`, `tasks/update` and `tasks/cancel`.
    pub task_id: String,
    /// Where it stands.
    pub status: TaskStatus,
    /// What is happening, for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status_message: Option<String>,
    /// When it was made, in ISO 8601.
    #[serde(default)]
    pub created_at: String,
    /// When it last changed, in ISO 8601.
    #[serde(default)]
    pub last_updated_at: String,
    /// How long after it was made it is kept. `None` means for ever.
    #[serde(default, deserialize_with = "milliseconds")]
    pub ttl_ms: Option<u64>,
    /// How long to wait before the next poll.
    #[serde(default, deserialize_with = "milliseconds", skip_serializing_if = "Option::is_none")]
    pub poll_interval_ms: Option<u64>,
    /// Each open question by its key, while it waits for answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_requests: Option<JsonObject>,
    /// The call's result as JSON text, once it is completed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Box<RawValue>>,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<RpcError>,
}

impl Task {
    /// A task with nothing but its id and status.
    pub fn new(task_id: impl Into<String>, status: TaskStatus) -> Self {
        Self {
            task_id: task_id.into(),
            status,
            status_message: None,
            created_at: String::new(),
            last_updated_at: String::new(),
            ttl_ms: None,
            poll_interval_ms: None,
            input_requests: None,
            result: None,
            error: None,
        }
    }
}

fn milliseconds<'de, D: Deserializer<'de>>(json: D) -> Result<Option<u64>, D::Error> {
    Ok(serde_json::Value::deserialize(json)?.as_f64().map(|number| number as u64))
}

impl ClientCapabilities {
    /// Whether the client takes a task in place of a result.
    pub fn tasks(&self) -> bool {
        self.extension(TASKS).is_some()
    }
}

impl Params {
    /// What `Mcp-Name` mirrors, if the method has that header: the [`target`](Self::target), or
    /// the id of a task.
    pub fn mirrored_name(&self) -> Option<Option<Cow<'_, str>>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Named {
            task_id: String,
        }
        match self.method() {
            method::GET_TASK | method::UPDATE_TASK | method::CANCEL_TASK => {
                Some(self.decode().ok().map(|Named { task_id }| task_id.into()))
            }
            _ => self.target().map(|(_, target)| target),
        }
    }
}
