//! From folders to skills, and from `skill://` URIs to files.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use percent_encoding::percent_decode_str;
use rondo_wire::{
    RpcError,
    model::{ResourceContents, ResourceInfo},
    skills::{
        DIRECTORY_TYPE, INSTRUCTIONS, MOST_BYTES, MOST_FILES, Skill, SkillFile, front_matter,
    },
};

use crate::{
    Error, Result,
    error::Failure,
    folders::{Encoding, Entry, FileError, Folders, Problem, encode_path},
};

pub(super) const SCHEME: &str = "skill://";
/// From Agent Skills. Our client takes longer ones, but others need not.
const LONGEST_FIELDS: [(&str, usize); 2] = [("description", 1024), ("compatibility", 500)];

#[derive(Clone, Debug)]
pub(super) struct Shelf {
    folders: Folders,
    /// For each folder, the directory that its URIs are relative to.
    bases: Vec<PathBuf>,
}

/// A file or directory, with its URI.
struct Item {
    uri: String,
    entry: Entry,
}

impl Shelf {
    pub(super) fn new(folders: Folders) -> Self {
        // A folder that is itself a skill needs its own name in the URI.
        let base = |top: &PathBuf| match folders.find(top.join(INSTRUCTIONS)) {
            Ok(_) => top.parent().unwrap_or(top).to_owned(),
            Err(_) => top.clone(),
        };
        let bases = folders.paths().iter().map(base).collect();
        Self { bases, folders: folders.with_largest_file(MOST_BYTES) }
    }

    pub(super) fn check(&self) -> Result<()> {
        let mut seen = BTreeMap::new();
        for (top, base) in self.folders.paths().iter().zip(&self.bases) {
            let before = seen.len();
            for item in self.below(top, base, SCHEME)? {
                let Some(item) = Some(item?).filter(Item::is_instructions) else { continue };
                let refuse = |cause| format!("cannot publish {}: {cause}", item.entry.path());
                self.load(&item).map_err(|error| refuse(error.to_string()))?;
                if let Some(other) = seen.insert(item.uri.clone(), item.entry.path().to_owned()) {
                    return Err(refuse(format!("{other} has the same URI")).into());
                }
            }
            if seen.len() == before {
                let top = top.display();
                return Err(Error::new(format!(
                    "there is no {INSTRUCTIONS} in {top}, or it is hidden, ignored by git or behind a link"
                )));
            }
        }
        Ok(())
    }

    /// The valid skills whose URIs come after `after`, in order. Each is read when it is reached.
    pub(super) fn skills(&self, after: String) -> Result<impl Iterator<Item = Skill>> {
        Ok(self.instructions()?.into_iter().filter(move |uri| *uri > after).filter_map(|uri| {
            self.skill(&uri).inspect_err(|error| tracing::warn!("{uri} is left out: {error}")).ok()
        }))
    }

    pub(super) fn skill(&self, uri: &str) -> Result<Skill> {
        let item = self.item(uri).filter(Item::is_instructions);
        let item = item.ok_or_else(|| RpcError::unknown("skill", uri))?;
        self.load(&item).map_err(|cause| match cause.0 {
            Failure::Message(cause) => {
                RpcError::invalid_params(format!("The skill is not valid: {cause}")).into()
            }
            Failure::Protocol(_) => cause,
        })
    }

    pub(super) fn read(&self, uri: &str) -> Result<Option<ResourceContents>> {
        let item =
            self.item(uri).filter(|item| item.entry.is_file() && self.is_in_skill(&item.uri));
        let Some(item) = item else { return Ok(None) };
        // A digest covers every byte, so unlike other files these keep a byte order mark.
        Ok(Some(item.entry.labelled(match String::from_utf8(item.bytes()?) {
            Ok(text) if !text.contains('\0') => ResourceContents::text(uri, text),
            Ok(text) => ResourceContents::blob(uri, text),
            Err(error) => ResourceContents::blob(uri, error.as_bytes()),
        })))
    }

    pub(super) fn resources(&self, after: Option<&str>, most: usize) -> Result<Vec<ResourceInfo>> {
        let mut uris = BTreeSet::new();
        for skill in self.instructions()?.iter().filter_map(|uri| self.item(uri)) {
            uris.extend(self.files(&skill).unwrap_or_default().into_iter().map(|file| file.uri));
        }
        let uris = uris.iter().filter(|uri| Some(uri.as_str()) > after);
        Ok(uris.filter_map(|uri| Some(self.item(uri)?.describe())).take(most).collect())
    }

    /// What is in a directory of a skill, or in one on the way to skills.
    pub(super) fn children(&self, uri: &str) -> Result<Option<Vec<ResourceInfo>>> {
        let Some(directory) = self.item(uri).filter(|item| item.entry.is_branch()) else {
            return Ok(None);
        };
        let prefix = format!("{}/", directory.uri);
        let mut children = BTreeMap::new();
        if self.is_in_skill(&prefix) {
            for entry in directory.entry.list()? {
                let child = Item { uri: prefix.clone() + &encode_path(entry.name()), entry };
                if child.entry.is_file() || child.entry.is_branch() {
                    children.insert(child.uri.clone(), child.describe());
                }
            }
        } else {
            for skill in self.instructions()? {
                let name = skill.strip_prefix(&prefix).and_then(|rest| rest.split('/').next());
                let child = name.and_then(|name| self.item(&format!("{prefix}{name}")));
                children.extend(child.map(|child| (child.uri.clone(), child.describe())));
            }
            if children.is_empty() {
                return Ok(None);
            }
        }
        Ok(Some(children.into_values().collect()))
    }

