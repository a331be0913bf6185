//! The store's operations. Each is one statement, the same in both databases but for the clock.

use std::time::Duration;

use rondo_server::{
    BoxFuture,
    store::{Draft, Events, Record, Store, StoreError, StoreFuture},
};
use sqlx::Pool;

use crate::{Database, migrate::random};

/// How long a statement may wait for a connection, and then for its answer.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const SWEEP_BATCH: i64 = 1000;

/// Reads have connections of their own, so that a poll never waits behind the writes of tasks.
pub(crate) struct Pair<DB: sqlx::Database> {
    pub(crate) read: Pool<DB>,
    pub(crate) write: Pool<DB>,
}

#[derive(Clone)]
pub(crate) enum Pools {
    #[cfg(feature = "sqlite")]
    Sqlite(std::sync::Arc<Pair<sqlx::Sqlite>>, crate::sqlite_events::Outgoing),
    #[cfg(feature = "postgres")]
    Postgres(std::sync::Arc<Pair<sqlx::Postgres>>),
}

/// Gives the rows of a statement. `[now]` in it is the database's time in milliseconds.
macro_rules! rows {
    ($pools:expr, $side:ident, $($sql:tt)+) => {
        match $pools {
            #[cfg(feature = "sqlite")]
            Pools::Sqlite(pair, _) => fetch!(pair.$side, sqlite, $($sql)+),
            #[cfg(feature = "postgres")]
            Pools::Postgres(pair) => fetch!(pair.$side, postgres, $($sql)+),
        }
    };
}

macro_rules! fetch {
    ($pool:expr, $dialect:ident, ($($part:tt)+) $(, $value:expr)* $(,)?) => {{
        let query = sqlx::query_as(concat!($(spell!($dialect $part)),+))$(.bind($value))*;
        let mut connection = $pool.acquire().await.map_err(unavailable)?;
        match tokio::time::timeout(PATIENCE, query.fetch_all(&mut *connection)).await {
            Ok(rows) => rows.map_err(unavailable)?,
            Err(_) => {
                connection.close_on_drop();
                return Err(unavailable(sqlx::Error::PoolTimedOut));
            }
        }
    }};
}

macro_rules! spell {
    (sqlite [now]) => {
        "CAST(unixepoch('subsec') * 1000 AS INTEGER)"
    };
    (postgres [now]) => {
        "CAST(date_part('epoch', statement_timestamp()) * 1000 AS BIGINT)"
    };
    (sqlite [skip_locked]) => {
        ""
    };
    (postgres [skip_locked]) => {
        " FOR UPDATE SKIP LOCKED"
    };
    ($dialect:ident $text:literal) => {
        $text
    };
}

// `expires + 0` keeps the planners from choosing the index of expiry, which holds every record.
impl Store for Database {
    fn id(&self) -> &str {
        &self.identity.id
    }

    fn state_key(&self) -> Option<[u8; 32]> {
        Some(self.identity.state_key)
    }

    fn get<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<Record>> {
        Box::pin(async move {
            let mut rows: Vec<(String, i64, bool)> = rows!(
                &self.pools,
                read,
                ("SELECT data, version, COALESCE(leased_until, 0) > " [now]
                    " FROM rondo_records WHERE key = $1 AND expires + 0 > " [now]),
                key
            );
            let record = |(data, version, leased)| Record { data, version: version as u64, leased };
            Ok(rows.pop().map(record))
        })
    }

