//! The result of any request, before it is written for one revision.

use bytes::Bytes;
use rondo_wire::{
    JsonObject, RawObject, Revision,
    encode::{self, Object},
    model::{CacheHint, PromptResult, Question, ReadResult, ToolResult},
};
use serde::Serialize;
use serde_json::Value;

use crate::{Error, InputRequired, Result};

/// The result of any request, as middleware sees it.
///
/// A handler that is sometimes done and sometimes returns [`InputRequired`] returns this, made
/// with `into` from either.
#[derive(Debug)]
pub struct Reply {
    pub(crate) body: Body,
    pub(crate) cache: Option<CacheHint>,
    pub(crate) meta: Option<Box<JsonObject>>,
}

#[derive(Debug)]
pub(crate) enum Body {
    Tool(ToolResult),
    Prompt(Box<PromptResult>),
    Read(Box<ReadResult>),
    Object(JsonObject),
    /// What another server wrote, for this revision.
    Relayed(RawObject, Revision),
    Page(Page),
    /// What a handler returned. The journal turns it into `Round`.
    InputRequired(Box<InputRequired>),
    Round {
        questions: Vec<(String, Question)>,
        state: String,
    },
    /// A task as JSON text: in place of a call's result, or as the result of a poll.
    Task {
        json: Vec<u8>,
        is_handle: bool,
    },
}

/// One page of a list, written once for a revision and shared by all who ask for it.
///
/// It holds the last members of the result and the braces that close the message, so that HTTP
/// can send it without a copy.
#[derive(Clone, Debug)]
pub(crate) struct Page(pub(crate) Bytes);

impl Page {
    pub(crate) fn new(key: &str, entries: &[impl AsRef<[u8]>], next_cursor: Option<&str>) -> Self {
        let mut out =
            Vec::with_capacity(entries.iter().map(|e| e.as_ref().len() + 1).sum::<usize>() + 64);
        let mut result = Object::begin(&mut out);
        encode::array(result.key(key), entries, |out, entry| out.extend_from_slice(entry.as_ref()));
        if let Some(cursor) = next_cursor {
            result.string("nextCursor", cursor);
        }
        result.end();
        out.push(b'}');
        Self(Bytes::from(out).slice(1..))
    }
}

impl Reply {
    /// A result with the members of `result`, which must be written as an object or as `null`.
    pub fn new(result: &impl Serialize) -> Result<Self> {
        match serde_json::to_value(result)? {
            Value::Object(members) => Ok(members.into()),
            Value::Null => Ok(Self::empty()),
            _ => Err(Error::new("The result of a request must be a JSON object")),
        }
    }

    /// A result that another server wrote for `revision`. Its members are sent as the text that they
    /// are, but for those that an earlier revision needs rewritten.
    pub fn relayed(mut members: RawObject, revision: Revision) -> Self {
        let mut lifted = JsonObject::new();
        // A task has a `ttlMs` of its own.
        let is_complete = members.json("resultType").is_none_or(|kind| kind == "\"complete\"");
        let keys = [
            ("_meta", members.json("_meta").is_some_and(|json| !json.starts_with('{'))),
            ("resultType", is_complete),
            ("ttlMs", is_complete && members.json("taskId").is_none()),
            ("cacheScope", is_complete),
        ];
        for (key, _) in keys.into_iter().filter(|(_, is_lifted)| *is_lifted) {
            let value = members.remove(key).and_then(|json| serde_json::from_str(&json).ok());
            lifted.extend(value.map(|value| (key.into(), value)));
        }
        Self { body: Body::Relayed(members, revision), ..lifted.into() }
    }

    /// A result with no members.
    pub fn empty() -> Self {
        JsonObject::new().into()
    }

    /// Says how long a list or a resource stays fresh.
    #[must_use]
    pub fn with_cache(mut self, hint: CacheHint) -> Self {
        self.cache = Some(hint);
        self
    }

