//! Linux's local file systems, and the calls that fail rather than wait for them.

use std::{
    fs::File,
    io::{self, IoSliceMut},
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use cap_std::fs::{Dir, MetadataExt};
use rustix::{
    fs::{self, AtFlags, FileType, Mode, OFlags, ResolveFlags, StatxFlags},
    io::{ReadWriteFlags, preadv2},
};

use super::handle::{Purpose, Stamp, would_wait};

// From `linux/magic.h` and `linux/fs.h`.
const BTRFS: u32 = 0x9123_683e;
const EXT4: u32 = 0xef53;
const F2FS: u32 = 0xf2f5_2010;
const TMPFS: u32 = 0x0102_1994;
const XFS: u32 = 0x5846_5342;
const CASEFOLD: u32 = 0x4000_0000;

/// The coarsest of these file systems counts whole seconds.
const SETTLED: Duration = Duration::from_secs(2);

/// A file system that opens and describes a file from memory, once its name is cached. One on a
/// network, or in user space, may ask its server all the same.
#[derive(Clone, Copy)]
pub(super) struct Disk {
    kind: u32,
    device: u64,
}

impl Disk {
    /// The file system of `dir`, if it is such a one.
    pub(super) fn under(dir: &Dir) -> Option<Self> {
        let kind = fs::fstatfs(dir).ok()?.f_type as u32;
        let device = fs::fstat(dir).ok()?.st_dev;
        [BTRFS, EXT4, F2FS, TMPFS, XFS].contains(&kind).then_some(Self { kind, device })
    }

    /// Opens a name, unless that would follow a link or lead to another file system.
    pub(super) fn open(
        self,
        dir: &Dir,
        name: &str,
        purpose: Purpose,
        cached: bool,
    ) -> io::Result<File> {
        let flags = match purpose {
            Purpose::Look => OFlags::PATH,
            Purpose::Enter => OFlags::PATH | OFlags::DIRECTORY,
            Purpose::Read => OFlags::NONBLOCK,
        };
        let mut how = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
        // tmpfs is all in memory, and does not cache that a name is missing.
        how.set(ResolveFlags::CACHED, cached && self.kind != TMPFS);
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(fs::openat2(dir, name, flags, Mode::empty(), how)?.into())
    }

    /// Opens a regular file by its whole path, if that is cached and ends on this file system.
    pub(super) fn open_cached_path(self, path: &Path) -> io::Result<File> {
        let open = |flags| {
            fs::openat2(fs::CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::CACHED)
        };
        let unsynced = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
        let found = fs::statx(open(OFlags::PATH)?, "", unsynced, StatxFlags::TYPE)?;
        if fs::makedev(found.stx_dev_major, found.stx_dev_minor) != self.device {
            return Err(would_wait());
        }
        match FileType::from_raw_mode(found.stx_mode.into()) {
            FileType::RegularFile => Ok(open(OFlags::NONBLOCK)?.into()),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    pub(super) fn read_cached(self, file: &File, into: &mut [u8], at: u64) -> io::Result<usize> {
        // tmpfs refuses the flag, and needs none.
        let flags =
            if self.kind == TMPFS { ReadWriteFlags::empty() } else { ReadWriteFlags::NOWAIT };
        Ok(preadv2(file, &mut [IoSliceMut::new(into)], at, flags)?)
    }

    /// `None` if `dir` has just changed, for its next change could then get the same time.
    pub(super) fn stamp(self, dir: &Dir) -> Option<Stamp> {
        let it = dir.dir_metadata().ok()?;
        let since_epoch = Duration::new(it.ctime().try_into().ok()?, it.ctime_nsec() as u32);
        let changed = UNIX_EPOCH.checked_add(since_epoch)?;
        (changed.elapsed().ok()? > SETTLED).then_some((it.dev(), it.ino(), changed))
    }

    /// Whether `dir` surely compares names byte for byte. XFS can ignore case, and not say so.
    pub(super) fn is_literal(self, dir: &Dir) -> bool {
        let flags = || fs::ioctl_getflags(self.open(dir, ".", Purpose::Read, false).ok()?).ok();
        self.kind != XFS && flags().is_some_and(|flags| flags.bits() & CASEFOLD == 0)
    }
}
