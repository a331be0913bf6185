//! An open directory, and which of its names are served.

use std::{
    io,
    path::{MAIN_SEPARATOR, Path},
    sync::Arc,
    time::SystemTime,
};

use cap_std::fs::FileType;
use unicode_normalization::UnicodeNormalization;

use super::{
    Entry, FileError, Folder, Folders, Problem,
    ignores::{IGNORE_FILE, REPOSITORY, Rules, exclude_file},
    platform::{Handle, OpenFile},
};

/// Each level of a walk holds a handle, so depth is limited.
const DEEPEST: usize = 128;

pub(super) struct Directory {
    pub(super) folders: Folders,
    pub(super) handle: Handle,
    /// Its real path, ending with a separator.
    pub(super) path: String,
    rules: Rules,
    depth: usize,
    is_literal: bool,
}

/// What a directory held at one time, served or not.
#[derive(Debug)]
pub(super) struct Names {
    pub(super) sorted: Vec<(String, FileType)>,
    /// With those that are not Unicode.
    pub(super) count: usize,
}

impl Directory {
    pub(super) fn top(folders: &Folders, folder: &Folder) -> io::Result<Arc<Self>> {
        let handle = if folders.hurried { folder.handle.hurried()? } else { folder.handle.clone() };
        let path = folder.path.trim_end_matches(MAIN_SEPARATOR);
        let path = format!("{path}{MAIN_SEPARATOR}");
        let mut top = Self {
            folders: folders.clone(),
            handle,
            path,
            rules: Rules::default(),
            depth: 0,
            is_literal: false,
        };
        for (file, base) in folder.outer_rules.iter().filter(|_| !folders.ignored) {
            top.add_rules(top.handle.open_unconfined(file)?, *base, true)?;
        }
        top.examined()
    }

    /// Opens a subdirectory, unless it has become a link.
    pub(super) fn enter(&self, name: &str) -> io::Result<Arc<Self>> {
        if self.depth == DEEPEST {
            let message = format!("it is more than {DEEPEST} directories deep");
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
        }
        Self {
            folders: self.folders.clone(),
            handle: self.handle.enter(name)?,
            path: [&self.path, name, std::path::MAIN_SEPARATOR_STR].concat(),
            rules: self.rules.clone(),
            depth: self.depth + 1,
            is_literal: false,
        }
        .examined()
    }

    /// Opens `name` if it is a served directory, and that can be had without looking it up first.
    pub(super) fn enter_directly(&self, name: &str) -> Option<Arc<Self>> {
        let may = self.is_literal && self.serves(&[&self.path, name].concat(), true);
        may.then(|| self.enter(name).ok())?
    }

    fn examined(mut self) -> io::Result<Arc<Self>> {
        let traits = self.folders.opened.traits.of(&self.handle)?;
        self.is_literal = traits.is_literal;
        if !self.folders.ignored {
            if traits.has_repository {
                // Global patterns start at each repository. The folder has them among its outer rules.
                if self.depth > 0
                    && let Some(global) = &self.folders.opened.global_excludes
                {
                    self.add_rules(self.handle.open_unconfined(global)?, self.path.len(), false)?;
                }
                let exclude = exclude_file(Path::new(&self.path), &self.handle)?;
                self.add_rules(self.handle.open_unconfined(&exclude)?, self.path.len(), true)?;
            }
            if traits.has_ignore_file {
                self.add_rules(self.handle.open(IGNORE_FILE)?, self.path.len(), true)?;
            }
        }
        Ok(Arc::new(self))
    }

    fn add_rules(
        &mut self,
        file: Option<OpenFile>,
        base: usize,
        may_uncover: bool,
    ) -> io::Result<()> {
        if let Some(file) = file {
            self.rules.add(
                self.folders.opened.compiled.get(&file, self.folders.hurried)?,
                base,
                may_uncover,
            );
        }
        Ok(())
    }

