//! Walking a tree, and finding names in it.

use std::path::MAIN_SEPARATOR;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use rondo_mcp::{
    Result, Tool,
    folders::{Entry, Walk},
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    call::{Call, reading},
    output::Text,
};

/// A walk reports its progress each time it has passed this many entries.
const REPORT_EVERY: u32 = 2048;
const MOST_PATTERN_BYTES: usize = 64 << 10;

/// Compiles patterns for relative paths, where only `**` crosses directories.
pub(crate) fn globs(patterns: impl IntoIterator<Item: AsRef<str>>) -> Result<GlobSet> {
    let (mut set, mut bytes) = (GlobSetBuilder::new(), 0);
    for pattern in patterns {
        let pattern = pattern.as_ref().trim_start_matches("./");
        bytes += pattern.len().max(1);
        if bytes > MOST_PATTERN_BYTES || pattern.matches('{').count() > 100 {
            return Err("The patterns are over the limit of 64 KiB, or of 100 `{` in one".into());
        }
        let mut glob = GlobBuilder::new(pattern);
        set.add(
            glob.literal_separator(true)
                .empty_alternates(true)
                .allow_unclosed_class(true)
                .build()?,
        );
    }
    Ok(set.build()?)
}

/// Like [`globs`], but as in git a pattern counts at any depth unless it has a `/` before its end.
pub(crate) fn globs_at_any_depth<'a>(patterns: impl Iterator<Item = &'a str>) -> Result<GlobSet> {
    globs(patterns.map(|pattern| match pattern.trim_end_matches('/') {
        anchored if anchored.contains('/') => anchored.trim_start_matches('/').into(),
        name => format!("**/{name}"),
    }))
}

/// A walk that leaves out what is excluded, reports its progress and can be cancelled.
pub(crate) struct Survey<'a> {
    call: &'a Call,
    pub(crate) walk: Walk,
    excluded: GlobSet,
    base: usize,
    passed: u32,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(call: &'a Call, top: &Entry, excluded: GlobSet) -> Result<Self> {
        let base = top.path().trim_end_matches(MAIN_SEPARATOR).len() + 1;
        Ok(Self { call, walk: top.walk()?, excluded, base, passed: 0 })
    }

    pub(crate) fn relative<'e>(&self, entry: &'e Entry) -> &'e str {
        &entry.path()[self.base..]
    }

    pub(crate) fn next(&mut self) -> Result<Option<Entry>> {
        while let Some(entry) = self.walk.next().transpose()? {
            if self.call.cx.is_cancelled() {
                return Err("The call was cancelled".into());
            }
            self.passed = self.passed.wrapping_add(1);
            if self.passed.is_multiple_of(REPORT_EVERY) {
                self.call.cx.progress(
                    self.passed.into(),
                    None,
                    &format!("{} entries", self.passed),
                );
            }
            if self.excluded.is_empty() || !self.excluded.is_match(self.relative(&entry)) {
                return Ok(Some(entry));
            }
            self.walk.prune();
        }
        Ok(None)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Search {
    /// The directory to search in
    path: String,
    /// A glob for paths relative to that directory
    pattern: String,
    /// Globs for relative paths to leave out
    #[serde(default)]
    exclude_patterns: Vec<String>,
    /// Skip this many matches, as the note on a cut result says
    offset: Option<usize>,
}

pub(crate) fn tool() -> Tool {
    reading("search_files", "Search Files", search).description(
        "Find files and directories by a glob, and give their full paths. `*.rs` matches in the \
         directory itself, and `**/*.rs` at any depth. To search contents, use grep.",
    )
}

fn search(call: &Call, search: Search) -> Result<Text> {
    let Search { path, pattern, exclude_patterns, offset } = search;
    let wanted = globs([&pattern])?;
    let deepest = (!pattern.contains("**")).then(|| pattern.matches('/').count() + 1);
    let mut survey = Survey::new(call, &call.find(&path)?, globs(exclude_patterns)?)?;
    let mut page = call.page(offset);
    while let Some(entry) = survey.next()? {
        if wanted.is_match(survey.relative(&entry)) && !page.push(entry.path()) {
            break;
        }
        if Some(survey.walk.depth()) == deepest {
            survey.walk.prune();
        }
    }
    Ok(page.finish("No matches found"))
}
