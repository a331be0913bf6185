//! Streams of events: reading, cancelling, resuming, and the transport of 2024-11-05.

use std::{
    assert_matches,
    collections::HashSet,
    sync::{Arc, Mutex, OnceLock},
};

use rondo_client::{Client, Error};
use rondo_wire::Revision;
use serde_json::{json, value::to_raw_value};

use crate::{
    mock::{Feed, Mock, Reply, Seen, until},
    peer::{initialized, spawn, text},
};

#[tokio::test]
async fn events_may_be_spelled_in_any_way_and_split_anywhere() {
    for end in ["\n", "\r", "\r\n"] {
        let mock = Mock::start(move |seen| {
            if seen.what() != "tools/call" {
                return seen.modern();
            }
            let answer = seen.answer(text("done")).replace(',', ",\ndata:");
            let events = format!(": hi\n\ndata:\n\nevent: other\ndata: x\n\ndata: {answer}\n\n");
            let (reply, feed) = Reply::stream();
            events.replace('\n', end).chars().for_each(|c| feed.send(c.into()).unwrap());
            reply
        })
        .await;
        let client = Client::connect(&*mock.url).await.unwrap();
        assert_eq!(client.call("t", ()).await.unwrap().text(), "done");
    }
}

/// A server that never finishes a call. It gives the stream of the first one.
async fn stalling(era: fn(&Seen) -> Reply) -> (Mock, Arc<OnceLock<Feed>>) {
    let held = Arc::new(OnceLock::new());
    let slot = held.clone();
    let mock = Mock::start(move |seen| {
        if seen.what() != "tools/call" {
            return era(seen);
        }
        let (reply, feed) = Reply::stream();
        slot.set(feed).unwrap();
        reply
    });
    (mock.await, held)
}

#[tokio::test]
async fn dropping_a_call_closes_its_stream_and_tells_only_an_old_server() {
    for (era, notifications) in [(Seen::modern as fn(&Seen) -> Reply, 0), (Seen::legacy, 1)] {
        let (mock, feed) = stalling(era).await;
        let client = Client::connect(&*mock.url).await.unwrap();
        let call = spawn(client.call("t", ()));
        until(|| feed.get().is_some()).await;
        call.abort();
        until(|| feed.get().unwrap().is_closed()).await;
        client.close().await;
        assert_eq!(mock.seen("notifications/cancelled").len(), notifications);
    }
}

#[tokio::test]
async fn what_comes_on_a_calls_stream_goes_to_that_call() {
    let (mock, feed) = stalling(Seen::legacy).await;
    let client = Client::connect(&*mock.url).await.unwrap();
    let logs = Arc::new(Mutex::new(Vec::new()));
    let log = logs.clone();
    let call = client
        .call("t", ())
        .on_notification(move |n| log.lock().unwrap().push(n.method().to_owned()))
        .on_request(|_| async { Ok(to_raw_value(&json!({ "mine": true })).unwrap()) });
    let _call = spawn(call);
    until(|| feed.get().is_some()).await;
    let batch = r#"[{"jsonrpc":"2.0","method":"x/log"},{"jsonrpc":"2.0","id":1,"method":"x/ask"}]"#;
    feed.get().unwrap().send(format!("data: {batch}\n\n")).unwrap();
    until(|| !mock.seen("POST").is_empty()).await;
    assert_eq!(mock.seen("POST")[0].body["result"], json!({ "mine": true }));
    assert_eq!(*logs.lock().unwrap(), ["x/log"]);
}

#[tokio::test]
async fn an_old_stream_with_ids_is_resumed_after_its_delay() {
    let broke = OnceLock::new();
    let mock = Mock::start(move |seen| match (seen.what(), seen.header("last-event-id")) {
        ("tools/call", _) => {
            broke.set((seen.answer(text("done")), std::time::Instant::now())).unwrap();
            Reply::events("id: 1\nretry: 300\ndata:\n\nid: 9\ndata: {\"cut")
        }
        ("GET", Some("1")) => Reply::events("id: 2\ndata:\n\n"),
        ("GET", Some("2")) => {
            let (answer, when) = broke.get().unwrap();
            assert!(when.elapsed().as_millis() >= 600);
            Reply::events(&format!("data: {answer}\n\n"))
        }
        _ => seen.legacy(),
    })
    .await;
    let client = Client::connect(&*mock.url).await.unwrap();
    assert_eq!(client.call("t", ()).await.unwrap().text(), "done");
    assert_eq!(mock.seen("tools/call").len(), 1);
}

#[tokio::test]
async fn a_call_whose_session_is_lost_while_it_runs_is_not_sent_again() {
    let mock = Mock::start(|seen| match seen.what() {
        "tools/call" => Reply::events("id: 1\ndata:\n\n"),
        "GET" => Reply::new(404, ""),
        _ => seen.legacy(),
    })
    .await;
    let client = Client::connect(&*mock.url).await.unwrap();
    assert_matches!(client.call("t", ()).await, Err(Error::Disconnected(_)));
    assert_eq!(mock.seen("tools/call").len(), 1);
}

