//! A file or directory that is served.

use std::{
    fmt, fs,
    io::Read,
    path::{MAIN_SEPARATOR, Path},
    sync::Arc,
    time::SystemTime,
};

use cap_std::fs::{FileType, Metadata};

use super::{
    FileError, Problem,
    directory::{Directory, Listed},
    uri,
};

/// A file or directory that is served. It keeps the directory that holds it open.
#[derive(Clone)]
pub struct Entry {
    pub(super) parent: Arc<Directory>,
    pub(super) path: String,
    kind: FileType,
    /// What it leads to, if it is a link.
    target: Option<Box<Entry>>,
}

/// What the file system knows of an entry.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Facts {
    /// Its length in bytes.
    pub size: u64,
    /// When it was made.
    pub created: Option<SystemTime>,
    /// When it was last changed.
    pub modified: Option<SystemTime>,
    /// When it was last read.
    pub accessed: Option<SystemTime>,
    /// Its Unix permission bits, such as `0o644`.
    pub permissions: u32,
}

impl Entry {
    pub(super) fn new(parent: &Arc<Directory>, name: &str, kind: FileType) -> Self {
        Self { parent: parent.clone(), path: [&parent.path, name].concat(), kind, target: None }
    }

    /// A folder itself. It stands in for its own parent, which is never opened.
    pub(super) fn top(directory: Arc<Directory>, path: &str) -> Self {
        Self { parent: directory, path: path.into(), kind: FileType::dir(), target: None }
    }

    /// This link, if what it leads to is served.
    pub(super) fn followed(self) -> Result<Self, Problem> {
        let target = self.parent.folders.find(&self.path).ok();
        let target = target.filter(|target| target.is_dir() || target.is_file());
        Ok(Self { target: Some(Box::new(target.ok_or(Problem::NotFound)?)), ..self })
    }

    /// Its absolute path, in which only the last name can be a link.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The last part of its path.
    pub fn name(&self) -> &str {
        match self.own_name() {
            Some(name) => name,
            None => self.path.rsplit(MAIN_SEPARATOR).next().unwrap_or_default(),
        }
    }

    /// Its name in `parent`, which a folder itself does not have.
    pub(super) fn own_name(&self) -> Option<&str> {
        self.path.get(self.parent.path.len()..).filter(|name| !name.is_empty())
    }

    /// Its `file://` URI.
    pub fn uri(&self) -> String {
        uri::uri_of(&self.path)
    }

    /// Whether it is a directory, or a link to one.
    pub fn is_dir(&self) -> bool {
        self.real().kind.is_dir()
    }

    /// Whether it is a regular file, or a link to one.
    pub fn is_file(&self) -> bool {
        self.real().kind.is_file()
    }

    /// Whether it is a symbolic link.
    pub fn is_link(&self) -> bool {
        self.target.is_some()
    }

    /// The type that its name suggests.
    pub fn mime_type(&self) -> Option<&'static str> {
        match Path::new(self.name()).extension()?.to_str()? {
            // The registered meaning, a video stream, is the rarer one.
            "ts" | "mts" => Some("text/x-typescript"),
            extension => mime_guess::from_ext(extension).first_raw(),
        }
    }

    /// Its size, times and permissions.
    pub fn facts(&self) -> Result<Facts, FileError> {
        let metadata = self.real().metadata()?;
        #[cfg(unix)]
        let permissions = cap_std::fs::MetadataExt::mode(&metadata) & 0o777;
        #[cfg(not(unix))]
        let permissions = if metadata.permissions().readonly() { 0o444 } else { 0o666 };
        let [created, modified, accessed] =
            [metadata.created(), metadata.modified(), metadata.accessed()]
                .map(|time| Some(time.ok()?.into_std()));
        Ok(Facts { size: metadata.len(), created, modified, accessed, permissions })
    }

    pub(super) fn metadata(&self) -> Result<Metadata, FileError> {
        let name = self.own_name().unwrap_or(".");
        self.parent.handle.symlink_metadata(name).map_err(|error| self.fail(error))
    }

    /// Opens it for reading, if it is a regular file.
    pub fn open(&self) -> Result<fs::File, FileError> {
        self.open_with_size().map(|(file, _)| file)
    }

    pub(super) fn open_with_size(&self) -> Result<(fs::File, u64), FileError> {
        let real = self.real();
        let open = || {
            // Opening a device can have an effect, so the kind is checked before as well as after.
            if !self.is_file() {
                return Err(if self.is_dir() { Problem::IsDirectory } else { Problem::NotRegular });
            }
            let file = real.parent.open(real.name())?;
            let metadata = file.metadata()?;
            metadata.is_file().then_some((file, metadata.len())).ok_or(Problem::NotRegular)
        };
        open().map_err(|problem| self.fail(problem))
    }

    /// All its bytes, unless there are more than the limit.
    pub fn read(&self) -> Result<Vec<u8>, FileError> {
        let (file, size) = self.open_with_size()?;
        let limit = self.parent.folders.largest_file;
        let mut bytes = Vec::new();
        if size <= limit {
            bytes.reserve_exact(size as usize + 1);
            let read = file.take(limit.saturating_add(1)).read_to_end(&mut bytes);
            read.map_err(|error| self.fail(error))?;
        }
        if size.max(bytes.len() as u64) > limit {
            return Err(self.fail(Problem::TooLarge(limit)));
        }
        Ok(bytes)
    }

    /// What this directory serves, in the order of the names' code points.
    pub fn list(&self) -> Result<Vec<Self>, FileError> {
        self.listed().map(|listed| listed.entries)
    }

    pub(super) fn listed(&self) -> Result<Listed, FileError> {
        let real = self.real();
        let directory = match real.own_name() {
            _ if !self.is_dir() => return Err(self.fail(Problem::NotDirectory)),
            Some(name) => real.parent.enter(name),
            None => Ok(real.parent.clone()),
        };
        directory.and_then(|directory| directory.list()).map_err(|error| self.fail(error))
    }

    pub(super) fn real(&self) -> &Self {
        self.target.as_deref().unwrap_or(self)
    }

    pub(super) fn fail(&self, problem: impl Into<Problem>) -> FileError {
        problem.into().at(&self.path)
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Entry").field(&self.path).finish()
    }
}
