//! Carries events between the processes that share a file, as records that each of them polls for.
//!
//! A record holds a batch of events, one to a line, and its version names the process that wrote
//! it. Its key is `event/` and the time, or the number after the last key if that is later. SQLite
//! has one writer at a time, so no key appears behind one that has been read. Once that one has been
//! swept, a clock that was set back can give an earlier key, so a reader then starts from the first.

use std::time::{Duration, UNIX_EPOCH};

use rondo_server::store::Events;
use sqlx::{Sqlite, SqlitePool};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::{Instant, sleep},
};

use crate::{migrate::random, records::Pair};

/// The wait between two polls, and between two writes, each of which goes to the disk.
const INTERVAL: Duration = Duration::from_millis(100);
const LIFETIME: Duration = Duration::from_secs(60);
const MOST_UNWRITTEN: usize = 1 << 16;

const WRITE: &str = "INSERT INTO rondo_records (key, version, expires, data) \
    SELECT printf('event/%016d', max($1, COALESCE(substr(max(key), 7) + 1, 0))), $2, $1 + $3, $4 \
    FROM rondo_records WHERE key > 'event/' AND key < 'event0'";
const LAST: &str =
    "SELECT COALESCE(max(key), '') FROM rondo_records WHERE key > 'event/' AND key < 'event0'";
const READ: &str = "SELECT key, version, data FROM rondo_records \
    WHERE key > COALESCE((SELECT key FROM rondo_records WHERE key = $1), 'event/') \
    AND key < 'event0' ORDER BY key";

/// Takes the events of this process for the others.
pub(crate) type Outgoing = mpsc::Sender<Unwritten>;

pub(crate) enum Unwritten {
    Event(String),
    /// Dropped once all before it is written.
    Mark {
        _written: oneshot::Sender<()>,
    },
}

pub(crate) async fn flush(outgoing: &Outgoing) {
    let (_written, waiting) = oneshot::channel();
    outgoing.send(Unwritten::Mark { _written }).await.ok();
    waiting.await.ok();
}

pub(crate) async fn start(
    pair: &Pair<Sqlite>,
    events: &Events,
    background: &mut JoinSet<()>,
) -> sqlx::Result<Outgoing> {
    let last_key = sqlx::query_scalar(LAST).fetch_one(&pair.read).await?;
    let ((outgoing, unwritten), process) =
        (mpsc::channel(MOST_UNWRITTEN), i64::from_le_bytes(random()));
    background.spawn(write(pair.write.clone(), process, unwritten));
    background.spawn(read(pair.read.clone(), process, last_key, events.clone()));
    Ok(outgoing)
}

async fn write(pool: SqlitePool, process: i64, mut unwritten: mpsc::Receiver<Unwritten>) {
    let mut batch = Vec::new();
    while !batch.is_empty() || unwritten.recv_many(&mut batch, MOST_UNWRITTEN).await > 0 {
        let query = sqlx::query(WRITE).bind(now()).bind(process).bind(LIFETIME.as_millis() as i64);
        let events = Vec::from_iter(batch.iter().filter_map(|item| match item {
            Unwritten::Event(event) => Some(event.as_str()),
            Unwritten::Mark { .. } => None,
        }));
        if events.is_empty() || query.bind(events.join("\n")).execute(&pool).await.is_ok() {
            batch.clear();
        }
        sleep(INTERVAL).await;
    }
}

async fn read(pool: SqlitePool, process: i64, mut last_key: String, events: Events) {
    let mut last_read = Instant::now();
    loop {
        sleep(INTERVAL).await;
        let query = sqlx::query_as::<_, (String, i64, String)>(READ).bind(&last_key);
        let Ok(batches) = query.fetch_all(&pool).await else { continue };
        for (key, writer, batch) in batches {
            if writer != process {
                batch.lines().for_each(|event| events.deliver(event));
            }
            last_key = key;
        }
        if std::mem::replace(&mut last_read, Instant::now()).elapsed() >= LIFETIME {
            events.missed();
        }
    }
}

/// In milliseconds since 1970.
fn now() -> i64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}
