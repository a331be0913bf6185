//! What git ignores. The files that say so are read for each request, so an edit counts at once.

use std::{
    collections::HashMap,
    fs,
    io::{self, Read},
    path::{MAIN_SEPARATOR, Path, PathBuf},
    sync::Arc,
};

use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use parking_lot::Mutex;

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
    outer: Rules,
}

impl Rules {
    pub(super) fn ignore(&self, path: &str, is_dir: bool) -> bool {
        std::iter::successors(self.0.as_ref(), |layer| layer.outer.0.as_ref())
            .map(|layer| layer.patterns.matched(&path[layer.base..], is_dir))
            .find(|found| !found.is_none())
            .is_some_and(|found| found.is_ignore())
    }

    /// Adds the patterns in `file`, for the directory whose path and separator take `base` bytes.
    pub(super) fn add(
        &mut self,
        file: Option<fs::File>,
        base: usize,
        compiled: &Compiled,
    ) -> io::Result<()> {
        let Some(file) = file else { return Ok(()) };
        let mut bytes = Vec::with_capacity(1024);
        if file.take(LARGEST_IGNORE_FILE + 1).read_to_end(&mut bytes)? as u64 > LARGEST_IGNORE_FILE
        {
            return Err(io::Error::other("an ignore file is larger than the limit of 4 MiB"));
        }
        let patterns = compiled.get(bytes)?;
        if !patterns.is_empty() {
            self.0 = Some(Arc::new(Layer { patterns, base, outer: std::mem::take(self) }));
        }
        Ok(())
    }
}

/// Compiled ignore files, by their contents.
#[derive(Default)]
pub(super) struct Compiled(Mutex<HashMap<Vec<u8>, Arc<Gitignore>>>);

impl Compiled {
    fn get(&self, bytes: Vec<u8>) -> io::Result<Arc<Gitignore>> {
        if let Some(known) = self.0.lock().get(&bytes) {
            return Ok(known.clone());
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
pub(super) struct Outer(Vec<(PathBuf, usize)>);

impl Outer {
    pub(super) fn of(folder: &Path) -> Self {
        let base = |directory: &Path| {
            directory.to_string_lossy().trim_end_matches(MAIN_SEPARATOR).len() + 1
        };
        let Some(top) = folder.ancestors().find(|above| above.join(REPOSITORY).exists()) else {
            return Self(Vec::from_iter(gitconfig_excludes_path().zip(Some(base(folder)))));
        };
        let above = folder.ancestors().skip(1).take_while(|above| above.starts_with(top));
        let mut files: Vec<_> = above.map(|above| (above.join(IGNORE_FILE), base(above))).collect();
        if top != folder {
            files.push((exclude_file(top), base(top)));
        }
        files.extend(gitconfig_excludes_path().zip(Some(base(top))));
        files.reverse();
        Self(files)
    }

    pub(super) fn rules(&self, compiled: &Compiled) -> io::Result<Rules> {
        let mut rules = Rules::default();
        for (path, base) in &self.0 {
            rules.add(open_if_regular(path)?, *base, compiled)?;
        }
        Ok(rules)
    }
}

/// Where the repository at `top` keeps the patterns that it does not share.
pub(super) fn exclude_file(top: &Path) -> PathBuf {
    // In a worktree or a submodule, small files point to the repository.
    let pointer = |path: &Path| {
        let text = io::read_to_string(open_if_regular(path).ok()??.take(4096)).ok()?;
        Some(path.parent()?.join(text.trim_start_matches("gitdir:").trim()))
    };
    let own = top.join(REPOSITORY);
    let common =
        pointer(&own).map_or(own, |linked| pointer(&linked.join("commondir")).unwrap_or(linked));
    common.join("info/exclude")
}

pub(super) fn open_if_regular(path: &Path) -> io::Result<Option<fs::File>> {
    path.is_file().then(|| fs::File::open(path)).transpose()
}
