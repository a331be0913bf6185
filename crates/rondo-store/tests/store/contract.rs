//! What every store must do.

use std::time::Duration;

use rondo_server::store::{Draft, MemoryStore, Record, Store};
use rondo_test_support::{PATIENCE, Postgres};
use tokio::task::JoinSet;

pub(crate) const LONG: Duration = Duration::from_secs(3600);

#[tokio::test(flavor = "multi_thread")]
async fn memory_keeps_the_contract() {
    check(MemoryStore::new()).await;
}

#[tokio::test]
async fn sqlite_keeps_the_contract() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}", folder.path().join("a ? b.db").display());
    check(rondo_store::open(&url).await.unwrap()).await;
}

#[tokio::test]
async fn postgres_keeps_the_contract() {
    let server = Postgres::start();
    check(rondo_store::open(&server.url()).await.unwrap()).await;
}

async fn check(store: impl Store + Clone) {
    a_write_needs_the_present_version(&store).await;
    one_of_many_writers_wins(&store).await;
    an_expired_record_is_gone_and_its_writer_fenced(&store).await;
    records_are_due_once_their_lease_has_run_out(&store).await;
    groups_are_counted(&store).await;
}

fn draft(lifetime: Duration, lease: Option<Duration>, group: Option<&str>) -> Draft<'_> {
    let mut draft = Draft::new("data", lifetime);
    (draft.lease, draft.group) = (lease, group);
    draft
}

async fn create(store: &impl Store, key: &str, draft: Draft<'_>) -> u64 {
    store.put(key, None, draft).await.unwrap().unwrap()
}

async fn a_write_needs_the_present_version(store: &impl Store) {
    let (key, data) = ("it's; -- ü", "'\"\\ \u{1f600}\r\n".repeat(100_000));
    assert_eq!(store.put(key, Some(1), Draft::new("", LONG)).await.unwrap(), None);
    let first = create(store, key, Draft::new("", LONG)).await;
    assert_eq!(store.put(key, None, Draft::new("again", LONG)).await.unwrap(), None);
    let version = store.put(key, Some(first), Draft::new(&data, LONG)).await.unwrap().unwrap();
    assert_eq!(store.put(key, Some(first), Draft::new("stale", LONG)).await.unwrap(), None);
    assert!(!store.renew(key, first, LONG).await.unwrap());
    store.remove(key, Some(first)).await.unwrap();
    assert!(store.get(key).await.unwrap() == Some(Record { data, version, leased: false }));

    store.remove(key, Some(version)).await.unwrap();
    assert_eq!(store.get(key).await.unwrap(), None);
    assert!(![first, version].contains(&create(store, key, Draft::new("", LONG)).await));
    store.remove(key, None).await.unwrap();
    assert_eq!(store.get(key).await.unwrap(), None);
}

async fn one_of_many_writers_wins(store: &(impl Store + Clone)) {
    let mut expected = None;
    for _ in 0..2 {
        let write = |store: Box<dyn Store>| async move {
            store.put("contested", expected, Draft::new("", LONG)).await.unwrap()
        };
        let writes: JoinSet<_> = (0..32).map(|_| write(Box::new(store.clone()))).collect();
        let winners: Vec<_> = writes.join_all().await.into_iter().flatten().collect();
        assert_eq!(winners.len(), 1);
        expected = Some(winners[0]);
    }
}

async fn an_expired_record_is_gone_and_its_writer_fenced(store: &impl Store) {
    let brief = draft(Duration::from_millis(20), Some(Duration::ZERO), Some("brief"));
    let version = create(store, "brief", brief).await;
    let gone = async {
        while store.get("brief").await.unwrap().is_some() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, gone).await.unwrap();
    assert_eq!(store.count("brief", 10).await.unwrap(), 0);
    assert_eq!(store.due("brief", 10).await.unwrap(), [""; 0]);
    assert!(!store.renew("brief", version, LONG).await.unwrap());
    assert_eq!(store.put("brief", Some(version), brief).await.unwrap(), None);
    create(store, "brief", Draft::new("", LONG)).await;
    assert_eq!(store.put("brief", Some(version), brief).await.unwrap(), None);
}

async fn records_are_due_once_their_lease_has_run_out(store: &impl Store) {
    let leased = |lease| draft(LONG, Some(lease), None);
    create(store, "job_/none", Draft::new("", LONG)).await;
    create(store, "jobs/other", leased(Duration::ZERO)).await;
    let held = create(store, "job_/held", leased(LONG)).await;
    let late = create(store, "job_/late", leased(Duration::ZERO)).await;
    assert!(store.get("job_/held").await.unwrap().unwrap().leased);
    assert!(!store.get("job_/late").await.unwrap().unwrap().leased);
    assert_eq!(store.due("job_/", 10).await.unwrap(), ["job_/late"]);

    tokio::time::sleep(Duration::from_millis(5)).await;
    assert!(store.renew("job_/held", held, Duration::ZERO).await.unwrap());
    assert_eq!(store.due("job_/", 10).await.unwrap(), ["job_/late", "job_/held"]);
    assert_eq!(store.due("job_/", 1).await.unwrap(), ["job_/late"]);

    assert!(store.renew("job_/late", late, LONG).await.unwrap());
    store.put("job_/held", Some(held), Draft::new("", LONG)).await.unwrap().unwrap();
    assert_eq!(store.due("job_/", 10).await.unwrap(), [""; 0]);
}

async fn groups_are_counted(store: &impl Store) {
    let member = draft(LONG, None, Some("ann"));
    let first = create(store, "ann/1", member).await;
    create(store, "ann/2", member).await;
    create(store, "ann/3", member).await;
    create(store, "bob/1", draft(LONG, None, Some("bob"))).await;
    assert_eq!(store.count("ann", usize::MAX).await.unwrap(), 3);
    assert_eq!(store.count("ann", 2).await.unwrap(), 2);
    store.put("ann/1", Some(first), Draft::new("", LONG)).await.unwrap().unwrap();
    store.remove("ann/2", None).await.unwrap();
    assert_eq!(store.count("ann", 10).await.unwrap(), 1);
}
