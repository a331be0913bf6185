//! The HTTP sessions of earlier revisions.
//!
//! With a durable store, the table holds this process's copies of them.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use rondo_wire::RpcError;
use tokio::time::Instant;

use crate::{
    Limits,
    edge::{Session, Shared},
    engine::Engine,
    store::StoreError,
};

/// The least and the most time between two searches for sessions that have expired.
const SWEEP_INTERVALS: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(60)];
/// How long a session that has a copy here waits for the store, before it goes on with the copy.
const REFRESH_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub(super) struct Sessions(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    by_id: HashMap<Box<str>, Known>,
    is_swept: bool,
}

struct Known {
    session: Arc<Session>,
    owner: String,
}

impl Known {
    /// Since when it has been idle. Each running call and open stream holds the session.
    fn idle_since(&self) -> Option<Instant> {
        (Arc::strong_count(&self.session) == 1).then(|| self.session.last_used())
    }

    fn has_expired(&self, idle: Duration) -> bool {
        self.idle_since().is_some_and(|since| since.elapsed() >= idle)
    }
}

/// Frees the sessions that have expired, for as long as there are any.
async fn sweep(table: Weak<Mutex<Table>>, idle: Duration) {
    loop {
        tokio::time::sleep(idle.clamp(SWEEP_INTERVALS[0], SWEEP_INTERVALS[1])).await;
        let Some(table) = table.upgrade() else { return };
        let mut table = table.lock();
        table.by_id.retain(|_, known| !known.has_expired(idle));
        if table.by_id.is_empty() {
            return *table = Table::default();
        }
    }
}

pub(super) fn try_later(error: StoreError) -> RpcError {
    RpcError::overloaded(error.to_string())
}

impl Sessions {
    /// Keeps a session. At the limit, those that have been idle longest make room.
    pub(super) fn add(
        &self,
        id: &str,
        session: Arc<Session>,
        owner: String,
        limits: &Limits,
    ) -> Result<(), RpcError> {
        let mut table = self.0.lock();
        if !std::mem::replace(&mut table.is_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(&self.0), limits.session_idle));
        }
        if table.by_id.len() >= limits.sessions {
            // A sixteenth goes at once, so that the search is not repeated for each new session.
            let mut idle: Vec<_> = table.by_id.values().filter_map(Known::idle_since).collect();
            idle.sort_unstable();
            idle.truncate(limits.sessions.div_ceil(16));
            let Some(&newest) = idle.last() else {
                let most = limits.sessions;
                return Err(RpcError::overloaded(format!(
                    "The server is at its limit of {most} sessions; try again later"
                )));
            };
            let evicted = table
                .by_id
                .extract_if(|_, known| known.idle_since().is_some_and(|since| since <= newest));
            let evicted: Vec<_> = evicted.map(|(_, known)| known.session).collect();
            tokio::spawn(async move {
                for shared in evicted.iter().filter_map(|session| session.shared.get()) {
                    shared.evict().await;
                }
            });
        }
        let known = table.by_id.entry(id.into()).or_insert(Known { session, owner });
        known.session.touch();
        Ok(())
    }

    /// A session that is not kept yet.
    pub(super) fn make(engine: &Engine, id: &str, owner: &str) -> Arc<Session> {
        let session = Session::new(engine.server.catalog());
        if engine.is_durable() {
            session.shared.get_or_init(|| Box::new(Shared::new(engine, id, owner)));
        }
        Arc::new(session)
    }

    /// Brings the copy of a session up to date: it may have begun, changed or ended elsewhere.
    pub(super) async fn fetch(
        &self,
        engine: &Engine,
        id: &str,
        owner: String,
    ) -> Result<(), RpcError> {
        let copy = self.find(id, &owner, engine.limits());
        let session = copy.clone().unwrap_or_else(|| Self::make(engine, id, &owner));
        let Some(shared) = session.shared.get() else { return Ok(()) };
        let refresh = shared.refresh(&session);
        if copy.is_some() {
            if let Ok(Ok(None)) = tokio::time::timeout(REFRESH_PATIENCE, refresh).await {
                self.remove(id);
            }
        } else if refresh.await.map_err(try_later)?.is_some() {
            self.add(id, session, owner, engine.limits())?;
        }
        Ok(())
    }

    /// Another user's session is as unknown as one that never was.
    pub(super) fn find(&self, id: &str, owner: &str, limits: &Limits) -> Option<Arc<Session>> {
        let mut table = self.0.lock();
        let known = table.by_id.get(id).filter(|known| known.owner == owner)?;
        if known.has_expired(limits.session_idle) {
            // If it has lived on elsewhere, it gets a new copy.
            table.by_id.remove(id);
            return None;
        }
        known.session.touch();
        Some(known.session.clone())
    }

    pub(super) fn has(&self, id: &str) -> bool {
        self.0.lock().by_id.contains_key(id)
    }

    pub(super) fn remove(&self, id: &str) {
        let removed = self.0.lock().by_id.remove(id);
        if let Some(Known { session, .. }) = removed {
            session.end();
            session.cancel_all();
        }
    }
}
