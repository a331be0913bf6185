//! Callers who send too much, or who stop sending or reading.

use std::{net::IpAddr, num::NonZeroU32, time::Duration};

use futures_util::future::select_all;
use http::Method;
use rondo_mcp::{
    Auth, BoxFuture, Caller, Rejection, Server, Verifier,
    client::{Client, Endpoint},
    json,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpSocket, TcpStream},
};

use crate::{
    limits::{HEAD, OVERLOADED, http_with},
    probe::Probe,
    wire::{Http, Pipe, call, code, legacy, modern, notification, soon, text},
};

const HOUR: Duration = Duration::from_secs(3600);

/// Takes a token as a user's name, and then the scopes, joined by `+`.
pub(crate) struct Named;

impl Verifier for Named {
    fn verify<'a>(&'a self, token: &'a str) -> BoxFuture<'a, Result<Caller, Rejection>> {
        let mut words = token.split('+');
        let mut caller = Caller::new("test", words.next().unwrap());
        caller.scopes = words.map(String::from).collect();
        Box::pin(async { Ok(caller) })
    }
}

fn limited(per_minute: u32) -> Server {
    let most = NonZeroU32::new(per_minute);
    Probe::default().server().limits(|limits| limits.requests_per_minute = most)
}

async fn status_line(socket: &mut TcpStream) -> String {
    let mut line = [0; 12];
    soon(socket.read_exact(&mut line)).await.unwrap();
    String::from_utf8_lossy(&line).into()
}

#[tokio::test(start_paused = true)]
async fn the_rate_on_a_pipe() {
    let probe = Probe::default();
    let server = probe.server().limits(|limits| limits.requests_per_minute = NonZeroU32::new(3));
    let (mut pipe, echo) = (Pipe::open(server), call(1, "echo", json!({ "text": "ran" })));
    pipe.send(call("held", "hold", json!({}))).await;
    for (wait, allowed) in [(0, 2), (20, 1), (3600, 3)] {
        tokio::time::advance(Duration::from_secs(wait)).await;
        for _ in 0..allowed {
            assert_eq!(text(&pipe.exchange(echo.clone()).await), "ran");
        }
        let message = "The rate limit of 3 requests a minute is reached; try again in 20 s";
        let error = json!({ "code": OVERLOADED, "message": message, "data": { "retryAfter": 20 } });
        assert_eq!(pipe.exchange(echo.clone()).await["error"], error);
    }
    assert_eq!(pipe.exchange(legacy(2, "ping", json!({}))).await["result"], json!({}));
    for expected in [-32602, -32602, -32602, OVERLOADED] {
        let cancel = crate::tasks::about("cancel", "unknown");
        assert_eq!(pipe.exchange(cancel).await["error"]["code"], expected);
    }
    pipe.send(notification("notifications/cancelled", json!({ "requestId": "held" }))).await;
    probe.reaches("ended", 1).await;
}

#[tokio::test]
async fn each_user_has_one_rate_whatever_the_token() {
    let http = Http::start(limited(1).auth(Auth::custom(Named))).await;
    let send = async |token: &str| {
        let post = http.post(call(7, "echo", json!({})));
        post.header("authorization", &format!("Bearer {token}")).send().await
    };
    assert_eq!(send("one").await.status, 200);
    let mut refused = send("one+more").await;
    assert_eq!(refused.status, 429);
    assert!((1..=60).contains(&refused.header("retry-after").parse::<u32>().unwrap()));
    let refused = refused.next().await.unwrap();
    assert_eq!((code(&refused), &refused["id"]), (OVERLOADED, &json!(7)));
    assert_eq!(send("two").await.status, 200);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn with_no_user_each_address_has_a_rate() {
    let http = Http::start(limited(1)).await;
    let list = legacy(1, "tools/list", json!({})).to_string();
    for (from, status) in [(1, 200), (1, 429), (2, 200)] {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, from], 0).into()).unwrap();
        let mut socket = socket.connect(http.address).await.unwrap();
        let request = format!("{HEAD}content-length: {}\r\n\r\n{list}", list.len());
        socket.write_all(request.as_bytes()).await.unwrap();
        assert_eq!(status_line(&mut socket).await, format!("HTTP/1.1 {status}"));
    }
}

#[tokio::test]
async fn an_app_names_the_address_and_an_ipv6_network_is_one_caller() {
    let name = axum::middleware::map_request(async |mut request: axum::extract::Request| {
        let address: IpAddr = request.headers()["x-real-ip"].to_str().unwrap().parse().unwrap();
        request.extensions_mut().insert(address);
        request
    });
    let app = axum::Router::new().nest_service("/mcp", limited(1).into_service().unwrap());
    let http = Http::mount(app.layer(name)).await;
    for (address, status) in [
        ("2001:db8::1", 200),
        ("2001:db8::2", 429),
        ("2001:db8:0:1::1", 200),
        ("::ffff:192.0.2.1", 200),
        ("192.0.2.1", 429),
        ("::ffff:192.0.2.2", 200),
    ] {
        let post = http.post(call(1, "echo", json!({}))).header("x-real-ip", address);
        assert_eq!(post.outcome().await.0, status, "{address}");
    }
}

#[tokio::test]
async fn the_rate_covers_batches_and_streams_of_a_session() {
    let http = Http::start(limited(2)).await;
    let session = http.session("2025-03-26").await;
    let batch = json!([1, 2].map(|id| legacy(id, "tools/list", json!({}))));
    let (_, responses) = http.post(batch).session(&session).outcome().await;
    assert!(responses[0]["result"].is_object());
    assert_eq!(code(&responses[1]), OVERLOADED);
    assert_eq!(http.request(Method::GET).session(&session).send().await.status, 429);
}

