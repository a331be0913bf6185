//! One server on every way in: a pipe, HTTP/1.1, HTTP/2 and an axum app.

use http::Method;
use rondo_mcp::{Context, Server, json, tool};

use crate::wire::{Http, Pipe, call, code, legacy, modern, notification, text, until};

#[tool]
async fn count(cx: &Context, to: u32) -> u32 {
    for step in 1..=to {
        cx.progress(step.into(), Some(to.into()), "");
        tokio::task::yield_now().await;
    }
    to
}

fn server() -> Server {
    Server::new("counter", "1").tool(count::tool())
}

async fn check_both_eras(http: &Http, http2: bool) {
    let params =
        json!({ "name": "count", "arguments": { "to": 2 }, "_meta": { "progressToken": 1 } });
    let session = http.session("2025-11-25").await;
    for post in [
        http.post(modern(1, "tools/call", params.clone())),
        http.post(legacy(1, "tools/call", params)).session(&session),
    ] {
        let response = post.http2(http2).send().await;
        assert_eq!(response.header("content-type"), "text/event-stream");
        let messages = response.messages().await;
        assert_eq!(messages.len(), 3);
        assert_eq!(messages[1]["params"]["progress"], 2.0);
        assert_eq!(text(&messages[2]), "2");
    }
    let post = || http.post(call(1, "count", json!({ "to": 0 }))).http2(http2);
    assert_eq!(post().send().await.header("content-type"), "application/json");
    assert_eq!(post().header("host", "other.example").send().await.status, 403);
    assert_eq!(code(&post().without("mcp-name").outcome().await.1), -32020);
    let end = http.request(Method::DELETE).session(&session).http2(http2);
    assert_eq!(end.send().await.status, 200);
}

#[tokio::test]
async fn serves_both_eras_on_one_pipe() {
    let mut pipe = Pipe::agreed(server(), "2025-06-18").await;
    pipe.send(notification("notifications/initialized", json!({}))).await;
    let params = json!({ "name": "count", "arguments": { "to": 1 } });
    assert_eq!(text(&pipe.exchange(legacy(1, "tools/call", params)).await), "1");
    assert_eq!(text(&pipe.exchange(call(2, "count", json!({ "to": 2 }))).await), "2");
    assert!(pipe.finish().await.is_empty());
}

#[tokio::test]
async fn serves_http_1_and_2_on_one_port() {
    let server = server();
    let (shutdown, http) = (server.shutdown(), Http::start(server).await);
    check_both_eras(&http, false).await;
    check_both_eras(&http, true).await;
    shutdown.begin();
    until(|| http.serving.is_finished()).await;
}

#[tokio::test]
async fn mounts_in_an_axum_app() {
    let app = axum::Router::new()
        .route("/health", axum::routing::get(async || "{}"))
        .nest_service("/mcp", server().into_service().unwrap());
    let http = Http::mount(app).await;
    check_both_eras(&http, false).await;
    assert_eq!(http.request(Method::GET).path("/health").outcome().await, (200, json!({})));
}
