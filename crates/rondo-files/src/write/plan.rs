//! What a change comes to, for the files as they are now.

use rondo_mcp::{
    Result,
    folders::{Encoding, Entry, Place, Problem},
};
use sha2::{Digest, Sha256};

use super::{diff, edit};
use crate::{call::Call, output::Text};

/// What a client asks for.
pub(super) enum Change {
    Write { path: String, content: String },
    Edit { path: String, edits: Vec<edit::Edit> },
    Move { source: String, destination: String },
}

pub(super) enum Plan {
    Create { place: Place, text: String },
    Replace { file: Entry, old: Vec<u8>, new: Vec<u8> },
    Move { entry: Entry, to: Place },
}

impl Change {
    pub(super) fn plan(&self, call: &Call) -> Result<Plan> {
        let explain = |error| call.explain(error);
        if let Self::Write { content, .. } = self {
            check_text(content)?;
        }
        match self {
            Self::Write { path, content } => {
                let place = call.folders.locate(path).map_err(explain)?;
                match place.entry() {
                    None => Ok(Plan::Create { place, text: content.clone() }),
                    Some(file) => Plan::replace(file.clone(), |old| {
                        Ok(edit::with_line_ends_of(&old.unwrap_or_default(), content))
                    }),
                }
            }
            Self::Edit { path, edits } => Plan::replace(call.find(path)?, |old| {
                let new =
                    edit::apply(old.ok_or_else(|| Problem::NotText.at(path))?, edits, &call.cx)?;
                check_text(&new).map(|()| new)
            }),
            Self::Move { source, destination } => {
                let entry = match call.folders.locate_link(source).map_err(explain)?.entry() {
                    Some(entry) => entry.clone(),
                    None => call.find(source)?,
                };
                let to = call.folders.locate_link(destination).map_err(explain)?;
                entry.check_move(&to)?;
                Ok(Plan::Move { entry, to })
            }
        }
    }

    /// What the client is told.
    pub(super) fn report(&self, plan: &Plan, limit: usize) -> Text {
        match self {
            Self::Write { path, .. } => format!("Successfully wrote to {path}").into(),
            Self::Move { source, destination } => {
                format!("Successfully moved {source} to {destination}").into()
            }
            Self::Edit { .. } => {
                let (path, old, new) = plan.texts();
                diff::report(path, &old.unwrap_or_default(), &new, limit)
            }
        }
    }
}

/// What is written must be readable again.
fn check_text(text: &str) -> Result<()> {
    if text.contains('\0') { Err("Text cannot hold a NUL character".into()) } else { Ok(()) }
}

impl Plan {
    fn replace(
        file: Entry,
        rewrite: impl FnOnce(Option<String>) -> Result<String>,
    ) -> Result<Self> {
        let old = file.read()?;
        file.check_replace()?;
        let text = Encoding::decode(&old);
        // Bytes that are not text may begin like a byte order mark by chance.
        let encoding = Encoding::of(if text.is_some() { &old } else { &[] });
        let new = encoding.encode(&rewrite(text)?);
        Ok(Self::Replace { file, old, new })
    }

    pub(super) fn touches_content(&self) -> bool {
        match self {
            Self::Create { .. } => false,
            Self::Replace { old, new, .. } => old != new,
            Self::Move { .. } => true,
        }
    }

    /// The same for two plans only if they do the same to the same content.
    pub(super) fn fingerprint(&self) -> Result<String> {
        let mut hash = Sha256::new();
        let mut add = |part: &[u8]| {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        };
        match self {
            Self::Create { place, text } => {
                [place.path(), text].map(str::as_bytes).into_iter().for_each(add)
            }
            Self::Replace { file, old, new } => {
                [file.path().as_bytes(), old, new].into_iter().for_each(add)
            }
            Self::Move { entry, to } => {
                let facts = entry.facts()?;
                let state = (entry.path(), to.path(), entry.is_link(), facts.size, facts.modified);
                add(format!("{state:?}").as_bytes());
            }
        }
        Ok(hex::encode(hash.finalize()))
    }

    /// The file's path, its text if it has any, and its new text.
    fn texts(&self) -> (&str, Option<String>, String) {
        match self {
            Self::Create { place, text } => (place.path(), Some(String::new()), text.clone()),
            Self::Replace { file, old, new } => {
                (file.path(), Encoding::decode(old), Encoding::decode(new).unwrap_or_default())
            }
            Self::Move { entry, .. } => (entry.path(), None, String::new()),
        }
    }

    /// One line, then an empty one and the diff if there is any.
    pub(super) fn question(&self) -> String {
        let (path, old, new) = self.texts();
        let heading = match self {
            Self::Create { .. } => format!("Create {path}?"),
            Self::Replace { .. } if old.is_some() => format!("Change {path}?"),
            Self::Replace { old, .. } => {
                format!("Replace {path}, whose {} bytes are not text?", old.len())
            }
            Self::Move { entry, to } => {
                let kind = if entry.is_link() {
                    "link"
                } else if entry.is_dir() {
                    "directory"
                } else {
                    "file"
                };
                format!("Move the {kind} {path} to {}?", to.path())
            }
        };
        diff::question(&heading, &old.unwrap_or_default(), &new)
    }

    /// False means that the file is no longer what the plan was made for.
    pub(super) fn apply(&self) -> Result<bool> {
        match self {
            Self::Create { place, text } => place.create_file(text.as_bytes())?,
            Self::Replace { file, old, new } => return Ok(old == new || file.replace(old, new)?),
            Self::Move { entry, to } => entry.move_to(to)?,
        }
        Ok(true)
    }
}
