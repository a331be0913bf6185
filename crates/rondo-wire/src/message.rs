//! Incoming JSON-RPC messages. Each shares the bytes that it arrived in and decodes on demand.

use std::{borrow::Cow, fmt, sync::Arc};

use bytes::{Buf, Bytes};
use bytestring::ByteString;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use crate::{
    MAX_DEPTH, RawObject, RequestId, RpcError,
    envelope::{MOST_NOTED, Member, Outline},
    error::excerpt,
    names::method,
};

/// One message, told apart by its members.
#[derive(Clone, Debug)]
pub enum Message {
    /// It has a method and an id.
    Request(Request),
    /// It has a method and no id.
    Notification(Notification),
    /// It has a result or an error.
    Response(Response),
}

/// A message that expects a response.
#[derive(Clone, Debug)]
pub struct Request {
    /// What the response must echo.
    pub id: RequestId,
    /// The method and its parameters.
    pub params: Params,
}

/// A message that expects none.
#[derive(Clone, Debug)]
pub struct Notification {
    /// The method and its parameters.
    pub params: Params,
}

/// The answer to a request.
#[derive(Clone, Debug)]
pub struct Response {
    /// Absent when the peer could not read the request's id.
    pub id: Option<RequestId>,
    outcome: Result<ByteString, RpcError>,
    members: Option<Arc<RawObject>>,
}

/// Why some bytes are not a message.
#[derive(Clone, Debug)]
pub struct Malformed {
    /// The id, if it could be read.
    pub id: Option<RequestId>,
    /// The error to answer with.
    pub error: RpcError,
    /// False for what was meant as a notification or a response: those are never answered.
    pub expects_reply: bool,
}

/// The method and parameters of a request or notification. A member that is `null` is absent.
#[derive(Clone)]
pub struct Params {
    text: ByteString,
    outline: Outline,
    /// Set only when the method is written with escapes.
    unescaped_method: Option<Box<str>>,
}

impl Message {
    /// Reads one message. A byte order mark before it is skipped.
    pub fn parse(bytes: Bytes) -> Result<Self, Malformed> {
        let text = text(bytes)?;
        let mut outline = Outline::default();
        let Some(noted) = outline.read(&text) else {
            return Err(Malformed::not_an_object(&text));
        };
        let refuse =
            |cause: &str| Malformed::new(&text, &outline, RpcError::invalid_request(cause));
        if outline.too_deep {
            return Err(refuse(&format!("The message nests deeper than {MAX_DEPTH} levels")));
        }
        if outline.repeats_any() {
            return Err(refuse("A member of the message appears twice"));
        }
        if outline.get(&text, Member::Jsonrpc) != Some("\"2.0\"") {
            return Err(refuse("`jsonrpc` must be \"2.0\""));
        }
        let id = outline.get(&text, Member::Id).map(RequestId::from_json);
        if !outline.has(Member::Method) {
            let member = |member| outline.get(&text, member);
            let outcome = match (member(Member::Error).filter(is_set), member(Member::Result)) {
                (Some(error), _) => Err(serde_json::from_str(error)
                    .map_err(|error| refuse(&format!("`error` is unreadable: {error}")))?),
                (None, Some(result)) => Ok(text.slice_ref(result)),
                (None, None) => {
                    return Err(refuse("A message needs `method`, `result` or `error`"));
                }
            };
            let members = (1..MOST_NOTED).contains(&noted.len()).then(|| {
                let share = |(key, span)| (key, text.slice_ref(&text[span]));
                Arc::new(RawObject(noted.into_iter().map(share).collect()))
            });
            return Ok(Self::Response(Response { id: id.flatten(), outcome, members }));
        }
        let unescaped_method = match outline.string(&text, Member::Method) {
            Some(Cow::Borrowed(_)) => None,
            Some(Cow::Owned(method)) => Some(method.into()),
            None => return Err(refuse("`method` must be a string")),
        };
        for (member, name) in [(Member::Params, "params"), (Member::Meta, "_meta")] {
            let Some(other) =
                outline.get(&text, member).filter(|json| !json.starts_with(['{', 'n']))
            else {
                continue;
            };
            let mut malformed = refuse(&format!("`{name}` must be an object"));
            // JSON-RPC allows an array as `params`; it is MCP that does not.
            if member == Member::Meta || other.starts_with('[') {
                malformed.error.code = RpcError::INVALID_PARAMS;
            }
            return Err(malformed);
        }
        if id == Some(None) {
            return Err(refuse("`id` must be a string or an integer"));
        }
        let params = Params { text, outline, unescaped_method };
        Ok(match id.flatten() {
            Some(id) => Self::Request(Request { id, params }),
            None => Self::Notification(Notification { params }),
        })
    }
}

