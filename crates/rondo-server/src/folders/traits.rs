//! What a lookup must know of each directory on its way, remembered until that changes.

use std::{collections::HashMap, io};

use parking_lot::Mutex;

use super::{
    ignores::{IGNORE_FILE, REPOSITORY},
    platform::{Handle, Stamp},
};

const MOST_REMEMBERED: usize = 16_384;

#[derive(Clone, Copy)]
pub(super) struct Traits {
    /// It is known to take no other spelling for a name.
    pub(super) is_literal: bool,
    pub(super) has_repository: bool,
    pub(super) has_ignore_file: bool,
}

#[derive(Default)]
pub(super) struct KnownTraits(Mutex<HashMap<Stamp, Traits>>);

impl KnownTraits {
    pub(super) fn of(&self, handle: &Handle) -> io::Result<Traits> {
        // Taken first, so that a change while we look makes it one that never comes again.
        let stamp = handle.stamp();
        if let Some(known) = stamp.and_then(|stamp| self.0.lock().get(&stamp).copied()) {
            return Ok(known);
        }
        let traits = Traits {
            has_repository: handle.kind_of(REPOSITORY)?.is_some(),
            has_ignore_file: handle.kind_of(IGNORE_FILE)?.is_some_and(|kind| kind.is_file()),
            is_literal: handle.is_literal(),
        };
        let mut all = self.0.lock();
        if all.len() >= MOST_REMEMBERED {
            all.clear();
        }
        all.extend(stamp.zip(Some(traits)));
        Ok(traits)
    }
}
