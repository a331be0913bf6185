//! The store of one process.

use std::{collections::HashMap, future::ready, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Draft, Record, Store, StoreError, StoreFuture};

/// What a record is counted as, beyond its key and data.
const OVERHEAD: usize = 128;
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// A store in memory, which is the default. Clones share their records.
#[derive(Clone, Debug)]
pub struct MemoryStore {
    id: Arc<str>,
    capacity: usize,
    table: Arc<Mutex<Table>>,
}

#[derive(Debug)]
struct Table {
    rows: HashMap<Box<str>, Row>,
    bytes: usize,
    last_version: u64,
    swept: Instant,
}

#[derive(Debug)]
struct Row {
    data: Box<str>,
    version: u64,
    expires: Instant,
    leased_until: Option<Instant>,
}

impl MemoryStore {
    /// An empty store that holds up to 256 MiB.
    pub fn new() -> Self {
        Self::with_capacity(256 << 20)
    }

    /// An empty store that takes no new records once it holds this many bytes.
    pub fn with_capacity(capacity: usize) -> Self {
        let table =
            Table { rows: HashMap::new(), bytes: 0, last_version: 0, swept: Instant::now() };
        Self { id: crate::token::random().into(), capacity, table: Arc::new(Mutex::new(table)) }
    }

    fn write(
        &self,
        key: &str,
        expected: Option<u64>,
        draft: Draft<'_>,
    ) -> Result<Option<u64>, StoreError> {
        let (mut table, now) = (self.table.lock(), Instant::now());
        table.sweep(now);
        if table.live(key).map(|row| row.version) != expected {
            return Ok(None);
        }
        // What is under way can always record its outcome.
        if expected.is_none() && table.bytes >= self.capacity {
            return Err(StoreError(format!("its {} bytes of memory are full", self.capacity)));
        }
        table.last_version += 1;
        let row = Row {
            data: draft.data.into(),
            version: table.last_version,
            expires: now + draft.lifetime,
            leased_until: draft.lease.map(|lease| now + lease),
        };
        table.bytes += row.size(key);
        table.bytes -= table.rows.insert(key.into(), row).map_or(0, |old| old.size(key));
        Ok(Some(table.last_version))
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl Row {
    fn size(&self, key: &str) -> usize {
        key.len() + self.data.len() + OVERHEAD
    }
}

impl Table {
    fn live(&mut self, key: &str) -> Option<&mut Row> {
        self.rows.get_mut(key).filter(|row| row.expires > Instant::now())
    }

    fn sweep(&mut self, now: Instant) {
        if now >= self.swept + SWEEP_INTERVAL {
            self.rows.retain(|_, row| row.expires > now);
            self.bytes = self.rows.iter().map(|(key, row)| row.size(key)).sum();
            self.swept = now;
        }
    }
}

impl Store for MemoryStore {
    fn id(&self) -> &str {
        &self.id
    }

    fn get<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<Record>> {
        let record = self.table.lock().live(key).map(|row| Record {
            data: row.data.to_string(),
            version: row.version,
            leased: row.leased_until.is_some_and(|until| until > Instant::now()),
        });
        Box::pin(ready(Ok(record)))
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
        let mut table = self.table.lock();
        let row = table.live(key).filter(|row| row.version == version);
        Box::pin(ready(Ok(row
            .map(|row| row.leased_until = Some(Instant::now() + lease))
            .is_some())))
    }
}
