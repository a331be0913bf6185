//! Things that are open, under names that cannot be guessed.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

pub(crate) struct Table<T>(Arc<Mutex<HashMap<String, T>>>);

/// Keeps one thing in its table until it is dropped.
pub(crate) struct Entry<T> {
    table: Table<T>,
    pub(crate) name: String,
}

impl<T> Table<T> {
    pub(crate) fn add(&self, value: T, most: usize, noun: &str) -> Result<Entry<T>, String> {
        let mut all = self.0.lock();
        if all.len() >= most {
            return Err(format!("{most} {noun} are open already"));
        }
        let name = random_name();
        all.insert(name.clone(), value);
        Ok(Entry { table: Self(self.0.clone()), name })
    }

    pub(crate) fn get(&self, name: &str) -> Option<T>
    where
        T: Clone,
    {
        self.0.lock().get(name).cloned()
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Drop for Entry<T> {
    fn drop(&mut self) {
        let _removed = self.table.0.lock().remove(&self.name);
    }
}

pub(crate) fn random_name() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has no source of randomness");
    hex::encode(bytes)
}
