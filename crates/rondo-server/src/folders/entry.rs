//! A file or directory that is served.

use std::{
    borrow::Cow,
    fmt, fs,
    path::{MAIN_SEPARATOR, Path},
    sync::Arc,
    time::SystemTime,
};

use cap_std::fs::{FileType, Metadata};

use super::{FileError, Problem, directory::Directory, platform::OpenFile, uri};

/// A file or directory that is served. It keeps the directory that holds it open.
#[derive(Clone)]
pub struct Entry {
    pub(super) parent: Arc<Directory>,
    pub(super) path: String,
    kind: FileType,
    /// The kind of what it leads to, if it is a link. That is found again for each use, or a list
    /// of links would hold a directory open for each.
    target: Option<FileType>,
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
    pub(super) fn followed(self) -> Result<Option<Self>, FileError> {
        let kind = match self.parent.folders.find(&self.path) {
            Err(error) if error.is_passed_over() || error.is_over_limit() => return Ok(None),
            target => target?.kind,
        };
        Ok((kind.is_dir() || kind.is_file()).then_some(Self { target: Some(kind), ..self }))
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
        self.target.unwrap_or(self.kind).is_dir()
    }

    /// Whether it is a regular file, or a link to one.
    pub fn is_file(&self) -> bool {
        self.target.unwrap_or(self.kind).is_file()
    }

    /// Whether it is a symbolic link.
    pub fn is_link(&self) -> bool {
        self.target.is_some()
    }

    /// Whether a walk enters it.
    pub(crate) fn is_branch(&self) -> bool {
        self.kind.is_dir()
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
        let metadata = self.real()?.metadata()?;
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
        self.parent.handle.dir.symlink_metadata(name).map_err(|error| self.fail(error))
    }

    /// Opens it for reading, if it is a regular file.
    pub fn open(&self) -> Result<fs::File, FileError> {
        self.open_file().map(|open| open.file)
    }

    pub(super) fn open_file(&self) -> Result<OpenFile, FileError> {
        let real = self.real()?;
        // Opening a device can have an effect, so the kind is checked before as well as after.
        if !real.is_file() {
            let problem = if real.is_dir() { Problem::IsDirectory } else { Problem::NotRegular };
            return Err(self.fail(problem));
        }
        let file = real.parent.handle.open(real.name()).map_err(|error| self.fail(error))?;
        file.ok_or_else(|| self.fail(Problem::NotRegular))
    }

    /// All its bytes, unless there are more than the limit.
    pub fn read(&self) -> Result<Vec<u8>, FileError> {
        let (file, limit) = (self.open_file()?, self.parent.folders.largest_file);
        if file.size <= limit {
            let bytes = file.read(0, limit.saturating_add(1)).map_err(|error| self.fail(error))?;
            if bytes.len() as u64 <= limit {
                return Ok(bytes);
            }
        }
        Err(self.fail(Problem::TooLarge(limit)))
    }

    /// What this directory serves, in the order of the names' code points.
    pub fn list(&self) -> Result<Vec<Self>, FileError> {
        let directory = self.enter()?;
        let names = directory.names().map_err(|error| self.fail(error))?;
        directory.admit_all(&names)
    }

    pub(super) fn enter(&self) -> Result<Arc<Directory>, FileError> {
        let real = self.real()?;
        match real.own_name() {
            _ if !real.is_dir() => Err(self.fail(Problem::NotDirectory)),
            Some(name) => real.parent.enter(name).map_err(|error| self.fail(error)),
            None => Ok(real.parent.clone()),
        }
    }

    /// Itself, or what it leads to now.
    pub(super) fn real(&self) -> Result<Cow<'_, Self>, FileError> {
        match self.is_link() {
            true => self.parent.folders.find(&self.path).map(Cow::Owned),
            false => Ok(Cow::Borrowed(self)),
        }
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
