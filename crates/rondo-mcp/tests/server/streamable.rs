//! Streamable HTTP: forms of response, guards, headers, hang-ups and shutdown.

use std::time::Duration;

use http::{HeaderValue, Method};
use rondo_mcp::{Value, json, tool};

use crate::{
    probe::Probe,
    wire::{Http, call, code, legacy, modern, notification, text, until},
};

fn hold(text: &str) -> Value {
    json!({ "name": "hold", "arguments": { "text": text }, "_meta": { "progressToken": "p" } })
}

fn listen() -> Value {
    modern("l", "subscriptions/listen", json!({ "notifications": { "toolsListChanged": true } }))
}

#[tokio::test]
async fn answers_in_a_form_that_the_client_accepts() {
    let probe = Probe::default();
    probe.release();
    let http = Http::start(probe.server()).await;
    let (json, events) = ("application/json", "text/event-stream");
    for (accept, quiet, with_progress) in [
        (None, json, events),
        (Some("*/*"), json, events),
        (Some(json), json, json),
        (Some("*/*, text/event-stream;q=0"), json, json),
        (Some(events), events, events),
    ] {
        let echo = call(1, "echo", json!({ "text": "hi" }));
        for (message, form) in [(echo, quiet), (modern(1, "tools/call", hold("hi")), with_progress)]
        {
            let post = http.post(message).without("accept");
            let post = accept.into_iter().fold(post, |post, accept| post.header("accept", accept));
            let response = post.send().await;
            assert_eq!(response.header("content-type"), form, "{accept:?}");
            assert_eq!(text(response.messages().await.last().unwrap()), "hi");
        }
    }
}

#[tokio::test]
async fn what_needs_a_stream_fails_at_once_without_one() {
    let http = Http::start(Probe::default().server()).await;
    assert_eq!(http.post(listen()).header("accept", "application/json").send().await.status, 406);
    let session = http.session("2025-11-25").await;
    let ask = http.post(legacy(1, "tools/call", json!({ "name": "confirm" }))).session(&session);
    let (status, response) = ask.header("accept", "application/json").outcome().await;
    assert_eq!((status, &response["result"]["isError"]), (200, &json!(true)));
    assert!(text(&response).contains("cannot be asked"));
}

#[tokio::test]
async fn the_body_must_be_json() {
    let http = Http::start(Probe::default().server()).await;
    let post = || http.post(call(1, "echo", json!({})));
    for (content_type, status) in
        [("application/json; charset=utf-8", 200), ("Application/JSON", 200), ("text/plain", 415)]
    {
        assert_eq!(post().header("content-type", content_type).send().await.status, status);
    }
    assert_eq!(post().without("content-type").send().await.status, 415);
    let (status, response) = post().body("{").outcome().await;
    assert_eq!((status, code(&response)), (400, -32700));
}

#[tokio::test]
async fn the_path_may_end_in_a_slash() {
    let http = Http::start(Probe::default().server()).await;
    for (path, status) in [("/mcp", 200), ("/mcp/", 200), ("/mcp?a=b", 200), ("/mcpx", 404)] {
        assert_eq!(http.post(call(1, "echo", json!({}))).path(path).send().await.status, status);
    }
}

#[tokio::test]
async fn a_notification_is_accepted_and_a_get_has_no_stream() {
    let http = Http::start(Probe::default().server()).await;
    let notify = || http.post(notification("notifications/whatever", json!({})));
    for post in [notify(), notify().header("mcp-protocol-version", "2026-07-28")] {
        assert_eq!(post.outcome().await, (202, Value::Null));
    }
    for method in [Method::GET, Method::DELETE, Method::PUT] {
        let response = http.request(method).send().await;
        assert_eq!((response.status.as_u16(), response.header("allow")), (405, "POST"));
    }
}