    /// Whether `path` is served, given that its directory is. It may be below this directory.
    pub(super) fn serves(&self, path: &str, is_dir: bool) -> bool {
        let name = path.rsplit(MAIN_SEPARATOR).next().unwrap_or(path);
        (self.folders.hidden || !name.starts_with('.'))
            && (self.folders.ignored
                || !name.eq_ignore_ascii_case(REPOSITORY) && !self.rules.ignore(path, is_dir))
    }

    /// Finds a name as the directory stores it, for only that can be held against the rules: a file
    /// system may take another case, Unicode form or short name for it.
    pub(super) fn look_up(&self, name: &str) -> Result<Option<(String, FileType)>, Problem> {
        if name.contains('\0')
            || cfg!(windows) && (name.contains(':') || name.ends_with(['.', ' ']))
        {
            return Err(Problem::NotFound);
        }
        let kind = self.handle.kind_of(name)?;
        if self.is_literal {
            if kind.is_some() || name.is_ascii() {
                return Ok(kind.map(|kind| (name.into(), kind)));
            }
            // A name from a Mac is stored decomposed, and typed composed.
            let forms = [name.nfc().collect::<String>(), name.nfd().collect()];
            for form in &forms {
                match self.handle.kind_of(form) {
                    Err(error) if error.kind() != io::ErrorKind::InvalidFilename => Err(error)?,
                    Ok(Some(kind)) => return Ok(Some((form.clone(), kind))),
                    _ => {}
                }
            }
            // Only a name with accents can be stored partly in each form.
            if forms[0] == forms[1] {
                return Ok(None);
            }
        }
        if name.is_ascii() && !name.contains('~') {
            let Some(kind) = kind else { return Ok(None) };
            let other_case = match name.contains(|c: char| c.is_ascii_lowercase()) {
                true => name.to_ascii_uppercase(),
                false => name.to_ascii_lowercase(),
            };
            if other_case == name || self.handle.kind_of(&other_case)?.is_none() {
                return Ok(Some((name.into(), kind)));
            }
        }
        let fold = |name: &str| match kind {
            Some(_) => name.to_lowercase().nfc().collect::<String>(),
            None => name.nfc().collect(),
        };
        let (wanted, mut alike) = (fold(name), Vec::new());
        for found in self.unsorted()? {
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
    fn unsorted(&self) -> io::Result<impl Iterator<Item = io::Result<(Option<String>, FileType)>>> {
        Ok(self.handle.patient()?.entries()?.map(|found| {
            let found = found?;
            let mut kind = found.file_type()?;
            if kind == FileType::unknown() {
                kind = found.metadata().map_or(kind, |metadata| metadata.file_type());
            }
            Ok((found.file_name().into_string().ok(), kind))
        }))
    }

    pub(super) fn names(&self) -> io::Result<Names> {
        let mut names = Names { sorted: Vec::new(), count: 0 };
        for found in self.unsorted()? {
            let (name, kind) = found?;
            names.sorted.extend(name.zip(Some(kind)));
            names.count += 1;
        }
        names.sorted.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(names)
    }

    /// When a name last came or went.
    pub(super) fn modified(&self) -> io::Result<SystemTime> {
        Ok(self.handle.dir.dir_metadata()?.modified()?.into_std())
    }

    /// The entry for one of its names, if that is served.
    pub(super) fn admit(
        self: &Arc<Self>,
        (name, kind): &(String, FileType),
    ) -> Result<Option<Entry>, FileError> {
        let entry = Entry::new(self, name, *kind);
        match self.serves(&entry.path, kind.is_dir()) {
            true if kind.is_symlink() => entry.followed(),
            served => Ok((served && (kind.is_file() || kind.is_dir())).then_some(entry)),
        }
    }

    /// The entries for those of its names that are served.
    pub(super) fn admit_all(self: &Arc<Self>, names: &Names) -> Result<Vec<Entry>, FileError> {
        names.sorted.iter().filter_map(|name| self.admit(name).transpose()).collect()
    }
}
