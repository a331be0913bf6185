//! Some servers quote the token or key that they refuse.

use http::{HeaderMap, HeaderName, header};
use serde_json::Value;

/// A shorter value of the caller's own headers is a setting, and may be part of any word.
const SHORTEST_KEY: usize = 8;
/// A value this long is taken for a credential, whatever its header is called.
const LONG: usize = 20;
const CREDENTIALS: [&str; 11] = [
    "access",
    "auth",
    "cookie",
    "credential",
    "jwt",
    "key",
    "pass",
    "secret",
    "session",
    "signature",
    "token",
];

pub(super) struct Secrets<'a>(Vec<&'a str>);

impl<'a> Secrets<'a> {
    /// All that may be one, for text that only people read.
    pub(super) fn all(sent: &[&'a HeaderMap]) -> Self {
        Self::of(sent, |_, _| true)
    }

    /// Only what looks like one, for an error that programs read too.
    pub(super) fn likely(sent: &[&'a HeaderMap]) -> Self {
        Self::of(sent, |name, value| {
            value.len() >= LONG || CREDENTIALS.iter().any(|it| name.as_str().contains(it))
        })
    }

    fn of(sent: &[&'a HeaderMap], counts: impl Fn(&HeaderName, &str) -> bool) -> Self {
        let secrets = sent.iter().copied().flatten().flat_map(|(name, value)| {
            let text = value.to_str().unwrap_or_default();
            let token = text.split_whitespace().last().filter(|_| name == header::AUTHORIZATION);
            // A cookie has several parts, and a server may quote one, or only its value.
            let parts = text.split([' ', '\t', ';', ',']);
            let values = parts.clone().filter_map(|part| Some(part.split_once('=')?.1));
            let keys = text.split_whitespace().chain(parts).chain(values);
            let is_key =
                |it: &&str| value.is_sensitive() && it.len() >= SHORTEST_KEY && counts(name, it);
            token.into_iter().chain(keys.filter(is_key))
        });
        Self(secrets.collect())
    }

    pub(super) fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, secret| replace(&text, secret))
    }

    pub(super) fn hide_in(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in(item)),
            Value::Object(members) => members.values_mut().for_each(|it| self.hide_in(it)),
            _ => {}
        }
    }
}

/// A short secret inside a longer word is there by chance.
fn replace(text: &str, secret: &str) -> String {
    let (mut shown, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(secret) {
        let end = at + secret.len();
        let is_in_word = text[..at].ends_with(char::is_alphanumeric)
            || text[end..].starts_with(char::is_alphanumeric);
        if secret.len() >= SHORTEST_KEY || !is_in_word {
            shown.extend([&text[copied..at], "[hidden]"]);
            copied = end;
        }
    }
    shown + &text[copied..]
}
