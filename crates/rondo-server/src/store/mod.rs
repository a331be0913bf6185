//! Where a server keeps what must outlive a request.
//!
//! A store is a map of versioned records that expire. It knows nothing of what they mean, so the
//! rules for steps, tasks and sessions are written once, whichever store holds them.

mod events;
mod memory;

use std::{fmt, time::Duration};

pub use events::Events;
pub(crate) use events::Watch;
pub use memory::MemoryStore;
use rondo_wire::RpcError;

use crate::BoxFuture;

/// The wait before a store that has failed is tried again.
pub(crate) const RETRY: Duration = Duration::from_millis(250);

/// The outcome of a store's operation.
pub type StoreFuture<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// A map of versioned records. Every operation is atomic, and times are by the store's own clock.
pub trait Store: Send + Sync + 'static {
    /// The same for all processes that share these records, and for no others.
    fn id(&self) -> &str;

    /// The key that seals state when none is configured, if the store is durable. A server
    /// shares its sessions and change notifications through such a store only.
    fn state_key(&self) -> Option<[u8; 32]> {
        None
    }

    /// The record under `key`, unless it has expired.
    fn get<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<Record>>;

    /// Writes a record if its version is `expected`, where `None` means that there is no record.
    /// Gives the new version, or `None` if nothing was written.
    fn put<'a>(
        &'a self,
        key: &'a str,
        expected: Option<u64>,
        draft: Draft<'a>,
    ) -> StoreFuture<'a, Option<u64>>;

    /// Starts the record's lease anew if it still has this version, which stays the same.
    fn renew<'a>(&'a self, key: &'a str, version: u64, lease: Duration) -> StoreFuture<'a, bool>;

    /// Removes a record, whatever its version or only if that is `version`.
    fn remove<'a>(&'a self, key: &'a str, version: Option<u64>) -> StoreFuture<'a, ()>;

    /// Up to `most` keys with this prefix whose lease has run out, the longest overdue first.
    fn due<'a>(&'a self, prefix: &'a str, most: usize) -> StoreFuture<'a, Vec<String>>;

    /// How many records are in a group, counting no further than `most`.
    fn count<'a>(&'a self, group: &'a str, most: usize) -> StoreFuture<'a, usize>;

    /// Sends a short line of text to the [`events`](Self::events) of this process and, if the store can,
    /// of all others.
    fn publish<'a>(&'a self, event: &'a str) -> StoreFuture<'a, ()>;

    /// Waits until what was published has left this process. A server calls it as it shuts down.
    fn flush(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Where published events arrive.
    fn events(&self) -> &Events;
}

/// Tries an operation again and again, until it succeeds or `patience` has run out.
pub(crate) async fn insist<T, F>(
    patience: Duration,
    attempt: impl Fn() -> F,
) -> Result<T, StoreError>
where
    F: Future<Output = Result<T, StoreError>>,
{
    let began = tokio::time::Instant::now();
    loop {
        match attempt().await {
            Err(_) if began.elapsed() < patience => tokio::time::sleep(RETRY).await,
            outcome => return outcome,
        }
    }
}

/// A record to write.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Draft<'a> {
    /// What it holds.
    pub data: &'a str,
    /// How long it is kept.
    pub lifetime: Duration,
    /// How long its writer holds it.
    pub lease: Option<Duration>,
    /// What it is counted under.
    pub group: Option<&'a str>,
}

impl<'a> Draft<'a> {
    /// A record that nobody holds.
    pub fn new(data: &'a str, lifetime: Duration) -> Self {
        Self { data, lifetime, lease: None, group: None }
    }
}

/// A record that was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// What it holds.
    pub data: String,
    /// It changes with each write, and is never 0.
    pub version: u64,
    /// Whether it has a lease that has not run out.
    pub leased: bool,
}

/// Why a store could not do as asked. Clients see the message, so it must hold no secret.
#[derive(Clone, Debug)]
pub struct StoreError(pub String);

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "The store is unavailable: {}", self.0)
    }
}

impl std::error::Error for StoreError {}

impl From<StoreError> for RpcError {
    fn from(error: StoreError) -> Self {
        Self::internal(error.to_string())
    }
}
