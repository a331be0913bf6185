//! A move to another file system: a copy under a hidden name, a rename, and only then a removal.

use std::{io, path::Path};

use cap_fs_ext::{DirExt, MetadataExt};
use cap_std::fs::{Dir, Metadata};

use super::{
    Entry, FileError, Place, Problem,
    platform::open_nofollow,
    platform::writing::{check_writable, copy_access, copy_link, create_new, rename_new},
    write::{Draft, sync},
};

/// What was copied, as it was before.
struct Copied {
    metadata: Metadata,
    inner: Vec<(String, Copied)>,
}

struct Transfer<'a> {
    source: &'a Entry,
    to: &'a Place,
    /// The device and inode of the draft, once it is a directory.
    draft: Option<(u64, u64)>,
}

pub(super) fn transfer(source: &Entry, to: &Place, new: &str) -> Result<(), Problem> {
    let (from, target) = (&source.parent.handle.dir, &to.directory.handle.dir);
    check_writable(from, ".")?;
    let draft = Draft::new(target);
    let copied = Transfer { source, to, draft: None }.copy(source, target, draft.name.as_ref())?;
    // An ignore file may have come to a directory that the copy had already listed.
    source.check_move(to).map_err(FileError::into_problem)?;
    rename_new(target, &draft.name, target, new)?;
    sync(target);
    remove(from, source.name().as_ref(), &copied).map_err(|cause| {
        let message = format!("it was copied there, but not all the source was removed: {cause}");
        io::Error::other(message).into()
    })
}

impl Transfer<'_> {
    /// It goes by entries, so it takes only what is served at that moment, and no deeper.
    fn copy(&mut self, entry: &Entry, to: &Dir, new: &Path) -> Result<Copied, Problem> {
        let (from, old) = (&entry.parent.handle.dir, Path::new(entry.name()));
        let mut copied = Copied { metadata: from.symlink_metadata(old)?, inner: Vec::new() };
        let target = if entry.is_link() {
            copy_link(from, old, to, new)?;
            return Ok(copied);
        } else if entry.is_dir() {
            let from = entry.enter().map_err(FileError::into_problem)?;
            check_writable(&from.handle.dir, ".")?;
            to.create_dir(new)?;
            let to = to.open_dir_nofollow(new)?;
            // A bind mount can put the destination inside the source, under another path.
            if identity(&from.handle.dir)? == *self.draft.get_or_insert(identity(&to)?) {
                return Err(io::Error::other("it is inside what is being moved").into());
            }
            let target = to.open(".")?.into_std();
            // First, for what it holds may be private only by the directory's permissions.
            copy_access(&from.handle.dir.open(".")?.into_std(), &target)?;
            for inner in self.source.movable(&from, self.to)? {
                let name = inner.name();
                copied.inner.push((name.into(), self.copy(&inner, &to, name.as_ref())?));
            }
            target
        } else if copied.metadata.is_file() {
            let (mut source, mut target) = (open_nofollow(from, old)?, create_new(to, new, true)?);
            io::copy(&mut source, &mut target)?;
            copy_access(&source, &target)?;
            target
        } else {
            return Err(io::Error::other("a pipe, a socket or a device cannot be copied").into());
        };
        target.set_modified(copied.metadata.modified()?.into_std())?;
        target.sync_all()?;
        Ok(copied)
    }
}

fn identity(directory: &Dir) -> io::Result<(u64, u64)> {
    directory.dir_metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// What has come or changed since the copy stays.
fn remove(from: &Dir, name: &Path, copied: &Copied) -> io::Result<()> {
    if copied.metadata.is_dir() {
        let directory = from.open_dir_nofollow(name)?;
        for (name, inner) in &copied.inner {
            remove(&directory, name.as_ref(), inner)?;
        }
        return from.remove_dir(name);
    }
    let stamp = |metadata: &Metadata| (metadata.len(), metadata.modified().ok());
    match stamp(&from.symlink_metadata(name)?) == stamp(&copied.metadata) {
        true => from.remove_file(name),
        false => Err(io::Error::other("it changed meanwhile")),
    }
}
