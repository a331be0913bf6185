//! The store of one process.

use std::{
    collections::{BTreeSet, HashMap},
    future::ready,
    sync::Arc,
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::{Draft, Events, Record, Store, StoreError, StoreFuture};

/// What a record is counted as, beyond its key and data.
const OVERHEAD: usize = 192;

/// A store in memory, which is the default. Clones share their records.
#[derive(Clone, Debug)]
pub struct MemoryStore {
    id: Arc<str>,
    capacity: usize,
    table: Arc<Mutex<Table>>,
    events: Events,
}

#[derive(Debug, Default)]
struct Table {
    rows: HashMap<Arc<str>, Row>,
    by_expiry: BTreeSet<(Instant, Arc<str>)>,
    by_lease: BTreeSet<(Instant, Arc<str>)>,
    groups: HashMap<Box<str>, usize>,
    bytes: usize,
    last_version: u64,
}

#[derive(Debug)]
struct Row {
    data: Arc<str>,
    version: u64,
    expires: Instant,
    leased_until: Option<Instant>,
    group: Option<Box<str>>,
}

impl MemoryStore {
    /// An empty store that holds up to 256 MiB.
    pub fn new() -> Self {
        Self::with_capacity(256 << 20)
    }

    /// An empty store that takes no new records once it holds this many bytes.
    pub fn with_capacity(capacity: usize) -> Self {
        let (table, events) = Default::default();
        Self { id: crate::token::random().into(), capacity, table, events }
    }

    /// The table, rid of what has expired.
    fn table(&self) -> MutexGuard<'_, Table> {
        let (mut table, now) = (self.table.lock(), Instant::now());
        while let Some((_, key)) = table.by_expiry.first().filter(|(at, _)| *at <= now).cloned() {
            table.take(&key);
        }
        table
    }

    fn write(
        &self,
        key: &str,
        expected: Option<u64>,
        draft: Draft<'_>,
    ) -> Result<Option<u64>, StoreError> {
        let (data, mut table) = (draft.data.into(), self.table());
        if table.version(key) != expected {
            return Ok(None);
        }
        // What is under way can always record its outcome.
        if expected.is_none() && table.bytes >= self.capacity {
            return Err(StoreError(format!("its {} bytes of memory are full", self.capacity)));
        }
        table.last_version += 1;
        let row = Row {
            data,
            version: table.last_version,
            expires: Instant::now() + draft.lifetime,
            leased_until: draft.lease.map(|lease| Instant::now() + lease),
            group: draft.group.map(Into::into),
        };
        let key = table.take(key).map_or_else(|| key.into(), |(key, _)| key);
        table.insert(key, row);
        Ok(Some(table.last_version))
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl Table {
    fn version(&self, key: &str) -> Option<u64> {
        self.rows.get(key).map(|row| row.version)
    }

    fn insert(&mut self, key: Arc<str>, row: Row) {
        self.bytes += key.len() + row.data.len() + OVERHEAD;
        self.by_expiry.insert((row.expires, key.clone()));
        self.by_lease.extend(row.leased_until.map(|until| (until, key.clone())));
        if let Some(group) = &row.group {
            *self.groups.entry(group.clone()).or_default() += 1;
        }
        self.rows.insert(key, row);
    }

    fn take(&mut self, key: &str) -> Option<(Arc<str>, Row)> {
        let (key, row) = self.rows.remove_entry(key)?;
        self.bytes -= key.len() + row.data.len() + OVERHEAD;
        self.by_expiry.remove(&(row.expires, key.clone()));
        if let Some(until) = row.leased_until {
            self.by_lease.remove(&(until, key.clone()));
        }
        if let Some(group) = &row.group {
            match self.groups.get_mut(group) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.groups.remove(group)),
            }
        }
        Some((key, row))
    }
}

fn done<'a, T: Send + 'a>(value: T) -> StoreFuture<'a, T> {
    Box::pin(ready(Ok(value)))
}

impl Store for MemoryStore {
    fn id(&self) -> &str {
        &self.id
    }

    fn get<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<Record>> {
        let found =
            self.table().rows.get(key).map(|row| (row.data.clone(), row.version, row.leased_until));
        done(found.map(|(data, version, leased_until)| Record {
            data: String::from(&*data),
            version,
            leased: leased_until.is_some_and(|until| until > Instant::now()),
        }))
    }

    fn put<'a>(
        &'a self,
        key: &'a str,
        expected: Option<u64>,
        draft: Draft<'a>,
    ) -> StoreFuture<'a, Option<u64>> {
        Box::pin(ready(self.write(key, expected, draft)))
    }

    fn renew<'a>(&'a self, key: &'a str, version: u64, lease: Duration) -> StoreFuture<'a, bool> {
        let mut table = self.table();
        let held = table.version(key) == Some(version);
        if held && let Some((key, row)) = table.take(key) {
            table.insert(key, Row { leased_until: Some(Instant::now() + lease), ..row });
        }
        done(held)
    }

    fn remove<'a>(&'a self, key: &'a str, version: Option<u64>) -> StoreFuture<'a, ()> {
        let mut table = self.table();
        if version.is_none() || table.version(key) == version {
            table.take(key);
        }
        done(())
    }

    fn due<'a>(&'a self, prefix: &'a str, most: usize) -> StoreFuture<'a, Vec<String>> {
        let (table, now) = (self.table(), Instant::now());
        let due =
            table.by_lease.iter().take_while(|(until, _)| *until <= now).map(|(_, key)| &**key);
        done(due.filter(|key| key.starts_with(prefix)).take(most).map(Into::into).collect())
    }

    fn count<'a>(&'a self, group: &'a str, most: usize) -> StoreFuture<'a, usize> {
        done(self.table().groups.get(group).map_or(0, |count| most.min(*count)))
    }

    fn publish<'a>(&'a self, event: &'a str) -> StoreFuture<'a, ()> {
        self.events.deliver(event);
        done(())
    }

    fn events(&self) -> &Events {
        &self.events
    }
}
