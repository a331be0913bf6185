//! What a server asks of a client, and the answers.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _, ser::SerializeMap};
use serde_json::Value;

use super::{ClientCapabilities, Content, Role, ToolInfo};
use crate::{
    JsonObject, RpcError, Schema,
    encode::Object,
    names::{has_scheme, method},
};

/// One question. In JSON it is `{"method": ..., "params": ...}`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Question {
    /// The user fills in a form. The answer is an [`Elicited`].
    Form(Form),
    /// The user agrees to open a page. The answer is an [`Elicited`] with no content.
    Url(UrlRequest),
    /// The client's model writes a message. The answer is a [`Sampled`].
    Sampling(Box<SamplingRequest>),
    /// The client lists its roots. The answer is a [`Roots`].
    Roots,
}

impl Question {
    /// Reads a question from its method and parameters.
    pub fn from_parts(method: &str, mut params: JsonObject) -> serde_json::Result<Self> {
        use serde_json::from_value;
        match method {
            method::ELICIT => match params.shift_remove("mode").unwrap_or_default() {
                mode if mode == "url" => from_value(params.into()).map(Self::Url),
                mode if mode == "form" || mode.is_null() => {
                    from_value(params.into()).map(Self::Form)
                }
                mode => Err(serde_json::Error::custom(format!("unknown elicitation mode {mode}"))),
            },
            method::SAMPLE => from_value(params.into()).map(Self::Sampling),
            method::LIST_ROOTS => Ok(Self::Roots),
            _ => Err(serde_json::Error::custom(format!("{method:?} is not a question"))),
        }
    }

    /// The method that asks it.
    pub fn method(&self) -> &'static str {
        match self {
            Self::Form(_) | Self::Url(_) => method::ELICIT,
            Self::Sampling(_) => method::SAMPLE,
            Self::Roots => method::LIST_ROOTS,
        }
    }

    /// The parameters that ask it.
    pub fn params(&self) -> impl Serialize + '_ {
        #[derive(Serialize)]
        #[serde(tag = "mode", rename_all = "lowercase")]
        enum Params<'a> {
            Form(&'a Form),
            Url(&'a UrlRequest),
            #[serde(untagged)]
            Sampling(&'a SamplingRequest),
            #[serde(untagged)]
            Roots {},
        }
        match self {
            Self::Form(form) => Params::Form(form),
            Self::Url(url) => Params::Url(url),
            Self::Sampling(request) => Params::Sampling(request),
            Self::Roots => Params::Roots {},
        }
    }

    /// Writes what serde would. A plain form is asked most, and its schema is text already.
    pub fn write(&self, out: &mut Vec<u8>) {
        let mut question = Object::begin(out);
        question.string("method", self.method());
        match self {
            Self::Form(form) if form.meta.is_none() && form.extra.is_empty() => {
                let mut params = Object::begin(question.key("params"));
                params.string("mode", "form");
                params.string("message", &form.message);
                params.raw("requestedSchema", form.requested_schema.as_json());
                params.end();
            }
            _ => question.value("params", &self.params()),
        }
        question.end();
    }

    /// The rule of the protocol that asking this would break, if any.
    pub fn fault(&self) -> Option<String> {
        match self {
            Self::Form(Form { requested_schema: schema, .. }) => {
                schema.check_form().and_then(|()| schema.compile()).err().map(|e| e.to_string())
            }
            Self::Url(UrlRequest { url, .. }) => {
                let is_unsafe = |c: char| c.is_whitespace() || c.is_control();
                (!has_scheme(url) || url.contains(is_unsafe))
                    .then(|| "a URL starts with a scheme, and has no white space".into())
            }
            Self::Sampling(request) => (!request.pairs_tool_uses()).then(|| {
                "a message that uses tools is followed by one from the user that has their \
                 results and nothing else"
                    .into()
            }),
            Self::Roots => None,
        }
    }

    /// The path of the capability that `client` lacks for this question, if any.
    pub fn lacking(&self, client: &ClientCapabilities) -> Option<&'static [&'static str]> {
        let path: &[&str] = match self {
            Self::Form(_) => return (!client.forms()).then_some(&["elicitation", "form"]),
            Self::Url(_) => &["elicitation", "url"],
            Self::Sampling(request) if request.tools.is_some() || request.tool_choice.is_some() => {
                &["sampling", "tools"]
            }
            Self::Sampling(_) => &["sampling"],
            Self::Roots => &["roots"],
        };
        (!client.has(path)).then_some(path)
    }

    /// Fails with every capability that `client` lacks for these questions.
    pub fn check_all<'a>(
        questions: impl IntoIterator<Item = &'a Self>,
        client: &ClientCapabilities,
    ) -> Result<(), RpcError> {
        let lacking = questions.into_iter().filter_map(|question| question.lacking(client));
        let required = lacking.fold(ClientCapabilities::default(), ClientCapabilities::with);
        required.0.is_empty().ok_or_else(|| RpcError::missing_capability(&required))
    }
}

