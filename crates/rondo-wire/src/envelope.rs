//! One pass over a message that notes where each well-known member is, and decodes none of them.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::names::meta;

/// The deepest nesting of arrays and objects in a request.
pub const MAX_DEPTH: usize = 127;

/// A member whose place is noted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Member {
    Jsonrpc,
    Id,
    Method,
    Params,
    Result,
    Error,
    Name,
    Uri,
    Arguments,
    InputResponses,
    RequestState,
    Meta,
    ProtocolVersion,
    ClientInfo,
    ClientCapabilities,
    LogLevel,
    ProgressToken,
}

const MEMBERS: usize = Member::ProgressToken as usize + 1;

#[derive(Clone, Copy)]
enum Level {
    Message,
    Params,
    Meta,
}

impl Level {
    fn member(self, key: &str) -> Option<Member> {
        Some(match (self, key) {
            (Self::Message, "jsonrpc") => Member::Jsonrpc,
            (Self::Message, "id") => Member::Id,
            (Self::Message, "method") => Member::Method,
            (Self::Message, "params") => Member::Params,
            (Self::Message, "result") => Member::Result,
            (Self::Message, "error") => Member::Error,
            (Self::Params, "name") => Member::Name,
            (Self::Params, "uri") => Member::Uri,
            (Self::Params, "arguments") => Member::Arguments,
            (Self::Params, "inputResponses") => Member::InputResponses,
            (Self::Params, "requestState") => Member::RequestState,
            (Self::Params, "_meta") => Member::Meta,
            (Self::Meta, meta::PROTOCOL_VERSION) => Member::ProtocolVersion,
            (Self::Meta, meta::CLIENT_INFO) => Member::ClientInfo,
            (Self::Meta, meta::CLIENT_CAPABILITIES) => Member::ClientCapabilities,
            (Self::Meta, meta::LOG_LEVEL) => Member::LogLevel,
            (Self::Meta, meta::PROGRESS_TOKEN) => Member::ProgressToken,
            _ => return None,
        })
    }
}

/// Where the members of one message lie in its text.
#[derive(Clone, Default)]
pub(crate) struct Outline {
    spans: [(u32, u32); MEMBERS],
    seen: u32,
    repeated: u32,
}

impl Outline {
    /// Notes the members of the message, its `params` and their `_meta`. Those two must be objects
    /// or `null`, and get no span of their own. What was noted before an error stays.
    pub(crate) fn read(&mut self, text: &str) -> serde_json::Result<()> {
        self.scan(text, true)
    }

    /// Notes only the members of the message itself, `params` among them.
    pub(crate) fn read_shallow(&mut self, text: &str) -> serde_json::Result<()> {
        self.scan(text, false)
    }

    fn scan(&mut self, text: &str, deep: bool) -> serde_json::Result<()> {
        u32::try_from(text.len()).map_err(serde_json::Error::custom)?;
        let mut json = serde_json::Deserializer::from_str(text);
        json.deserialize_map(Walk { outline: self, text, level: Level::Message, deep })?;
        json.end()
    }

    /// The member's JSON text.
    pub(crate) fn get<'a>(&self, text: &'a str, member: Member) -> Option<&'a str> {
        let (start, end) = self.spans[member as usize];
        (end > 0).then(|| &text[start as usize..end as usize])
    }

    pub(crate) fn has(&self, member: Member) -> bool {
        self.seen & (1 << member as u32) != 0
    }

    pub(crate) fn repeats(&self, member: Member) -> bool {
        self.repeated & (1 << member as u32) != 0
    }

    pub(crate) fn repeats_any(&self) -> bool {
        self.repeated != 0
    }
}

struct Walk<'a> {
    outline: &'a mut Outline,
    text: &'a str,
    level: Level,
    deep: bool,
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.level {
            Level::Message => "a JSON-RPC message",
            Level::Params => "an object as `params`",
            Level::Meta => "an object as `_meta`",
        })
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self { outline, text, level, deep } = self;
        while let Some(member) = map.next_key_seed(level)? {
            let Some(member) = member else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            outline.repeated |= outline.seen & (1 << member as u32);
            outline.seen |= 1 << member as u32;
            if deep && matches!(member, Member::Params | Member::Meta) {
                let level = if member == Member::Params { Level::Params } else { Level::Meta };
                map.next_value_seed(Walk { outline, text, level, deep })?;
            } else {
                let value = map.next_value::<&RawValue>()?.get();
                let start = value.as_ptr().addr() - text.as_ptr().addr();
                outline.spans[member as usize] = (start as u32, (start + value.len()) as u32);
            }
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Level {
    type Value = Option<Member>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Level {
    type Value = Option<Member>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(self.member(key))
    }
}

/// Whether valid JSON nests deeper than [`MAX_DEPTH`].
pub(crate) fn is_too_deep(json: &[u8]) -> bool {
    // Nearly every message has too few brackets to need the walk.
    if memchr::memchr2_iter(b'[', b'{', json).nth(MAX_DEPTH).is_none() {
        return false;
    }
    let (mut depth, mut at) = (0, 0);
    while let Some(byte) = json.get(at) {
        at += 1;
        match byte {
            b'[' | b'{' if depth == MAX_DEPTH => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b'"' => {
                while let Some(stop) = memchr::memchr2(b'"', b'\\', &json[at..]) {
                    at += stop + 1;
                    if json[at - 1] == b'"' {
                        break;
                    }
                    at += 1;
                }
            }
            _ => {}
        }
    }
    false
}
