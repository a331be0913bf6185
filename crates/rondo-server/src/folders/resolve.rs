//! From a path that a client sent to a handle.

use std::{
    path::{Component, MAIN_SEPARATOR, Path, PathBuf},
    sync::Arc,
};

use super::{Entry, FileError, Folder, Folders, Problem, directory::Directory};

const MOST_LINKS: usize = 40;
const LONGEST_PATH: usize = 4096;

/// A path that is served, whether or not anything is there yet.
pub struct Place {
    /// The deepest directory on the way that exists.
    pub(super) directory: Arc<Directory>,
    /// The names from there on, if nothing is there.
    pub(super) missing: Vec<String>,
    pub(super) entry: Option<Entry>,
    pub(super) path: String,
}

impl Place {
    /// Its real path.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// What is there.
    pub fn entry(&self) -> Option<&Entry> {
        self.entry.as_ref()
    }

    fn of(entry: Entry) -> Self {
        let (directory, path) = (entry.parent.clone(), entry.path.clone());
        Self { directory, missing: Vec::new(), entry: Some(entry), path }
    }

    fn vacant(directory: Arc<Directory>, names: &[&str]) -> Result<Self, Problem> {
        let mut path = directory.path.clone();
        for name in names {
            path += name;
            // Held to be both a file and a directory, or the answer would tell which one is there.
            if !directory.serves(&path, true) || !directory.serves(&path, false) {
                return Err(Problem::NotFound);
            }
            path.push(MAIN_SEPARATOR);
        }
        path.pop();
        let missing = names.iter().map(|&name| name.into()).collect();
        Ok(Self { directory, missing, entry: None, path })
    }
}

impl std::fmt::Debug for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Place").field(&self.path).finish()
    }
}

enum Descent {
    Arrived(Place),
    /// It met a link, and must start again with this path.
    Redirected(PathBuf),
}

impl Folders {
    /// The file or directory at `path`, with links followed as long as they stay in what is served.
    ///
    /// A relative path starts in the first folder, and `~` is the home directory.
    pub fn find(&self, path: impl AsRef<Path>) -> Result<Entry, FileError> {
        let place = self.resolve(path.as_ref(), true);
        let entry = place.and_then(|place| place.entry.ok_or(Problem::NotFound));
        entry.map_err(|problem| problem.at(path))
    }

    /// Like [`find`](Self::find), for a path where something may be written.
    pub fn locate(&self, path: impl AsRef<Path>) -> Result<Place, FileError> {
        self.resolve_to_write(path.as_ref(), true)
    }

    /// Like [`locate`](Self::locate), but a link at the end stands for itself, as in a move.
    pub fn locate_link(&self, path: impl AsRef<Path>) -> Result<Place, FileError> {
        self.resolve_to_write(path.as_ref(), false)
    }

    fn resolve_to_write(&self, path: &Path, follow_last: bool) -> Result<Place, FileError> {
        self.resolve(path, follow_last).map_err(|problem| match problem {
            Problem::NotFound => Problem::Protected.at(path),
            problem => problem.at(path),
        })
    }

    fn resolve(&self, given: &Path, follow_last: bool) -> Result<Place, Problem> {
        if given.as_os_str().len() > LONGEST_PATH {
            let message = format!("the path is longer than the limit of {LONGEST_PATH} bytes");
            return Err(Problem::Io(std::io::Error::other(message)));
        }
        // `C:\notes` would otherwise be taken for an odd name in the first folder.
        if let [drive, b':', b'\\' | b'/', ..] = given.as_os_str().as_encoded_bytes()
            && drive.is_ascii_alphabetic()
            && !cfg!(windows)
        {
            return Err(Problem::Outside);
        }
        let mut path = tidy(&self.tops.first().ok_or(Problem::Outside)?.join(expand_home(given)));
        let (folder, rest) = self.folder_of(&path).ok_or(Problem::Outside)?;
        if !self.covers(&Path::new(&folder.path).join(rest)) {
            return Err(Problem::Outside);
        }
        for _ in 0..=MOST_LINKS {
            match self.descend(&path, follow_last)? {
                Descent::Redirected(next) => path = next,
                Descent::Arrived(place) if self.covers(place.path.as_ref()) => return Ok(place),
                Descent::Arrived(_) => break,
            }
        }
        Err(Problem::NotFound)
    }

    fn covers(&self, real: &Path) -> bool {
        self.tops.iter().any(|top| real.starts_with(top))
    }

    /// The innermost folder that `path` is in, and the rest of the path.
    fn folder_of<'a>(&self, path: &'a Path) -> Option<(&Folder, &'a Path)> {
        let spellings = self.opened.folders.iter().flat_map(|folder| {
            [Path::new(&folder.path), &folder.alias].map(|spelling| (folder, spelling))
        });
        spellings
            .filter_map(|(folder, spelling)| Some((folder, path.strip_prefix(spelling).ok()?)))
            .min_by_key(|(_, rest)| rest.as_os_str().len())
    }

    fn descend(&self, path: &Path, follow_last: bool) -> Result<Descent, Problem> {
        let (folder, rest) = self.folder_of(path).ok_or(Problem::NotFound)?;
        let names = rest.iter().map(|name| name.to_str()).collect::<Option<Vec<_>>>();
        let names = names.ok_or(Problem::NotFound)?;
        let mut directory = Directory::top(self, folder)?;
        for (at, name) in names.iter().enumerate() {
            let further = &names[at + 1..];
            if !further.is_empty()
                && let Some(inner) = directory.enter_directly(name)
            {
                directory = inner;
                continue;
            }
            let Some((name, kind)) = directory.look_up(name)? else {
                return Place::vacant(directory, &names[at..]).map(Descent::Arrived);
            };
            let entry = Entry::new(&directory, &name, kind);
            if !directory.serves(&entry.path, kind.is_dir()) {
                return Err(Problem::NotFound);
            }
            if kind.is_symlink() && (follow_last || !further.is_empty()) {
                let target = directory.handle.patient()?.read_link_contents(&name)?;
                let mut next = tidy(&Path::new(&directory.path).join(target));
                next.extend(further);
                return Ok(Descent::Redirected(next));
            }
            if further.is_empty() {
                let entry = if kind.is_symlink() { entry.followed() } else { Ok(Some(entry)) };
                let entry = entry.map_err(FileError::into_problem)?.ok_or(Problem::NotFound)?;
                return Ok(Descent::Arrived(Place::of(entry)));
            }
            if !kind.is_dir() {
                return Err(Problem::NotFound);
            }
            directory = directory.enter(&name)?;
        }
        Ok(Descent::Arrived(Place::of(Entry::top(directory, &folder.path))))
    }
}

/// Takes `.` and `..` out of a path, without asking the file system.
pub(super) fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::with_capacity(path.as_os_str().len());
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(tidied.pop()),
            _ => tidied.push(component),
        }
    }
    tidied
}

/// Hosts start servers without a shell, so nobody else expands `~`.
pub(super) fn expand_home(path: &Path) -> PathBuf {
    let expanded =
        path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    expanded.unwrap_or_else(|| path.into())
}