impl Serialize for Question {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(2))?;
        map.serialize_entry("method", self.method())?;
        map.serialize_entry("params", &self.params())?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for Question {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Parts {
            method: String,
            params: Option<JsonObject>,
        }
        let Parts { method, params } = Parts::deserialize(deserializer)?;
        Self::from_parts(&method, params.unwrap_or_default()).map_err(D::Error::custom)
    }
}

wire_struct! {
    /// A form for the user. Never ask for a secret with one: use a URL.
    Form {
        /// What is asked, and why.
        message: String,
        /// The fields.
        requested_schema: Schema,
    }
    has meta: JsonObject;
    keeps extra
}

wire_struct! {
    /// A page for the user to open.
    UrlRequest {
        /// Why it is needed.
        message: String,
        /// The page.
        url: String,
    }
    has meta: JsonObject;
    keeps extra
}

/// What the user did with a form or a URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Submitted or agreed.
    Accept,
    /// Said no.
    Decline,
    /// Dismissed it without choosing.
    Cancel,
}

wire_struct! {
    /// The answer to a form or a URL.
    Elicited {
        /// What the user did.
        action: Action,
    }
    optional {
        /// The fields of an accepted form.
        content: JsonObject,
    }
    has meta: JsonObject;
}

impl Elicited {
    /// A submitted form.
    pub fn accept(content: JsonObject) -> Self {
        Self { content: Some(content), ..Self::new(Action::Accept) }
    }
}

wire_struct! {
    /// A request for a message from the client's model.
    SamplingRequest {
        /// The conversation so far.
        messages: Vec<SamplingMessage>,
        /// The most tokens to write.
        max_tokens: u32,
    }
    optional {
        /// The system prompt that the server would like.
        system_prompt: String,
        /// Hints and priorities for choosing a model.
        model_preferences: JsonObject,
        /// How random the output is.
        temperature: f64,
        /// Text at which to stop.
        stop_sequences: Vec<String>,
        /// Tools that the model may use.
        tools: Vec<ToolInfo>,
        /// Whether it must use one.
        tool_choice: JsonObject,
    }
    has meta: JsonObject;
    keeps extra
}

impl SamplingRequest {
    /// A conversation of one message from the user.
    pub fn prompt(text: impl Into<String>, max_tokens: u32) -> Self {
        Self::new([SamplingMessage::new(Role::User, [Content::text(text)])], max_tokens)
    }

    fn pairs_tool_uses(&self) -> bool {
        let mut used = Vec::new();
        let in_turn = self.messages.iter().all(|message| {
            let results = message.ids("tool_result", "toolUseId");
            let alone = message.role == Role::User && results.len() == message.content.len();
            let due = std::mem::replace(&mut used, message.ids("tool_use", "id"));
            results == due && (results.is_empty() || alone)
        });
        in_turn && used.is_empty()
    }
}

impl SamplingMessage {
    /// The member `key` of each block of one type, in sorted order.
    fn ids(&self, kind: &str, key: &str) -> Vec<Option<&str>> {
        let ids = self.content.iter().filter_map(|block| match block {
            Content::Other(block) if block.get("type")? == kind => {
                Some(block.get(key).and_then(Value::as_str))
            }
            _ => None,
        });
        let mut ids: Vec<_> = ids.collect();
        ids.sort_unstable();
        ids
    }
}

wire_struct! {
    /// One message of a conversation with a model.
    SamplingMessage {
        /// Who says it.
        role: Role,
        /// What is said.
        #[serde(with = "one_or_many")]
        content: Vec<Content>,
    }
    has meta: JsonObject;
}

wire_struct! {
    /// What the client's model wrote.
    Sampled {
        /// Who says it.
        role: Role,
        /// What is said.
        #[serde(with = "one_or_many")]
        content: Vec<Content>,
        /// The model's name.
        model: String,
    }
    optional {
        /// Why it stopped, such as `endTurn` or `maxTokens`.
        stop_reason: String,
    }
    has meta: JsonObject;
}

impl Sampled {
    /// All blocks of text, joined.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Content::as_text).collect()
    }
}

wire_struct! {
    /// The folders that the client works in.
    Roots {
        /// One for each folder.
        roots: Vec<Root>,
    }
}

wire_struct! {
    /// A folder that the client works in.
    Root {
        /// A `file://` URI.
        uri: String,
    }
    optional {
        /// The name for people.
        name: String,
    }
    has meta: JsonObject;
}

/// One block is written without an array, which is the only form that every revision reads.
mod one_or_many {
    use super::*;

    pub(super) fn serialize<S: Serializer>(
        all: &[Content],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        match all {
            [one] => one.serialize(serializer),
            _ => all.serialize(serializer),
        }
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        json: D,
    ) -> Result<Vec<Content>, D::Error> {
        let all = match Value::deserialize(json)? {
            all @ Value::Array(_) => all,
            one => Value::Array(vec![one]),
        };
        serde_json::from_value(all).map_err(D::Error::custom)
    }
}