#[tokio::test]
async fn foreign_origins_and_hosts_are_refused_until_they_are_allowed() {
    let strict = Http::start(Probe::default().server()).await;
    assert!(strict.address.ip().is_loopback());
    let allowing = Probe::default().server().allow_host("mcp.example");
    let allowing = Http::start(allowing.allow_origin("https://app.example/")).await;
    for (name, value, statuses) in [
        ("origin", "http://localhost:5173", [200, 200]),
        ("origin", "https://app.example", [403, 200]),
        ("origin", "http://app.example", [403, 403]),
        ("origin", "http://localhost.other.example", [403, 403]),
        ("origin", "null", [403, 403]),
        ("host", "[::1]:80", [200, 200]),
        ("host", "MCP.example:8443", [403, 200]),
        ("host", "127.0.0.1.other.example", [403, 403]),
    ] {
        for (http, expected) in [&strict, &allowing].into_iter().zip(statuses) {
            let post = http.post(call(1, "echo", json!({}))).header(name, value);
            let (status, response) = post.outcome().await;
            assert_eq!(status, expected, "{name}: {value}");
            assert_eq!(response.to_string().contains(&format!("allow_{name}")), status == 403);
        }
    }
    let preflight = allowing.request(Method::OPTIONS).header("origin", "https://app.example");
    let response = preflight.header("access-control-request-headers", "mcp-name").send().await;
    assert_eq!(response.header("access-control-allow-origin"), "https://app.example");
    assert_eq!(response.header("access-control-allow-headers"), "mcp-name");
}

#[tokio::test]
async fn clients_that_share_an_id_and_a_token_see_only_their_own_messages() {
    let probe = Probe::default();
    let http = Http::start(probe.server()).await;
    let mut responses = Vec::new();
    for name in ["a", "b"] {
        responses.push((name, http.post(modern(1, "tools/call", hold(name))).send().await));
    }
    for name in ["c", "d"] {
        let session = http.session("2025-11-25").await;
        let post = http.post(legacy(1, "tools/call", hold(name))).session(&session);
        responses.push((name, post.send().await));
    }
    let stranger = http.post(notification("notifications/cancelled", json!({ "requestId": 1 })));
    assert_eq!(stranger.send().await.status, 202);
    probe.release();
    for (name, response) in responses {
        let [progress, result] = &response.messages().await[..] else { panic!("{name}") };
        assert_eq!((&progress["params"]["message"], text(result)), (&json!(name), name));
    }
}

#[tokio::test]
async fn mirrored_headers_must_match_the_body() {
    #[tool]
    async fn query(#[header("Region")] region: Option<String>) -> String {
        region.unwrap_or_default()
    }
    let http = Http::start(Probe::default().bare().tool(query::tool())).await;
    let post = |region: Value| http.post(call(7, "query", json!({ "region": region })));
    let good = || post(json!("eu")).header("mcp-param-region", "eu");
    let mut repeated = good();
    repeated.request.headers_mut().append("mcp-name", HeaderValue::from_static("query"));
    for bad in [
        good().without("mcp-protocol-version"),
        good().header("mcp-protocol-version", "2025-11-25"),
        good().without("mcp-method"),
        good().header("mcp-method", "tools/list"),
        good().without("mcp-name"),
        good().header("mcp-name", "Query"),
        good().header("mcp-name", "=?base64?b3RoZXI=?="),
        good().header("mcp-name", "=?BASE64?cXVlcnk=?="),
        good().without("mcp-param-region"),
        good().header("mcp-param-region", "us"),
        post(Value::Null).header("mcp-param-region", "eu"),
        repeated,
    ] {
        let headers = format!("{:?}", bad.request.headers());
        let (status, response) = bad.outcome().await;
        assert_eq!(
            (status, code(&response), &response["id"]),
            (400, -32020, &json!(7)),
            "{headers}"
        );
    }
    for (post, region) in [
        (good().header("mcp-name", "=?base64?cXVlcnk=?="), "eu"),
        (post(json!("é")).header("mcp-param-region", "=?base64?w6k=?="), "é"),
        (post(Value::Null), ""),
    ] {
        assert_eq!(text(&post.outcome().await.1), region);
    }
}

