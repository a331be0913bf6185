//! Finding out what a server speaks.

use std::time::Duration;

use rondo_client::Client;
use rondo_wire::Revision;
use serde_json::json;
use tokio::time::Instant;

use crate::peer::{Peer, discovery, initialized, spawn};

#[tokio::test(start_paused = true)]
async fn any_old_answer_to_the_probe_leads_to_initialize() {
    let error = |code| json!({ "id": 1, "error": { "code": code, "message": "no" } });
    let idless = json!({ "id": null, "error": { "code": -32600, "message": "no" } });
    let empty = json!({ "id": 1, "result": {} });
    for answer in [error(-32601), error(-32602), error(-32000), error(0), idless, empty] {
        let ((mut peer, target), start) = (Peer::new(), Instant::now());
        let connecting = spawn(Client::connect(target));
        peer.expect("server/discover").await;
        peer.send(answer).await;
        peer.serve("initialize", initialized("2025-03-26")).await;
        let client = connecting.await.unwrap().unwrap();
        assert_eq!(client.server().revision, Revision::V2025_03_26);
        assert_eq!(client.server().name(), "old");
        assert_eq!(start.elapsed(), Duration::ZERO);
    }
}

#[tokio::test(start_paused = true)]
async fn silence_leads_to_initialize_after_a_second() {
    let ((mut peer, target), start) = (Peer::new(), Instant::now());
    let connecting = spawn(Client::connect(target));
    peer.expect("server/discover").await;
    peer.serve("initialize", initialized("2024-11-05")).await;
    peer.expect("notifications/initialized").await;
    assert_eq!(connecting.await.unwrap().unwrap().server().revision, Revision::V2024_11_05);
    assert_eq!(start.elapsed().as_secs(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_new_server_that_is_only_slow_stays_new() {
    for probe_first in [true, false] {
        let (mut peer, target) = Peer::new();
        let connecting = spawn(Client::connect(target));
        let probe = peer.expect("server/discover").await;
        let initialize = peer.expect("initialize").await;
        let mut answers = [(probe, discovery()), (initialize, initialized("2025-11-25"))];
        answers.rotate_left(usize::from(!probe_first));
        for (request, result) in answers {
            peer.reply(&request, result).await;
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        peer.serve("server/discover", discovery()).await;
        assert_eq!(connecting.await.unwrap().unwrap().server().revision, Revision::LATEST);
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_server_with_no_revision_in_common_is_not_sent_initialize() {
    let (mut peer, target) = Peer::new();
    let connecting = spawn(Client::connect(target));
    let data = json!({ "supported": ["2030-01-01"] });
    peer.refuse("server/discover", json!({ "code": -32022, "message": "no", "data": data })).await;
    assert!(connecting.await.unwrap().unwrap_err().to_string().contains("2030-01-01"));
    assert_eq!(peer.next().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_forced_revision_is_spoken_or_fails() {
    for (answer, agrees) in [("2025-06-18", true), ("2025-03-26", false)] {
        let (mut peer, target) = Peer::new();
        let connecting = spawn(Client::builder().revision(Revision::V2025_06_18).connect(target));
        let request = peer.serve("initialize", initialized(answer)).await;
        assert_eq!(request["params"]["protocolVersion"], "2025-06-18");
        assert_eq!(connecting.await.unwrap().is_ok(), agrees);
    }
    let (mut peer, target) = Peer::new();
    let connecting = spawn(Client::builder().revision(Revision::LATEST).connect(target));
    peer.refuse("server/discover", json!({ "code": -32601, "message": "no" })).await;
    assert!(connecting.await.unwrap().unwrap_err().to_string().contains("does not speak"));
}