/// The elements of a JSON-RPC batch, or `None` if `bytes` do not start an array.
pub fn split_batch(bytes: &Bytes, most: usize) -> Option<Result<Vec<Bytes>, Malformed>> {
    let json = bytes.trim_prefix(BOM);
    if json.trim_ascii_start().first() != Some(&b'[') {
        return None;
    }
    Some(match serde_json::from_slice::<Vec<&RawValue>>(json) {
        Ok(all) if (1..=most).contains(&all.len()) => {
            Ok(all.iter().map(|one| bytes.slice_ref(one.get().as_bytes())).collect())
        }
        Ok(_) => {
            Err(RpcError::invalid_request(format!("A batch holds 1 to {most} messages")).into())
        }
        Err(error) => Err(Malformed::unparsable(error)),
    })
}

impl Response {
    /// The members of the result, if it is so long that they were noted when it was read.
    pub fn noted_members(&self) -> Option<Arc<RawObject>> {
        self.members.clone()
    }

    /// The result as JSON text, or the error.
    pub fn result(&self) -> Result<&str, &RpcError> {
        self.outcome.as_deref()
    }

    /// The result as JSON text that shares the message's bytes, or the error.
    pub fn into_result(self) -> Result<ByteString, RpcError> {
        self.outcome
    }
}

impl Params {
    /// The method's name.
    #[inline]
    pub fn method(&self) -> &str {
        let plain = self.outline.plain_string(&self.text, Member::Method);
        plain.or(self.unescaped_method.as_deref()).unwrap_or_default()
    }

    /// A copy that does not keep the buffer that the message arrived in.
    #[must_use]
    pub fn detached(self) -> Self {
        Self { text: self.message().into(), ..self }
    }

    /// The whole message as it arrived.
    pub fn message(&self) -> &str {
        &self.text
    }

    /// `params` as JSON text, `{}` if absent.
    pub fn raw(&self) -> &str {
        self.member(Member::Params).unwrap_or("{}")
    }

    /// `_meta` as JSON text, `{}` if absent.
    pub fn meta(&self) -> &str {
        self.member(Member::Meta).unwrap_or("{}")
    }

    /// Decodes `params`.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T, RpcError> {
        serde_json::from_str(self.raw()).map_err(|error| {
            RpcError::invalid_params(format!("Invalid params: {}", excerpt(&error.to_string())))
        })
    }

    /// What the request is aimed at, if its method has such a thing: the key in `params`, and the
    /// string there.
    pub fn target(&self) -> Option<(&'static str, Option<Cow<'_, str>>)> {
        let (key, member) = match self.method() {
            method::CALL_TOOL | method::GET_PROMPT => ("name", Member::Name),
            method::READ_RESOURCE => ("uri", Member::Uri),
            _ => return None,
        };
        Some((key, self.outline.string(&self.text, member)))
    }

    /// `arguments` as JSON text, `{}` if absent.
    pub fn arguments(&self) -> &str {
        self.member(Member::Arguments).unwrap_or("{}")
    }

    /// `inputResponses` as JSON text.
    pub fn input_responses(&self) -> Option<&str> {
        self.member(Member::InputResponses)
    }

    /// `requestState`. One that is not a string is given as its JSON text.
    pub fn request_state(&self) -> Option<Cow<'_, str>> {
        self.text_of(Member::RequestState)
    }

    /// The revision named in `_meta`. One that is not a string is given as its JSON text.
    pub fn protocol_version(&self) -> Option<Cow<'_, str>> {
        self.text_of(Member::ProtocolVersion)
    }

    /// The client's identity in `_meta`, as JSON text.
    pub fn client_info(&self) -> Option<&str> {
        self.member(Member::ClientInfo)
    }

    /// The client's capabilities in `_meta`, as JSON text.
    pub fn client_capabilities(&self) -> Option<&str> {
        self.member(Member::ClientCapabilities)
    }

    /// The log level in `_meta`, as JSON text.
    pub fn log_level(&self) -> Option<&str> {
        self.member(Member::LogLevel)
    }

    /// The progress token in `_meta`.
    pub fn progress_token(&self) -> Option<RequestId> {
        self.member(Member::ProgressToken).and_then(RequestId::from_json)
    }

    fn member(&self, member: Member) -> Option<&str> {
        self.outline.get(&self.text, member).filter(is_set)
    }

    fn text_of(&self, member: Member) -> Option<Cow<'_, str>> {
        self.outline.string(&self.text, member).or_else(|| self.member(member).map(Cow::Borrowed))
    }
}