#[tokio::test]
async fn hanging_up_cancels_a_modern_call() {
    for http2 in [false, true] {
        let probe = Probe::default();
        let http = Http::start(probe.server()).await;
        drop(http.post(modern(1, "tools/call", hold(""))).http2(http2).send().await);
        probe.reaches("ended", 1).await;
        // With no progress to send, the head of the response is still held back.
        tokio::select! {
            _ = http.post(call(1, "hold", json!({}))).http2(http2).send() => panic!("it answered"),
            () = probe.reaches("held", 2) => {}
        }
        probe.reaches("ended", 2).await;
    }
}

#[tokio::test]
async fn only_a_notification_cancels_a_call_of_an_earlier_revision() {
    let probe = Probe::default();
    let http = Http::start(probe.server().limits(|limits| limits.connections = 1)).await;
    let session = http.session("2025-11-25").await;
    for id in [1, 2] {
        drop(http.post(legacy(id, "tools/call", hold(""))).session(&session).send().await);
    }
    // There is room for one connection, so the server has seen both hang-ups when it takes this.
    let cancel = notification("notifications/cancelled", json!({ "requestId": 2 }));
    http.post(cancel).session(&session).outcome().await;
    probe.reaches("ended", 1).await;
    probe.release();
    probe.reaches("ended", 2).await;
    assert_eq!(probe.count("released"), 1);
}

#[tokio::test]
async fn a_quiet_stream_has_heartbeats_and_asks_proxies_not_to_buffer() {
    let probe = Probe::default();
    let server = probe.server().limits(|limits| limits.heartbeat = Duration::from_millis(10));
    let http = Http::start(server).await;
    let mut response = http.post(call(1, "hold", json!({ "text": "late" }))).send().await;
    assert_eq!(response.header("x-accel-buffering"), "no");
    for _ in 0..3 {
        assert_eq!(response.event().await.unwrap(), ":\n\n");
    }
    probe.release();
    assert_eq!(text(&response.next().await.unwrap()), "late");
}

#[tokio::test]
async fn a_stream_of_changes_beats_and_frees_its_connection_when_the_client_hangs_up() {
    let server = Probe::default().server().limits(|limits| {
        (limits.connections, limits.heartbeat) = (1, Duration::from_millis(10));
    });
    let (catalog, http) = (server.catalog(), Http::start(server).await);
    let session = http.session("2025-11-25").await;
    let requests = [
        http.post(listen()),
        http.request(Method::GET).session(&session),
        http.post(listen()).http2(true),
        http.post(listen()),
    ];
    // There is room for one connection, so each is answered only once the last has ended.
    for request in requests {
        let mut stream = request.send().await;
        stream.event().await.unwrap();
        while stream.event().await.unwrap() != ":\n\n" {}
        catalog.announce(&rondo_mcp::model::Change::Tools);
        assert_eq!(stream.next().await.unwrap()["method"], "notifications/tools/list_changed");
    }
}

#[tokio::test]
async fn shutdown_ends_each_listen_with_its_result_and_drains_calls() {
    let probe = Probe::default();
    let server = probe.server().limits(|limits| limits.shutdown_grace = Duration::from_secs(600));
    let (shutdown, http) = (server.shutdown(), Http::start(server).await);
    let listening = http.post(listen()).send().await;
    let session = http.session("2025-11-25").await;
    let changes = http.request(Method::GET).session(&session).send().await;
    let running = http.post(modern(1, "tools/call", hold("drained"))).send().await;
    shutdown.begin();
    let last = listening.messages().await.pop().unwrap();
    assert_eq!((&last["id"], &last["result"]["resultType"]), (&json!("l"), &json!("complete")));
    assert!(changes.messages().await.is_empty());
    assert!(!http.serving.is_finished());
    probe.release();
    assert_eq!(text(running.messages().await.last().unwrap()), "drained");
    until(|| http.serving.is_finished()).await;
}

#[tokio::test]
async fn a_mounted_service_shuts_down_when_it_is_told() {
    let service = Probe::default().server().into_service().unwrap();
    let http = Http::mount(axum::Router::new().nest_service("/mcp", service.clone())).await;
    let listening = http.post(listen()).send().await;
    service.shutdown().await;
    assert_eq!(listening.messages().await.pop().unwrap()["id"], "l");
    assert_eq!(http.post(call(1, "echo", json!({}))).send().await.status, 503);
}
