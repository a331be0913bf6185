//! Each limit, at and past it. Those on rounds and steps are with the rules that they bound.

use std::time::Duration;

use http::Method;
use rondo_mcp::{Auth, Context, Kind, Limits, State, Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    overload::Named,
    probe::Probe,
    wire::{Http, Pipe, call, code, initialize, legacy, modern, notification, skip, soon, text},
};

pub(crate) const OVERLOADED: i64 = -31000;

pub(crate) async fn http_with(change: impl FnOnce(&mut Limits)) -> Http {
    Http::start(Probe::default().server().limits(change)).await
}

/// Sends the start of a request, and gives all that comes back until the server hangs up.
async fn trickle(http: &Http, start: &str) -> String {
    let mut socket = TcpStream::connect(http.address).await.unwrap();
    socket.write_all(start.as_bytes()).await.unwrap();
    let mut response = Vec::new();
    soon(socket.read_to_end(&mut response)).await.ok();
    String::from_utf8_lossy(&response).into()
}

pub(crate) const HEAD: &str =
    "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n";

fn listen(id: i32, uris: &[&str]) -> Value {
    modern(
        id,
        "subscriptions/listen",
        json!({ "notifications": { "resourceSubscriptions": uris } }),
    )
}

async fn ping(http: &Http, session: &str) -> u16 {
    http.post(legacy(1, "ping", json!({}))).session(session).outcome().await.0
}

#[tokio::test]
async fn the_size_of_a_message() {
    let [fits, over] = ["x", "xx"].map(|text| call(1, "echo", json!({ "text": text })));
    let limit = |limits: &mut Limits| limits.message_bytes = fits.to_string().len();
    let mut pipe = Pipe::open(Probe::default().server().limits(limit));
    assert_eq!(code(&pipe.exchange(over.clone()).await), -32600);
    assert_eq!(text(&pipe.exchange(fits.clone()).await), "x");
    let http = http_with(limit).await;
    assert_eq!(http.post(fits).send().await.status, 200);
    assert_eq!(http.post(over).send().await.status, 413);
    // Neither body ever ends, so it is refused while it is read.
    let chunk = format!("transfer-encoding: chunked\r\n\r\n400\r\n{}\r\n", " ".repeat(0x400));
    for rest in ["content-length: 99999999999\r\n\r\n", &chunk] {
        assert!(trickle(&http, &format!("{HEAD}{rest}")).await.starts_with("HTTP/1.1 413"));
    }
}

#[tokio::test]
async fn the_size_of_a_handshake() {
    let (http, mut hello) = (http_with(|_| {}).await, initialize("2025-11-25"));
    hello["params"]["clientInfo"]["title"] = "".into();
    let room = (64 << 10) - hello.to_string().len();
    for (bytes, error) in [(room, Value::Null), (room + 1, json!(-32602))] {
        hello["params"]["clientInfo"]["title"] = "x".repeat(bytes).into();
        let mut response = http.post(hello.clone()).send().await;
        assert_eq!(response.header("mcp-session-id").is_empty(), !error.is_null());
        assert_eq!(response.next().await.unwrap()["error"]["code"], error);
    }
}

