//! Everything below a directory, in a steady order.

use std::{io, path::Path, vec};

use super::{Entry, FileError, Problem};

/// The entries below a directory: each directory before what it holds, and names in order.
///
/// It enters neither links nor directories that it may not read. See [`Entry::walk`].
#[derive(Debug)]
pub struct Walk {
    levels: Vec<vec::IntoIter<Entry>>,
    /// The directory that was just given, to enter next.
    to_enter: Option<Entry>,
}

impl Entry {
    /// Walks through all that this directory serves. It reads no further than it is asked to.
    pub fn walk(&self) -> Result<Walk, FileError> {
        Ok(Walk { levels: vec![self.list()?.into_iter()], to_enter: None })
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

    /// Moves a new walk past the relative path `last`, reading only the directories on its way.
    pub(super) fn skip_past(&mut self, last: &Path) -> Result<(), FileError> {
        for name in last.iter().map(|name| name.to_string_lossy()) {
            let Some(level) = self.levels.last_mut() else { break };
            let passed = level.as_slice().partition_point(|entry| entry.name() <= &*name);
            let reached = level.take(passed).last().filter(|entry| entry.name() == name);
            self.to_enter = reached.filter(|entry| entry.is_dir() && !entry.is_link());
            if !self.enter()? {
                break;
            }
        }
        Ok(())
    }

    fn enter(&mut self) -> Result<bool, FileError> {
        match self.to_enter.take().map(|directory| directory.list()) {
            Some(Ok(entries)) => self.levels.push(entries.into_iter()),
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
        if let Err(error) = self.enter() {
            return Some(Err(error));
        }
        loop {
            if let Some(entry) = self.levels.last_mut()?.next() {
                self.to_enter = (entry.is_dir() && !entry.is_link()).then(|| entry.clone());
                return Some(Ok(entry));
            }
            self.levels.pop();
        }
    }
}
