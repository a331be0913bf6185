//! The room in memory and the waits for a database, at and past each.

use std::time::Duration;

use rondo_server::store::{Draft, MemoryStore, Store};
use sqlx::{Connection, SqliteConnection};
use tokio::{task::spawn_blocking, time};

use crate::contract::LONG;

#[tokio::test]
async fn a_full_memory_takes_no_new_record_until_one_goes() {
    let (store, data) = (MemoryStore::new(), "x".repeat(1 << 20));
    let put = async |key: u32, expected| {
        store.put(&key.to_string(), expected, Draft::new(&data, LONG)).await
    };
    let mut version = None;
    for key in 1..=256 {
        version = put(key, None).await.unwrap();
    }
    assert!(
        put(257, None)
            .await
            .unwrap_err()
            .to_string()
            .contains("268435456 bytes of memory are full")
    );
    assert!(put(256, version).await.unwrap().is_some());
    store.remove("1", None).await.unwrap();
    assert!(put(257, None).await.unwrap().is_some());
}

#[tokio::test]
async fn the_wait_for_a_statement_and_for_the_one_writer() {
    for (milliseconds, expected) in [
        (4900, [true, true]),
        (5100, [false, true]),
        (29_900, [false, true]),
        (30_100, [false, false]),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let url = format!("sqlite:{}", folder.path().join("store.db").display());
        let store = rondo_store::open(&url).await.unwrap();
        let put = async |key| store.put(key, None, Draft::new("", LONG)).await.is_ok();
        // The first sweep may come between these two, and no later.
        assert!(put("first").await && put("second").await);
        let mut other = SqliteConnection::connect(&url).await.unwrap();
        sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut other).await.unwrap();

        // While blocking work goes on, a paused clock moves only when it is told to.
        let (_running, stop) = std::sync::mpsc::channel::<()>();
        spawn_blocking(move || stop.recv());
        time::pause();
        let release = async {
            let settle =
                |time| spawn_blocking(move || std::thread::sleep(Duration::from_millis(time)));
            settle(700).await.unwrap();
            time::advance(Duration::from_millis(milliseconds)).await;
            settle(50).await.unwrap();
            other.close().await.unwrap();
        };
        let (running, waiting, ()) = tokio::join!(biased; put("running"), put("waiting"), release);
        assert_eq!([running, waiting], expected, "after {milliseconds} ms");
        time::resume();
    }
}

#[tokio::test]
async fn the_events_that_wait_to_be_written() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}", folder.path().join("store.db").display());
    let store = rondo_store::open(&url).await.unwrap();
    // Publishing never waits, so on this one thread none is written meanwhile.
    for _ in 0..1 << 16 {
        store.publish("event").await.unwrap();
    }
    assert!(store.publish("event").await.is_err());
    tokio::task::yield_now().await;
    store.publish("event").await.unwrap();
}
