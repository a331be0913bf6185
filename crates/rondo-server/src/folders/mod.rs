//! Access to folders that cannot leave them, and their files as `file://` resources.
//!
//! ```no_run
//! # use rondo_server::{Server, folders::Folders};
//! # fn main() -> rondo_server::Result<()> {
//! let server = Server::new("notes", "1.0").files(Folders::open(["notes"])?);
//! # Ok(()) }
//! ```
//!
//! A path is opened one name at a time, each relative to the handle of the directory before it,
//! and the system never follows a link for us. So there is no gap between check and use. What is
//! hidden, ignored by git or behind a link that leaves the folders looks exactly like what does not
//! exist.
//!
//! What is not `async` here blocks. In a handler, use it in [`Context::blocking`].

mod directory;
mod entry;
mod error;
mod ignores;
mod platform;
mod resolve;
mod resources;
mod roots;
mod text;
mod traits;
mod transfer;
mod uri;
mod walk;
mod watch;
mod write;

use std::{
    fmt, io,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use entry::{Entry, Facts};
pub use error::{FileError, Problem};
use ignores::Compiled;
use platform::Handle;
pub use resolve::Place;
pub use text::{Encoding, Excerpt};
use traits::KnownTraits;
#[cfg(feature = "skills")]
pub(crate) use uri::encode_path;
pub use uri::path_of_uri;
pub use walk::Walk;

use crate::{Context, SetupError};

/// The folders that a server gives access to. It is cheap to clone.
#[derive(Clone)]
pub struct Folders {
    opened: Arc<Opened>,
    /// The real paths of what is served: the folders, or parts of them.
    tops: Arc<[PathBuf]>,
    hidden: bool,
    ignored: bool,
    roots: bool,
    largest_file: u64,
    /// Whether to fail rather than wait for the disk. See [`Folders::soon`].
    hurried: bool,
}

struct Opened {
    folders: Vec<Folder>,
    global_excludes: Option<PathBuf>,
    compiled: Compiled,
    traits: KnownTraits,
}

struct Folder {
    handle: Handle,
    path: String,
    /// The path as it was given, which may lead through links.
    alias: PathBuf,
    outer_rules: Vec<(PathBuf, usize)>,
}

impl Folders {
    /// Opens folders. It reads nothing in them, so it takes the same time for any tree.
    pub fn open(paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self, SetupError> {
        let (mut folders, mut tops) = (Vec::new(), Vec::new());
        let global_excludes = ignore::gitignore::gitconfig_excludes_path();
        for path in paths {
            let path = path.as_ref();
            let folder = Folder::open(path, global_excludes.clone()).map_err(|cause| {
                SetupError(format!("cannot open the folder {}: {cause}", path.display()))
            })?;
            if !tops.contains(&PathBuf::from(&folder.path)) {
                tops.push(PathBuf::from(&folder.path));
            }
            folders.push(folder);
        }
        Ok(Self {
            opened: Arc::new(Opened {
                folders,
                global_excludes,
                compiled: Compiled::default(),
                traits: KnownTraits::default(),
            }),
            tops: tops.into(),
            hidden: false,
            ignored: false,
            roots: false,
            largest_file: 8 << 20,
            hurried: false,
        })
    }

    /// Also serves files and directories whose names start with a dot. `.git` counts as ignored too.
    #[must_use]
    pub fn with_hidden(self, hidden: bool) -> Self {
        Self { hidden, ..self }
    }

    /// Also serves what git ignores.
    #[must_use]
    pub fn with_ignored(self, ignored: bool) -> Self {
        Self { ignored, ..self }
    }

    /// Lets the roots of a client before 2026-07-28 narrow the folders. See
    /// [`for_call`](Self::for_call).
    #[must_use]
    pub fn with_roots(self, roots: bool) -> Self {
        Self { roots, ..self }
    }

    /// Sets the size of the largest file that is read whole. The default is 8 MiB.
    #[must_use]
    pub fn with_largest_file(self, bytes: u64) -> Self {
        Self { largest_file: bytes, ..self }
    }

    /// The real paths of the folders.
    pub fn paths(&self) -> &[PathBuf] {
        &self.tops
    }

    /// Runs `read` at once if all that it needs is in memory, and otherwise on another thread.
    ///
    /// It must only find and read files, and give every error that it meets. Only the second try,
    /// which may wait, is believed when it fails.
    async fn soon<T: Send + 'static>(
        &self,
        cx: &Context,
        read: impl Fn(&Self) -> Result<T, FileError> + Send + 'static,
    ) -> Result<T, FileError> {
        if let Ok(found) = read(&Self { hurried: true, ..self.clone() }) {
            return Ok(found);
        }
        let folders = self.clone();
        cx.blocking(move |_| read(&folders)).await
    }
}

impl Folder {
    fn open(given: &Path, global_excludes: Option<PathBuf>) -> io::Result<Self> {
        let given = std::path::absolute(resolve::expand_home(given))?;
        let real = dunce::canonicalize(&given)?;
        let path = real.to_str().ok_or_else(|| io::Error::other("its path is not Unicode"))?;
        let handle = Handle::of_folder(&real)?;
        Ok(Self {
            path: path.into(),
            // Without `..`, a path that leads through a link could name another directory.
            alias: Some(resolve::tidy(&given))
                .filter(|alias| dunce::canonicalize(alias).is_ok_and(|same| same == real))
                .unwrap_or_else(|| real.clone()),
            outer_rules: ignores::outer_files(&real, &handle, global_excludes),
            handle,
        })
    }
}

impl fmt::Debug for Folders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Folders").field(&self.tops).finish()
    }
}
