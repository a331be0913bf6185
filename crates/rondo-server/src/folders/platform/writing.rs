//! The parts of writing a file that differ between systems.

use std::{fs::File, io, path::Path};

use cap_std::fs::{Dir, OpenOptions};

#[cfg(unix)]
pub(crate) fn check_writable(directory: &Dir, name: &str) -> io::Result<()> {
    use rustix::fs::{Access, AtFlags, accessat};
    Ok(accessat(directory, name, Access::WRITE_OK, AtFlags::empty())?)
}

#[cfg(not(unix))]
pub(crate) fn check_writable(_: &Dir, _: &str) -> io::Result<()> {
    Ok(())
}

#[cfg_attr(not(unix), expect(unused_variables))]
pub(crate) fn create_new(directory: &Dir, name: &Path, private: bool) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    cap_std::fs::OpenOptionsExt::mode(&mut options, if private { 0o600 } else { 0o666 });
    Ok(directory.open_with(name, options.write(true).create_new(true))?.into_std())
}

/// Gives a new file the owner, permissions and attributes of the one that it will replace.
pub(crate) fn copy_access(old: &File, new: &File) -> io::Result<()> {
    let metadata = old.metadata()?;
    #[cfg(not(unix))]
    let permissions = metadata.permissions();
    #[cfg(unix)]
    let permissions = {
        use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
        const SET_IDS: u32 = 0o6000;
        // Only root may give a file away, but a member of its group may keep that.
        fchown(new, None, Some(metadata.gid())).ok();
        fchown(new, Some(metadata.uid()), None).ok();
        // Under another owner or group, these bits would lend rights that nobody gave.
        let made = new.metadata()?;
        let is_kept = (made.uid(), made.gid()) == (metadata.uid(), metadata.gid());
        PermissionsExt::from_mode(metadata.mode() & if is_kept { !0 } else { !SET_IDS })
    };
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr};
        const ACCESS_LIST: &str = "system.posix_acl_access";
        let [mut names, mut value] = [(); 2].map(|()| vec![0; 64 << 10]);
        // The directory may have handed down a list that the old file does not have.
        fremovexattr(new, ACCESS_LIST).ok();
        let length = flistxattr(old, &mut names[..]).unwrap_or(0);
        for name in names[..length].split(|byte| *byte == 0) {
            if name.starts_with(b"user.") || name == ACCESS_LIST.as_bytes() {
                let length = fgetxattr(old, name, &mut value[..])?;
                fsetxattr(new, name, &value[..length], XattrFlags::empty())?;
            }
        }
    }
    new.set_permissions(permissions)
}

#[cfg(unix)]
pub(crate) fn copy_link(from: &Dir, old: &Path, to: &Dir, new: &Path) -> io::Result<()> {
    to.symlink_contents(from.read_link_contents(old)?, new)
}

#[cfg(not(unix))]
pub(crate) fn copy_link(_: &Dir, _: &Path, _: &Dir, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::CrossesDevices.into())
}

/// A rename that fails if the new name is taken.
pub(crate) fn rename_new(from: &Dir, old: &str, to: &Dir, new: &str) -> io::Result<()> {
    #[cfg(any(target_os = "linux", target_vendor = "apple"))]
    {
        use rustix::{fs::RenameFlags, io::Errno};
        match rustix::fs::renameat_with(from, old, to, new, RenameFlags::NOREPLACE) {
            // Some file systems, such as NFS, lack the flag.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {}
            done => return Ok(done?),
        }
    }
    if !from.symlink_metadata(old)?.is_dir() {
        return from.hard_link(old, to, new).and_then(|()| from.remove_file(old));
    }
    if to.symlink_metadata(new).is_ok() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    from.rename(old, to, new)
}
