//! The issuer's signing keys, fetched when needed and no more often than a bound.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::{sync::OwnedMutexGuard, time::Instant};

use super::{Rejection, issuer::Issuer};

/// After this long the keys are fetched again, so that a withdrawn one stops working.
const FRESH: Duration = Duration::from_secs(5 * 60);
/// How long keys go on being used while the issuer cannot be reached.
const STALE: Duration = Duration::from_secs(24 * 60 * 60);
/// The least time between two fetches, but for the first two.
const PAUSE: Duration = Duration::from_secs(10);
const MOST_KEYS: usize = 100;

/// A JSON Web Key.
#[derive(Deserialize)]
pub(super) struct Key {
    pub(super) kid: Option<String>,
    pub(super) alg: Option<String>,
    r#use: Option<String>,
    pub(super) n: Option<String>,
    pub(super) e: Option<String>,
    pub(super) crv: Option<String>,
    pub(super) x: Option<String>,
    pub(super) y: Option<String>,
}

pub(super) struct Keys {
    issuer: Arc<Issuer>,
    known: Mutex<Option<Fetched>>,
    /// Held during a fetch, so that requests share it.
    last: Arc<tokio::sync::Mutex<Attempt>>,
}

type Fetched = (Arc<[Key]>, Instant);

#[derive(Default)]
struct Attempt {
    next: Option<Instant>,
    failure: Option<String>,
}

impl Keys {
    pub(super) fn new(issuer: Arc<Issuer>) -> Arc<Self> {
        Arc::new(Self { issuer, known: Mutex::default(), last: Arc::default() })
    }

    /// Whether a key of the issuer passes the test. If none does, the keys may have been rotated.
    pub(super) async fn any(
        self: &Arc<Self>,
        test: impl Fn(&Key) -> bool,
    ) -> Result<bool, Rejection> {
        let known = self.known();
        let tried = known.as_ref().map(|(_, fetched)| *fetched);
        let passed = known.is_some_and(|(keys, _)| keys.iter().any(&test));
        let last = match self.last.clone().try_lock_owned() {
            _ if passed && tried.is_some_and(|fetched| fetched.elapsed() < FRESH) => {
                return Ok(true);
            }
            Ok(last) => last,
            Err(_) if passed => return Ok(true),
            Err(_) => self.last.clone().lock_owned().await,
        };
        let newer = || self.known().filter(|(_, fetched)| Some(*fetched) != tried);
        let failure = if newer().is_none() && last.next.is_none_or(|at| at <= Instant::now()) {
            // On a task of its own, so that a client cannot cut it off by hanging up.
            tokio::spawn(self.clone().refresh(last)).await.unwrap_or_default()
        } else {
            { last }.failure.clone()
        };
        match (newer(), failure) {
            (Some((keys, _)), _) => Ok(keys.iter().any(test)),
            (None, Some(failure)) if !passed => Err(Rejection::Unavailable(failure)),
            (None, _) => Ok(passed),
        }
    }

    async fn refresh(self: Arc<Self>, mut last: OwnedMutexGuard<Attempt>) -> Option<String> {
        let fetched = fetch(&self.issuer).await;
        let replaced = fetched.map(|keys| self.known.lock().replace((keys, Instant::now())));
        last.next = (!matches!(replaced, Ok(None))).then(|| Instant::now() + PAUSE);
        last.failure = replaced.err();
        last.failure.clone()
    }

    fn known(&self) -> Option<Fetched> {
        self.known.lock().clone().filter(|(_, fetched)| fetched.elapsed() < STALE)
    }
}

async fn fetch(issuer: &Issuer) -> Result<Arc<[Key]>, String> {
    #[derive(Deserialize)]
    struct Set {
        keys: Vec<Key>,
    }
    let url = issuer.endpoint("jwks_uri", |metadata| &metadata.jwks_uri).await?;
    let Set { mut keys } = issuer.http.get(&url).await?;
    keys.retain(|key| key.r#use.as_ref().is_none_or(|purpose| purpose == "sig"));
    if keys.len() > MOST_KEYS {
        return Err(format!("{url} has more than {MOST_KEYS} signing keys"));
    }
    Ok(keys.into())
}
