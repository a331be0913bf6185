//! The HTTP sessions of earlier revisions.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rondo_wire::RpcError;
use tokio::time::Instant;

use crate::{Limits, edge::Session, token};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Sessions(Mutex<Table>);

#[derive(Default)]
struct Table {
    by_id: HashMap<Box<str>, Known>,
    swept: Option<Instant>,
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

    fn has_expired(&self, limits: &Limits) -> bool {
        self.idle_since().is_some_and(|since| since.elapsed() >= limits.session_idle)
    }
}

impl Sessions {
    /// Keeps a session, and gives its id. At the limit, those that have been idle longest make room.
    pub(super) fn add(
        &self,
        session: Arc<Session>,
        owner: String,
        limits: &Limits,
    ) -> Result<String, RpcError> {
        let mut table = self.0.lock();
        if table.swept.is_none_or(|swept| swept.elapsed() >= SWEEP_INTERVAL) {
            table.by_id.retain(|_, known| !known.has_expired(limits));
            table.swept = Some(Instant::now());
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
            table.by_id.retain(|_, known| known.idle_since().is_none_or(|since| since > newest));
        }
        let id = token::random();
        table.by_id.insert(id.as_str().into(), Known { session, owner });
        Ok(id)
    }

    /// Another user's session is as unknown as one that never was.
    pub(super) fn find(&self, id: &str, owner: &str, limits: &Limits) -> Option<Arc<Session>> {
        let table = self.0.lock();
        let known = table
            .by_id
            .get(id)
            .filter(|known| known.owner == owner && !known.has_expired(limits))?;
        known.session.touch();
        Some(known.session.clone())
    }

    pub(super) fn remove(&self, id: &str) {
        let removed = self.0.lock().by_id.remove(id);
        if let Some(Known { session, .. }) = removed {
            session.end();
            session.cancel_all();
        }
    }
}
