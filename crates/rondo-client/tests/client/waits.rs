//! Limits on time, at and past each.

use std::{assert_matches, time::Duration};

use rondo_client::{Client, Error};
use rondo_wire::{Revision, model::SubscriptionFilter};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    clock::MOMENT,
    peer::{Peer, discovery, spawn, text},
    subscriptions::acknowledge,
};

#[tokio::test(start_paused = true)]
async fn the_wait_for_an_answer_while_connecting() {
    let limit = Duration::from_secs(60);
    let (mut peer, target) = Peer::new();
    let connecting = spawn(Client::connect(target));
    let probe = peer.expect("server/discover").await;
    sleep(limit - MOMENT).await;
    peer.reply(&probe, discovery()).await;
    peer.refuse("initialize", json!({ "code": -32601, "message": "no" })).await;
    peer.serve("server/discover", discovery()).await;
    connecting.await.unwrap().unwrap();

    let ((_peer, target), start) = (Peer::new(), Instant::now());
    assert_eq!(Client::connect(target).await.unwrap_err(), Error::Timeout(limit));
    assert_eq!(start.elapsed().as_secs(), 1 + 60, "`initialize` goes out a second after the probe");
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_a_connection() {
    // It never accepts, so the TLS handshake gets no answer.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, start) = (format!("https://{}/mcp", silent.local_addr().unwrap()), Instant::now());
    let error = Client::builder().revision(Revision::LATEST).connect(url).await.unwrap_err();
    assert_matches!(&error, Error::Unreachable(why) if why.contains("within 30s"));
    assert_eq!(start.elapsed().as_secs(), 30);
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_a_round() {
    let limit = Duration::from_secs(600);
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    for (wait, error) in [(limit - MOMENT, None), (limit + MOMENT, Some(Error::Timeout(limit)))] {
        let call = spawn(client.call("t", ()));
        let request = peer.expect("tools/call").await;
        sleep(wait).await;
        peer.reply(&request, text("done")).await;
        assert_eq!(call.await.unwrap().err(), error);
    }
    peer.expect("notifications/cancelled").await;
}

#[tokio::test(start_paused = true)]
async fn the_waits_between_attempts_to_reconnect() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    let (_changes, mut listen) =
        tokio::join!(client.subscribe(SubscriptionFilter::lists()), acknowledge(&mut peer));
    let mut tenths = Vec::new();
    // A stream that has lasted starts them afresh.
    for lasts in [0; 10].into_iter().chain([6]) {
        sleep(Duration::from_secs(lasts)).await;
        let ended = Instant::now();
        peer.reply(&listen, json!({})).await;
        listen = acknowledge(&mut peer).await;
        tenths.push(ended.elapsed().as_millis() / 100);
    }
    assert_eq!(tenths, [1, 2, 4, 8, 16, 32, 64, 128, 150, 150, 1]);
}
