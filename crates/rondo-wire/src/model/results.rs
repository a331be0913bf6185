//! The results of requests.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};

use super::{
    Content, Implementation, ResourceContents, Role, ServerCapabilities, content::write_text,
};
use crate::{
    JsonObject, RawJson, RawObject, Revision,
    encode::{self, Object},
};

/// What a tool returns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolResult {
    /// What the model reads. A server sends the structured output as text when this is empty.
    #[serde(default, deserialize_with = "null_as_default")]
    pub content: Vec<Content>,
    /// The output for programs, as JSON text.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub structured_content: Option<RawJson>,
    /// The tool failed, and `content` says why.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub is_error: bool,
    /// Data of extensions.
    #[serde(default, rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<Box<JsonObject>>,
}

fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Keeps a `null`, which is a value that structured output can have.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<RawJson>, D::Error> {
    RawJson::deserialize(deserializer).map(Some)
}

/// Takes the structured output as the text that it is, where serde would read it twice.
impl TryFrom<&RawObject> for ToolResult {
    type Error = serde_json::Error;

    fn try_from(members: &RawObject) -> serde_json::Result<Self> {
        fn member<T: DeserializeOwned + Default>(json: Option<&str>) -> serde_json::Result<T> {
            null_as_default(&mut serde_json::Deserializer::from_str(json.unwrap_or("null")))
        }
        Ok(Self {
            content: member(members.json("content"))?,
            structured_content: members.json("structuredContent").map(|json| RawJson(json.into())),
            is_error: member(members.json("isError"))?,
            meta: member(members.json("_meta"))?,
        })
    }
}

impl ToolResult {
    /// A result of these blocks.
    pub fn new(content: impl IntoIterator<Item = Content>) -> Self {
        Self { content: content.into_iter().collect(), ..Self::default() }
    }

    /// A failure that the model can read and act on.
    pub fn error(message: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::new([Content::text(message)]) }
    }

    /// Structured output.
    pub fn structured(output: &impl Serialize) -> serde_json::Result<Self> {
        let output = RawJson::new(output)?;
        Ok(Self { structured_content: Some(output), ..Self::default() })
    }

    /// All blocks of text, one to a line.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n")
    }

    /// Decodes the structured output. If there is none, it is read as `null`.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.structured_content.as_ref().map_or("null", RawJson::get))
    }

    /// Whether `revision` certainly has this result as it is, so that it needs no downgrade.
    pub fn fits(&self, revision: Revision) -> bool {
        let structured = self.structured_content.as_ref().map(RawJson::get);
        revision.is_modern()
            || self.content.iter().all(Content::is_timeless)
                && structured
                    .is_none_or(|json| revision >= Revision::V2025_06_18 && json.starts_with('{'))
    }

    /// Writes every member but `_meta`.
    pub fn write(&self, result: &mut Object<'_>) {
        let out = result.key("content");
        let structured = self.structured_content.as_ref().map(RawJson::get);
        match structured {
            Some(json) if self.content.is_empty() => {
                out.reserve(json.len() * 5 / 2);
                encode::array(out, [json], write_text);
            }
            _ => encode::array(out, &self.content, |out, block| block.write(out)),
        }
        if let Some(json) = structured {
            result.raw("structuredContent", json);
        }
        if self.is_error {
            result.raw("isError", "true");
        }
    }
}

wire_struct! {
    /// What a prompt returns.
    PromptResult {
        /// The conversation to start with.
        messages: Vec<PromptMessage>,
    }
    optional {
        /// What it is for.
        description: String,
    }
    has meta: JsonObject;
}

wire_struct! {
    /// One message of a prompt.
    PromptMessage {
        /// Who says it.
        role: Role,
        /// What is said.
        content: Content,
    }
}

impl PromptMessage {
    /// A message from the user.
    pub fn user(content: impl Into<Content>) -> Self {
        Self::new(Role::User, content)
    }

    /// Writes what serde would, with the faster escaper.
    pub fn write(&self, out: &mut Vec<u8>) {
        let mut message = Object::begin(out);
        message.value("role", &self.role);
        self.content.write(message.key("content"));
        message.end();
    }

    /// A message from the model.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self::new(Role::Assistant, content)
    }
}

wire_struct! {
    /// What reading a resource returns.
    ReadResult {
        /// The resource, or several if it stands for a collection.
        contents: Vec<ResourceContents>,
    }
    has meta: JsonObject;
}

wire_struct! {
    /// Suggestions for an argument.
    Completion {
        /// At most 100, best first.
        values: Vec<String>,
    }
    optional {
        /// How many there are in all.
        total: u64,
        /// Whether there are more than `values`.
        has_more: bool,
    }
}

wire_struct! {
    /// What `server/discover` returns.
    Discovery {
        /// The revisions served, newest first.
        supported_versions: Vec<String>,
        /// What the server offers.
        capabilities: ServerCapabilities,
    }
    optional {
        /// Guidance for the model.
        instructions: String,
        /// The server's identity, and data of extensions.
        #[serde(rename = "_meta")]
        meta: JsonObject,
    }
    keeps extra
}

wire_struct! {
    /// What `initialize` returns, before 2026-07-28.
    Initialized {
        /// The revision that the server agrees to.
        protocol_version: String,
        /// What the server offers.
        capabilities: ServerCapabilities,
        /// The server's identity.
        server_info: Implementation,
    }
    optional {
        /// Guidance for the model.
        instructions: String,
    }
}

/// How long a result stays fresh, and who may share it. The default is no time and nobody.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CacheHint {
    #[serde(deserialize_with = "milliseconds")]
    ttl_ms: u64,
    cache_scope: Scope,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Scope {
    Public,
    #[default]
    #[serde(other)]
    Private,
}

/// Anything but a positive number means stale at once.
fn milliseconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    Ok(serde_json::Value::deserialize(deserializer)?.as_f64().unwrap_or_default() as u64)
}

impl CacheHint {
    /// Fresh for `ttl`, for the caller that asked only.
    pub fn private(ttl: Duration) -> Self {
        let ttl_ms = ttl.as_millis().min((1 << 53) - 1) as u64;
        Self { ttl_ms, cache_scope: Scope::Private }
    }

    /// Fresh for `ttl`, and the same for everyone.
    pub fn public(ttl: Duration) -> Self {
        Self { cache_scope: Scope::Public, ..Self::private(ttl) }
    }

    /// How long the result stays fresh.
    pub fn ttl(self) -> Duration {
        Duration::from_millis(self.ttl_ms)
    }

    /// Whether callers may share the result.
    pub fn is_public(self) -> bool {
        self.cache_scope == Scope::Public
    }
}