impl fmt::Debug for Params {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Params").field("method", &self.method()).finish_non_exhaustive()
    }
}

impl Malformed {
    /// For a message longer than `limit` bytes, of which only both ends were kept.
    pub fn oversized(head: &[u8], tail: &[u8], limit: usize) -> Self {
        let head = String::from_utf8_lossy(head);
        // The cut may fall inside the id, whose first digits would name another request.
        let head = head.trim_end_matches(|c: char| c.is_ascii_digit());
        let mut outline = Outline::default();
        // The text is cut off, so this always fails, having noted what came before.
        outline.read(head);
        let message = format!("The message is larger than the limit of {limit} bytes");
        let mut malformed = Self::new(head, &outline, RpcError::invalid_request(message));
        malformed.id = malformed.id.or_else(|| trailing_id(&String::from_utf8_lossy(tail)));
        malformed.expects_reply = !outline.has(Member::Result) && !outline.has(Member::Error);
        malformed
    }

    fn new(text: &str, outline: &Outline, error: RpcError) -> Self {
        let id = outline.get(text, Member::Id).filter(|_| !outline.repeats(Member::Id));
        let expects_reply = match outline.get(text, Member::Method) {
            Some(method) => outline.has(Member::Id) || !method.starts_with('"'),
            None => !outline.has(Member::Result) && !outline.has(Member::Error),
        };
        Self { id: id.and_then(RequestId::from_json), error, expects_reply }
    }

    fn unparsable(cause: impl fmt::Display) -> Self {
        RpcError::new(RpcError::PARSE_ERROR, format!("Parse error: {cause}")).into()
    }

    fn not_an_object(text: &str) -> Self {
        match serde_json::from_str::<IgnoredAny>(text) {
            Ok(_) => RpcError::invalid_request("A message must be a JSON object").into(),
            Err(error) => Self::unparsable(error),
        }
    }
}

impl From<RpcError> for Malformed {
    fn from(error: RpcError) -> Self {
        Self { id: None, error, expects_reply: true }
    }
}

/// The official TypeScript SDK writes `id` last, so it is at the very end of a long message.
fn trailing_id(tail: &str) -> Option<RequestId> {
    let (before, value) = tail.trim_end().strip_suffix('}')?.rsplit_once("\"id\":")?;
    before.trim_end().ends_with(',').then(|| RequestId::from_json(value.trim()))?
}

pub(crate) const BOM: &[u8] = "\u{feff}".as_bytes();

/// Beyond ASCII, a vector check and a copy take a tenth of the time of the standard check.
fn text(mut bytes: Bytes) -> Result<ByteString, Malformed> {
    if bytes.starts_with(BOM) {
        bytes.advance(BOM.len());
    }
    match bytes.is_ascii() {
        true => ByteString::try_from(bytes).map_err(Malformed::unparsable),
        false => Ok(simdutf8::compat::from_utf8(&bytes).map_err(Malformed::unparsable)?.into()),
    }
}

fn is_set(json: &&str) -> bool {
    *json != "null"
}
