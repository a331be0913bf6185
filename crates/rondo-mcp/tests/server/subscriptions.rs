//! Change notifications, in both eras.

use std::time::Duration;

use http::Method;
use rondo_mcp::{Kind, NoArgs, Prompt, Resource, Server, Value, json, model::Change};

use crate::{
    probe::Probe,
    wire::{Http, Pipe, code, direct, frame, initialize, legacy, modern, notification, pass},
};

const ID: &str = "io.modelcontextprotocol/subscriptionId";

fn server(probe: &Probe) -> Server {
    let hidden = Resource::fixed("notes://hidden", "hidden", "").visible(|_| false);
    probe.server().prompt(Prompt::new("greet", async |_, NoArgs {}| "hi")).resource(hidden)
}

fn listen(id: &str, notifications: Value) -> Value {
    modern(id, "subscriptions/listen", json!({ "notifications": notifications }))
}

/// Two notifications of it are more than a stream may leave unread.
fn long_uri(name: &str) -> String {
    format!("notes://{name}/{}", "x".repeat(40 << 10))
}

async fn announce_slowly(catalog: &rondo_mcp::Catalog, uri: &str, times: usize) {
    for _ in 0..times {
        catalog.announce(&Change::Resource(uri.into()));
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

#[tokio::test]
async fn the_acknowledgement_comes_first_and_then_only_what_was_asked_for() {
    // The hook changes both lists while the listen is starting.
    let server = server(&Probe::default()).on_subscribe(async |cx, change, _| {
        if matches!(change, Change::Resource(_)) {
            cx.catalog().remove(Kind::Prompt, "greet");
            cx.catalog().remove(Kind::Tool, "echo");
            tokio::task::yield_now().await;
        }
        Ok(())
    });
    let (catalog, mut pipe) = (server.catalog(), Pipe::open(server));
    let uris = ["notes://a", "notes://hidden"];
    let first = pipe
        .exchange(listen("l", json!({ "toolsListChanged": true, "resourceSubscriptions": uris })))
        .await;
    assert_eq!(first["method"], "notifications/subscriptions/acknowledged");
    let agreed = json!({ "toolsListChanged": true, "resourceSubscriptions": ["notes://a"] });
    assert_eq!(first["params"], json!({ "_meta": { ID: "l" }, "notifications": agreed }));
    let changed = notification("notifications/tools/list_changed", json!({ "_meta": { ID: "l" } }));
    assert_eq!(pipe.next().await, changed);
    for uri in ["notes://b", "notes://hidden", "notes://a"] {
        catalog.announce(&Change::Resource(uri.into()));
    }
    assert_eq!(pipe.next().await["params"], json!({ "uri": "notes://a", "_meta": { ID: "l" } }));
    let [last, ended] = &pipe.finish().await[..] else { panic!("more changes followed") };
    assert_eq!(ended["params"]["requestId"], "l");
    assert_eq!(last["result"]["_meta"][ID], "l");
}

#[tokio::test]
async fn an_earlier_revision_subscribes_and_unsubscribes() {
    let server = server(&Probe::default());
    let (catalog, mut pipe) = (server.catalog(), Pipe::agreed(server, "2024-11-05").await);
    let about = |method, uri| legacy(1, method, json!({ "uri": uri }));
    assert_eq!(code(&pipe.exchange(about("resources/subscribe", "notes://hidden")).await), -32002);
    pipe.exchange(about("resources/subscribe", "notes://a")).await;
    catalog.announce(&Change::Resource("notes://a".into()));
    let updated = notification("notifications/resources/updated", json!({ "uri": "notes://a" }));
    assert_eq!(pipe.next().await, updated);
    pipe.exchange(about("resources/unsubscribe", "notes://a")).await;
    catalog.announce(&Change::Resource("notes://a".into()));
    catalog.set_enabled(Kind::Prompt, "greet", false);
    assert_eq!(pipe.next().await["method"], "notifications/prompts/list_changed");
    assert!(pipe.finish().await.is_empty());
}

#[tokio::test]
async fn a_watch_ends_with_its_subscription_even_if_it_keeps_the_context() {
    let probe = Probe::default();
    let server = server(&probe).on_subscribe(async |cx, change, _| {
        assert!(cx.client_capabilities().forms());
        let guard = (change == Change::Tools).then(|| cx.state::<Probe>().on_drop("unwatched"));
        Ok((guard, cx))
    });
    let http = Http::start(server.clone()).await;
    drop(http.post(listen("l", json!({ "toolsListChanged": true }))).send().await);
    probe.reaches("unwatched", 1).await;
    let session = http.session("2025-11-25").await;
    http.request(Method::DELETE).session(&session).send().await;
    probe.reaches("unwatched", 2).await;
    Pipe::agreed(server, "2025-11-25").await.finish().await;
    probe.reaches("unwatched", 3).await;
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_stops_reading_has_its_changes_merged_and_is_then_closed() {
    let server = server(&Probe::default());
    let (catalog, service) = (server.catalog(), server.into_service().unwrap());
    let (http, uri) = (Http::start(Probe::default().bare()).await, long_uri("a"));
    let open = async || {
        let request = http.post(listen("l", json!({ "resourceSubscriptions": [uri] }))).request;
        let mut body = direct(&service, request).await.into_body();
        assert!(frame(&mut body).await.unwrap().contains("acknowledged"));
        body
    };
    let (mut stalled, mut late, mut reading) = (open().await, open().await, open().await);
    for _ in 0..20 {
        announce_slowly(&catalog, &uri, 1).await;
        assert!(frame(&mut reading).await.unwrap().contains("resources/updated"));
    }
    pass(59).await;
    frame(&mut late).await;
    pass(2).await;
    let merged = frame(&mut late).await.unwrap();
    assert!(merged.matches("resources/updated").count() == 1 && !merged.contains("resultType"));
    let backlog = frame(&mut stalled).await.unwrap();
    assert_eq!(backlog.matches("resources/updated").count(), 2);
    assert!(backlog.contains("resultType") && frame(&mut stalled).await.is_none());
    announce_slowly(&catalog, &uri, 1).await;
    assert!(frame(&mut reading).await.unwrap().contains("resources/updated"));
}

#[tokio::test(start_paused = true)]
async fn a_change_that_waited_on_a_lost_stream_goes_out_on_the_next() {
    let server = server(&Probe::default());
    let (catalog, service) = (server.catalog(), server.into_service().unwrap());
    let (http, uri) = (Http::start(Probe::default().bare()).await, long_uri("a"));
    let hello = direct(&service, http.post(initialize("2025-11-25")).request).await;
    let session = hello.headers()["mcp-session-id"].to_str().unwrap();
    let subscribe = legacy(1, "resources/subscribe", json!({ "uri": uri }));
    direct(&service, http.post(subscribe).session(session).request).await;
    let open = async || direct(&service, http.request(Method::GET).session(session).request).await;
    let lost = open().await;
    announce_slowly(&catalog, &uri, 3).await;
    drop(lost);
    let mut next = open().await.into_body();
    assert_eq!(frame(&mut next).await.unwrap(), ":\n\n");
    assert!(frame(&mut next).await.unwrap().contains("resources/updated"));
}

#[tokio::test]
async fn middleware_guards_the_subscriptions_of_both_eras() {
    let server = server(&Probe::default()).middleware(async |cx, next| {
        let params: Value = cx.params().decode()?;
        if params["notifications"]["resourceSubscriptions"][0] == "notes://secret" {
            return Err(rondo_mcp::RpcError::new(403, "forbidden").into());
        }
        next.run().await
    });
    let (catalog, mut pipe) = (server.catalog(), Pipe::agreed(server, "2025-11-25").await);
    let subscribe = |uri| legacy(1, "resources/subscribe", json!({ "uri": uri }));
    let new = listen("l", json!({ "resourceSubscriptions": ["notes://secret"] }));
    for request in [new, subscribe("notes://secret")] {
        assert_eq!(code(&pipe.exchange(request).await), 403);
    }
    assert_eq!(pipe.exchange(subscribe("notes://z")).await["result"], json!({}));
    for uri in ["notes://secret", "notes://z"] {
        catalog.announce(&Change::Resource(uri.into()));
    }
    assert_eq!(pipe.next().await["params"]["uri"], "notes://z");
}

#[tokio::test]
async fn a_listen_carries_no_log_message() {
    let server = server(&Probe::default()).middleware(async |cx, next| {
        cx.log(rondo_mcp::model::LogLevel::Error, "seen");
        next.run().await
    });
    let mut request = listen("l", json!({}));
    request["params"]["_meta"]["io.modelcontextprotocol/logLevel"] = "debug".into();
    let first = Pipe::open(server).exchange(request).await;
    assert_eq!(first["method"], "notifications/subscriptions/acknowledged");
}

#[tokio::test]
async fn a_listen_that_the_server_ends_on_a_pipe_is_answered_and_cancelled() {
    let server = crate::probe::Probe::default().server();
    let (shutdown, mut pipe) = (server.shutdown(), Pipe::open(server));
    let filter = json!({ "notifications": { "toolsListChanged": true } });
    pipe.exchange(modern(7, "subscriptions/listen", filter)).await;
    shutdown.begin();
    assert_eq!(pipe.next().await["result"]["resultType"], "complete");
    let last = pipe.next().await;
    assert!(last["method"] == "notifications/cancelled" && last["params"]["requestId"] == 7);
}
