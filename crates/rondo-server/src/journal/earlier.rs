//! Finds the entries of earlier rounds in the journal.

use foldhash::HashMap;

use super::{Entry, Fact, Slot};

/// Most handlers reach their entries in the journal's order, and need no index.
#[derive(Default)]
pub(super) struct Earlier {
    len: usize,
    /// How many entries were reached in their order.
    passed: usize,
    index: Option<HashMap<Slot, usize>>,
}

impl Earlier {
    /// For a round that begins with these entries.
    pub(super) fn of(entries: &[Entry]) -> Self {
        Self { len: entries.len(), ..Self::default() }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The position of a slot's entry. A round reaches each slot once.
    pub(super) fn reach(&mut self, entries: &[Entry], slot: &Slot) -> Option<usize> {
        let ahead = entries.get(self.passed..self.len)?;
        // A later entry may have taken the place of a void one.
        if let Entry { slot: next, fact: Fact::Answer(_) | Fact::Outcome(_) } = ahead.first()?
            && next == slot
        {
            self.passed += 1;
            return Some(self.passed - 1);
        }
        let slots = ahead.iter().map(|entry| entry.slot.clone());
        self.index.get_or_insert_with(|| slots.zip(self.passed..).collect()).get(slot).copied()
    }
}
