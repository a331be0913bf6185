//! A move to another file system: a copy under a hidden name, a rename, and only then a removal.

use std::{ffi::OsString, io, path::Path};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata};

use super::{
    platform::open_nofollow,
    platform::writing::{check_writable, copy_access, copy_link, create_new, rename_new},
    write::{Draft, sync},
};

/// What was copied, as it was before.
struct Copied {
    metadata: Metadata,
    inner: Vec<(OsString, Copied)>,
}

pub(super) fn transfer(from: &Dir, old: &str, to: &Dir, new: &str) -> io::Result<()> {
    check_writable(from, ".")?;
    let draft = Draft::new(to);
    let copied = copy(from, old.as_ref(), to, draft.name.as_ref())?;
    rename_new(to, &draft.name, to, new)?;
    sync(to);
    remove(from, old.as_ref(), &copied).map_err(|cause| {
        io::Error::other(format!(
            "it was copied there, but not all the source was removed: {cause}"
        ))
    })
}

fn copy(from: &Dir, old: &Path, to: &Dir, new: &Path) -> io::Result<Copied> {
    let mut copied = Copied { metadata: from.symlink_metadata(old)?, inner: Vec::new() };
    if copied.metadata.is_symlink() {
        return copy_link(from, old, to, new).map(|()| copied);
    }
    let target = if copied.metadata.is_dir() {
        let from = from.open_dir_nofollow(old)?;
        check_writable(&from, ".")?;
        to.create_dir(new)?;
        let to = to.open_dir_nofollow(new)?;
        let (source, target) = (from.open(".")?.into_std(), to.open(".")?.into_std());
        // First, for what it holds may be private only by the directory's permissions.
        copy_access(&source, &target)?;
        for entry in from.entries()? {
            let name = entry?.file_name();
            copied.inner.push((name.clone(), copy(&from, name.as_ref(), &to, name.as_ref())?));
        }
        target
    } else if copied.metadata.is_file() {
        let (mut source, mut target) = (open_nofollow(from, old)?, create_new(to, new, true)?);
        io::copy(&mut source, &mut target)?;
        copy_access(&source, &target)?;
        target
    } else {
        return Err(io::Error::other("a pipe, a socket or a device cannot be copied"));
    };
    target.set_modified(copied.metadata.modified()?.into_std())?;
    target.sync_all().map(|()| copied)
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
