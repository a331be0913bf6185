//! Some servers quote the token or key that they refuse.

use http::{HeaderMap, HeaderName, header};
use serde_json::Value;

/// A shorter value of the caller's own headers is a setting, and may be part of any word.
const SHORTEST_KEY: usize = 8;
/// A header whose name has one of these holds a credential.
const CREDENTIALS: [&str; 8] =
    ["auth", "cookie", "credential", "key", "pass", "secret", "signature", "token"];

pub(super) struct Secrets<'a>(Vec<&'a str>);

impl<'a> Secrets<'a> {
    /// All that may be one, for text that only people read.
    pub(super) fn all(sent: &[&'a HeaderMap]) -> Self {
        Self::of(sent, |name, value| name == header::AUTHORIZATION || value.len() >= SHORTEST_KEY)
    }

    /// Only what is named as one, for an error that programs read too.
    pub(super) fn named(sent: &[&'a HeaderMap]) -> Self {
        Self::of(sent, |name, value| {
            value.len() >= SHORTEST_KEY && CREDENTIALS.iter().any(|it| name.as_str().contains(it))
        })
    }

    fn of(sent: &[&'a HeaderMap], counts: impl Fn(&HeaderName, &str) -> bool) -> Self {
        let secrets = sent.iter().copied().flatten().filter_map(|(name, value)| {
            let secret = value.to_str().ok()?.split_whitespace().last()?;
            let is_private = value.is_sensitive() || name == header::AUTHORIZATION;
            (is_private && counts(name, secret)).then_some(secret)
        });
        Self(secrets.collect())
    }

    pub(super) fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, secret| text.replace(secret, "[hidden]"))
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
