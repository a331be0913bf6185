//! Limits on sizes and counts, at and past each.

use std::{
    assert_matches,
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use ::http::{HeaderMap, Method};
use rondo_client::{
    Answer, Authorizer, BoxFuture, Client, Endpoint, Error, QuestionKind, Refusal, Result,
    config::Config,
};
use rondo_wire::model::{Change, SubscriptionFilter};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};
use tokio::sync::Semaphore;

use crate::{
    clock::{self, MOMENT},
    mock::{Mock, Reply},
    peer::{Peer, spawn, text},
    questions::{asking, form},
};

const MIB: usize = 1 << 20;

/// The JSON of an object, filled up with a string to exactly `size` bytes.
pub(crate) fn padded(object: Value, size: usize) -> String {
    let start = object.to_string().strip_suffix('}').unwrap().to_owned() + r#","padding":""#;
    format!("{start}{}\"}}", "x".repeat(size - start.len() - 2))
}

/// Answers the next request with a result of exactly `size` bytes.
async fn serve_padded(peer: &mut Peer, method: &str, result: Value, size: usize) {
    let id = peer.expect(method).await["id"].take();
    peer.write(&format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{}}}"#, padded(result, size)))
        .await;
}

#[tokio::test(start_paused = true)]
async fn the_size_of_a_line() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    for (size, fits) in [(64 * MIB + 1, false), (64 * MIB, true)] {
        let call = spawn(client.request("x", ()));
        let id = peer.expect("x").await["id"].take();
        peer.write(&padded(json!({ "jsonrpc": "2.0", "id": id, "result": {} }), size)).await;
        let refusal = call.await.unwrap().err().map(|error| error.to_string());
        assert_eq!(refusal.map(|it| it.contains("limit of 67108864")), (!fits).then_some(true));
    }
}

#[tokio::test]
async fn the_size_of_a_body_or_an_event() {
    let mock = Mock::start(|seen| {
        let Some(size) = seen.body["params"]["size"].as_u64() else { return seen.modern() };
        let answer = padded(seen.answer(json!({})).parse().unwrap(), size as usize);
        match seen.what() {
            "body" => Reply::new(200, &answer),
            _ => Reply::events(&format!("data: {answer}\n\n")),
        }
    })
    .await;
    let client = Client::builder().max_message_size(4000).connect(&*mock.url).await.unwrap();
    for method in ["body", "event"] {
        let error = client.request(method, json!({ "size": 4001 })).await.unwrap_err();
        assert!(error.to_string().contains("limit of 4000"), "{error}");
        client.request(method, json!({ "size": 4000 })).await.unwrap();
    }
}

#[tokio::test]
async fn the_messages_in_a_batch() {
    let mock = Mock::start(|seen| {
        let Ok(count) = seen.what().parse::<usize>() else { return seen.legacy() };
        let others = r#"{"jsonrpc":"2.0","method":"x"},"#.repeat(count - 1);
        Reply::new(200, &format!("[{others}{}]", seen.answer(json!({}))))
    })
    .await;
    let client = Client::connect(&*mock.url).await.unwrap();
    client.request("10000", ()).await.unwrap();
    assert_matches!(client.request("10001", ()).await, Err(Error::Protocol(_)));
}

#[tokio::test(start_paused = true)]
async fn the_rounds_of_a_call() {
    let builder =
        Client::builder().on_question([QuestionKind::Form], async |_| Ok(Answer::cancel()));
    let (mut peer, client) = Peer::modern(builder).await;
    let round = asking(json!({ "q": form() }));
    for (last, is_done) in [(text("done"), true), (round.clone(), false)] {
        let call = spawn(client.call("t", ()));
        for _ in 0..100 {
            peer.serve("tools/call", round.clone()).await;
        }
        peer.serve("tools/call", last).await;
        assert_eq!(call.await.unwrap().is_ok(), is_done);
    }
}

#[tokio::test(start_paused = true)]
async fn the_pages_of_a_list() {
    for (last, is_done) in [(json!(null), true), (json!("more"), false)] {
        let (mut peer, client) = Peer::modern(Client::builder().cache(false)).await;
        let listing = spawn(async move { client.prompts().await });
        for page in 1..10_000 {
            peer.serve("prompts/list", json!({ "nextCursor": page.to_string() })).await;
        }
        peer.serve("prompts/list", json!({ "nextCursor": last })).await;
        let refusal = listing.await.unwrap().err().map(|error| error.to_string());
        assert_eq!(refusal.map(|it| it.contains("10000 pages")), (!is_done).then_some(true));
    }
}

