//! Replacing pieces of text. Line ends never count in a match, and those outside it stay as they are.

use std::ops::Range;

use rondo_mcp::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Edit {
    /// The text to replace. It must occur exactly once
    old_text: String,
    /// The text to put in its place
    new_text: String,
}

pub(super) fn unix(text: &str) -> String {
    text.replace("\r\n", "\n")
}

/// `text` with the line ends that `model` mostly has, if it has any.
pub(super) fn with_line_ends_of(model: &str, text: &str) -> String {
    match (model.matches("\r\n").count(), model.matches('\n').count()) {
        (_, 0) if model.contains('\r') => unix(text).replace('\n', "\r"),
        (_, 0) => text.into(),
        (windows, all) if 2 * windows > all => unix(text).replace('\n', "\r\n"),
        _ => unix(text),
    }
}

pub(super) fn apply(mut text: String, edits: &[Edit], cx: &Context) -> Result<String> {
    for (number, edit) in (1..).zip(edits) {
        if cx.is_cancelled() {
            return Err("The call was cancelled".into());
        }
        let old = unix(&with_line_ends_of(&text, &edit.old_text));
        let (range, new) = locate(&unix(&text), &old, unix(&edit.new_text)).map_err(|cause| {
            let quoted = &edit.old_text[..edit.old_text.floor_char_boundary(200)];
            format!("Nothing was changed: the `oldText` of edit {number}, {quoted:?}, {cause}")
        })?;
        let [start, end] = [range.start, range.end].map(|at| with_returns(&text, at));
        text.replace_range(start..end, &with_line_ends_of(&text, &new));
    }
    Ok(text)
}

/// Where a position in `unix(text)` is in `text`.
fn with_returns(text: &str, mut position: usize) -> usize {
    for (at, _) in text.match_indices("\r\n") {
        if at >= position {
            break;
        }
        position += 1;
    }
    position
}

/// Finds `old` as it is or, failing that, as whole lines with other indentation.
fn locate(text: &str, old: &str, new: String) -> Result<(Range<usize>, String), String> {
    if old.is_empty() && !text.is_empty() {
        return Err("is empty".into());
    }
    if let Some(start) = only_match(text, old)? {
        return Ok((start..start + old.len(), new));
    }
    let trimmed = |text: &str| {
        text.split('\n').flat_map(|line| ["\n", line.trim()]).collect::<String>() + "\n"
    };
    // A final line end belongs to the last line, and does not ask for an empty line after it.
    let (old, whole_lines) = old.strip_suffix('\n').map_or((old, false), |old| (old, true));
    let loose = trimmed(text);
    let found = if old.trim().is_empty() { None } else { only_match(&loose, &trimmed(old))? };
    let first = line_count(&loose[..found.ok_or("matches nowhere")?]);
    let length = |lines| text.split_inclusive('\n').take(lines).map(str::len).sum::<usize>();
    let (start, end) = (length(first), length(first + line_count(old) + 1));
    let matched = &text[start..end];
    let end = end - usize::from(!whole_lines && matched.ends_with('\n'));
    let new = reindent(old, matched, &new).ok_or_else(|| {
        format!(
            "is indented unlike the text at line {}, so it is unclear how to indent `newText`. \
             Give both with the file's own indentation",
            first + 1
        )
    })?;
    Ok((start..end, new))
}

/// Shifts `new` as `old` must be shifted to become `matched`, if one shift does that for all lines.
fn reindent(old: &str, matched: &str, new: &str) -> Option<String> {
    let pairs = old.lines().zip(matched.lines()).filter(|(line, _)| !line.trim().is_empty());
    let mut pairs = pairs.map(|(given, real)| (indentation(given), indentation(real)));
    let (given, real) = pairs.clone().min_by_key(|(given, _)| given.len())?;
    let shift = |line: &str| match line.strip_prefix(given) {
        Some(rest) => Some([real, rest].concat()),
        None => (given == real).then(|| line.into()),
    };
    if !pairs.all(|(given, real)| shift(given).as_deref() == Some(real)) {
        return None;
    }
    let lines = new.split('\n').map(|line| match line.trim().is_empty() {
        true => Some(line.into()),
        false => shift(line),
    });
    Some(lines.collect::<Option<Vec<_>>>()?.join("\n"))
}

/// Matches that overlap count as two.
fn only_match(text: &str, wanted: &str) -> Result<Option<usize>, String> {
    match (text.find(wanted), text.rfind(wanted)) {
        (Some(first), Some(last)) if first != last => {
            let [first, last] = [first, last].map(|at| line_count(&text[..at]) + 1);
            Err(format!(
                "matches more than once, first at line {first} and last at line {last}. \
                 Include more of the text around it"
            ))
        }
        (found, _) => Ok(found),
    }
}

fn line_count(text: &str) -> usize {
    text.matches('\n').count()
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}
