//! The tokens that were accepted lately, so that each is checked once a minute and not per request.

use std::{
    collections::HashMap,
    hash::BuildHasher,
    sync::Arc,
    time::{Duration, SystemTime},
};

use constant_time_eq::constant_time_eq;
use parking_lot::RwLock;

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
    until: SystemTime,
}

impl Seen {
    pub(super) fn find(&self, credentials: &[u8]) -> Option<Arc<Caller>> {
        let all = self.0.read();
        let known = all.get(&key(all.hasher(), credentials))?;
        (constant_time_eq(&known.credentials, credentials) && SystemTime::now() < known.until)
            .then(|| known.caller.clone())
    }

    pub(super) fn add(&self, credentials: &[u8], caller: Arc<Caller>) {
        let (mut all, now) = (self.0.write(), SystemTime::now());
        if all.len() >= MOST_TOKENS {
            // A quarter goes at least, so that the sweep is not repeated for each new token.
            let mut room = 0..MOST_TOKENS / 4 * 3;
            all.retain(|_, known| known.until > now && room.next().is_some());
        }
        let until = caller.expires.into_iter().fold(now + LIFETIME, SystemTime::min);
        let key = key(all.hasher(), credentials);
        all.insert(key, Accepted { credentials: credentials.into(), caller, until });
    }
}

fn key(hasher: &impl BuildHasher, credentials: &[u8]) -> u64 {
    hasher.hash_one(&credentials[credentials.len().saturating_sub(HASHED_BYTES)..])
}
