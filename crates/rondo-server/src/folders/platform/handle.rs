//! The system calls of a lookup.
//!
//! A hurried handle uses only what the kernel has in memory, and fails where it would have to wait.
//! So a small read can be tried on the thread that serves the connection: handing it to another
//! thread and back takes longer than the read itself.

use std::{
    fs::File,
    io::{self, ErrorKind, Read, Seek, SeekFrom},
    path::Path,
    sync::Arc,
    time::SystemTime,
};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, FileType, Metadata, OpenOptions};

use super::disk::Disk;

/// To copy and encode more than this would hold up other calls.
const MOST_HURRIED_BYTES: u64 = 64 << 10;

/// An open directory. Its methods never follow a link in it.
#[derive(Clone)]
pub(crate) struct Handle {
    pub(crate) dir: Arc<Dir>,
    disk: Option<Disk>,
    hurried: Option<Disk>,
}

/// Stands for one directory, for as long as no name comes or goes in it and its flags stay.
pub(crate) type Stamp = (u64, u64, SystemTime);

pub(super) enum Purpose {
    Look,
    Enter,
    Read,
}

/// A regular file.
pub(crate) struct OpenFile {
    pub(crate) file: File,
    pub(crate) size: u64,
    hurried: Option<Disk>,
}

pub(crate) fn would_wait() -> io::Error {
    ErrorKind::WouldBlock.into()
}

impl Handle {
    pub(crate) fn of_folder(path: &Path) -> io::Result<Self> {
        let dir = Dir::open_ambient_dir(path, cap_std::ambient_authority())?;
        Ok(Self { disk: Disk::under(&dir), dir: dir.into(), hurried: None })
    }

    pub(crate) fn hurried(&self) -> io::Result<Self> {
        Ok(Self { hurried: Some(self.disk.ok_or_else(would_wait)?), ..self.clone() })
    }

    /// The directory, for a call that may wait.
    pub(crate) fn patient(&self) -> io::Result<&Dir> {
        if self.hurried.is_some() { Err(would_wait()) } else { Ok(&self.dir) }
    }

    /// Whether the directory is known to take no other spelling for a name.
    pub(crate) fn is_literal(&self) -> bool {
        self.disk.is_some_and(|disk| disk.is_literal(&self.dir))
    }

    /// `None` where times cannot be trusted to show every change.
    pub(crate) fn stamp(&self) -> Option<Stamp> {
        self.disk?.stamp(&self.dir)
    }

    pub(crate) fn kind_of(&self, name: &str) -> io::Result<Option<FileType>> {
        let metadata = match self.hurried {
            Some(disk) => (disk.open(&self.dir, name, Purpose::Look, true))
                .and_then(|found| Metadata::from_file(&found)),
            None => self.dir.symlink_metadata(name),
        };
        Ok(if_there(metadata)?.map(|metadata| metadata.file_type()))
    }

    pub(crate) fn enter(&self, name: &str) -> io::Result<Self> {
        let open = |disk: Disk| disk.open(&self.dir, name, Purpose::Enter, self.hurried.is_some());
        let (dir, disk) = match self.disk.map(open) {
            Some(Ok(opened)) => (Dir::from_std_file(opened), self.disk),
            _ => (self.patient()?.open_dir_nofollow(name)?, None),
        };
        Ok(Self { dir: dir.into(), disk, hurried: self.hurried })
    }

    /// `None` if it is not a regular file.
    pub(crate) fn open(&self, name: &str) -> io::Result<Option<OpenFile>> {
        self.if_regular(match self.hurried {
            Some(disk) => disk.open(&self.dir, name, Purpose::Read, true)?,
            None => open_nofollow(&self.dir, name.as_ref())?,
        })
    }

    /// Opens a file of git's, which may be anywhere, if there is a regular one at `path`.
    pub(crate) fn open_unconfined(&self, path: &Path) -> io::Result<Option<OpenFile>> {
        let file = match self.hurried {
            Some(disk) => if_there(disk.open_cached_path(path))?,
            None => path.is_file().then(|| File::open(path)).transpose()?,
        };
        file.map_or(Ok(None), |file| self.if_regular(file))
    }

    fn if_regular(&self, file: File) -> io::Result<Option<OpenFile>> {
        let (metadata, hurried) = (file.metadata()?, self.hurried);
        Ok(metadata.is_file().then_some(OpenFile { file, size: metadata.len(), hurried }))
    }
}

impl OpenFile {
    /// At most `most` bytes, from `start` on.
    pub(crate) fn read(&self, start: u64, most: u64) -> io::Result<Vec<u8>> {
        let expected = self.size.saturating_sub(start).min(most);
        let Some(disk) = self.hurried else {
            let mut bytes = Vec::with_capacity(expected as usize + 1);
            (&self.file).seek(SeekFrom::Start(start))?;
            (&self.file).take(most).read_to_end(&mut bytes)?;
            return Ok(bytes);
        };
        if expected > MOST_HURRIED_BYTES {
            return Err(would_wait());
        }
        // Fewer bytes mean that the rest is not in memory, and one more that the file has grown.
        let mut bytes = vec![0; most.min(expected + 1) as usize];
        let read = disk.read_cached(&self.file, &mut bytes, start)?;
        bytes.truncate(read);
        if read as u64 == expected { Ok(bytes) } else { Err(would_wait()) }
    }
}

/// Opens a name for reading, without following a link or waiting for a pipe.
pub(crate) fn open_nofollow(dir: &Dir, name: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    Ok(dir
        .open_with(name, options.read(true).follow(FollowSymlinks::No).nonblock(true))?
        .into_std())
}

fn if_there<T>(found: io::Result<T>) -> io::Result<Option<T>> {
    match found {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}
