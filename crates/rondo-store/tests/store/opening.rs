//! Opening databases: new, old, newer, wrong and absent.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use rondo_server::store::{Draft, Store};
use rondo_store::open;
use rondo_test_support::{PATIENCE, Postgres};
use sqlx::{Connection, SqliteConnection};
use tokio::task::JoinSet;

use crate::contract::LONG;

async fn opens_many_times_at_once(url: &str) {
    let opening =
        (0..4).map(|_| url.to_owned()).map(|url| async move { open(&url).await.unwrap() });
    let stores = opening.collect::<JoinSet<_>>().join_all().await;
    stores[0].put("key", None, Draft::new("data", LONG)).await.unwrap();
    for store in &stores {
        assert_eq!((store.id(), store.state_key()), (stores[0].id(), stores[0].state_key()));
        assert_eq!(store.get("key").await.unwrap().unwrap().data, "data");
    }
}

#[tokio::test]
async fn a_new_file_is_set_up_once_and_is_private() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    opens_many_times_at_once(&format!("sqlite://{}", path.display())).await;
    assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn postgres_is_set_up_once_recovers_and_is_refused_in_a_later_format() {
    let mut server = Postgres::start();
    opens_many_times_at_once(&server.url()).await;

    let store = open(&server.url()).await.unwrap();
    server.stop();
    let error = store.get("key").await.unwrap_err().to_string();
    assert!(error.starts_with("The store is unavailable: its database"), "{error}");
    server.resume();
    let recovered = async {
        while store.get("key").await.is_err() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, recovered).await.unwrap();
    assert_eq!(store.get("key").await.unwrap().unwrap().data, "data");

    store.put("expired", None, Draft::new("", Duration::ZERO)).await.unwrap();
    let _sweeping = open(&server.url()).await.unwrap();
    let swept = async {
        while server.query("SELECT key FROM rondo_records") != "key" {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, swept).await.unwrap();

    server.query("UPDATE rondo_store SET format = 99");
    assert!(open(&server.url()).await.unwrap_err().to_string().contains("it has format 99"));
}

#[tokio::test]
async fn what_cannot_be_opened_is_explained_with_no_password() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, text) = (folder.path().display(), folder.path().join("notes.txt"));
    fs::write(&text, "These are notes, and long enough for a header.").unwrap();
    for (url, cause) in [
        ("store.db".into(), "must be `sqlite:PATH`"),
        ("mysql://ann:secret@localhost".into(), "must be `sqlite:PATH`"),
        ("sqlite::memory:".into(), "needs the path of a file"),
        (format!("sqlite:{folder}/missing/store.db"), "missing/store.db: No such file"),
        (format!("sqlite:{}", text.display()), "not a database"),
        (format!("postgres://ann:secret@localhost/db?host={folder}"), "No such file"),
        ("postgres://ann:secret@localhost:port".into(), "port"),
    ] {
        let error = open(&url).await.unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("secret"), "{url}: {error}");
    }
}

#[tokio::test]
async fn a_server_on_sqlite_writes_its_last_events_before_it_ends() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}", folder.path().join("store.db").display());
    let store = open(&url).await.unwrap();
    let mut other = SqliteConnection::connect(&url).await.unwrap();
    store.publish("last").await.unwrap();
    let server = rondo_server::Server::new("brief", "1").store(store);
    server.serve_io(tokio::io::empty(), tokio::io::sink()).await.unwrap();
    let written = sqlx::query_scalar("SELECT data FROM rondo_records WHERE key LIKE 'event/%'");
    assert_eq!(written.fetch_optional(&mut other).await.unwrap(), Some(String::from("last")));
}
