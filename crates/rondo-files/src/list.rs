//! The tools that describe one directory or file.

use std::{cmp::Reverse, time::SystemTime};

use rondo_mcp::{NoArgs, Result, Tool, folders::Entry};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    call::{Call, reading},
    output::Text,
    read::OnePath,
};

/// Whether a listing calls it a directory. A link is a file there, since walks do not enter it.
pub(crate) fn is_branch(entry: &Entry) -> bool {
    entry.is_dir() && !entry.is_link()
}

fn tag(entry: &Entry) -> &'static str {
    if is_branch(entry) { "[DIR]" } else { "[FILE]" }
}

#[derive(Deserialize, JsonSchema)]
struct List {
    path: String,
    /// Skip this many entries, as the note on a cut result says
    offset: Option<usize>,
}

pub(crate) fn directory_tool() -> Tool {
    reading("list_directory", "List Directory", list_directory)
        .description("List what is in one directory, each name marked with [FILE] or [DIR].")
}

fn list_directory(call: &Call, List { path, offset }: List) -> Result<Text> {
    let mut page = call.page(offset);
    let entries = call.find(&path)?.list()?;
    entries.iter().all(|entry| page.push(&format!("{} {}", tag(entry), entry.name())));
    Ok(page.finish(""))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ListSizes {
    #[serde(flatten)]
    list: List,
    /// By name, which is the default, or with the largest first
    sort_by: Option<Order>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Order {
    Name,
    Size,
}

pub(crate) fn sizes_tool() -> Tool {
    reading("list_directory_with_sizes", "List Directory with Sizes", list_sizes)
        .description("List what is in one directory, with the size of each file and their total.")
}

fn list_sizes(call: &Call, ListSizes { list, sort_by }: ListSizes) -> Result<Text> {
    let entries = call.find(&list.path)?.list()?;
    let size = |entry: &Entry| entry.facts().map_or(0, |facts| facts.size);
    let mut rows: Vec<_> = entries.iter().map(|entry| (entry, size(entry))).collect();
    match sort_by {
        Some(Order::Size) => rows.sort_by_key(|(_, size)| Reverse(*size)),
        _ => rows.sort_by_cached_key(|(entry, _)| entry.name().to_lowercase()),
    }
    let mut page = call.page(list.offset);
    rows.iter().all(|(entry, size)| {
        let size = if is_branch(entry) { String::new() } else { format!("{:>10}", bytes(*size)) };
        page.push(&format!("{} {:<30} {size}", tag(entry), entry.name()))
    });
    let files: Vec<_> = rows.iter().filter(|(entry, _)| !is_branch(entry)).collect();
    let mut text = page.finish("");
    text.content += &format!(
        "{}\nTotal: {} files, {} directories\nCombined size: {}",
        if text.content.is_empty() { "" } else { "\n" },
        files.len(),
        rows.len() - files.len(),
        bytes(files.iter().fold(0, |sum, (_, size)| size.saturating_add(sum))),
    );
    Ok(text)
}

fn bytes(size: u64) -> String {
    let power = size.checked_ilog(1024).unwrap_or(0).min(4);
    if power == 0 {
        return format!("{size} B");
    }
    let hundredths = (size as f64 * 100.0 / 1024_f64.powi(power as i32)).round();
    format!("{:.2} {}", hundredths / 100.0, ["KB", "MB", "GB", "TB"][power as usize - 1])
}

pub(crate) fn info_tool() -> Tool {
    reading("get_file_info", "Get File Info", file_info)
        .description("Give the size, times, kind and permissions of a file or directory.")
}

fn file_info(call: &Call, OnePath { path }: OnePath) -> Result<Text> {
    let entry = call.find(&path)?;
    let facts = entry.facts()?;
    let [created, modified, accessed] =
        [facts.created, facts.modified, facts.accessed].map(|time: Option<SystemTime>| {
            let time = time.and_then(|time| jiff::Timestamp::try_from(time).ok());
            time.map_or("unknown".into(), |time| format!("{time:.0}"))
        });
    Ok(Text::from(format!(
        "size: {}\ncreated: {created}\nmodified: {modified}\naccessed: {accessed}\n\
         isDirectory: {}\nisFile: {}\npermissions: {:03o}",
        facts.size,
        entry.is_dir(),
        entry.is_file(),
        facts.permissions,
    )))
}

pub(crate) fn allowed_tool() -> Tool {
    let list = |call: &Call, NoArgs {}| Ok(Text::from(call.allowed()));
    reading("list_allowed_directories", "List Allowed Directories", list)
        .description("List the directories that the other tools work in, with all below them.")
}
