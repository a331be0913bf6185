//! Prints results, and saves the files in them.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use clap::Args;
use rondo_mcp::{
    client::RawResult,
    json,
    model::{Content, ResourceContents, ToolResult},
};

use crate::{
    failure::{Failure, Result},
    output::{self, one_line},
};

#[derive(Args)]
pub(crate) struct OutputArgs {
    /// Print the result as the protocol has it
    #[arg(long)]
    pub(crate) json: bool,
    /// Save images, sounds and resources in this folder
    #[arg(long, value_name = "DIR")]
    pub(crate) save: Option<PathBuf>,
}

impl OutputArgs {
    /// Prints what a tool returned. Its error goes to standard error, and sets the exit status.
    pub(crate) fn tool_result(&self, raw: &RawResult) -> Result {
        let result: ToolResult = raw.decode()?;
        let (mut blocks, saved) =
            self.gather(result.content.iter().map(|block| self.render(block)));
        if blocks.is_empty() {
            blocks.extend(result.structured_content.map(|json| json.get().to_owned()));
        }
        let printed = if self.json {
            output::raw_json(raw.json())
        } else if result.is_error {
            output::note(&format!("The tool failed: {}", blocks.join("\n")));
            Ok(())
        } else {
            output::warn_if_altered(&blocks, "--json");
            blocks.iter().try_for_each(|block| output::line(block))
        };
        if result.is_error { Err(Failure::TOOL) } else { saved.and(printed) }
    }

    /// The text of each part, and whether all that was to be saved is. The call has run, so a part
    /// that fails says why in its place, and the rest is not lost.
    pub(crate) fn gather(
        &self,
        parts: impl Iterator<Item = Result<String>>,
    ) -> (Vec<String>, Result) {
        let mut saved = Ok(());
        let mut stand_in = |failure: Failure| {
            let text = one_line(&format!("[{failure}]"));
            if self.save.is_some() {
                saved = Err(failure);
            }
            text
        };
        (parts.map(|part| part.unwrap_or_else(&mut stand_in)).collect(), saved)
    }

    /// A block as text. A file in it is saved, if that was asked for.
    pub(crate) fn render(&self, block: &Content) -> Result<String> {
        match block {
            Content::Text(block) => Ok(block.text.clone()),
            Content::Image(media) => self.file("image", &media.mime_type, media.bytes()),
            Content::Audio(media) => self.file("audio", &media.mime_type, media.bytes()),
            Content::ResourceLink(link) => Ok(one_line(&format!("{}: {}", link.name, link.uri))),
            Content::Resource(embedded) => self.resource(&embedded.resource),
            other => Ok(json!(other).to_string()),
        }
    }

    pub(crate) fn resource(&self, contents: &ResourceContents) -> Result<String> {
        if let (Some(text), None) = (&contents.text, &self.save) {
            return Ok(text.clone());
        }
        let path = contents.uri.split(['?', '#']).next().unwrap_or_default();
        let name = path.rsplit('/').find(|part| !part.is_empty()).unwrap_or_default();
        let kind = contents.mime_type.as_deref().unwrap_or("application/octet-stream");
        self.file(name, kind, contents.bytes())
    }

    fn file(&self, name: &str, kind: &str, bytes: Option<Vec<u8>>) -> Result<String> {
        let bytes =
            bytes.ok_or_else(|| Failure::other(format!("the {kind} data is not base64")))?;
        let place = match &self.save {
            None => "--save DIR keeps it".into(),
            Some(dir) => {
                let path = save(dir, name, kind, &bytes).map_err(|error| {
                    Failure::other(format!("cannot save in {}: {error}", dir.display()))
                })?;
                format!("saved as {}", path.display())
            }
        };
        let line = one_line(&format!("[{kind}, {} bytes: {place}]", bytes.len()));
        if self.json && self.save.is_some() {
            output::note(&line);
        }
        Ok(line)
    }
}

/// Writes a new file in `dir`. The server chose the name, so it can neither lead elsewhere, nor
/// hide the file, nor replace one.
fn save(dir: &Path, name: &str, kind: &str, bytes: &[u8]) -> io::Result<PathBuf> {
    let tame = |text: &str| {
        let text = text.replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "_");
        let text = text.trim_start_matches(['.', '-']);
        text[..text.floor_char_boundary(100)].to_owned()
    };
    let (stem, extension) = match name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()) {
        Some(parts) => parts,
        None => match kind.split(['/', '+', ';']).nth(1) {
            Some("plain") => (name, "txt"),
            Some("octet-stream") | None => (name, "bin"),
            Some(subtype) => (name, subtype),
        },
    };
    let stem = Some(tame(stem)).filter(|stem| !stem.is_empty()).unwrap_or("resource".into());
    fs::create_dir_all(dir)?;
    let (mut path, mut number) = (dir.join(format!("{stem}.{}", tame(extension))), 1);
    loop {
        match fs::File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            file => return file?.write_all(bytes).map(|()| path),
        }
        path = dir.join(format!("{stem}-{number}.{}", tame(extension)));
    }
}