async fn oldest(status: u16, endpoint: String) -> Mock {
    let stream = Mutex::new(None);
    Mock::start(move |seen| {
        let mut stream = stream.lock().unwrap();
        if seen.verb == "GET" {
            let (reply, feed) = Reply::stream();
            feed.send(format!("event: endpoint\ndata: {endpoint}\n\n")).unwrap();
            *stream = Some(feed);
            return reply;
        }
        match (&*seen.path, seen.what()) {
            ("/mcp", _) => return Reply::new(status, "Cannot POST"),
            (_, "die") => *stream = None,
            (_, "notifications/initialized") => {}
            _ => {
                let answer = seen.answer(initialized("2024-11-05"));
                stream
                    .as_ref()
                    .unwrap()
                    .send(format!("event: message\ndata: {answer}\n\n"))
                    .unwrap();
            }
        }
        Reply::new(202, "Accepted")
    })
    .await
}

#[tokio::test]
async fn the_oldest_transport_is_found_and_opened_again() {
    for status in [400, 404, 405] {
        let mock = oldest(status, "/messages?session=1".into()).await;
        let client = Client::connect(&*mock.url).await.unwrap();
        assert_eq!(client.server().revision, Revision::V2024_11_05);
        assert_matches!(client.request("die", ()).await, Err(Error::Disconnected(_)));
        client.request("x", ()).await.unwrap();
        assert_eq!(mock.seen("x")[0].path, "/messages?session=1");
    }
}

#[tokio::test]
async fn an_endpoint_on_another_origin_is_refused() {
    let elsewhere = Mock::start(Seen::legacy).await;
    let mock = oldest(405, elsewhere.url.clone()).await;
    let error = Client::connect(&*mock.url).await.unwrap_err();
    assert!(error.to_string().contains("is followed"), "{error}");
    assert!(elsewhere.seen("initialize").is_empty());
}

#[tokio::test]
async fn a_url_with_no_server_behind_it_reports_the_first_refusal() {
    let mock = Mock::start(|_| Reply::new(404, "No such page")).await;
    let error = Client::connect(&*mock.url).await.unwrap_err();
    assert_eq!(error, Error::Http { status: 404, body: "No such page".into() });
}

#[tokio::test]
async fn a_broken_stream_of_a_new_server_is_asked_for_again_only_if_it_changes_nothing() {
    for (method, breaks, sent, works) in
        [("resources/read", 1, 2, true), ("prompts/list", 2, 2, false), ("tools/call", 1, 1, false)]
    {
        let tries = Mutex::new(0..);
        let mock = Mock::start(move |seen| match seen.what() == method {
            true if tries.lock().unwrap().next() < Some(breaks) => {
                Reply::events("id: 1\ndata:\n\n")
            }
            true => seen.ok(json!({})),
            false => seen.modern(),
        })
        .await;
        let client = Client::connect(&*mock.url).await.unwrap();
        let outcome = client.request(method, json!({ "name": "t", "uri": "a:" })).await;
        let ids: HashSet<_> =
            mock.seen(method).into_iter().map(|it| it.body["id"].clone()).collect();
        assert_eq!((outcome.is_ok(), ids.len()), (works, sent), "{method}");
        assert!(mock.seen("GET").is_empty());
    }
}

#[tokio::test]
async fn an_answer_to_an_old_server_is_sent_again_if_it_may_be_lost() {
    let [broken, away, refused]: [fn() -> Reply; 3] =
        [Reply::hang_up, || Reply::new(503, ""), || Reply::new(400, "")];
    for (failures, posts, arrives) in
        [(vec![broken, away, away], 4, true), (vec![away; 4], 4, false), (vec![refused], 1, false)]
    {
        let state = Mutex::new((failures.into_iter(), None));
        let mock = Mock::start(move |seen| {
            let (failures, call) = &mut *state.lock().unwrap();
            match seen.what() {
                "tools/call" => {
                    let (reply, feed) = Reply::stream();
                    let question = json!({ "jsonrpc": "2.0", "id": "q", "method": "x/ask" });
                    feed.send(format!("data: {question}\n\n")).unwrap();
                    *call = Some((feed, seen.answer(text("done"))));
                    reply
                }
                "POST" if let Some(fail) = failures.next() => fail(),
                "POST" => {
                    let (feed, result) = call.take().unwrap();
                    feed.send(format!("data: {result}\n\n")).unwrap();
                    seen.legacy()
                }
                _ => seen.legacy(),
            }
        })
        .await;
        let asked = Arc::new(Mutex::new(0..));
        let count = move |_| {
            std::future::ready(Ok(
                to_raw_value(&json!({ "n": asked.lock().unwrap().next() })).unwrap()
            ))
        };
        let client = Client::builder().on_request(count).connect(&*mock.url).await.unwrap();
        let error = client.call("t", ()).await.err().map(|error| error.to_string());
        assert_eq!(error.map(|it| it.contains("did not reach")), (!arrives).then_some(true));
        let answers: Vec<_> = mock.seen("POST").into_iter().map(|seen| seen.body).collect();
        assert_eq!(
            answers,
            vec![json!({ "jsonrpc": "2.0", "id": "q", "result": { "n": 0 } }); posts]
        );
    }
}