#[tokio::test(start_paused = true)]
async fn the_bytes_of_a_list() {
    let (mut peer, client) = Peer::modern(Client::builder().cache(false)).await;
    let listing = spawn(async move { client.prompts().await });
    for page in 0..32 {
        let page = json!({ "nextCursor": page.to_string() });
        serve_padded(&mut peer, "prompts/list", page, 8 * MIB).await;
    }
    // At the limit it still goes on, and the smallest last page is too much.
    peer.serve("prompts/list", json!({})).await;
    assert!(listing.await.unwrap().unwrap_err().to_string().contains("268435456 bytes"));
}

#[tokio::test(start_paused = true)]
async fn the_entries_and_bytes_of_the_cache() {
    let key = r#"{"uri":"a:0000"}"#.len();
    for (count, size) in [(4096, 100), (8, 8 * MIB - key)] {
        let (mut peer, target) = Peer::new();
        let discovering = peer.serve("server/discover", crate::peer::discovery());
        let client = tokio::join!(Client::connect(target), discovering).0.unwrap();
        let read = |n: usize| client.read(&format!("a:{n:04}")).raw();
        let mut fetch = async |n, size| {
            tokio::time::advance(MOMENT).await;
            let result = json!({ "ttlMs": 900_000 });
            tokio::join!(read(n), serve_padded(&mut peer, "resources/read", result, size))
                .0
                .unwrap();
        };
        for n in 0..count {
            fetch(n, size).await;
        }
        // Nobody answers here, so only the cache can.
        read(0).await.unwrap();
        fetch(count, 100).await;
        read(count / 2 + 1).await.unwrap();
        fetch(count / 2 - 1, 100).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_input_that_a_server_has_not_read() {
    let (_peer, client) = Peer::modern(Client::builder()).await;
    let params = RawValue::from_string(padded(json!({ "a": 1 }), MIB - 100)).unwrap();
    // The last of these finds just under 64 MiB waiting.
    for _ in 0..=64 {
        client.notify("x", &params).await.unwrap();
    }
    let error = client.call("t", ()).await.unwrap_err();
    assert!(!error.may_have_run() && error.to_string().contains("does not read"), "{error}");
}

#[tokio::test]
async fn the_idle_connections() {
    let _clock = clock::stop();
    let held = Arc::new(Mutex::new(Vec::new()));
    let holding = held.clone();
    let mock = Mock::start(move |seen| {
        if seen.what() != "x" {
            return seen.modern();
        }
        let (reply, feed) = Reply::held();
        feed.send(seen.answer(json!({}))).unwrap();
        holding.lock().unwrap().push(feed);
        reply
    })
    .await;
    let client = Client::connect(&*mock.url).await.unwrap();
    let idle = Duration::from_secs(4);
    for (pause, calls, connections) in
        [(MOMENT, 257, 257), (MOMENT, 257, 258), (idle - MOMENT, 256, 258), (idle, 1, 259)]
    {
        clock::pass(pause).await;
        let calls: Vec<_> = (0..calls).map(|_| spawn(client.request("x", ()))).collect();
        clock::wait_for(|| held.lock().unwrap().len() == calls.len()).await;
        held.lock().unwrap().clear();
        for call in calls {
            call.await.unwrap().unwrap();
        }
        let used: HashSet<_> = mock.seen("x").iter().map(|seen| seen.connection).collect();
        assert_eq!(used.len(), connections);
    }
}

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
        // A repeat takes no room.
        for n in (0..sent).chain([sent - 1]) {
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
    assert_matches!(outcome, Err(Error::Unauthorized(_)));
    assert_eq!(mock.seen("tools/call").len(), 1 + 5);
}

#[tokio::test]
async fn the_failed_attempts_to_resume() {
    for (failures, is_done) in [(2, true), (3, false)] {
        let state = Mutex::new((Value::Null, 0));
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
    let servers = r#"{"mcpServers":{"a":{"command":"a"}}}//"#;
    std::fs::write(&file, servers.to_owned() + &" ".repeat(128 * MIB - servers.len())).unwrap();
    Config::read(file.path()).unwrap().target("a").unwrap();
    file.as_file().set_len((128 << 20) + 1).unwrap();
    let error = Config::read(file.path()).err().unwrap().to_string();
    assert!(error.contains("larger than the limit of 134217728 bytes"), "{error}");
}
