//! The tokens that were accepted lately, so that each is checked once a minute and not per request.

use std::{
    collections::HashMap,
    hash::BuildHasher,
    sync::Arc,
    time::{Duration, SystemTime},
};

use constant_time_eq::constant_time_eq;
use parking_lot::RwLock;
use tokio::time::Instant;

use crate::Caller;

const MOST_TOKENS: usize = 10_000;
const LIFETIME: Duration = Duration::from_secs(60);
/// Hashing a whole JWT would be most of the cost of a request's check, and its end is random.
const HASHED_BYTES: usize = 32;

#[derive(Default)]
pub(super) struct Seen(RwLock<HashMap<u64, Accepted>>);

struct Accepted {
    credentials: Box<[u8]>,
    caller: Arc<Caller>,
    since: Instant,
}

impl Accepted {
    fn holds(&self) -> bool {
        self.since.elapsed() < LIFETIME && !has_expired(&self.caller)
    }
}

pub(super) fn has_expired(caller: &Caller) -> bool {
    caller.expires.is_some_and(|expires| expires <= SystemTime::now())
}

impl Seen {
    pub(super) fn find(&self, credentials: &[u8]) -> Option<Arc<Caller>> {
        let all = self.0.read();
        let known = all.get(&key(all.hasher(), credentials))?;
        (constant_time_eq(&known.credentials, credentials) && known.holds())
            .then(|| known.caller.clone())
    }

    pub(super) fn add(&self, credentials: &[u8], caller: Arc<Caller>) {
        let (mut all, since) = (self.0.write(), Instant::now());
        if all.len() >= MOST_TOKENS {
            // A quarter goes at least, so that the sweep is not repeated for each new token.
            let mut room = 0..MOST_TOKENS / 4 * 3;
            all.retain(|_, known| known.holds() && room.next().is_some());
        }
        let key = key(all.hasher(), credentials);
        all.insert(key, Accepted { credentials: credentials.into(), caller, since });
    }
}

fn key(hasher: &impl BuildHasher, credentials: &[u8]) -> u64 {
    hasher.hash_one(&credentials[credentials.len().saturating_sub(HASHED_BYTES)..])
}
