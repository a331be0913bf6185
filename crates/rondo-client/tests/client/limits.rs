//! Fixed limits, at and past each. The others are with the behaviour that they bound.

use std::sync::Arc;

use ::http::{HeaderMap, Method};
use rondo_client::{
    Answer, Authorizer, BoxFuture, Client, Endpoint, Error, QuestionKind, Refusal, Result,
    config::Config,
};
use rondo_wire::model::{Change, SubscriptionFilter};
use serde_json::{Value, json, value::to_raw_value};
use tokio::sync::Semaphore;

use crate::{
    mock::{Mock, Reply},
    peer::{Peer, spawn, text},
    questions::{asking, form},
};

#[tokio::test(start_paused = true)]
async fn the_questions_in_a_round() {
    let builder = Client::builder()
        .on_question([QuestionKind::Form], async |_| Ok(Answer::accept(json!({ "ok": true }))));
    let (mut peer, client) = Peer::modern(builder).await;
    let round = |count| asking((0..count).map(|n: u32| (n.to_string(), form())).collect());
    let call = spawn(client.call("t", ()));
    peer.serve("tools/call", round(256)).await;
    let retry = peer.serve("tools/call", round(257)).await;
    assert_eq!(retry["params"]["inputResponses"].as_object().unwrap().len(), 256);
    assert!(call.await.unwrap().unwrap_err().to_string().contains("over 256 questions"));
}

#[tokio::test(start_paused = true)]
async fn the_direct_requests_at_once() {
    let gate = Arc::new(Semaphore::new(0));
    let opened = gate.clone();
    let builder = Client::builder().on_request(move |_| {
        let gate = gate.clone();
        async move {
            gate.acquire().await.ok();
            Ok(to_raw_value(&json!({})).unwrap())
        }
    });
    let (mut peer, client) = Peer::legacy(builder).await;
    for id in 0..=1024 {
        peer.send(json!({ "id": id, "method": "x/y" })).await;
    }
    peer.sync(&client).await;
    opened.close();
    for _ in 0..1024 {
        assert_ne!(peer.next().await.unwrap()["id"], 1024);
    }
    peer.sync(&client).await;
}

#[tokio::test(start_paused = true)]
async fn the_unread_changes_of_a_subscription() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    let mut filter = SubscriptionFilter::default();
    filter.resource_subscriptions.push("a:".into());
    let acknowledge = async {
        let id = peer.expect("subscriptions/listen").await["id"].take();
        let meta = json!({ "io.modelcontextprotocol/subscriptionId": id });
        let agreed = json!({ "_meta": meta, "notifications": { "resourceSubscriptions": ["a:"] } });
        peer.notify("notifications/subscriptions/acknowledged", agreed).await;
        meta
    };
    let (changes, meta) = tokio::join!(client.subscribe(filter), acknowledge);
    let mut changes = changes.unwrap();
    for (sent, first, kept) in [(10_000, "a:0", 10_000), (10_001, "a:", 2)] {
        for n in 0..sent {
            let params = json!({ "_meta": meta, "uri": format!("a:{n}") });
            peer.notify("notifications/resources/updated", params).await;
        }
        peer.sync(&client).await;
        assert_eq!(changes.next().await, Some(Ok(Change::Resource(first.into()))));
        let mut last = None;
        for _ in 1..kept {
            last = changes.next().await;
        }
        assert_eq!(last, Some(Ok(Change::Resource(format!("a:{}", sent - 1)))));
    }
}

#[tokio::test]
async fn the_redirects_of_a_request() {
    let mock = Mock::start(|seen| match seen.path["/mcp/".len()..].parse::<u8>().unwrap() {
        0 => seen.modern(),
        left => Reply::new(307, "").header("location", &(left - 1).to_string()),
    })
    .await;
    Client::connect(format!("{}/5", mock.url)).await.unwrap();
    let error = Client::connect(format!("{}/6", mock.url)).await.unwrap_err();
    assert!(error.to_string().contains("redirects"), "{error}");
}

#[tokio::test]
async fn the_retries_with_new_credentials() {
    struct Insisting;
    impl Authorizer for Insisting {
        fn authorize(&self, _: &Method, _: &str, _: &mut HeaderMap) -> BoxFuture<'_, Result<()>> {
            Box::pin(async { Ok(()) })
        }
        fn refused(&self, _: Refusal<'_>) -> BoxFuture<'_, Result<bool>> {
            Box::pin(async { Ok(true) })
        }
        fn identity(&self) -> u64 {
            0
        }
    }
    let mock = Mock::start(|seen| match seen.what() {
        "tools/call" => Reply::new(401, ""),
        _ => seen.modern(),
    })
    .await;
    let endpoint = Endpoint::new(&mock.url).authorizer(Arc::new(Insisting));
    let outcome = Client::connect(endpoint).await.unwrap().call("t", ()).await;
    assert!(matches!(outcome, Err(Error::Unauthorized(_))), "{outcome:?}");
    assert_eq!(mock.seen("tools/call").len(), 1 + 5);
}

#[tokio::test]
async fn the_failed_attempts_to_resume() {
    for (failures, is_done) in [(2, true), (3, false)] {
        let state = std::sync::Mutex::new((Value::Null, 0));
        let mock = Mock::start(move |seen| {
            let (id, failed) = &mut *state.lock().unwrap();
            match (seen.what(), seen.header("last-event-id")) {
                ("tools/call", _) => {
                    *id = seen.body["id"].clone();
                    Reply::events("id: 1\ndata:\n\n")
                }
                ("GET", Some(_)) if *failed < failures => {
                    *failed += 1;
                    Reply::new(503, "")
                }
                ("GET", Some(_)) => {
                    let answer = json!({ "jsonrpc": "2.0", "id": id, "result": text("done") });
                    Reply::events(&format!("data: {answer}\n\n"))
                }
                _ => seen.legacy(),
            }
        })
        .await;
        let outcome = Client::connect(&*mock.url).await.unwrap().call("t", ()).await;
        assert_eq!(outcome.is_ok(), is_done, "{outcome:?}");
    }
}

#[test]
fn the_size_of_a_file_of_servers() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((128 << 20) + 1).unwrap();
    let error = Config::read(file.path()).err().unwrap().to_string();
    assert!(error.contains("larger than the limit of 134217728 bytes"), "{error}");
}
