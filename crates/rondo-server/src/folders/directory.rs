//! An open directory, and which of its names are served.

use std::{
    fs, io,
    path::{MAIN_SEPARATOR, Path},
    sync::Arc,
};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, FileType, OpenOptions};
use unicode_normalization::UnicodeNormalization;

use super::{
    Entry, Folder, Folders, Problem,
    ignores::{self, IGNORE_FILE, REPOSITORY, Rules},
};

/// Each level of a walk holds a handle, so depth is limited.
const DEEPEST: usize = 128;

pub(super) struct Directory {
    pub(super) folders: Folders,
    pub(super) handle: Arc<Dir>,
    /// Its real path, ending with a separator.
    pub(super) path: String,
    rules: Rules,
    depth: usize,
}

/// The served entries of a directory, sorted by name.
pub(super) struct Listed {
    pub(super) entries: Vec<Entry>,
    /// Whether the directory holds nothing else.
    pub(super) complete: bool,
}

impl Directory {
    pub(super) fn top(folders: &Folders, folder: &Folder) -> io::Result<Arc<Self>> {
        let rules = match folders.ignored {
            true => Rules::default(),
            false => folder.outer.rules(&folders.opened.compiled)?,
        };
        let path = format!("{}{MAIN_SEPARATOR}", folder.path.trim_end_matches(MAIN_SEPARATOR));
        Self { folders: folders.clone(), handle: folder.handle.clone(), path, rules, depth: 0 }
            .with_own_rules()
    }

    /// Opens a subdirectory, unless it has become a link.
    pub(super) fn enter(&self, name: &str) -> io::Result<Arc<Self>> {
        if self.depth == DEEPEST {
            let message = format!("it is more than {DEEPEST} directories deep");
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
        }
        Self {
            folders: self.folders.clone(),
            handle: Arc::new(self.handle.open_dir_nofollow(name)?),
            path: format!("{}{name}{MAIN_SEPARATOR}", self.path),
            rules: self.rules.clone(),
            depth: self.depth + 1,
        }
        .with_own_rules()
    }

    fn with_own_rules(mut self) -> io::Result<Arc<Self>> {
        if !self.folders.ignored {
            let (base, compiled) = (self.path.len(), &self.folders.opened.compiled);
            if self.kind_of(REPOSITORY)?.is_some() {
                let exclude = ignores::exclude_file(Path::new(&self.path));
                self.rules.add(ignores::open_if_regular(&exclude)?, base, compiled)?;
            }
            if self.kind_of(IGNORE_FILE)?.is_some_and(|kind| kind.is_file()) {
                self.rules.add(Some(self.open(IGNORE_FILE)?), base, compiled)?;
            }
        }
        Ok(Arc::new(self))
    }

    /// Whether `path` is served, given that its directory is. It may be below this directory.
    pub(super) fn serves(&self, path: &str, is_dir: bool) -> bool {
        let name = path.rsplit(MAIN_SEPARATOR).next().unwrap_or(path);
        (self.folders.hidden || !name.starts_with('.'))
            && (self.folders.ignored
                || !name.eq_ignore_ascii_case(REPOSITORY) && !self.rules.ignore(path, is_dir))
    }

    /// Opens a file without following a link, or waiting for a pipe.
    pub(super) fn open(&self, name: &str) -> io::Result<fs::File> {
        let mut options = OpenOptions::new();
        options.read(true).follow(FollowSymlinks::No).nonblock(true);
        Ok(self.handle.open_with(name, &options)?.into_std())
    }

    pub(super) fn kind_of(&self, name: &str) -> io::Result<Option<FileType>> {
        match self.handle.symlink_metadata(name) {
            Ok(metadata) => Ok(Some(metadata.file_type())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Finds a name as the directory stores it, for only that can be held against the rules: a file
    /// system may take another case, Unicode form or short name for it.
    pub(super) fn look_up(&self, name: &str) -> Result<Option<(String, FileType)>, Problem> {
        if name.contains('\0')
            || cfg!(windows) && (name.contains(':') || name.ends_with(['.', ' ']))
        {
            return Err(Problem::NotFound);
        }
        let kind = self.kind_of(name)?;
        if name.is_ascii() && !name.contains('~') {
            let Some(kind) = kind else { return Ok(None) };
            let other_case = match name.contains(|c: char| c.is_ascii_lowercase()) {
                true => name.to_ascii_uppercase(),
                false => name.to_ascii_lowercase(),
            };
            if other_case == name || self.kind_of(&other_case)?.is_none() {
                return Ok(Some((name.into(), kind)));
            }
        }
        let fold = |name: &str| match kind {
            Some(_) => name.to_lowercase().nfc().collect::<String>(),
            None => name.nfc().collect(),
        };
        let (wanted, mut alike) = (fold(name), Vec::new());
        for found in self.names()? {
            let (Some(stored), kind) = found? else { continue };
            if stored == name {
                return Ok(Some((stored, kind)));
            } else if fold(&stored) == wanted {
                alike.push((stored, kind));
            }
        }
        match (alike.pop(), kind) {
            (Some(only), _) if alike.is_empty() => Ok(Some(only)),
            (None, None) => Ok(None),
            _ => Err(Problem::NotFound),
        }
    }

    /// Everything in the directory. A name that is not Unicode is `None`.
    fn names(&self) -> io::Result<impl Iterator<Item = io::Result<(Option<String>, FileType)>>> {
        Ok(self.handle.entries()?.map(|found| {
            let found = found?;
            let mut kind = found.file_type()?;
            if kind == FileType::unknown() {
                kind = found.metadata().map_or(kind, |metadata| metadata.file_type());
            }
            Ok((found.file_name().into_string().ok(), kind))
        }))
    }

    pub(super) fn list(self: &Arc<Self>) -> io::Result<Listed> {
        let (mut entries, mut all) = (Vec::new(), 0);
        for found in self.names()? {
            all += 1;
            let (Some(name), kind) = found? else { continue };
            let entry = Entry::new(self, &name, kind);
            if self.serves(&entry.path, kind.is_dir()) {
                entries.extend(match kind.is_symlink() {
                    true => entry.followed().ok(),
                    false => (kind.is_file() || kind.is_dir()).then_some(entry),
                });
            }
        }
        entries.sort_unstable_by(|a, b| a.name().cmp(b.name()));
        Ok(Listed { complete: entries.len() == all, entries })
    }
}
