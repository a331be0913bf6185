//! Entries of one kind, in the order in which they were added.

use std::{
    any::TypeId,
    collections::BTreeMap,
    ops::Deref,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use foldhash::HashMap;
use indexmap::IndexMap;
use parking_lot::{Mutex, RwLock};
use rondo_wire::{Revision, downgrade};
use serde_json::Value;

use super::entry::Entry;
use crate::{Context, SetupError, reply::Page};

/// Bounds the pages that are kept, whatever cursors clients make up.
const MOST_CACHED_PAGES: usize = 256;

pub(super) struct Shelf<T>(RwLock<Contents<T>>);

struct Contents<T> {
    slots: IndexMap<Box<str>, Slot<T>, foldhash::fast::RandomState>,
    last_place: u64,
    /// How many entries are visible only to some callers.
    selective: usize,
    pages: Pages,
    prefixes: OnceLock<Prefixes<T>>,
}

impl<T> Contents<T> {
    fn changed(&mut self) {
        (self.pages, self.prefixes) = Default::default();
    }
}

/// The enabled entries by the length of their prefix, and then by the prefix.
type Prefixes<T> = BTreeMap<usize, HashMap<Box<str>, Vec<Arc<Item<T>>>>>;

/// The pages of one state of a shelf, by revision and by the place that they start after.
pub(super) type Pages = Arc<Mutex<HashMap<(Revision, u64), Page>>>;

struct Slot<T> {
    item: Arc<Item<T>>,
    enabled: bool,
}

pub(super) struct Item<T> {
    entry: T,
    /// Grows with each entry and is never used again, so a cursor outlives any change.
    pub(super) place: u64,
    encoded: [OnceLock<Bytes>; Revision::ALL.len()],
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        let (slots, pages, prefixes) = Default::default();
        Self(RwLock::new(Contents { slots, last_place: 0, selective: 0, pages, prefixes }))
    }
}

impl<T: Entry> Shelf<T> {
    /// Gives the entry back if its key is taken.
    pub(super) fn insert(&self, entry: T) -> Option<T> {
        let mut contents = self.0.write();
        if contents.slots.contains_key(entry.key()) {
            return Some(entry);
        }
        contents.last_place += 1;
        contents.selective += usize::from(entry.common().visibility.is_some());
        contents.changed();
        let item =
            Arc::new(Item { entry, place: contents.last_place, encoded: Default::default() });
        contents.slots.insert(item.key().into(), Slot { item, enabled: true });
        None
    }

    pub(super) fn remove(&self, key: &str) -> bool {
        let mut contents = self.0.write();
        let Some(slot) = contents.slots.shift_remove(key) else { return false };
        contents.selective -= usize::from(slot.item.common().visibility.is_some());
        contents.changed();
        // The handler's captures are dropped with the slot, and may use the catalogue.
        drop(contents);
        true
    }

    pub(super) fn set_enabled(&self, key: &str, enabled: bool) -> bool {
        let mut contents = self.0.write();
        let slot = contents.slots.get_mut(key);
        let changed =
            slot.is_some_and(|slot| std::mem::replace(&mut slot.enabled, enabled) != enabled);
        if changed {
            contents.changed();
        }
        changed
    }

    /// The enabled entry with this key, whoever may see it.
    pub(super) fn get(&self, key: &str) -> Option<Arc<Item<T>>> {
        self.0.read().slots.get(key).filter(|slot| slot.enabled).map(|slot| slot.item.clone())
    }

    /// The entry with this key, if it exists for this caller.
    pub(super) fn find(&self, cx: &Context, key: &str) -> Option<Arc<Item<T>>> {
        self.get(key).filter(|item| item.common().is_visible(cx))
    }

    /// Up to `most` enabled entries after a place that pass a test, whoever may see them.
    pub(super) fn select(
        &self,
        after: u64,
        most: usize,
        wanted: impl Fn(&T) -> bool,
    ) -> Vec<Arc<Item<T>>> {
        let contents = self.0.read();
        let start = contents.slots.partition_point(|_, slot| slot.item.place <= after);
        let rest =
            contents.slots[start..].values().filter(|slot| slot.enabled && wanted(&slot.item));
        rest.take(most).map(|slot| slot.item.clone()).collect()
    }

    /// The enabled entries whose prefix `uri` starts with, in order, whoever may see them.
    pub(super) fn prefixing(&self, uri: &str) -> Vec<Arc<Item<T>>> {
        let contents = self.0.read();
        let prefixes = contents.prefixes.get_or_init(|| {
            let mut prefixes = Prefixes::new();
            for Slot { item, .. } in contents.slots.values().filter(|slot| slot.enabled) {
                let prefix = item.prefix().unwrap_or_default();
                prefixes
                    .entry(prefix.len())
                    .or_default()
                    .entry(prefix.into())
                    .or_default()
                    .push(item.clone());
            }
            prefixes
        });
        let found = prefixes.iter().filter_map(|(length, all)| all.get(uri.get(..*length)?));
        let mut found: Vec<_> = found.flatten().cloned().collect();
        found.sort_unstable_by_key(|item| item.place);
        found
    }

    /// Up to `most` entries after a place that exist for this caller.
    pub(super) fn visible(&self, cx: &Context, mut after: u64, most: usize) -> Vec<Arc<Item<T>>> {
        let mut found = Vec::new();
        while found.len() < most {
            // Visibility is the author's code, so it runs outside the lock.
            let batch = self.select(after, most - found.len(), |_| true);
            let Some(last) = batch.last() else { break };
            after = last.place;
            found.extend(batch.into_iter().filter(|item| item.common().is_visible(cx)));
        }
        found
    }

    /// The pages of the shelf as it is now, unless they differ by caller.
    pub(super) fn pages(&self) -> Option<Pages> {
        let contents = self.0.read();
        (contents.selective == 0).then(|| contents.pages.clone())
    }

    pub(super) fn check_needs(&self, has: impl Fn(&TypeId) -> bool) -> Result<(), SetupError> {
        for (key, slot) in &self.0.read().slots {
            if let Some((_, name)) = slot.item.common().needs.iter().find(|(id, _)| !has(id)) {
                let noun = T::NOUN;
                return Err(SetupError(format!(
                    "the {noun} `{key}` needs state of type `{name}`: give one to `Server::state`"
                )));
            }
        }
        Ok(())
    }
}

/// The page that is kept under `key`, or else the one that `write` makes.
pub(super) fn cached(pages: &Pages, key: (Revision, u64), write: impl FnOnce() -> Page) -> Page {
    let mut pages = pages.lock();
    if pages.len() >= MOST_CACHED_PAGES {
        pages.clear();
    }
    pages.entry(key).or_insert_with(write).clone()
}

/// An entry of a list as `revision` has it.
pub(super) fn encode_entry(revision: Revision, mut entry: Value) -> Bytes {
    downgrade::entry(revision, &mut entry);
    entry.to_string().into()
}

impl<T: Entry> Item<T> {
    pub(super) fn encoded(&self, revision: Revision) -> Bytes {
        self.encoded[revision as usize]
            .get_or_init(|| encode_entry(revision, self.describe()))
            .clone()
    }
}

impl<T> Deref for Item<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.entry
    }
}
