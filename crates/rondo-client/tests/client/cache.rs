//! What is reused, and for how long.

use std::time::Duration;

use rondo_client::Client;
use serde_json::{Value, json};

use crate::peer::{Peer, spawn};

fn contents(ttl: impl Into<Value>) -> Value {
    json!({ "contents": [], "ttlMs": ttl.into(), "cacheScope": "private" })
}

/// Reads `uri`, which must go to the server.
async fn fetch(peer: &mut Peer, client: &Client, uri: &str, result: Value) {
    tokio::join!(client.read(uri), peer.serve("resources/read", result)).0.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_result_is_reused_for_its_own_parameters_until_it_expires() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    fetch(&mut peer, &client, "a:", contents(1000)).await;
    tokio::time::advance(Duration::from_millis(999)).await;
    client.read("a:").await.unwrap();
    fetch(&mut peer, &client, "b:", contents(1000)).await;
    tokio::time::advance(Duration::from_millis(1)).await;
    fetch(&mut peer, &client, "a:", contents(1000)).await;
    let fresh = client.read("a:").fresh();
    tokio::join!(fresh, peer.serve("resources/read", contents(0))).0.unwrap();
    for ttl in [json!(-5), json!("soon"), json!(null), json!(1e300)] {
        fetch(&mut peer, &client, "a:", contents(ttl)).await;
    }
    client.read("a:").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_notification_makes_a_result_stale_even_on_its_way() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    let prompts = json!({ "prompts": [], "ttlMs": 9000 });
    tokio::join!(client.prompts(), peer.serve("prompts/list", prompts.clone())).0.unwrap();
    let reading = spawn(client.read("a:"));
    let request = peer.expect("resources/read").await;
    peer.notify("notifications/resources/updated", json!({ "uri": "a:" })).await;
    peer.reply(&request, contents(9000)).await;
    reading.await.unwrap().unwrap();
    fetch(&mut peer, &client, "a:", contents(9000)).await;

    client.prompts().await.unwrap();
    peer.notify("notifications/prompts/list_changed", json!({})).await;
    peer.sync(&client).await;
    client.read("a:").await.unwrap();
    tokio::join!(client.prompts(), peer.serve("prompts/list", prompts)).0.unwrap();
}

#[tokio::test(start_paused = true)]
async fn nothing_is_kept_from_a_later_round_or_with_the_cache_off() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    let reading = spawn(client.read("a:"));
    let round = json!({ "resultType": "input_required", "requestState": "s" });
    peer.serve("resources/read", round).await;
    peer.serve("resources/read", contents(9000)).await;
    reading.await.unwrap().unwrap();
    fetch(&mut peer, &client, "a:", contents(0)).await;

    let (mut peer, client) = Peer::modern(Client::builder().cache(false)).await;
    for _ in 0..2 {
        fetch(&mut peer, &client, "a:", contents(9000)).await;
    }
}
