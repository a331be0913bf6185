//! Streams of changes, in both eras.

use std::sync::{Arc, Mutex};

use rondo_client::Client;
use rondo_wire::model::{Change, SubscriptionFilter};
use serde_json::{Value, json};

use crate::{
    mock::{Mock, Reply, until},
    peer::{Peer, spawn},
};

const ID: &str = "io.modelcontextprotocol/subscriptionId";

fn filter(uri: &str) -> SubscriptionFilter {
    let mut filter = SubscriptionFilter::lists();
    filter.resource_subscriptions.push(uri.into());
    filter
}

pub(crate) async fn acknowledge(peer: &mut Peer) -> Value {
    let listen = peer.expect("subscriptions/listen").await;
    let agreed =
        json!({ "_meta": { ID: listen["id"] }, "notifications": { "toolsListChanged": true } });
    peer.notify("notifications/subscriptions/acknowledged", agreed).await;
    listen
}

#[tokio::test(start_paused = true)]
async fn a_subscription_merges_repeats_listens_again_and_is_cancelled_on_drop() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    let (changes, listen) = tokio::join!(client.subscribe(filter("a:")), acknowledge(&mut peer));
    let mut changes = changes.unwrap();
    assert_eq!(changes.accepted().changes().collect::<Vec<_>>(), [Change::Tools]);
    peer.notify("notifications/prompts/list_changed", json!({ "_meta": { ID: 999 } })).await;
    for _ in 0..100 {
        let params = json!({ "_meta": { ID: listen["id"] } });
        peer.notify("notifications/tools/list_changed", params).await;
    }
    peer.sync(&client).await;
    assert_eq!(changes.next().await, Some(Ok(Change::Tools)));
    tokio::time::timeout(std::time::Duration::from_secs(3600), changes.next()).await.unwrap_err();

    peer.reply(&listen, json!({})).await;
    let listen = acknowledge(&mut peer).await;
    assert_eq!(changes.next().await, Some(Ok(Change::Tools)));
    drop(changes);
    assert_eq!(peer.expect("notifications/cancelled").await["params"]["requestId"], listen["id"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_subscription_is_an_error() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    let refusing = peer.refuse("subscriptions/listen", json!({ "code": -32601, "message": "no" }));
    assert!(tokio::join!(client.subscribe(filter("a:")), refusing).0.is_err());
}

#[tokio::test(start_paused = true)]
async fn an_old_server_keeps_a_resource_until_its_last_subscription_ends() {
    let (mut peer, client) = Peer::legacy(Client::builder()).await;
    let mut both = Vec::new();
    for _ in 0..2 {
        let subscribing = client.subscribe(filter("a:/x"));
        both.push(
            tokio::join!(subscribing, peer.serve("resources/subscribe", json!({}))).0.unwrap(),
        );
    }
    assert!(!both[0].accepted().prompts_list_changed);
    for uri in ["a:/xy", "a:/x/part"] {
        peer.notify("notifications/resources/updated", json!({ "uri": uri })).await;
    }
    peer.notify("notifications/tools/list_changed", json!({})).await;
    for changes in &mut both {
        assert_eq!(changes.next().await, Some(Ok(Change::Resource("a:/x/part".into()))));
        assert_eq!(changes.next().await, Some(Ok(Change::Tools)));
    }
    both.pop();
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    peer.sync(&client).await;
    both.pop();
    assert_eq!(peer.expect("resources/unsubscribe").await["params"]["uri"], "a:/x");
}

#[tokio::test(start_paused = true)]
async fn a_subscription_ends_quietly_with_the_client_and_loudly_with_the_server() {
    for closes in [true, false] {
        let (peer, client) = Peer::legacy(Client::builder()).await;
        let mut changes = client.subscribe(SubscriptionFilter::lists()).await.unwrap();
        let next = spawn(async move { (changes.next().await, changes.next().await) });
        if closes {
            client.close().await
        } else {
            drop(peer)
        }
        let (first, second) = next.await.unwrap();
        assert_eq!((first.map(|item| item.is_err()), second), ((!closes).then_some(true), None));
    }
}

#[tokio::test]
async fn a_subscription_survives_the_loss_of_an_old_session() {
    let feeds = Arc::new(Mutex::new((Vec::new(), false)));
    let state = feeds.clone();
    let mock = Mock::start(move |seen| {
        let (feeds, is_lost) = &mut *state.lock().unwrap();
        match seen.what() {
            "GET" if std::mem::take(is_lost) => Reply::new(404, ""),
            "GET" => {
                let (reply, feed) = Reply::stream();
                feeds.push(feed);
                reply
            }
            "resources/subscribe" => seen.ok(json!({})),
            _ => seen.legacy(),
        }
    })
    .await;
    let client = Client::connect(&*mock.url).await.unwrap();
    let mut changes = client.subscribe(filter("a:")).await.unwrap();
    until(|| !feeds.lock().unwrap().0.is_empty()).await;
    *feeds.lock().unwrap() = (Vec::new(), true);
    assert_eq!(changes.next().await, Some(Ok(Change::Tools)));
    assert_eq!(changes.next().await, Some(Ok(Change::Resource("a:".into()))));
    assert_eq!((mock.seen("initialize").len(), mock.seen("resources/subscribe").len()), (2, 2));
}

#[tokio::test]
async fn a_subscription_outlasts_a_restart_behind_a_proxy() {
    let attempts = Mutex::new(0..);
    let mock = Mock::start(move |seen| {
        if seen.what() != "subscriptions/listen" {
            return seen.modern();
        }
        let method = "notifications/subscriptions/acknowledged";
        let params = json!({ "_meta": { ID: seen.body["id"] }, "notifications": filter("a:") });
        let agreed = json!({ "jsonrpc": "2.0", "method": method, "params": params });
        match attempts.lock().unwrap().next() {
            Some(1) => Reply::new(502, "Bad Gateway"),
            Some(2) => Reply::hang_up(),
            _ => Reply::events(&format!("data: {agreed}\n\n")),
        }
    })
    .await;
    let client = Client::connect(&*mock.url).await.unwrap();
    let mut changes = client.subscribe(filter("a:")).await.unwrap();
    assert_eq!(changes.next().await, Some(Ok(Change::Tools)));
    assert!(mock.seen("subscriptions/listen").len() >= 4);
}