#[tokio::test]
async fn the_client_reports_the_rate_limit_as_safe_to_retry() {
    let http = Http::start(limited(1)).await;
    let connect = || Client::connect(Endpoint::new(format!("http://{}/mcp", http.address)));
    let client = connect().await.unwrap();
    let errors = [client.call("echo", json!({})).await.err(), connect().await.err()];
    for error in errors.map(Option::unwrap) {
        assert!(!error.may_have_run() && error.to_string().contains("rate limit"), "{error}");
    }
}

#[tokio::test]
async fn the_memory_of_arriving_bodies() {
    let http = http_with(|limits| (limits.message_bytes, limits.arriving_bytes) = (1000, 2000));
    let (http, ping) = (http.await, legacy(1, "ping", json!({})).to_string());
    let begin = async |body: &str| {
        let mut socket = TcpStream::connect(http.address).await.unwrap();
        let start = format!("{HEAD}content-length: 1000\r\n\r\n{body}");
        socket.write_all(start.as_bytes()).await.unwrap();
        socket
    };
    let _only_declared = [begin("").await, begin("").await];
    // The second time shows that the room was given back.
    for _ in 0..2 {
        let most = format!("{ping:999}");
        let mut sockets = vec![begin(&most).await, begin(&most).await, begin(&most).await];
        let (line, refused, _) =
            select_all(sockets.iter_mut().map(|socket| Box::pin(status_line(socket)))).await;
        assert_eq!(line, "HTTP/1.1 503");
        assert_eq!(http.post(call(1, "echo", json!({}))).outcome().await.0, 200);
        sockets.remove(refused);
        for socket in &mut sockets {
            socket.write_all(b" ").await.unwrap();
            assert_eq!(status_line(socket).await, "HTTP/1.1 200");
        }
    }
}

/// One connection at a time, which nothing but a stall of an hour ends.
async fn one_slot(probe: &Probe) -> Http {
    Http::start(probe.server().limits(|limits| {
        (limits.connections, limits.stalled_connection) = (1, HOUR);
        (limits.read_timeout, limits.heartbeat) = (Duration::MAX, Duration::MAX);
    }))
    .await
}

async fn pass(time: Duration) {
    for _ in 0..20 {
        tokio::time::pause();
        tokio::time::advance(time / 20).await;
        tokio::time::resume();
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

#[tokio::test]
async fn a_peer_that_stops_reading_loses_its_connection() {
    // On HTTP/2 the client goes on reading its socket, but opens no window.
    for (http2, bytes) in [(false, 24 << 20), (true, 4 << 20)] {
        let http = one_slot(&Probe::default()).await;
        let fill = http.post(call(1, "fill", json!({ "bytes": bytes }))).http2(http2);
        let _unread = fill.send().await;
        pass(20 * HOUR).await;
        assert_eq!(http.post(call(1, "echo", json!({}))).outcome().await.0, 200);
    }
}

#[tokio::test]
async fn a_peer_that_pauses_or_waits_for_the_server_keeps_its_connection() {
    for http2 in [false, true] {
        let probe = Probe::default();
        let http = one_slot(&probe).await;
        let hold = json!({ "name": "hold", "_meta": { "progressToken": 1 } });
        let held = http.post(modern(1, "tools/call", hold)).http2(http2).send().await;
        pass(20 * HOUR).await;
        probe.release();
        assert_eq!(text(held.messages().await.last().unwrap()), "");
    }
    let http = one_slot(&Probe::default()).await;
    let mut socket = TcpStream::connect(http.address).await.unwrap();
    let fill = json!({ "name": "fill", "arguments": { "bytes": 24 << 20 } });
    let fill = legacy(1, "tools/call", fill).to_string();
    let request =
        format!("{HEAD}connection: close\r\ncontent-length: {}\r\n\r\n{fill}", fill.len());
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut response = Vec::new();
    while soon((&mut socket).take(8 << 20).read_to_end(&mut response)).await.unwrap() > 0 {
        pass(HOUR * 9 / 10).await;
    }
    assert!(response.len() > 24 << 20, "cut at {}", response.len());
}

#[tokio::test]
async fn a_listener_that_keeps_sending_loses_its_connection() {
    let server = Probe::default().server().limits(|limits| limits.heartbeat = HOUR);
    let (catalog, http) = (server.catalog(), Http::start(server).await);
    let session = http.session("2025-11-25").await;
    let mut socket = BufReader::new(TcpStream::connect(http.address).await.unwrap());
    let mut reads_after = async |input: &[u8], wanted: &str| {
        socket.write_all(input).await.unwrap();
        tokio::time::sleep(Duration::from_millis(50)).await;
        catalog.announce(&rondo_mcp::model::Change::Tools);
        let mut lines = (&mut socket).lines();
        while let Ok(Some(line)) = soon(lines.next_line()).await {
            if line.contains(wanted) {
                return true;
            }
        }
        false
    };
    let get = format!("GET /mcp HTTP/1.1\r\nhost: localhost\r\nmcp-session-id: {session}\r\n\r\n");
    assert!(reads_after(get.as_bytes(), "list_changed").await);
    assert!(reads_after(&[b'x'; 4096], "list_changed").await);
    assert!(!reads_after(b"x", "anything before the end").await);
}
