//! A durable store that a test can cut off or slow down, for one process at a time.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use rondo_mcp::store::{Draft, Events, MemoryStore, Record, Store, StoreError, StoreFuture};

/// One process's connection to the records. Clones are the same connection.
#[derive(Clone, Default)]
pub(crate) struct Unsteady {
    records: MemoryStore,
    own_events: Option<Events>,
    faults: Arc<Mutex<Faults>>,
}

#[derive(Default)]
struct Faults {
    down: bool,
    slow_read: Option<Duration>,
}

impl Unsteady {
    /// The connection of another process.
    pub(crate) fn another(&self) -> Self {
        Self { records: self.records.clone(), ..Self::default() }
    }

    /// The same, where no event gets to or from the others.
    pub(crate) fn another_with_no_events(&self) -> Self {
        Self { own_events: Some(Events::default()), ..self.another() }
    }

    pub(crate) fn set_down(&self, down: bool) {
        self.faults.lock().unwrap().down = down;
    }

    /// The next record that is read takes this long to come back.
    pub(crate) fn delay_next_read(&self, delay: Duration) {
        self.faults.lock().unwrap().slow_read = Some(delay);
    }

    fn reach<'a, T: Send + 'a>(
        &self,
        operation: impl FnOnce() -> StoreFuture<'a, T>,
    ) -> StoreFuture<'a, T> {
        let down = self.faults.lock().unwrap().down;
        let outcome = (!down).then(operation);
        Box::pin(async {
            tokio::task::yield_now().await;
            outcome.ok_or_else(|| StoreError("it is down".into()))?.await
        })
    }
}

impl Store for Unsteady {
    fn id(&self) -> &str {
        self.records.id()
    }

    fn state_key(&self) -> Option<[u8; 32]> {
        Some([7; 32])
    }

    fn get<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<Record>> {
        let delay = self.faults.lock().unwrap().slow_read.take();
        let record = self.reach(|| self.records.get(key));
        Box::pin(async move {
            if let Some(delay) = delay {
                tokio::time::sleep(delay).await;
            }
            record.await
        })
    }

    fn put<'a>(
        &'a self,
        key: &'a str,
        expected: Option<u64>,
        draft: Draft<'a>,
    ) -> StoreFuture<'a, Option<u64>> {
        self.reach(|| self.records.put(key, expected, draft))
    }

    fn renew<'a>(&'a self, key: &'a str, version: u64, lease: Duration) -> StoreFuture<'a, bool> {
        self.reach(|| self.records.renew(key, version, lease))
    }

    fn remove<'a>(&'a self, key: &'a str, version: Option<u64>) -> StoreFuture<'a, ()> {
        self.reach(|| self.records.remove(key, version))
    }

    fn due<'a>(&'a self, prefix: &'a str, most: usize) -> StoreFuture<'a, Vec<String>> {
        self.reach(|| self.records.due(prefix, most))
    }

    fn count<'a>(&'a self, group: &'a str, most: usize) -> StoreFuture<'a, usize> {
        self.reach(|| self.records.count(group, most))
    }

    fn publish<'a>(&'a self, event: &'a str) -> StoreFuture<'a, ()> {
        self.reach(|| {
            self.events().deliver(event);
            Box::pin(async { Ok(()) })
        })
    }

    fn flush(&self) -> rondo_mcp::BoxFuture<'_, ()> {
        match self.faults.lock().unwrap().down {
            true => Box::pin(std::future::pending()),
            false => Box::pin(async {}),
        }
    }

    fn events(&self) -> &Events {
        self.own_events.as_ref().unwrap_or(self.records.events())
    }
}
