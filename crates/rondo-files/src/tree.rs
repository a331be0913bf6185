//! A directory and all below it, as JSON.

use rondo_mcp::{Result, Tool, serde_json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    call::{Call, reading},
    globs::Globs,
    list::is_branch,
    output::{Fit, Text},
    search::Survey,
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Tree {
    path: String,
    /// Globs for relative paths to leave out. One with no `*` counts at any depth
    #[serde(default)]
    exclude_patterns: Vec<String>,
    /// Skip this many entries, as the note on a cut result says
    offset: Option<usize>,
}

#[derive(Serialize)]
struct Node {
    name: String,
    r#type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    children: Option<Vec<Node>>,
    /// An entry before the page is shown only as the way to one on it.
    #[serde(skip)]
    on_page: bool,
}

pub(crate) fn tool() -> Tool {
    reading("directory_tree", "Directory Tree", tree).description(
        "Give a directory and all below it as a JSON array. Each entry has a `name` and a `type`, \
         and a directory has `children`.",
    )
}

fn tree(call: &Call, Tree { path, exclude_patterns, offset }: Tree) -> Result<Text> {
    let excluded =
        Globs::new(exclude_patterns.into_iter().map(|pattern| match pattern.contains('*') {
            true => pattern,
            false => format!("**/{}", pattern.trim_start_matches("./")),
        }))?;
    let mut survey = Survey::new(call, &call.find(&path)?, excluded)?;
    let (mut page, mut top, mut open) = (call.page(offset), Vec::new(), Vec::new());
    while let Some(entry) = survey.next()? {
        let (depth, branch) = (survey.walk.depth(), is_branch(&entry));
        // The lines, indentation and punctuation that it will take.
        let frame = if branch { 44 + 24 * depth } else { 26 + 16 * depth };
        let fit = page.fit(entry.name().len() + frame);
        if fit == Fit::Past {
            break;
        }
        close(&mut open, depth - 1, &mut top);
        open.push(Node {
            name: entry.name().into(),
            r#type: if branch { "directory" } else { "file" },
            children: branch.then(Vec::new),
            on_page: fit == Fit::Within,
        });
    }
    close(&mut open, 0, &mut top);
    Ok(Text { content: serde_json::to_string_pretty(&top)?, cut: page.cut() })
}

/// Hands the nodes below `depth` to their parents.
fn close(open: &mut Vec<Node>, depth: usize, top: &mut Vec<Node>) {
    while open.len() > depth
        && let Some(node) = open.pop()
    {
        if node.on_page || node.children.as_ref().is_some_and(|children| !children.is_empty()) {
            let parent = open.last_mut().and_then(|parent| parent.children.as_mut());
            parent.unwrap_or(top).push(node);
        }
    }
}
