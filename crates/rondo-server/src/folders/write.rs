//! Changes that happen whole or not at all.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
    sync::Arc,
};

use cap_std::fs::Dir;

use super::{
    Entry, FileError, Place, Problem,
    directory::Directory,
    ignores::IGNORE_FILE,
    platform::writing::{check_writable, copy_access, create_new, rename_new},
    transfer::transfer,
};
use crate::token;

impl Place {
    /// Makes a new file. It never replaces one.
    pub fn create_file(&self, bytes: &[u8]) -> Result<(), FileError> {
        let create = || -> Result<(), Problem> {
            let (name, handle) = (self.vacant_name()?, &*self.directory.handle.dir);
            let draft = Draft::write(handle, bytes, None)?;
            rename_new(handle, &draft.name, handle, name)?;
            sync(handle);
            Ok(())
        };
        create().map_err(|problem| problem.at(&self.path))
    }

    /// Makes sure that it is a directory, with all those on the way.
    pub fn create_directory(&self) -> Result<(), FileError> {
        let create = || {
            if self.entry.as_ref().is_some_and(|entry| !entry.is_dir()) {
                return Err(Problem::Exists);
            }
            let mut directory = self.directory.clone();
            for name in &self.missing {
                check_changeable(&directory, name)?;
                match directory.handle.dir.create_dir(name) {
                    Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error)?,
                    _ => directory = directory.enter(name)?,
                }
            }
            Ok(())
        };
        create().map_err(|problem| problem.at(&self.path))
    }

    fn vacant_name(&self) -> Result<&str, Problem> {
        match &self.missing[..] {
            [] => Err(Problem::Exists),
            [name] => check_changeable(&self.directory, name).map(|()| name.as_str()),
            _ => Err(Problem::NoParent),
        }
    }
}

impl Entry {
    /// Says why [`replace`](Self::replace) would be refused, so that nobody is asked in vain.
    pub fn check_replace(&self) -> Result<(), FileError> {
        let real = self.real()?;
        check_changeable(&real.parent, real.name()).map_err(|problem| self.fail(problem))?;
        // A rename would get round the file's own permissions.
        if real.metadata()?.permissions().readonly() {
            return Err(self.fail(io::Error::other("it is read-only")));
        }
        check_writable(&real.parent.handle.dir, real.name()).map_err(|error| self.fail(error))
    }

    /// Replaces the file's bytes if they are still `old`, and says whether they were.
    ///
    /// The file keeps its permissions and, where the system allows, its owner. A crash leaves the
    /// old or the new bytes, whole.
    pub fn replace(&self, old: &[u8], new: &[u8]) -> Result<bool, FileError> {
        let real = self.real()?;
        real.check_replace()?;
        let handle = &*real.parent.handle.dir;
        let draft =
            Draft::write(handle, new, Some(real.open()?)).map_err(|error| self.fail(error))?;
        // Compared after the slow part, to leave another writer the least time.
        if real.read()? != old {
            return Ok(false);
        }
        handle.rename(&draft.name, handle, real.name()).map_err(|error| self.fail(error))?;
        sync(handle);
        Ok(true)
    }

    /// Says why [`move_to`](Self::move_to) would be refused, so that nobody is asked in vain.
    pub fn check_move(&self, to: &Place) -> Result<(), FileError> {
        to.vacant_name().map_err(|problem| problem.at(&to.path))?;
        let path = Path::new(&self.path);
        let folders = &self.parent.folders.opened.folders;
        if folders.iter().any(|folder| Path::new(&folder.path).starts_with(path)) {
            return Err(self.fail(io::Error::other("a served folder cannot be moved")));
        }
        if Path::new(&to.path).starts_with(path) {
            return Err(self.fail(io::Error::other("it cannot be moved into itself")));
        }
        check_changeable(&self.parent, self.name()).map_err(|problem| self.fail(problem))?;
        let mut unchecked = vec![self.clone()];
        while let Some(entry) = unchecked.pop() {
            if entry.is_branch() {
                let entries = self.movable(&entry.enter()?, to).map_err(|it| self.fail(it))?;
                unchecked.extend(entries.into_iter().filter(Self::is_branch));
            }
        }
        Ok(())
    }

    /// All that one directory in it holds, if that is served both here and once it is at `to`.
    /// In another place, other rules apply: they could uncover a file, or cover one.
    pub(super) fn movable(&self, from: &Arc<Directory>, to: &Place) -> Result<Vec<Self>, Problem> {
        let stays_served = |inner: &Self| {
            let moved = [&to.path, &inner.path[self.path.len()..]].concat();
            to.directory.serves(&moved, inner.is_branch())
        };
        let names = from.names()?;
        let mut entries = from.admit_all(&names).map_err(FileError::into_problem)?;
        entries.retain(stays_served);
        if entries.len() == names.count { Ok(entries) } else { Err(Problem::Protected) }
    }

    /// Moves it, unless something is there, or it is a directory with anything in it that is not
    /// served both before and after. To another file system it is copied, and then removed.
    pub fn move_to(&self, to: &Place) -> Result<(), FileError> {
        self.check_move(to)?;
        let rename = || -> Result<(), Problem> {
            let (source, target) = (&self.parent.handle.dir, &to.directory.handle.dir);
            let (old, new) = (self.name(), to.vacant_name()?);
            match rename_new(source, old, target, new) {
                Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                    transfer(self, to, new)?;
                }
                renamed => renamed?,
            }
            sync(target);
            Ok(())
        };
        rename().map_err(|problem| problem.at(&to.path))
    }
}

/// Whoever could change the rules could read what they leave out.
fn check_changeable(directory: &Directory, name: &str) -> Result<(), Problem> {
    let guards = !directory.folders.ignored && name.eq_ignore_ascii_case(IGNORE_FILE);
    if guards { Err(Problem::Protected) } else { Ok(()) }
}

/// A hidden name. What has it is removed, unless it has been renamed.
pub(super) struct Draft<'a> {
    directory: &'a Dir,
    pub(super) name: String,
}

impl<'a> Draft<'a> {
    pub(super) fn new(directory: &'a Dir) -> Self {
        Self { directory, name: format!(".rondo-{}.tmp", token::random()) }
    }

    fn write(directory: &'a Dir, bytes: &[u8], like: Option<File>) -> io::Result<Self> {
        let draft = Self::new(directory);
        let mut file = create_new(directory, draft.name.as_ref(), like.is_some())?;
        file.write_all(bytes)?;
        if let Some(like) = like {
            copy_access(&like, &file)?;
        }
        file.sync_all()?;
        Ok(draft)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let Self { directory, name } = &*self;
        directory.remove_file(name).or_else(|_| directory.remove_dir_all(name)).ok();
    }
}

/// Makes a rename last through a power cut, on systems that can. It has happened either way.
pub(super) fn sync(directory: &Dir) {
    directory.open(".").and_then(|directory| directory.sync_all()).ok();
}
