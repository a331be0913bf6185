//! The names under which several servers share one endpoint.
//!
//! A name depends only on the server's name and its own, so it stays the same whatever else is
//! joined. Each fits `[A-Za-z0-9_-]{1,64}`, which is all that some models take.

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

    /// What comes before a URI of this server's that an earlier server has too.
    pub(crate) fn for_uris(&self) -> String {
        format!("bridge://{}/", self.0.trim_end_matches('_'))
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
