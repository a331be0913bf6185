//! One pass over a message that notes where each well-known member is, and decodes none of them.

use std::borrow::Cow;

use crate::{names::meta, scan::Scanner};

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

/// From this size on, the members of a result are noted too, so that a relay reads it only once.
const LONG: usize = 16 << 10;
/// A result with more members is not worth the memory.
pub(crate) const MOST_NOTED: usize = 64;

/// Each key of a long result, and where its value lies.
pub(crate) type Noted = Vec<(String, std::ops::Range<usize>)>;

/// Where the members of one message lie in its text.
#[derive(Clone, Default)]
pub(crate) struct Outline {
    spans: [(u32, u32); MEMBERS],
    seen: u32,
    repeated: u32,
    /// The members that are strings with no escapes.
    plain: u32,
    pub(crate) too_deep: bool,
}

impl Outline {
    /// Notes the members of the message, its `params` and their `_meta`. `None` means that the text
    /// is not one JSON object; what was noted before the fault stays.
    pub(crate) fn read(&mut self, text: &str) -> Option<Noted> {
        u32::try_from(text.len()).ok()?;
        let mut scanner = Scanner::new(text);
        let mut noted = Noted::new();
        self.walk(&mut scanner, Level::Message, (text.len() >= LONG).then_some(&mut noted))?;
        self.too_deep = scanner.too_deep;
        scanner.peek().is_none().then_some(noted)
    }

    fn walk(
        &mut self,
        scanner: &mut Scanner<'_>,
        level: Level,
        mut noted: Option<&mut Noted>,
    ) -> Option<()> {
        scanner.object(|scanner, key| {
            let Some(member) = level.member(key) else { return scanner.value() };
            self.repeated |= self.seen & (1 << member as u32);
            self.seen |= 1 << member as u32;
            let start = scanner.position();
            match (member, scanner.peek()?) {
                (Member::Params, b'{') => self.walk(scanner, Level::Params, None)?,
                (Member::Meta, b'{') => self.walk(scanner, Level::Meta, None)?,
                (Member::Result, b'{') if let Some(noted) = &mut noted => note(scanner, noted)?,
                (_, b'"') => self.plain |= u32::from(!scanner.string()?) << member as u32,
                _ => scanner.value()?,
            }
            self.spans[member as usize] = (start as u32, scanner.position() as u32);
            Some(())
        })
    }

    /// The member's JSON text.
    #[inline]
    pub(crate) fn get<'a>(&self, text: &'a str, member: Member) -> Option<&'a str> {
        let (start, end) = self.spans[member as usize];
        (end > 0).then(|| &text[start as usize..end as usize])
    }

    /// The string that the member is, if it is one. It must not be repeated.
    #[inline]
    pub(crate) fn string<'a>(&self, text: &'a str, member: Member) -> Option<Cow<'a, str>> {
        match self.plain_string(text, member) {
            Some(plain) => Some(Cow::Borrowed(plain)),
            None => serde_json::from_str(self.get(text, member)?).ok().map(Cow::Owned),
        }
    }

    /// The same, if it has no escapes.
    #[inline]
    pub(crate) fn plain_string<'a>(&self, text: &'a str, member: Member) -> Option<&'a str> {
        let (start, end) = self.spans[member as usize];
        (self.plain & (1 << member as u32) != 0)
            .then(|| &text[start as usize + 1..end as usize - 1])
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

#[cold]
fn note(scanner: &mut Scanner<'_>, noted: &mut Noted) -> Option<()> {
    scanner.object(|scanner, key| {
        let start = scanner.position();
        scanner.value()?;
        if noted.len() < MOST_NOTED {
            noted.push((key.into(), start..scanner.position()));
        }
        Some(())
    })
}