#[tokio::test(start_paused = true)]
async fn the_time_to_send_a_head() {
    let http = http_with(|_| {}).await;
    let preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    for start in ["", "P", HEAD, &preface[..20], preface] {
        let mut socket = TcpStream::connect(http.address).await.unwrap();
        socket.write_all(start.as_bytes()).await.unwrap();
        // Short sleeps let the sockets be served while the clock runs past the limit.
        for _ in 0..100 {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        tokio::time::resume();
        soon(socket.read_to_end(&mut Vec::new())).await.ok();
        tokio::time::pause();
    }
}

#[tokio::test]
async fn the_messages_in_a_batch() {
    let server = Probe::default().server().limits(|limits| limits.batch_messages = 2);
    let mut pipe = Pipe::agreed(server, "2025-03-26").await;
    let pings = |count| (0..count).map(|id| legacy(id, "ping", json!({}))).collect::<Value>();
    assert_eq!(pipe.exchange(pings(2)).await[1]["id"], 1);
    assert_eq!(code(&pipe.exchange(pings(3)).await), -32600);
}

#[tokio::test]
async fn the_calls_under_way() {
    let probe = Probe::default();
    let server = probe.server().limits(|limits| limits.calls = 2);
    let mut pipe = Pipe::open(server.clone());
    pipe.send(call(1, "hold", json!({}))).await;
    pipe.send(call(2, "hold", json!({}))).await;
    let refused = pipe.exchange(call(3, "hold", json!({}))).await;
    assert_eq!((code(&refused), &refused["id"]), (OVERLOADED, &json!(3)));
    assert_eq!(pipe.exchange(legacy(4, "ping", json!({}))).await["result"], json!({}));
    let mut cancel = crate::tasks::about("cancel", "unknown");
    cancel["id"] = 6.into();
    assert_eq!(code(&pipe.exchange(cancel).await), -32602);
    pipe.send(notification("notifications/cancelled", json!({ "requestId": 1 }))).await;
    probe.reaches("ended", 1).await;
    assert_eq!(text(&pipe.exchange(call(5, "echo", json!({ "text": "room" }))).await), "room");

    let http = Http::start(server).await;
    let hold = modern(1, "tools/call", json!({ "name": "hold", "_meta": { "progressToken": 1 } }));
    let _held = [http.post(hold.clone()).send().await, http.post(hold.clone()).send().await];
    let refused = http.post(hold).send().await;
    assert_eq!((refused.status.as_u16(), refused.header("retry-after")), (503, "1"));
}

#[tokio::test]
async fn the_open_streams() {
    let http = http_with(|limits| (limits.streams, limits.calls) = (2, 1)).await;
    let session = http.session("2025-11-25").await;
    let requests = || [http.post(listen(1, &[])), http.request(Method::GET).session(&session)];
    let mut open = Vec::new();
    for status in [200, 503] {
        for request in requests() {
            open.push(request.send().await);
            assert_eq!(open.last().unwrap().status, status);
        }
    }
    assert_eq!(http.post(call(1, "echo", json!({}))).send().await.status, 200);
}

#[tokio::test]
async fn the_resources_of_a_subscription() {
    let server = Probe::default().server().declare(Kind::Resource);
    let server = server.limits(|limits| limits.subscribed_resources = 2);
    let mut pipe = Pipe::agreed(server, "2025-11-25").await;
    let uris = ["notes://a", "notes://b", "notes://c"];
    let agreed = pipe.exchange(listen(1, &uris[..2])).await;
    assert_eq!(agreed["params"]["notifications"]["resourceSubscriptions"], json!(uris[..2]));
    assert_eq!(code(&pipe.exchange(listen(2, &uris)).await), -32602);
    for (uri, refused) in [(uris[0], false), (uris[1], false), (uris[1], false), (uris[2], true)] {
        let response = pipe.exchange(legacy(3, "resources/subscribe", json!({ "uri": uri }))).await;
        assert_eq!(response["error"]["code"] == -32602, refused, "{response}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_grace_at_shutdown() {
    let mut pipe = Pipe::open(Probe::default().server());
    pipe.send(call(1, "hold", json!({}))).await;
    let began = tokio::time::Instant::now();
    assert_eq!(pipe.finish().await.iter().map(code).collect::<Vec<_>>(), [-32603]);
    assert_eq!(began.elapsed().as_secs(), 5);
}

#[tokio::test]
async fn the_sessions() {
    let http = http_with(|limits| limits.sessions = 2).await;
    let (busy, idle) = (http.session("2025-11-25").await, http.session("2025-11-25").await);
    let _stream = http.request(Method::GET).session(&busy).send().await;
    assert_eq!(ping(&http, &idle).await, 200);
    let newer = http.session("2025-11-25").await;
    assert_eq!([ping(&http, &busy).await, ping(&http, &idle).await], [200, 404]);
    let _stream = http.request(Method::GET).session(&newer).send().await;
    let (status, refused) = http.post(initialize("2025-11-25")).outcome().await;
    assert_eq!((status, code(&refused)), (503, OVERLOADED));
}

#[tokio::test]
async fn the_idle_time_of_a_session() {
    let http = http_with(|_| {}).await;
    let (busy, idle) = (http.session("2025-11-25").await, http.session("2025-11-25").await);
    let hold = json!({ "name": "hold", "_meta": { "progressToken": 1 } });
    drop(http.post(legacy("held", "tools/call", hold)).session(&busy).send().await);
    for (minutes, status) in [(50, 200), (50, 200), (61, 404)] {
        skip(Duration::from_secs(60 * minutes)).await;
        assert_eq!(ping(&http, &idle).await, status);
    }
    assert_eq!(ping(&http, &busy).await, 200);
}

#[tokio::test]
async fn the_open_connections() {
    let http = http_with(|limits| limits.connections = 2).await;
    let first = http.post(listen(1, &[])).send().await;
    let _second = http.post(listen(1, &[])).send().await;
    let mut third = std::pin::pin!(http.post(call(1, "echo", json!({}))).outcome());
    assert!(tokio::time::timeout(Duration::from_millis(100), &mut third).await.is_err());
    drop(first);
    assert_eq!(third.await.0, 200);
}

#[tokio::test]
async fn a_time_can_be_set_to_never() {
    let probe = Probe::default();
    let server = probe.bare().tool(crate::steps::deploy::tool()).limits(|limits| {
        let Limits { state_lifetime, lease, step_grace, shutdown_grace, .. } = limits;
        for time in [state_lifetime, lease, step_grace, shutdown_grace] {
            *time = Duration::MAX;
        }
        let Limits { stalled_stream, session_idle, read_timeout, heartbeat, .. } = limits;
        for time in [stalled_stream, session_idle, read_timeout, heartbeat] {
            *time = Duration::MAX;
        }
    });
    probe.release();
    let (shutdown, mut http) = (server.shutdown(), Http::start(server).await);
    let client = rondo_mcp::client::Client::builder()
        .on_question([rondo_mcp::client::QuestionKind::Form], async |_| {
            Ok(rondo_mcp::client::Answer::accept(json!({ "ok": true })))
        })
        .connect(rondo_mcp::client::Endpoint::new(format!("http://{}/mcp", http.address)));
    let result = client.await.unwrap().call("deploy", json!({ "service": "api" })).await;
    assert_eq!(result.unwrap().text(), "api is live");
    shutdown.begin();
    soon(&mut http.serving).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_time_for_a_step_of_a_cancelled_call() {
    #[rondo_mcp::tool]
    async fn endless(cx: &Context, probe: State<Probe>) -> rondo_mcp::Result<()> {
        let step = async |_| {
            let _ended = probe.on_drop("ended");
            std::future::pending().await
        };
        cx.step("endless", step).await
    }
    let probe = Probe::default();
    let mut pipe = Pipe::open(probe.bare().tool(endless::tool()));
    pipe.send(call(1, "endless", json!({}))).await;
    pipe.send(notification("notifications/cancelled", json!({ "requestId": 1 }))).await;
    for (seconds, ended) in [(29, 0), (2, 1)] {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        assert_eq!(probe.count("ended"), ended);
    }
}

#[tokio::test]
async fn the_size_of_a_token() {
    let http = Http::start(Probe::default().server().auth(Auth::custom(Named))).await;
    for (size, status) in [(16 << 10, 200), ((16 << 10) + 1, 401)] {
        let post = http.post(call(1, "echo", json!({})));
        let post = post.header("authorization", &format!("Bearer {}", "x".repeat(size)));
        assert_eq!(post.outcome().await.0, status);
    }
}
