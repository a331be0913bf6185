use std::fs;

use rondo_mcp::{
    Revision,
    client::{Client, Subscription},
    json,
    model::{Change, SubscriptionFilter},
};
use rondo_test_support::PATIENCE;

use super::{Folder, Served};

async fn subscribe(served: &Served, uris: &[String]) -> Subscription {
    let mut filter = SubscriptionFilter::lists();
    filter.resource_subscriptions = uris.into();
    served.client.subscribe(filter).await.unwrap()
}

async fn next(changes: &mut Subscription) -> Change {
    tokio::time::timeout(PATIENCE, changes.next()).await.unwrap().unwrap().unwrap()
}

async fn until(changes: &mut Subscription, wanted: Change) {
    while next(changes).await != wanted {}
}

#[tokio::test]
async fn changes_to_files_and_to_the_list_are_announced_in_both_eras() {
    for revision in [Revision::LATEST, Revision::V2025_06_18] {
        let folder = Folder::with(&[("notes/a b.txt", "old")]);
        let served = folder.serve_to(Client::builder().revision(revision), &[]).await;
        let [uri, later] = ["notes/a%20b.txt", "new/deep/later"].map(|name| folder.uri(name));
        let mut changes = subscribe(&served, &[uri.clone(), later.clone()]).await;
        folder.write("notes/a b.txt", "new");
        assert_eq!(next(&mut changes).await, Change::Resource(uri.clone()));
        folder.write("new/deep/one", "");
        until(&mut changes, Change::Resources).await;
        folder.write("new/deep/later", "");
        until(&mut changes, Change::Resource(later)).await;
        // As editors save.
        folder.write("notes/.draft", "newer");
        fs::rename(folder.at("notes/.draft"), folder.at("notes/a b.txt")).unwrap();
        until(&mut changes, Change::Resource(uri)).await;
    }
}

#[tokio::test]
async fn what_is_not_served_causes_no_notification() {
    let folder = Folder::with(&[(".gitignore", "*.log\nbuild/\n"), ("open", ""), ("a.log", "")]);
    let served = folder.serve(&[]).await;
    let uris = ["open", ".env", "a.log", "../outside"].map(|name| folder.uri(name));
    let mut changes = subscribe(&served, &uris).await;
    assert_eq!(changes.accepted().resource_subscriptions, uris[..1]);
    for name in [".env", "a.log", "b.log", "build/out", "../outside"] {
        folder.write(name, "secret");
    }
    folder.link("to-hidden", ".env");
    // Changes that are found together go out with that of the list first.
    folder.write("open", "changed");
    assert_eq!(next(&mut changes).await, Change::Resource(uris[0].clone()));
    folder.write(".gitignore", "");
    until(&mut changes, Change::Resources).await;
}

#[tokio::test]
async fn directories_are_watched_up_to_the_limit_and_subscribed_files_beyond_it() {
    let system = fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").unwrap_or_default();
    let limit = (system.trim().parse().unwrap_or(0) / 8).clamp(4096, 16_384);
    // With the folder itself, `z/last` is the last to get a watch.
    let folder = Folder::with(&[("z/last/past/old", "")]);
    (3..limit).for_each(|n| fs::create_dir(folder.at(&n.to_string())).unwrap());
    let served = folder.serve(&[]).await;
    let uri = folder.uri("z/last/past/new");
    let mut changes = subscribe(&served, std::slice::from_ref(&uri)).await;
    folder.write("z/last/past/new", "found by polling");
    // A change to the list would have come first.
    assert_eq!(next(&mut changes).await, Change::Resource(uri));
    folder.write("z/last/new", "watched");
    until(&mut changes, Change::Resources).await;
    assert_eq!(served.text("read_text_file", json!({ "path": "z/last/new" })).await, "watched");
}
