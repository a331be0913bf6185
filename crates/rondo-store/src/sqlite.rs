//! A store in one file.

use std::{fs, sync::Arc, time::Duration};

use rondo_server::store::Events;
use sqlx::{
    Connection, Sqlite, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::{task::JoinSet, time::Instant};

use crate::{
    OpenError,
    migrate::{Identity, migrate},
    records::{PATIENCE, Pair, Pools},
};

const READERS: u32 = 4;
/// Writes go one at a time, each to the disk, so a burst of them may wait long.
const WRITE_QUEUE: Duration = Duration::from_secs(30);

pub(crate) async fn open(
    path: &str,
    events: &Events,
    background: &mut JoinSet<()>,
) -> Result<(Pools, Identity), OpenError> {
    if path.is_empty() || path == ":memory:" || path.starts_with("file:") {
        return Err(OpenError::new("`sqlite:` needs the path of a file"));
    }
    let in_file = |cause: OpenError| OpenError(format!("{path}: {}", cause.0));
    create(path).map_err(OpenError::new).map_err(in_file)?;
    let options = SqliteConnectOptions::new()
        .filename(path)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(PATIENCE);
    let identity = set_up(&options).await.map_err(in_file)?;
    let pool = |size, patience| {
        let pool = SqlitePoolOptions::new().max_connections(size).acquire_timeout(patience);
        pool.test_before_acquire(false).connect_lazy_with(options.clone())
    };
    let pair = Pair { read: pool(READERS, PATIENCE), write: pool(1, WRITE_QUEUE) };
    let outgoing = crate::sqlite_events::start(&pair, events, background).await;
    let outgoing = outgoing.map_err(OpenError::new).map_err(in_file)?;
    Ok((Pools::Sqlite(Arc::new(pair), outgoing), identity))
}

/// The file holds users' data and a key, so only its owner may read it.
fn create(path: &str) -> std::io::Result<()> {
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

async fn set_up(options: &SqliteConnectOptions) -> Result<Identity, OpenError> {
    // SQLite does not wait for the lock that the change to a write-ahead log needs.
    let give_up = Instant::now() + WRITE_QUEUE;
    let is_busy = |error: &dyn sqlx::error::DatabaseError| {
        error.code().and_then(|code| code.parse().ok()).is_some_and(|code: u32| code & 0xff == 5)
    };
    let mut connection = loop {
        match SqliteConnection::connect_with(&options.clone().busy_timeout(WRITE_QUEUE)).await {
            Err(sqlx::Error::Database(error)) if is_busy(&*error) && Instant::now() < give_up => {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            connected => break connected.map_err(OpenError::new)?,
        }
    };
    let is_set_up = "SELECT 1 FROM sqlite_schema WHERE name = 'rondo_store'";
    let identity = migrate::<Sqlite>(&mut connection, "BEGIN IMMEDIATE", is_set_up).await;
    connection.close().await.ok();
    identity
}
