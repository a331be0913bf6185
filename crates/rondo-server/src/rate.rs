//! The rate limit of each caller.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    net::IpAddr,
    num::NonZeroU32,
    time::Duration,
};

use parking_lot::Mutex;
use rondo_wire::RpcError;
use serde_json::json;
use tokio::time::Instant;

use crate::{edge::Origin, engine::Engine};

const MINUTE: Duration = Duration::from_secs(60);
/// The most callers that are remembered. Any more share one allowance.
const MOST_CALLERS: usize = 100_000;
const OVERFLOW: u64 = 0;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// The member of an error's `data` that holds the seconds to wait.
pub(crate) const RETRY_AFTER: &str = "retryAfter";

#[derive(Default)]
pub(crate) struct Rates {
    /// Keyed at random, so that nobody can choose a name that shares another's allowance.
    hasher: RandomState,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// When each caller's allowance is whole again. One that is need not be remembered.
    whole_at: HashMap<u64, Instant>,
    swept: Option<Instant>,
}

/// Takes one request from its caller's allowance, if there is a limit. Cancelling tasks has an
/// allowance of its own, since their polls may have used up the other.
pub(crate) fn check(engine: &Engine, origin: &Origin, cancels: bool) -> Result<(), RpcError> {
    let Some(most) = engine.limits().requests_per_minute else { return Ok(()) };
    let Rates { hasher, table } = &engine.rates;
    let caller = match &origin.caller {
        Some(caller) => hasher.hash_one((&caller.issuer, &caller.subject, cancels)),
        None => hasher.hash_one((origin.address.map(network), cancels)),
    };
    let taken = table.lock().take(caller, most, Instant::now());
    taken.map_err(|wait| {
        let seconds = wait.as_nanos().div_ceil(1_000_000_000) as u64;
        RpcError::overloaded(format!(
            "The rate limit of {most} requests a minute is reached; try again in {seconds} s"
        ))
        .with_data(json!({ RETRY_AFTER: seconds }))
    })
}

/// A host on IPv6 may use any address of its /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
        address => address,
    }
}

impl Table {
    /// Fails with the time until the caller may send again.
    fn take(&mut self, caller: u64, most: NonZeroU32, now: Instant) -> Result<(), Duration> {
        let caller = if self.has_room_for(caller, now) { caller } else { OVERFLOW };
        let whole_at = self.whole_at.entry(caller).or_insert(now);
        let later = now.max(*whole_at) + MINUTE / most.get();
        if later > now + MINUTE {
            return Err(later - (now + MINUTE));
        }
        *whole_at = later;
        Ok(())
    }

    fn has_room_for(&mut self, caller: u64, now: Instant) -> bool {
        if self.whole_at.len() < MOST_CALLERS || self.whole_at.contains_key(&caller) {
            return true;
        }
        if self.swept.is_none_or(|swept| now >= swept + SWEEP_INTERVAL) {
            self.whole_at.retain(|_, whole_at| *whole_at > now);
            self.swept = Some(now);
        }
        self.whole_at.len() < MOST_CALLERS
    }
}
