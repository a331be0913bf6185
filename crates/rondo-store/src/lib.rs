//! Stores that outlive a process: SQLite for one machine, and PostgreSQL for replicas.
//!
//! Applications use this crate as `rondo_mcp::store`, with the feature `sqlite` or `postgres`.

#[cfg(not(any(feature = "sqlite", feature = "postgres")))]
compile_error!("rondo-store needs the feature `sqlite` or `postgres`");

mod migrate;
#[cfg(feature = "postgres")]
mod postgres;
mod records;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "sqlite")]
mod sqlite_events;

use std::{fmt, sync::Arc};

use rondo_server::store::Events;
use tokio::task::JoinSet;

use crate::{migrate::Identity, records::Pools};

/// A store in an SQL database. Clones share their connections.
#[derive(Clone)]
pub struct Database {
    identity: Arc<Identity>,
    pools: Pools,
    events: Events,
    /// It ends with the last clone.
    _background: Arc<JoinSet<()>>,
}

/// Why a store cannot be opened. The message never quotes a password.
#[derive(Clone, Debug)]
pub struct OpenError(String);

/// Opens `sqlite:PATH` or `postgres://...`, and creates or updates Rondo's tables there. Any number
/// of processes may do so at once.
///
/// An SQLite file is created if it is missing. A PostgreSQL database must exist, and what its URL
/// leaves out comes from `PGPASSWORD` and the like.
pub async fn open(url: &str) -> Result<Database, OpenError> {
    let (events, mut background) = (Events::default(), JoinSet::new());
    let (pools, identity) = match url.trim().split_once(':') {
        #[cfg(feature = "sqlite")]
        Some(("sqlite", path)) => {
            sqlite::open(path.trim_prefix("//"), &events, &mut background).await?
        }
        #[cfg(feature = "postgres")]
        Some(("postgres" | "postgresql", _)) => {
            postgres::open(url.trim(), &events, &mut background).await?
        }
        #[allow(unreachable_patterns, reason = "it is reached in builds that lack one feature")]
        Some((scheme @ ("sqlite" | "postgres" | "postgresql"), _)) => {
            let feature = scheme.trim_end_matches("ql");
            return Err(OpenError(format!(
                "this program is built without the feature `{feature}`"
            )));
        }
        _ => return Err(OpenError("its URL must be `sqlite:PATH` or `postgres://...`".into())),
    };
    background.spawn(pools.clone().sweep());
    Ok(Database { identity: Arc::new(identity), pools, events, _background: Arc::new(background) })
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").field("id", &self.identity.id).finish_non_exhaustive()
    }
}

impl fmt::Display for OpenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot open the store: {}", self.0)
    }
}

impl std::error::Error for OpenError {}

impl OpenError {
    fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }
}
