//! The system's watches, and what was last seen in each served directory.
//!
//! Each directory gets a watch of its own, so that an ignored tree costs nothing.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

use notify::{Config, EventHandler, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::Events;
use crate::folders::{Folders, ignores::IGNORE_FILE, platform};

pub(super) struct Tree {
    folders: Folders,
    /// `None` if the system has none to give.
    watcher: Option<RecommendedWatcher>,
    /// A hash of the served names in each directory that is watched for the list.
    listed: BTreeMap<PathBuf, u64>,
    /// The directories of subscribed files.
    also: BTreeSet<PathBuf>,
    /// How many directories may be listed. The shallowest come first.
    most: usize,
    begun: bool,
    warned: bool,
}

impl Tree {
    pub(super) fn new(folders: Folders, handler: impl EventHandler) -> Self {
        // Without this mask, our own reads would be events.
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let watcher = RecommendedWatcher::new(handler, config).ok();
        let (listed, also, begun, warned) = Default::default();
        Self { folders, watcher, listed, also, most: platform::most_watches(), begun, warned }
    }

    /// Watches these directories too, in place of the last such. Gives the ones that are new.
    pub(super) fn watch_also(&mut self, directories: BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
        let before = std::mem::replace(&mut self.also, directories);
        before.iter().for_each(|directory| self.release(directory));
        let new = &self.also - &before;
        new.iter().for_each(|directory| self.watch(directory));
        new
    }

    /// Looks where `events` happened, and says whether the list of files has changed.
    pub(super) fn update(&mut self, wanted: bool, events: &Events) -> bool {
        let tops = self.folders.paths().to_vec();
        let begun = std::mem::replace(&mut self.begun, wanted);
        if !wanted {
            for top in &tops {
                self.forget(top);
            }
            return false;
        }
        if !begun || events.overflowed {
            return self.scan(tops.into_iter().map(|top| (top, true)).collect()) && begun;
        }
        let (mut changed, mut due) = (false, BTreeMap::<PathBuf, bool>::new());
        for (path, &came_or_went) in &events.paths {
            let new_rules = path.ends_with(IGNORE_FILE);
            let Some(parent) = path.parent().filter(|parent| self.listed.contains_key(*parent))
            else {
                continue;
            };
            if came_or_went || new_rules {
                // If a directory was replaced, its watch went with it.
                changed |= came_or_went && self.forget(path);
                *due.entry(parent.into()).or_default() |= new_rules;
            }
        }
        self.scan(due.into_iter().collect()) || changed
    }

    /// Lists directories, with the new ones in them or, where the flag is set, all in them.
    fn scan(&mut self, mut due: VecDeque<(PathBuf, bool)>) -> bool {
        let mut changed = false;
        while let Some((path, deep)) = due.pop_front() {
            let known = self.listed.contains_key(&path);
            if !known && self.listed.len() >= self.most {
                self.warn(&format!("there are more than {}", self.most));
                continue;
            }
            let found =
                self.folders.find(&path).ok().filter(|found| path == Path::new(found.path()));
            if found.is_some() && !known {
                self.watch(&path);
            }
            let entries = found.and_then(|directory| directory.list().ok()).unwrap_or_default();
            let mut names = DefaultHasher::new();
            entries.iter().for_each(|entry| (entry.name(), entry.is_dir()).hash(&mut names));
            changed |= self.listed.insert(path.clone(), names.finish()) != Some(names.finish());

            let inner = entries.iter().filter(|entry| entry.is_branch());
            let inner: BTreeSet<PathBuf> = inner.map(|entry| entry.path().into()).collect();
            let is_gone = |known: &PathBuf| {
                known.parent() == Some(&path)
                    && !inner.contains(known)
                    && !self.folders.paths().contains(known)
            };
            for gone in self.below(&path).into_iter().filter(is_gone).collect::<Vec<_>>() {
                self.forget(&gone);
            }
            let unseen = inner.into_iter().filter(|inner| deep || !self.listed.contains_key(inner));
            due.extend(unseen.map(|inner| (inner, deep)));
        }
        changed
    }

    fn below(&self, path: &Path) -> Vec<PathBuf> {
        let from_there = self.listed.range(path.to_owned()..).map(|(known, _)| known);
        from_there.take_while(|known| known.starts_with(path)).cloned().collect()
    }

    /// Stops watching a directory and those in it, and says whether there were any.
    fn forget(&mut self, path: &Path) -> bool {
        let gone = self.below(path);
        for directory in &gone {
            self.listed.remove(directory);
            self.release(directory);
        }
        !gone.is_empty()
    }

    fn watch(&mut self, directory: &Path) {
        let watcher = self.watcher.as_mut();
        match watcher.map(|watcher| watcher.watch(directory, RecursiveMode::NonRecursive)) {
            Some(Ok(())) => {}
            Some(Err(error)) => self.warn(&error),
            None => self.warn(&"the system has no watcher to give"),
        }
    }

    fn release(&mut self, directory: &Path) {
        if let Some(watcher) = &mut self.watcher
            && !self.listed.contains_key(directory)
            && !self.also.contains(directory)
        {
            watcher.unwatch(directory).ok();
        }
    }

    fn warn(&mut self, cause: &dyn std::fmt::Display) {
        if !std::mem::replace(&mut self.warned, true) {
            tracing::warn!("new files in some directories will not be announced: {cause}");
        }
    }
}