    fn put<'a>(
        &'a self,
        key: &'a str,
        expected: Option<u64>,
        draft: Draft<'a>,
    ) -> StoreFuture<'a, Option<u64>> {
        let (lifetime, lease) = (millis(draft.lifetime), draft.lease.map(millis));
        Box::pin(async move {
            let mut rows: Vec<(i64,)> = match expected {
                Some(version) => rows!(
                    &self.pools,
                    write,
                    ("UPDATE rondo_records SET version = version + 1, expires = $3 + " [now]
                        ", leased_until = $4 + " [now] ", counted_under = $5, data = $6"
                        " WHERE key = $1 AND version = $2 AND expires + 0 > " [now]
                        " RETURNING version"),
                    key, version as i64, lifetime, lease, draft.group, draft.data
                ),
                // A random first version, so that no writer of an earlier record can match it.
                None => rows!(
                    &self.pools,
                    write,
                    ("INSERT INTO rondo_records AS old"
                        " (key, version, expires, leased_until, counted_under, data)"
                        " VALUES ($1, $2, $3 + " [now] ", $4 + " [now] ", $5, $6)"
                        " ON CONFLICT (key) DO UPDATE SET version = excluded.version,"
                        " expires = excluded.expires, leased_until = excluded.leased_until,"
                        " counted_under = excluded.counted_under, data = excluded.data"
                        " WHERE old.expires <= " [now] " RETURNING version"),
                    key, (u64::from_le_bytes(random()) >> 2) as i64 + 1, lifetime, lease,
                    draft.group, draft.data
                ),
            };
            Ok(rows.pop().map(|(version,)| version as u64))
        })
    }

    fn renew<'a>(&'a self, key: &'a str, version: u64, lease: Duration) -> StoreFuture<'a, bool> {
        Box::pin(async move {
            let rows: Vec<()> = rows!(
                &self.pools,
                write,
                ("UPDATE rondo_records SET leased_until = $3 + " [now]
                    " WHERE key = $1 AND version = $2 AND expires + 0 > " [now] " RETURNING 1"),
                key, version as i64, millis(lease)
            );
            Ok(!rows.is_empty())
        })
    }

    fn remove<'a>(&'a self, key: &'a str, version: Option<u64>) -> StoreFuture<'a, ()> {
        Box::pin(async move {
            let _: Vec<()> = rows!(
                &self.pools,
                write,
                ("DELETE FROM rondo_records WHERE key = $1 AND version = COALESCE($2, version)"),
                key,
                version.map(|version| version as i64)
            );
            Ok(())
        })
    }

    fn due<'a>(&'a self, prefix: &'a str, most: usize) -> StoreFuture<'a, Vec<String>> {
        Box::pin(async move {
            let rows: Vec<(String,)> = rows!(
                &self.pools,
                read,
                ("SELECT key FROM rondo_records WHERE leased_until <= " [now]
                    " AND expires + 0 > " [now] " AND substr(key, 1, length($1)) = $1"
                    " ORDER BY leased_until LIMIT $2"),
                prefix, limit(most)
            );
            Ok(rows.into_iter().map(|(key,)| key).collect())
        })
    }

    fn count<'a>(&'a self, group: &'a str, most: usize) -> StoreFuture<'a, usize> {
        Box::pin(async move {
            let mut rows: Vec<(i64,)> = rows!(
                &self.pools,
                read,
                ("SELECT count(*) FROM (SELECT 1 FROM rondo_records WHERE counted_under = $1"
                    " AND expires + 0 > " [now] " LIMIT $2) AS counted"),
                group, limit(most)
            );
            Ok(rows.pop().map_or(0, |(count,)| count as usize))
        })
    }

    fn publish<'a>(&'a self, event: &'a str) -> StoreFuture<'a, ()> {
        Box::pin(async move {
            match &self.pools {
                #[cfg(feature = "sqlite")]
                Pools::Sqlite(_, outgoing) => {
                    self.events.deliver(event);
                    let is_behind = |_| StoreError("its events are not being written".into());
                    let event = crate::sqlite_events::Unwritten::Event(event.into());
                    outgoing.try_send(event).map_err(is_behind)?;
                }
                #[cfg(feature = "postgres")]
                Pools::Postgres(pair) => {
                    let channel = crate::postgres::channel(&self.identity);
                    let _: Vec<()> =
                        fetch!(pair.write, postgres, ("SELECT pg_notify($1, $2)"), channel, event);
                }
            }
            Ok(())
        })
    }

    fn flush(&self) -> BoxFuture<'_, ()> {
        match &self.pools {
            #[cfg(feature = "sqlite")]
            Pools::Sqlite(_, outgoing) => Box::pin(crate::sqlite_events::flush(outgoing)),
            #[cfg(feature = "postgres")]
            Pools::Postgres(_) => Box::pin(async {}),
        }
    }

    fn events(&self) -> &Events {
        &self.events
    }
}

impl Pools {
    /// Deletes what has expired, which every statement passes over until then.
    pub(crate) async fn sweep(self) {
        loop {
            while self.delete_expired().await.is_ok_and(|deleted| deleted == SWEEP_BATCH) {}
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    async fn delete_expired(&self) -> Result<i64, StoreError> {
        let rows: Vec<()> = rows!(
            self,
            write,
            ("DELETE FROM rondo_records WHERE key IN (SELECT key FROM rondo_records"
                " WHERE expires <= " [now] " LIMIT $1" [skip_locked] ") RETURNING 1"),
            SWEEP_BATCH
        );
        Ok(rows.len() as i64)
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().min(1 << 60) as i64
}

fn limit(most: usize) -> i64 {
    most.try_into().unwrap_or(i64::MAX)
}

/// What the database says may name hosts, users and tables, so only the log gets it.
fn unavailable(error: sqlx::Error) -> StoreError {
    tracing::warn!(%error, "a statement of the store failed");
    StoreError(match error {
        sqlx::Error::Database(error) => {
            format!("its database reports error {}", error.code().unwrap_or_default())
        }
        _ => "its database does not answer".into(),
    })
}
