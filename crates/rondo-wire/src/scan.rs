//! Walks JSON text once, checking its syntax and decoding nothing.
//!
//! serde_json reads a raw value twice and cannot say where a nested object lies, and every message
//! passes through here.

use std::borrow::Cow;

use crate::strings;

/// The deepest nesting of arrays and objects in a message.
pub const MAX_DEPTH: usize = 127;

/// Each method gives `None` where the text is not JSON.
pub(crate) struct Scanner<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    /// What lay deeper than [`MAX_DEPTH`] was passed over unchecked.
    pub(crate) too_deep: bool,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0, too_deep: false }
    }

    pub(crate) fn position(&self) -> usize {
        self.at
    }

    /// The next byte that is not white space.
    #[inline]
    pub(crate) fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    pub(crate) fn value(&mut self) -> Option<()> {
        match self.peek()? {
            b'"' => self.string().map(drop),
            b'{' | b'[' if self.depth == MAX_DEPTH => self.pass_over(),
            b'{' => self.object(|scanner, _| scanner.value()),
            b'[' => self.sequence(b'[', b']', Self::value),
            b't' => self.word("true"),
            b'f' => self.word("false"),
            b'n' => self.word("null"),
            _ => self.number(),
        }
    }

    /// `member` gets each key, and must take the value that follows it.
    pub(crate) fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, &str) -> Option<()>,
    ) -> Option<()> {
        self.sequence(b'{', b'}', |scanner| {
            let start = scanner.peek().filter(|byte| *byte == b'"').map(|_| scanner.at)?;
            let key = match scanner.string()? {
                false => Cow::Borrowed(&scanner.text[start + 1..scanner.at - 1]),
                true => Cow::Owned(unescaped_key(&scanner.text[start..scanner.at])),
            };
            scanner.take(b':').then_some(())?;
            scanner.peek()?;
            member(scanner, &key)
        })
    }

    #[inline]
    fn sequence(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.take(open).then_some(())?;
        if self.take(close) {
            return Some(());
        }
        self.depth += 1;
        item(self)?;
        while self.take(b',') {
            item(self)?;
        }
        self.depth -= 1;
        self.take(close).then_some(())
    }

    #[inline]
    fn take(&mut self, byte: u8) -> bool {
        // Most messages have no white space.
        let found = self.text.as_bytes().get(self.at) == Some(&byte) || self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn word(&mut self, word: &str) -> Option<()> {
        self.text[self.at..].starts_with(word).then(|| self.at += word.len())
    }

    fn number(&mut self) -> Option<()> {
        let digits = |rest: &'a [u8]| {
            let count = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
            (count > 0).then(|| &rest[count..])
        };
        let rest = &self.text.as_bytes()[self.at..];
        let mut rest = match rest.trim_prefix(b"-") {
            [b'0', rest @ ..] => rest,
            whole => digits(whole)?,
        };
        if let [b'.', fraction @ ..] = rest {
            rest = digits(fraction)?;
        }
        if let [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] = rest {
            rest = digits(exponent)?;
        }
        self.at = self.text.len() - rest.len();
        Some(())
    }

    /// Takes the string whose opening quote is next, and says whether it has escapes.
    #[inline(always)]
    pub(crate) fn string(&mut self) -> Option<bool> {
        let (length, has_escapes) = strings::measure(&self.text.as_bytes()[self.at + 1..])?;
        self.at += length + 2;
        Some(has_escapes)
    }

    /// Finds the end of a value that is too deep, so that an id after it can still be read.
    #[cold]
    fn pass_over(&mut self) -> Option<()> {
        self.too_deep = true;
        let mut open = 0_usize;
        loop {
            match self.peek()? {
                b'"' => {
                    self.string()?;
                    continue;
                }
                b'{' | b'[' => open += 1,
                b'}' | b']' => open -= 1,
                _ => {}
            }
            self.at += 1;
            if open == 0 {
                return Some(());
            }
        }
    }
}

/// Half a surrogate pair is JSON, but no key that anyone looks for.
#[cold]
fn unescaped_key(json: &str) -> String {
    serde_json::from_str(json).unwrap_or_default()
}

/// Gives `member` each key of a JSON object and the text of its value, with no copy and no tree.
/// `None` means that `json` is not an object, though `member` may have seen the start of it.
pub fn for_each_member<'a>(json: &'a str, mut member: impl FnMut(&str, &'a str)) -> Option<()> {
    let mut scanner = Scanner::new(json);
    scanner.object(|scanner, key| {
        let start = scanner.at;
        scanner.value()?;
        member(key, &json[start..scanner.at]);
        Some(())
    })?;
    (scanner.peek().is_none() && !scanner.too_deep).then_some(())
}