    /// The URI of every `SKILL.md`. Their items would each hold a directory open.
    fn instructions(&self) -> Result<BTreeSet<String>> {
        let mut all = BTreeSet::new();
        for (top, base) in self.folders.paths().iter().zip(&self.bases) {
            for item in self.below(top, base, SCHEME)? {
                all.extend(Some(item?).filter(Item::is_instructions).map(|item| item.uri));
            }
        }
        Ok(all)
    }

    /// The files below `top`, where `base` has the URI `base_uri`.
    fn below(
        &self,
        top: &Path,
        base: &Path,
        base_uri: &str,
    ) -> Result<impl Iterator<Item = Result<Item, FileError>>> {
        let file =
            move |entry| Item::under(base, base_uri, entry).filter(|item| item.entry.is_file());
        Ok(self.folders.find(top)?.walk()?.filter_map(move |entry| entry.map(file).transpose()))
    }

    fn item(&self, uri: &str) -> Option<Item> {
        let relative = percent_decode_str(uri.strip_prefix(SCHEME)?).decode_utf8().ok()?;
        let wanted = format!("{SCHEME}{}", encode_path(&relative));
        self.folders.paths().iter().zip(&self.bases).find_map(|(top, base)| {
            let place = self.folders.locate_link(base.join(&*relative)).ok()?;
            let entry = place.entry().filter(|entry| Path::new(entry.path()).starts_with(top))?;
            // Any other way to the file, by `..` or a link, is no URI of ours.
            Item::under(base, SCHEME, entry.clone()).filter(|item| item.uri == wanted)
        })
    }

    fn is_in_skill(&self, uri: &str) -> bool {
        let mut directories = uri.match_indices('/').map(|(at, _)| &uri[..at]);
        directories.any(|directory| self.item(&format!("{directory}/{INSTRUCTIONS}")).is_some())
    }

    fn files(&self, instructions: &Item) -> Result<Vec<Item>> {
        let path = Path::new(instructions.entry.path());
        let directory = path.parent().unwrap_or(path);
        let root = instructions.uri.trim_end_matches(INSTRUCTIONS);
        let (mut files, mut bytes) = (Vec::new(), 0);
        for file in self.below(directory, directory, root)? {
            let file = file.map_err(unreadable)?;
            bytes = file.entry.facts().map_err(unreadable)?.size.saturating_add(bytes);
            files.push(file);
            if files.len() > MOST_FILES || bytes > MOST_BYTES {
                return Err(format!("it has over {MOST_FILES} files or {MOST_BYTES} bytes").into());
            }
        }
        Ok(files)
    }

    fn load(&self, instructions: &Item) -> Result<Skill> {
        let text = instructions.bytes()?;
        let list = |file: Item| match file.uri == instructions.uri {
            true => Ok(SkillFile::new(file.uri, &text)),
            false => Ok(SkillFile::new(&file.uri, &file.bytes()?)),
        };
        let files = self.files(instructions)?.into_iter().map(list).collect::<Result<_>>()?;
        let fields = front_matter(&text)?;
        for (key, most) in LONGEST_FIELDS {
            let text = fields.get(key).and_then(|field| field.as_str()).unwrap_or_default();
            if text.trim().chars().count() > most {
                return Err(format!("its `{key}` is over the limit of {most} characters").into());
            }
        }
        Ok(Skill::new(&instructions.uri, fields, Some(files))?)
    }
}

/// What the system refuses is the server's failure, and not a fault of the skill.
fn unreadable(error: FileError) -> Error {
    match error.problem() {
        Problem::Io(_) => RpcError::internal(error.to_string()).into(),
        _ => error.into(),
    }
}

impl Item {
    fn under(base: &Path, base_uri: &str, entry: Entry) -> Option<Self> {
        let relative = Path::new(entry.path()).strip_prefix(base).ok()?.to_str()?;
        Some(Self { uri: format!("{base_uri}{}", encode_path(relative)), entry })
    }

    fn is_instructions(&self) -> bool {
        self.entry.name() == INSTRUCTIONS && self.entry.is_file()
    }

    /// Hosts read front matter only as UTF-8, so instructions saved as UTF-16 are served as that.
    fn bytes(&self) -> Result<Vec<u8>> {
        let bytes = self.entry.read().map_err(unreadable)?;
        let wide = self.is_instructions() && str::from_utf8(&bytes).is_err();
        Ok(wide.then(|| Encoding::decode(&bytes)).flatten().map_or(bytes, String::into_bytes))
    }

    fn describe(&self) -> ResourceInfo {
        let mut info = self.entry.describe(self.uri.clone(), self.entry.name());
        if self.entry.is_dir() {
            (info.mime_type, info.size) = (Some(DIRECTORY_TYPE.into()), None);
        } else if self.is_instructions()
            && let Ok(bytes) = self.bytes()
            && let Ok(fields) = front_matter(&bytes)
        {
            let field = |key| Some(fields.get(key)?.as_str()?.to_owned());
            info.name = field("name").unwrap_or(info.name);
            (info.description, info.size) = (field("description"), Some(bytes.len() as u64));
        }
        info
    }
}
