//! The limits that have no setting, and the default times, at and past each.

use std::{
    convert::Infallible,
    net::{IpAddr, Ipv4Addr},
    num::NonZeroU32,
    time::Duration,
};

use futures_util::{future::join_all, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::{body::Frame, client::conn::http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rondo_mcp::{Context, NoArgs, Resource, Result, State, json, tool};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{Instant, sleep, timeout},
};

use crate::{
    limits::{HEAD, http_with},
    probe::{Confirm, Probe, newest},
    questions::{assert_fails, yes},
    wire::{Http, Pipe, call, code, direct, frame, legacy, modern, pass, skip, soon, text},
};

#[tokio::test]
async fn the_nesting_of_a_message() {
    let mut pipe = Pipe::open(Probe::default().server());
    // The message, its params and its arguments are three levels.
    let nested = |levels| (3..levels).fold(json!(1), |inner, _| json!([inner]));
    let fits = call(1, "echo", json!({ "text": "ran", "more": nested(127) }));
    assert_eq!(text(&pipe.exchange(fits).await), "ran");
    assert_eq!(code(&pipe.exchange(call(1, "echo", json!({ "more": nested(128) }))).await), -32600);
}

#[tokio::test(start_paused = true)]
async fn the_callers_whose_rate_is_remembered() {
    let server = Probe::default().bare();
    let server = server.limits(|limits| limits.requests_per_minute = Some(NonZeroU32::MIN));
    let service = server.into_service().unwrap();
    let post = http_with(|_| {}).await.post(legacy(1, "no/such", json!({}))).request;
    let is_admitted = async |caller: u32| {
        let mut post = post.clone();
        post.extensions_mut().insert(IpAddr::from(Ipv4Addr::from(caller)));
        direct(&service, post).await.status() != 429
    };
    // The last of these is the first to use the shared allowance.
    for caller in 0..=100_000 {
        assert!(is_admitted(caller).await, "{caller}");
    }
    assert!(!is_admitted(0).await && !is_admitted(200_000).await);
    pass(60).await;
    assert!(is_admitted(200_000).await && is_admitted(200_001).await);
}

#[tokio::test]
async fn the_length_of_a_uri() {
    let any = Resource::new("x:{+path}", "any", async |_, NoArgs {}| "found");
    let client = newest(Probe::default().bare().resource(any)).await;
    let uri = |bytes: usize| format!("x:{}", "a".repeat(bytes - 2));
    assert_eq!(client.read(&uri(64 << 10)).await.unwrap().contents.len(), 1);
    assert_fails(client.read(&uri((64 << 10) + 1)).await, -32602, "Resource not found");
}

#[tokio::test]
async fn the_unread_output_that_progress_may_add_to() {
    #[tool]
    async fn report(cx: &Context, times: u32) {
        (1..=times).for_each(|done| cx.progress(done.into(), None, &"x".repeat(64 << 10)));
    }
    for times in [64, 65] {
        let mut pipe = Pipe::open(Probe::default().bare().tool(report::tool()));
        let mut request = call(1, "report", json!({ "times": times }));
        request["params"]["_meta"]["progressToken"] = 1.into();
        pipe.send(request).await;
        let messages = pipe.finish().await;
        assert_eq!((messages.len(), &messages[64]["id"]), (65, &json!(1)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_input_that_is_taken_while_output_is_unread() {
    let server = Probe::default().server().limits(|limits| limits.message_bytes = 256 << 10);
    let mut pipe = Pipe::open(server);
    for id in ["being written", "unread"] {
        pipe.send(call(id, "fill", json!({ "bytes": 4 << 20 }))).await;
        pass(1).await;
    }
    let line = format!("{:1023}\n", legacy(1, "ping", json!({})).to_string());
    let mut taken = 0;
    while timeout(Duration::from_secs(1), pipe.input.write_all(line.as_bytes())).await.is_ok() {
        taken += 1;
        assert!(taken < 1024, "it reads on");
    }
    assert!(taken >= 200, "it stops after {taken} KiB");
    for _ in 0..taken + 2 {
        assert!(pipe.line().await.is_some());
    }
}

#[tokio::test]
async fn the_rounds_in_which_a_question_changes() {
    #[tool]
    async fn haggle(cx: &Context, probe: State<Probe>, changes: usize) -> Result<bool> {
        let price = probe.count("round").min(changes);
        probe.note("round");
        Ok(cx.ask::<Confirm>("pay", format!("Pay {price}?")).await?.ok)
    }
    let outcome = async |changes: usize| {
        let client = newest(Probe::default().bare().tool(haggle::tool())).await;
        client.accept("Pay 0?", yes()).accept("Pay 1?", yes()).accept("Pay 2?", yes());
        client.call("haggle", json!({ "changes": changes })).await
    };
    assert_eq!(outcome(2).await.unwrap().text(), "true");
    assert_fails(outcome(3).await, -32603, "changes in every round");
}

#[tokio::test(start_paused = true)]
async fn the_time_to_read_the_last_output() {
    let mut pipe = Pipe::open(Probe::default().server());
    pipe.send(call(1, "fill", json!({ "bytes": 1 << 20 }))).await;
    pipe.input.shutdown().await.unwrap();
    let began = Instant::now();
    soon(&mut pipe.serving).await.unwrap().unwrap();
    assert_eq!(began.elapsed().as_secs(), 5 + 2);
}

#[tokio::test]
async fn the_requests_on_one_http_2_connection() {
    let probe = Probe::default();
    let http = Http::start(probe.server()).await;
    let socket = TokioIo::new(TcpStream::connect(http.address).await.unwrap());
    let (mut sender, connection) = http2::handshake(TokioExecutor::new(), socket).await.unwrap();
    tokio::spawn(connection);
    let url = format!("http://{}/mcp", http.address);
    let hold = || http.post(call(1, "hold", json!({}))).without("host").path(&url).request;
    let responses: Vec<_> = (0..201).map(|_| sender.send_request(hold())).collect();
    probe.reaches("held", 200).await;
    sleep(Duration::from_millis(100)).await;
    assert_eq!(probe.count("held"), 200);
    probe.release();
    for response in soon(join_all(responses)).await {
        assert_eq!(response.unwrap().status(), 200);
    }
}

#[tokio::test]
async fn a_head_that_is_slow_but_in_time() {
    let http = http_with(|_| {}).await;
    let mut socket = TcpStream::connect(http.address).await.unwrap();
    socket.write_all(HEAD.as_bytes()).await.unwrap();
    sleep(Duration::from_millis(50)).await;
    // The rest of the 30 seconds is left for a machine that is busy.
    skip(Duration::from_secs(25)).await;
    let ping = legacy(1, "ping", json!({})).to_string();
    let rest = format!("content-length: {}\r\n\r\n{ping}", ping.len());
    socket.write_all(rest.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    soon(socket.read_exact(&mut status)).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
}

#[tokio::test(start_paused = true)]
async fn the_time_to_send_a_body() {
    let service = Probe::default().server().into_service().unwrap();
    let http = http_with(|_| {}).await;
    for (seconds, status) in [(29, 200), (31, 408)] {
        let post = http.post(call(1, "echo", json!({}))).request.map(|body| {
            StreamBody::new(stream::once(async move {
                pass(seconds).await;
                Ok::<_, Infallible>(Frame::data(body.collect().await?.to_bytes()))
            }))
        });
        assert_eq!(direct(&service, post).await.status(), status);
    }
}

#[tokio::test(start_paused = true)]
async fn the_silence_on_a_stream() {
    let service = Probe::default().server().into_service().unwrap();
    let listen = modern(1, "subscriptions/listen", json!({ "notifications": {} }));
    let listen = http_with(|_| {}).await.post(listen).request;
    let mut stream = direct(&service, listen).await.into_body();
    frame(&mut stream).await;
    let began = Instant::now();
    for seconds in [15, 30] {
        assert_eq!(frame(&mut stream).await.unwrap(), ":\n\n");
        assert_eq!(began.elapsed().as_secs(), seconds);
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_the_last_events_at_shutdown() {
    for (down, seconds) in [(false, 0), (true, 1)] {
        let (store, began) = (crate::unsteady::Unsteady::default(), tokio::time::Instant::now());
        store.set_down(down);
        Pipe::open(rondo_mcp::Server::new("brief", "1").store(store)).finish().await;
        assert_eq!(began.elapsed().as_secs(), seconds);
    }
}
