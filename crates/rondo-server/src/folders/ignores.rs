//! What git ignores. The files that say so are read for each request, so an edit counts at once.

use std::{
    collections::HashMap,
    io,
    path::{MAIN_SEPARATOR, Path, PathBuf},
    sync::Arc,
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::Mutex;

use super::platform::{Handle, OpenFile, would_wait};

pub(super) const IGNORE_FILE: &str = ".gitignore";
pub(super) const REPOSITORY: &str = ".git";

const LARGEST_IGNORE_FILE: u64 = 4 << 20;
const MOST_COMPILED: usize = 1024;

/// The patterns that apply in a directory, innermost first.
#[derive(Clone, Default)]
pub(super) struct Rules(Option<Arc<Layer>>);

struct Layer {
    patterns: Arc<Gitignore>,
    /// How much of an absolute path to drop, to make it relative to the patterns' directory.
    base: usize,
    /// Whether a negation in it outranks the outer layers.
    may_uncover: bool,
    outer: Rules,
}

impl Rules {
    pub(super) fn ignore(&self, path: &str, is_dir: bool) -> bool {
        std::iter::successors(self.0.as_ref(), |layer| layer.outer.0.as_ref())
            .map(|layer| (layer.patterns.matched(&path[layer.base..], is_dir), layer.may_uncover))
            .find(|(found, may_uncover)| found.is_ignore() || found.is_whitelist() && *may_uncover)
            .is_some_and(|(found, _)| found.is_ignore())
    }

    /// Adds the patterns of the directory whose path and separator take `base` bytes.
    pub(super) fn add(&mut self, patterns: Arc<Gitignore>, base: usize, may_uncover: bool) {
        if !patterns.is_empty() {
            self.0 =
                Some(Arc::new(Layer { patterns, base, may_uncover, outer: std::mem::take(self) }));
        }
    }
}

/// Compiled ignore files, by their contents.
#[derive(Default)]
pub(super) struct Compiled(Mutex<HashMap<Vec<u8>, Arc<Gitignore>>>);

impl Compiled {
    pub(super) fn get(&self, file: &OpenFile, hurried: bool) -> io::Result<Arc<Gitignore>> {
        let bytes = file.read(0, LARGEST_IGNORE_FILE + 1)?;
        if bytes.len() as u64 > LARGEST_IGNORE_FILE {
            return Err(io::Error::other("an ignore file is larger than the limit of 4 MiB"));
        }
        if let Some(known) = self.0.lock().get(&bytes) {
            return Ok(known.clone());
        } else if hurried {
            return Err(would_wait());
        }
        let mut builder = GitignoreBuilder::new(".");
        for line in encoding_rs::UTF_8.decode(&bytes).0.lines() {
            // As in git, a malformed pattern matches nothing.
            builder.add_line(None, line).ok();
        }
        let patterns = Arc::new(builder.build().map_err(|_| {
            io::Error::other("an ignore file has more patterns than can be compiled")
        })?);
        let mut all = self.0.lock();
        if all.len() >= MOST_COMPILED {
            all.clear();
        }
        all.insert(bytes, patterns.clone());
        Ok(patterns)
    }
}

/// The ignore files above a folder that apply in it, weakest first, each with its base.
pub(super) fn outer_files(
    folder: &Path,
    handle: &Handle,
    global: Option<PathBuf>,
) -> Vec<(PathBuf, usize)> {
    let base =
        |directory: &Path| directory.to_string_lossy().trim_end_matches(MAIN_SEPARATOR).len() + 1;
    let top = folder.ancestors().find(|above| above.join(REPOSITORY).exists()).unwrap_or(folder);
    let above = folder.ancestors().skip(1).take_while(|above| above.starts_with(top));
    let mut files: Vec<_> = above.map(|above| (above.join(IGNORE_FILE), base(above))).collect();
    if top != folder {
        files.extend(exclude_file(top, handle).ok().zip(Some(base(top))));
    }
    files.extend(global.zip(Some(base(top))));
    files.reverse();
    files
}

/// Where the repository at `top` keeps the patterns that it does not share.
pub(super) fn exclude_file(top: &Path, handle: &Handle) -> io::Result<PathBuf> {
    // In a worktree or a submodule, small files point to the repository.
    let pointer = |directory: &Path, name| -> io::Result<_> {
        let file = match handle.open_unconfined(&directory.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
            file => file?,
        };
        let text = file.map(|file| file.read(0, 4096)).transpose()?;
        let text = text.and_then(|text| String::from_utf8(text).ok());
        Ok(text.map(|text| directory.join(text.trim_start_matches("gitdir:").trim())))
    };
    let common = match pointer(top, REPOSITORY)? {
        Some(linked) => pointer(&linked, "commondir")?.unwrap_or(linked),
        None => top.join(REPOSITORY),
    };
    Ok(common.join("info/exclude"))
}
