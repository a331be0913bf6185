//! Why a file cannot be had.

use std::{fmt, io, path::Path};

/// The most of a path that an error repeats.
const LONGEST_SHOWN: usize = 1024;

/// A problem with one path. It never names a path but the one asked for, or one that is served.
#[derive(Debug)]
pub struct FileError {
    path: String,
    problem: Problem,
}

/// What is wrong with a path.
#[derive(Debug)]
#[non_exhaustive]
pub enum Problem {
    /// It is in none of the folders.
    Outside,
    /// It does not exist, is hidden or ignored, or leads through a link to what is not served.
    NotFound,
    /// Nothing may be written there.
    Protected,
    /// Something is there already.
    Exists,
    /// Its directory does not exist.
    NoParent,
    /// It is a directory.
    IsDirectory,
    /// It is not a directory.
    NotDirectory,
    /// It is a pipe, a socket or a device.
    NotRegular,
    /// Its bytes are not text.
    NotText,
    /// It has more bytes than this limit.
    TooLarge(u64),
    /// The system refused.
    Io(io::Error),
}

impl FileError {
    /// What is wrong.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// Whether one of our own limits refused it, and not the system.
    pub(super) fn is_over_limit(&self) -> bool {
        matches!(&self.problem, Problem::Io(error) if error.kind() == io::ErrorKind::Other)
    }

    pub(super) fn into_problem(self) -> Problem {
        self.problem
    }
}

impl Problem {
    /// This problem, with `path`.
    pub fn at(self, path: impl AsRef<Path>) -> FileError {
        let path = path.as_ref().to_string_lossy().chars().take(LONGEST_SHOWN).collect();
        FileError { path, problem: self }
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        match error.kind() {
            NotFound | NotADirectory | InvalidFilename => Self::NotFound,
            AlreadyExists => Self::Exists,
            _ => Self::Io(error),
        }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ", self.path)?;
        f.write_str(match &self.problem {
            Problem::Outside => "is outside the served folders",
            Problem::NotFound => {
                "does not exist or is not served (hidden, ignored by git, or a link that leads out)"
            }
            Problem::Protected => {
                "cannot be changed: that would touch or uncover what is not served \
                 (hidden, ignored by git, or a link that leads out)"
            }
            Problem::Exists => "exists already",
            Problem::NoParent => "is in a directory that does not exist",
            Problem::IsDirectory => "is a directory",
            Problem::NotDirectory => "is not a directory",
            Problem::NotRegular => "is not a regular file",
            Problem::NotText => {
                "is not text: it has a NUL, or is neither UTF-8 nor UTF-16 with a byte order mark"
            }
            Problem::TooLarge(limit) => {
                return write!(f, "is larger than the limit of {limit} bytes");
            }
            Problem::Io(error) => return write!(f, "cannot be used: {error}"),
        })
    }
}

impl std::error::Error for FileError {}
