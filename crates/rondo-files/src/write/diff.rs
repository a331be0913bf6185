//! Diffs, for the model and for the user.

use std::{borrow::Cow, sync::LazyLock, time::Duration};

use regex::{Captures, Regex};
use similar::TextDiff;

use super::edit::unix;
use crate::output::Text;

/// After this time a diff is still right, but may show more lines than it must.
const PATIENCE: Duration = Duration::from_secs(2);

/// The hunks of a unified diff.
fn hunks(old: &str, new: &str, context: usize) -> String {
    // A carriage return on its own ends no line here.
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(PATIENCE).diff_slices(&old, &new);
    let mut text = String::new();
    for hunk in diff.grouped_ops(context) {
        let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else { continue };
        let [from, to] = [
            (first.old_range().start, last.old_range().end),
            (first.new_range().start, last.new_range().end),
        ]
        .map(|(start, end)| format!("{},{}", start + usize::from(end > start), end - start));
        text += &format!("@@ -{from} +{to} @@\n");
        for change in hunk.iter().flat_map(|op| diff.iter_changes(op)) {
            text += &format!("{}{}", change.tag(), change.value());
            if !text.ends_with('\n') {
                text += "\n\\ No newline at end of file\n";
            }
        }
    }
    text
}

/// A patch in a Markdown fence, cut at about `limit` bytes.
pub(super) fn report(path: &str, old: &str, new: &str, limit: usize) -> Text {
    let mut hunks = hunks(&unix(old), &unix(new), 4);
    let cut = (hunks.len() > limit).then(|| {
        hunks.truncate(hunks.floor_char_boundary(limit));
        hunks.push('\n');
        format!("The diff is cut at the limit of {limit} bytes. Fewer edits at a time show in full")
    });
    let rule = "=".repeat(67);
    let patch =
        format!("Index: {path}\n{rule}\n--- {path}\toriginal\n+++ {path}\tmodified\n{hunks}");
    let longest_run = patch.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    Text { content: format!("{fence}diff\n{patch}{fence}\n\n"), cut }
}

/// A heading and a diff in which nothing can hide, or pass for another line.
pub(super) fn question(heading: &str, old: &str, new: &str) -> String {
    // Carriage returns are noise if every line has one, and otherwise may be part of the change.
    let is_windows = |text: &str| text.matches("\r\n").count() == text.matches('\n').count();
    let hunks = match is_windows(old) && is_windows(new) {
        true => hunks(&unix(old), &unix(new), 3),
        false => hunks(old, new, 3),
    };
    let gap = (!hunks.is_empty()).then_some("");
    let lines = [heading].into_iter().chain(gap).chain(hunks.split_terminator('\n'));
    lines.map(spell_out).collect::<Vec<_>>().join("\n")
}

fn spell_out(line: &str) -> Cow<'_, str> {
    static UNSEEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cf}\p{Zl}\p{Zp}--\t]+")
            .expect("the pattern is valid")
    });
    UNSEEN.replace_all(line, |unseen: &Captures<'_>| unseen[0].escape_unicode().to_string())
}
