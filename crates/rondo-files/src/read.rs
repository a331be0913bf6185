//! The tools that read files.

use rondo_mcp::{
    Context, Result, Tool, json,
    model::{Content, ResourceContents, ToolResult},
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    call::{Call, read_only, reading},
    output::{Text, cut_note},
};

#[derive(Deserialize, JsonSchema)]
struct ReadText {
    path: String,
    /// Give only the last N lines
    tail: Option<usize>,
    /// Give only the first N lines
    head: Option<usize>,
    /// Start at this byte, as the note on a cut result says
    offset: Option<u64>,
}

pub(crate) fn text_tool() -> Tool {
    read_only(Tool::new("read_text_file", read_text), "Read Text File").description(
        "Read a text file, whole or its first or last lines. A relative path starts in the first \
         allowed directory. For a file that is not text, use read_media_file.",
    )
}

async fn read_text(cx: Context, ReadText { path, tail, head, offset }: ReadText) -> Result<Text> {
    let [head, tail] = [head, tail].map(|lines| lines.filter(|lines| *lines > 0));
    if tail.is_some() && (head.is_some() || offset.is_some()) {
        return Err("`tail` cannot be combined with `head` or `offset`".into());
    }
    let call = Call::of(&cx).await?;
    if let Some(wanted) = tail {
        return cx.blocking(move |_| read_tail(&call, &path, wanted)).await;
    }
    let limit = call.result_bytes;
    let excerpt = call.folders.read_excerpt(&cx, path, offset.unwrap_or(0), limit).await;
    let excerpt = excerpt.map_err(|error| call.explain(error))?;
    let cut = excerpt.next.map(|next| cut_note(&format!("{limit} bytes"), next));
    let Some(wanted) = head else { return Ok(Text { content: excerpt.text, cut }) };
    let text = with_line_feeds(excerpt.text);
    Ok(Text {
        content: text.lines().take(wanted).collect::<Vec<_>>().join("\n"),
        cut: cut.filter(|_| text.matches('\n').nth(wanted - 1).is_none()),
    })
}

fn read_tail(call: &Call, path: &str, wanted: usize) -> Result<Text> {
    let (file, limit) = (call.find(path)?, call.result_bytes);
    let start = file.facts()?.size.saturating_sub(limit as u64);
    let excerpt = file.read_excerpt(start, limit)?;
    let text = with_line_feeds(excerpt.text);
    let mut lines: Vec<_> = text.lines().rev().take(wanted.saturating_add(1)).collect();
    // Only a line end before them shows that the lines are whole.
    let cut = (excerpt.follows_text && lines.len() <= wanted).then(|| {
        format!(
            "Cut at the limit of {limit} bytes: this starts near byte {start}. For what is \
             before it, call again with a smaller \"offset\" and no \"tail\""
        )
    });
    lines.truncate(wanted);
    lines.reverse();
    Ok(Text { content: lines.join("\n"), cut })
}

/// Some Mac programs end lines with a carriage return alone.
fn with_line_feeds(text: String) -> String {
    if text.contains('\n') { text } else { text.replace('\r', "\n") }
}

#[derive(Deserialize, JsonSchema)]
struct ReadMultiple {
    #[schemars(length(min = 1, max = 10_000))]
    paths: Vec<String>,
}

pub(crate) fn multiple_tool() -> Tool {
    reading("read_multiple_files", "Read Multiple Files", read_multiple).description(
        "Read several text files in one call. Each is given under its path, and one that cannot \
         be read does not stop the others.",
    )
}

fn read_multiple(call: &Call, ReadMultiple { paths }: ReadMultiple) -> Result<Text> {
    let (mut parts, mut room, mut cut) = (Vec::new(), call.result_bytes, None);
    for (at, path) in paths.iter().enumerate().take_while(|_| !call.cx.is_cancelled()) {
        let excerpt = call.folders.find(path).and_then(|file| file.read_excerpt(0, room));
        let next = excerpt.as_ref().ok().and_then(|excerpt| excerpt.next);
        let part = match excerpt {
            Ok(excerpt) => format!("{path}:\n{}\n", excerpt.text),
            Err(error) => format!("{path}: Error - {error}"),
        };
        room = room.saturating_sub(part.len());
        parts.push(part);
        let left = paths.len() - at - 1;
        if next.is_some() || room == 0 && left > 0 {
            let mut note = format!("Cut at the limit of {} bytes.", call.result_bytes);
            if let Some(next) = next {
                note += &format!(
                    " For the rest of {path:?}, call read_text_file with \"offset\": {next}."
                );
            }
            if left > 0 {
                note += &format!(" Call again with the last {left} of the paths.");
            }
            cut = Some(note);
            break;
        }
    }
    Ok(Text { content: parts.join("\n---\n"), cut })
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct OnePath {
    pub(crate) path: String,
}

pub(crate) fn media_tool() -> Tool {
    let blocks = json!({ "type": "array", "items": { "type": "object", "required": ["type"] } });
    reading("read_media_file", "Read Media File", read_media)
        .description(
            "Read a picture or a sound. Any other file is given as an embedded resource, in base64.",
        )
        .output_schema(
            json!({ "type": "object", "properties": { "content": blocks }, "required": ["content"] }),
        )
}

/// The result holds the file twice, in base64, and must fit in one message that a client accepts.
const LARGEST_MEDIA: u64 = 5 << 20;

fn read_media(call: &Call, OnePath { path }: OnePath) -> Result<ToolResult> {
    let folders = call.folders.clone().with_largest_file(LARGEST_MEDIA);
    let file = folders.find(path).map_err(|error| call.explain(error))?;
    let bytes = file.read()?;
    let content = [match file.mime_type() {
        Some(image) if image.starts_with("image/") => Content::image(bytes, image),
        Some(audio) if audio.starts_with("audio/") => Content::audio(bytes, audio),
        other => Content::resource(
            ResourceContents::blob(file.uri(), bytes)
                .with_mime_type(other.unwrap_or("application/octet-stream")),
        ),
    }];
    let mut result = ToolResult::structured(&json!({ "content": content }))?;
    result.content = content.into();
    Ok(result)
}