    /// The result's `_meta`.
    pub fn meta_mut(&mut self) -> &mut JsonObject {
        if let Body::Relayed(members, _) = &mut self.body
            && let Some(json) = members.remove("_meta")
        {
            self.meta = serde_json::from_str(&json).ok();
        }
        self.meta.get_or_insert_default()
    }

    /// The result, if it is a tool's.
    pub fn tool_result_mut(&mut self) -> Option<&mut ToolResult> {
        match &mut self.body {
            Body::Tool(result) => Some(result),
            _ => None,
        }
    }

    pub(crate) fn of(body: Body, meta: Option<Box<JsonObject>>) -> Self {
        Self { body, cache: None, meta }
    }
}

impl Body {
    pub(crate) fn has_meta(&self) -> bool {
        matches!(self, Self::Relayed(members, _) if members.json("_meta").is_some())
    }

    /// Whether `revision` certainly has this as it is, so that it needs no downgrade.
    pub(crate) fn fits(&self, revision: Revision) -> bool {
        match self {
            Self::Tool(result) => result.fits(revision),
            Self::Page(_) | Self::Relayed(..) => true,
            _ => revision.is_modern() || revision == Revision::LATEST_HANDSHAKE,
        }
    }

    /// Writes every member but those of a page, which is the caller's to append.
    pub(crate) fn write(&self, result: &mut Object<'_>) {
        match self {
            Self::Tool(tool) => tool.write(result),
            Self::Prompt(prompt) => {
                if let Some(description) = &prompt.description {
                    result.string("description", description);
                }
                encode::array(result.key("messages"), &prompt.messages, |out, one| one.write(out));
            }
            Self::Read(read) => {
                encode::array(result.key("contents"), &read.contents, |out, one| one.write(out))
            }
            Self::Object(members) => {
                let mut object = Vec::new();
                encode::value(&mut object, members);
                result.splice(&object);
            }
            Self::Relayed(members, _) => members.write(result),
            Self::Round { questions, state } => {
                if !questions.is_empty() {
                    let mut all = Object::begin(result.key("inputRequests"));
                    questions.iter().for_each(|(key, question)| question.write(all.any_key(key)));
                    all.end();
                }
                result.string("requestState", state);
            }
            Self::Task { json, .. } => result.splice(json),
            Self::Page(_) | Self::InputRequired(_) => {}
        }
    }
}

impl From<JsonObject> for Reply {
    /// `_meta`, `ttlMs` and `cacheScope` are taken out, to be written as each revision has them.
    fn from(mut members: JsonObject) -> Self {
        let meta = members.shift_remove("_meta").and_then(|meta| serde_json::from_value(meta).ok());
        let hints: JsonObject = ["ttlMs", "cacheScope"]
            .iter()
            .filter_map(|key| members.shift_remove_entry(*key))
            .collect();
        let cache =
            (!hints.is_empty()).then(|| serde_json::from_value(hints.into()).unwrap_or_default());
        if members.get("resultType").is_some_and(|kind| kind == "complete") {
            members.shift_remove("resultType");
        }
        Self { body: Body::Object(members), cache, meta }
    }
}

impl From<ToolResult> for Reply {
    fn from(mut result: ToolResult) -> Self {
        let meta = result.meta.take();
        Self::of(Body::Tool(result), meta)
    }
}

impl From<PromptResult> for Reply {
    fn from(mut result: PromptResult) -> Self {
        let meta = result.meta.take().map(Box::new);
        Self::of(Body::Prompt(Box::new(result)), meta)
    }
}

impl From<ReadResult> for Reply {
    fn from(mut result: ReadResult) -> Self {
        let meta = result.meta.take().map(Box::new);
        Self::of(Body::Read(Box::new(result)), meta)
    }
}

impl From<InputRequired> for Reply {
    fn from(required: InputRequired) -> Self {
        Self::of(Body::InputRequired(Box::new(required)), None)
    }
}
