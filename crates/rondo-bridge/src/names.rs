//! The names under which several servers share one endpoint.
//!
//! A name depends only on the server's name and its own, so it stays the same whatever else is
//! joined. Each fits `[A-Za-z0-9_-]{1,64}`, which is all that some models take.

use rondo_mcp::model::VIEW_SCHEME;
use sha2::{Digest, Sha256};

const SEPARATOR: &str = "__";
const LONGEST_NAME: usize = 64;
const LONGEST_PREFIX: usize = 24;
/// The hex digits that keep an altered name unique.
const DIGITS: usize = 8;

/// What the names of one server begin with. None is the start of another.
pub(crate) struct Prefix(String);

impl Prefix {
    pub(crate) fn new(server: &str) -> Self {
        let is_plain = !server.contains(SEPARATOR) && !server.ends_with('_');
        Self(match is_plain && fits(server, LONGEST_PREFIX) {
            true => format!("{server}{SEPARATOR}"),
            false => alter(server, LONGEST_PREFIX).replace('_', "-") + SEPARATOR,
        })
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn expose(&self, name: &str) -> String {
        let room = LONGEST_NAME - self.0.len();
        let name = if fits(name, room) { name } else { &alter(name, room) };
        format!("{}{name}", self.0)
    }

    /// What clients call a view of this server, or a URI that would lead to another server.
    pub(crate) fn expose_uri(&self, uri: &str) -> String {
        let [view, other] = self.aliases();
        (if uri.starts_with(VIEW_SCHEME) { view } else { other }).expose(uri)
    }

    /// What the server calls a URI that has one of its aliases, and that alias.
    pub(crate) fn own_uri(&self, exposed: &str) -> Option<(String, Alias)> {
        self.aliases().into_iter().find_map(|alias| {
            Some((format!("{}{}", alias.own, exposed.strip_prefix(&alias.exposed)?), alias))
        })
    }

    /// Hosts take only a `ui://` URI for a view.
    fn aliases(&self) -> [Alias; 2] {
        [
            Alias { own: VIEW_SCHEME, exposed: format!("{VIEW_SCHEME}{}", self.0) },
            Alias { own: "", exposed: format!("bridge://{}/", self.0.trim_end_matches('_')) },
        ]
    }
}

/// How a server's URIs begin for clients. By default they are the same.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Alias {
    own: &'static str,
    exposed: String,
}

impl Alias {
    pub(crate) fn expose(&self, uri: &str) -> String {
        uri.strip_prefix(self.own).map_or(uri.into(), |rest| format!("{}{rest}", self.exposed))
    }
}

/// A name that only looks altered is altered too, so that no two can meet.
fn fits(name: &str, room: usize) -> bool {
    (1..=room).contains(&name.len()) && name.chars().all(is_allowed) && !is_altered(name)
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// Whether only the server's list can tell what this stands for.
pub(crate) fn is_altered(name: &str) -> bool {
    name.rsplit_once('-')
        .is_some_and(|(_, end)| end.len() == DIGITS && end.bytes().all(|b| b.is_ascii_hexdigit()))
}

fn alter(name: &str, room: usize) -> String {
    let start = name.chars().map(|c| if is_allowed(c) { c } else { '_' }).take(room - DIGITS - 1);
    format!("{}-{}", String::from_iter(start), hex::encode(&Sha256::digest(name)[..DIGITS / 2]))
}
