//! Everything below a directory, in a steady order.

use std::{collections::HashMap, fmt, io, path::Path, sync::Arc, time::SystemTime};

use super::{
    Entry, FileError, Problem,
    directory::{Directory, Names},
};

/// The entries below a directory: each directory before what it holds, and names in order.
///
/// It enters neither links nor directories that it may not read. See [`Entry::walk`].
pub struct Walk {
    levels: Vec<Level>,
    /// The directory that was just given, to enter next.
    to_enter: Option<Entry>,
}

struct Level {
    directory: Arc<Directory>,
    modified: Option<SystemTime>,
    names: Arc<Names>,
    passed: usize,
}

/// The names in the directories where a walk stopped, by path and time of change. With them the
/// next page of a list need not read and sort a huge directory again. Rules apply to them afresh.
#[derive(Default)]
pub(super) struct Bookmark(HashMap<(String, SystemTime), Arc<Names>>);

impl Entry {
    /// Walks through all that this directory serves. It reads no further than it is asked to.
    pub fn walk(&self) -> Result<Walk, FileError> {
        self.walk_after(Path::new(""), &Bookmark::default())
    }

    /// A walk that starts past the relative path `last`, and reads only the directories on its way.
    pub(super) fn walk_after(&self, last: &Path, known: &Bookmark) -> Result<Walk, FileError> {
        let mut walk = Walk { levels: vec![Level::of(self, known)?], to_enter: None };
        for name in last.iter().map(|name| name.to_string_lossy()) {
            let Some(level) = walk.levels.last_mut() else { break };
            let names = &level.names.sorted;
            level.passed = names.partition_point(|(stored, _)| **stored <= *name);
            let reached = names[..level.passed].last().filter(|(stored, _)| *stored == name);
            let reached = reached.map_or(Ok(None), |it| level.directory.admit(it))?;
            walk.to_enter = reached.filter(Self::is_branch);
            if !walk.enter(known)? {
                break;
            }
        }
        Ok(walk)
    }
}

impl Level {
    fn of(entry: &Entry, known: &Bookmark) -> Result<Self, FileError> {
        let directory = entry.enter()?;
        let modified = directory.modified().ok();
        let names = match modified.and_then(|time| known.0.get(&(directory.path.clone(), time))) {
            Some(names) => names.clone(),
            None => directory.names().map_err(|error| entry.fail(error))?.into(),
        };
        Ok(Self { directory, modified, names, passed: 0 })
    }
}

impl Walk {
    /// Leaves out what is in the directory that was just given.
    pub fn prune(&mut self) {
        self.to_enter = None;
    }

    /// How deep the entry that was just given is. One in the directory itself is at 1.
    pub fn depth(&self) -> usize {
        self.levels.len()
    }

    pub(super) fn bookmark(self) -> Bookmark {
        let mark = |it: Level| Some(((it.directory.path.clone(), it.modified?), it.names));
        Bookmark(self.levels.into_iter().filter_map(mark).collect())
    }

    fn enter(&mut self, known: &Bookmark) -> Result<bool, FileError> {
        match self.to_enter.take().map(|directory| Level::of(&directory, known)) {
            Some(Ok(level)) => self.levels.push(level),
            Some(Err(error)) if !error.is_passed_over() => return Err(error),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl FileError {
    /// Whether a search should go on without this entry: it has gone, or may not be read.
    pub fn is_passed_over(&self) -> bool {
        match self.problem() {
            Problem::Io(error) => error.kind() == io::ErrorKind::PermissionDenied,
            _ => true,
        }
    }
}

impl Iterator for Walk {
    type Item = Result<Entry, FileError>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Err(error) = self.enter(&Bookmark::default()) {
            return Some(Err(error));
        }
        loop {
            let level = self.levels.last_mut()?;
            let Some(name) = level.names.sorted.get(level.passed) else {
                self.levels.pop();
                continue;
            };
            level.passed += 1;
            if let Some(entry) = level.directory.admit(name).transpose() {
                self.to_enter = entry.as_ref().ok().filter(|entry| entry.is_branch()).cloned();
                return Some(entry);
            }
        }
    }
}

impl fmt::Debug for Walk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Walk").field(&self.depth()).finish()
    }
}
