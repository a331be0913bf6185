//! The shape of results, and where they are cut.

use rondo_mcp::{
    Reply, Result, Schema, ToolOutput, json,
    model::{Content, ToolResult},
};
use serde::{Deserialize, Serialize};

/// Text, which goes out both as content and as structured output.
#[derive(Serialize, Deserialize)]
pub(crate) struct Text {
    pub(crate) content: String,
    /// Says that there is more, and how to get it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cut: Option<String>,
}

impl From<String> for Text {
    fn from(content: String) -> Self {
        Self { content, cut: None }
    }
}

impl ToolOutput for Text {
    fn output_schema() -> Option<Schema> {
        let cut = "Present if the content was cut at a limit. It says how to go on";
        let properties = json!({ "content": { "type": "string" }, "cut": { "type": "string", "description": cut } });
        Some(json!({ "type": "object", "properties": properties, "required": ["content"] }).into())
    }

    fn into_reply(self) -> Result<Reply> {
        let mut result = ToolResult::structured(&self)?;
        result.content = [self.content].into_iter().chain(self.cut).map(Content::text).collect();
        Ok(result.into())
    }
}

/// The part of a long sequence that one result holds.
pub(crate) struct Page {
    offset: usize,
    most_bytes: usize,
    most_items: usize,
    /// How many items were skipped or taken.
    passed: usize,
    bytes: usize,
    full: bool,
    lines: String,
}

/// What becomes of an item.
#[derive(PartialEq)]
pub(crate) enum Fit {
    Before,
    Within,
    Past,
}

impl Page {
    pub(crate) fn new(offset: usize, most_bytes: usize) -> Self {
        let (passed, bytes, full, lines) = Default::default();
        Self { offset, most_bytes, most_items: usize::MAX, passed, bytes, full, lines }
    }

    pub(crate) fn at_most(self, most_items: usize) -> Self {
        Self { most_items, ..self }
    }

    /// Counts the next item. The first is always taken, so that paging always gets further.
    pub(crate) fn fit(&mut self, bytes: usize) -> Fit {
        let Some(taken) = self.passed.checked_sub(self.offset) else {
            self.passed += 1;
            return Fit::Before;
        };
        self.full |=
            taken > 0 && (self.bytes + bytes > self.most_bytes || taken >= self.most_items);
        if self.full {
            return Fit::Past;
        }
        self.passed += 1;
        self.bytes += bytes;
        Fit::Within
    }

    /// Offers the next line, and says whether more are wanted.
    pub(crate) fn push(&mut self, line: &str) -> bool {
        if self.fit(line.len() + 1) == Fit::Within {
            self.lines.extend([line, "\n"]);
        }
        !self.full
    }

    pub(crate) fn cut(&self) -> Option<String> {
        let limit = match self.passed.saturating_sub(self.offset) >= self.most_items {
            true => format!("{} lines", self.most_items),
            false => format!("{} bytes", self.most_bytes),
        };
        self.full.then(|| cut_note(&limit, self.passed as u64))
    }

    /// The lines, or `if_empty`.
    pub(crate) fn finish(mut self, if_empty: &str) -> Text {
        if self.lines.pop().is_none() {
            self.lines = if_empty.into();
        }
        Text { cut: self.cut(), content: self.lines }
    }
}

pub(crate) fn cut_note(limit: &str, offset: u64) -> String {
    format!("Cut at the limit of {limit}. To go on, call again with \"offset\": {offset}")
}
