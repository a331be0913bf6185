//! Walking a tree, and finding names in it.

use std::path::MAIN_SEPARATOR;

use rondo_mcp::{
    Result, Tool,
    folders::{Entry, Walk},
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    call::{Call, reading},
    globs::Globs,
    output::Text,
};

/// A walk reports its progress each time it has passed this many entries.
const REPORT_EVERY: u32 = 2048;

/// A walk that leaves out what is excluded, reports its progress and can be cancelled.
pub(crate) struct Survey<'a> {
    call: &'a Call,
    pub(crate) walk: Walk,
    excluded: Globs,
    base: usize,
    passed: u32,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(call: &'a Call, top: &Entry, excluded: Globs) -> Result<Self> {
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
    let wanted = Globs::new([&pattern])?;
    let deepest = (!pattern.contains("**")).then(|| pattern.matches('/').count() + 1);
    let mut survey = Survey::new(call, &call.find(&path)?, Globs::new(exclude_patterns)?)?;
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
