//! A store that replicas share, with events by `NOTIFY`.

use std::{sync::Arc, time::Duration};

use rondo_server::store::Events;
use sqlx::{
    Connection, Executor, PgConnection, PgPool, Postgres,
    postgres::{PgConnectOptions, PgListener, PgPoolOptions},
};
use tokio::{task::JoinSet, time::timeout};

use crate::{
    OpenError,
    migrate::{Identity, migrate},
    records::{PATIENCE, Pair, Pools},
};

const READERS: u32 = 4;
const WRITERS: u32 = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A connection that has been idle this long is tested before it is used.
const FRESH: Duration = Duration::from_millis(250);
/// After this long with no event, the connection that listens is tested.
const SILENCE: Duration = Duration::from_secs(30);

pub(crate) async fn open(
    url: &str,
    events: &Events,
    background: &mut JoinSet<()>,
) -> Result<(Pools, Identity), OpenError> {
    let options: PgConnectOptions = url.parse().map_err(OpenError::new)?;
    let place = format!("{}:{}", options.get_host(), options.get_port());
    let connected = timeout(CONNECT_TIMEOUT, PgConnection::connect_with(&options)).await;
    let mut connection = connected
        .map_err(|_| OpenError(format!("{place} does not answer")))?
        .map_err(|error| OpenError(format!("{place}: {error}")))?;
    // The lock's number spells "rondo".
    let begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(491495777391)";
    let is_set_up =
        "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'rondo_store'";
    let identity = migrate::<Postgres>(&mut connection, begin, is_set_up).await;
    connection.close().await.ok();
    let identity = identity?;

    let (own, channel) = (pool(&options, 2), channel(&identity));
    let listener = listen(&own, &channel).await.map_err(OpenError::new)?;
    background.spawn(relay(listener, own, channel, events.clone()));
    let pair = Pair { read: pool(&options, READERS), write: pool(&options, WRITERS) };
    Ok((Pools::Postgres(Arc::new(pair)), identity))
}

pub(crate) fn channel(identity: &Identity) -> String {
    format!("rondo_{}", identity.id)
}

fn pool(options: &PgConnectOptions, size: u32) -> PgPool {
    // Every statement has its index. Left to its statistics, a plan that was made while the table
    // was small would go on reading all of it.
    const SETTINGS: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off; \
                            SET default_transaction_isolation = 'read committed'";
    PgPoolOptions::new()
        .max_connections(size)
        .acquire_timeout(PATIENCE)
        .after_connect(|connection, _| {
            Box::pin(async { connection.execute(SETTINGS).await.map(drop) })
        })
        .test_before_acquire(false)
        .before_acquire(|connection, known| {
            Box::pin(async move { Ok(known.idle_for < FRESH || connection.ping().await.is_ok()) })
        })
        .connect_lazy_with(options.clone())
}

async fn listen(pool: &PgPool, channel: &str) -> sqlx::Result<PgListener> {
    let mut listener = PgListener::connect_with(pool).await?;
    listener.eager_reconnect(false);
    listener.listen(channel).await?;
    Ok(listener)
}

async fn relay(mut listener: PgListener, pool: PgPool, channel: String, events: Events) {
    loop {
        match timeout(SILENCE, listener.try_recv()).await {
            Ok(Ok(Some(notification))) => {
                events.deliver(notification.payload());
                continue;
            }
            Err(_) if matches!(timeout(PATIENCE, listener.execute("")).await, Ok(Ok(_))) => {
                continue;
            }
            _ => tracing::warn!("the connection for the store's events is lost"),
        }
        drop(listener);
        listener = loop {
            match listen(&pool, &channel).await {
                Ok(listener) => break listener,
                Err(_) => tokio::time::sleep(FRESH).await,
            }
        };
        events.missed();
    }
}
