//! Patterns for relative paths.

use std::{path::MAIN_SEPARATOR, sync::LazyLock};

use globset::{Glob, GlobBuilder, GlobSet};
use regex::{Captures, Regex, RegexSet, RegexSetBuilder};
use rondo_mcp::Result;

const MOST_PATTERN_BYTES: usize = 64 << 10;

pub(crate) struct Globs {
    plain: GlobSet,
    /// Those with `?` or a class, which globset would hold against one byte of a character.
    by_character: RegexSet,
}

impl Globs {
    /// Only `**` crosses directories.
    pub(crate) fn new(patterns: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let (mut plain, mut by_character, mut bytes) = (GlobSet::builder(), Vec::new(), 0);
        for pattern in patterns {
            let pattern = pattern.as_ref().trim_start_matches("./");
            bytes += pattern.len().max(1);
            if bytes > MOST_PATTERN_BYTES || pattern.matches('{').count() > 100 {
                return Err(
                    "The patterns are over the limit of 64 KiB, or of 100 `{` in one".into()
                );
            }
            let glob = GlobBuilder::new(pattern)
                .literal_separator(true)
                .empty_alternates(true)
                .allow_unclosed_class(true)
                .build()?;
            match pattern.contains(['?', '[']) {
                true => by_character.push(unicode_regex(&glob)),
                false => drop(plain.add(glob)),
            }
        }
        let by_character = RegexSetBuilder::new(by_character).dot_matches_new_line(true).build()?;
        Ok(Self { plain: plain.build()?, by_character })
    }

    /// As in git, a pattern counts at any depth unless it has a `/` before its end.
    pub(crate) fn at_any_depth<'a>(patterns: impl Iterator<Item = &'a str>) -> Result<Self> {
        Self::new(patterns.map(|pattern| match pattern.trim_end_matches('/') {
            anchored if anchored.contains('/') => anchored.trim_start_matches('/').into(),
            name => format!("**/{name}"),
        }))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.plain.is_empty() && self.by_character.is_empty()
    }

    pub(crate) fn is_match(&self, path: &str) -> bool {
        self.plain.is_match(path)
            || !self.by_character.is_empty()
                && self.by_character.is_match(&path.replace(MAIN_SEPARATOR, "/"))
    }
}

/// globset's expression turns Unicode off, and spells each byte beyond ASCII as `\xNN`.
fn unicode_regex(glob: &Glob) -> String {
    static ESCAPES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\\\|((?:\\x[0-9a-f]{2})+)").expect("the pattern is valid"));
    let decode = |found: &Captures<'_>| {
        let bytes = found.get(1).and_then(|run| hex::decode(run.as_str().replace(r"\x", "")).ok());
        bytes.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_else(|| found[0].into())
    };
    ESCAPES.replace_all(glob.regex().trim_start_matches("(?-u)"), decode).into()
}
