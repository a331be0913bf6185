//! The workloads on HTTP/2.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::RecvStream;
use h2::client::SendRequest;
use memchr::memmem::find;
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::task::{JoinSet, LocalSet};

use crate::exchange::{Exchange, excerpt};
use crate::server::{ONE_CORE, Server};
use crate::{PATIENCE, Run, calls};

/// Both servers take 200.
const STREAMS_PER_CONNECTION: usize = 100;

/// Keeps several `add` calls in flight on one connection.
pub fn measure(run: &Run, streams: usize) -> Value {
    let (server, address) = Server::on_http(run, "--http2", ONE_CORE);
    let exchange = Rc::new(RefCell::new(Exchange::new(calls::add())));
    let runtime = runtime();
    let client = runtime.block_on(connect(address));

    let mut report = server.measure(run, |until| {
        LocalSet::new().block_on(&runtime, async {
            let mut lanes = JoinSet::new();
            for _ in 0..streams {
                lanes.spawn_local(call_until(until, client.clone(), exchange.clone()));
            }
            let done = tokio::time::timeout_at((until + PATIENCE).into(), lanes.join_all());
            done.await.expect("no answer").concat()
        })
    });
    report["bytes"] = exchange.borrow().answer_len().into();
    report
}

/// What it costs to tell every listener of one change, where they share connections.
pub fn fan_out(run: &Run, count: usize) -> Value {
    let (server, address) = Server::on_http(run, "--http2", ONE_CORE);
    let (runtime, touch) = (runtime(), RefCell::new(Exchange::new(calls::touch())));
    let opened = async { tokio::time::timeout(PATIENCE, open_listeners(address, count)).await };
    let mut streams = runtime.block_on(opened).expect("a listener was not acknowledged");
    let control = runtime.block_on(connect(address));

    let mut bytes = 0;
    let mut report = server.measure(run, |until| {
        let changes = async {
            let mut latencies = Vec::new();
            while latencies.is_empty() || Instant::now() < until {
                let began = Instant::now();
                control.call(&touch).await;
                for stream in &mut streams {
                    bytes = expect_event(stream, "notifications/tools/list_changed").await;
                }
                latencies.push(began.elapsed());
            }
            latencies
        };
        let patient = async { tokio::time::timeout_at((until + PATIENCE).into(), changes).await };
        runtime.block_on(patient).expect("a listener did not hear")
    });
    report["bytes"] = bytes.into();
    report
}

async fn open_listeners(address: SocketAddr, count: usize) -> Vec<RecvStream> {
    let (listen, mut streams) = (RefCell::new(Exchange::new(calls::listen())), Vec::new());
    while streams.len() < count {
        let client = connect(address).await;
        for _ in 0..STREAMS_PER_CONNECTION {
            let (_, mut stream) = client.send(&listen).await;
            expect_event(&mut stream, "notifications/subscriptions/acknowledged").await;
            streams.push(stream);
        }
    }
    streams
}

/// Gives the number of bytes that it read.
async fn expect_event(stream: &mut RecvStream, method: &str) -> usize {
    let mut inbox = Vec::new();
    while find(&inbox, method.as_bytes()).is_none() {
        assert!(receive(stream, &mut inbox).await, "a stream ended early: {}", excerpt(&inbox));
    }
    inbox.len()
}

/// False at the end of the stream.
async fn receive(stream: &mut RecvStream, inbox: &mut Vec<u8>) -> bool {
    let Some(data) = stream.data().await else { return false };
    let data = data.expect("a broken answer");
    stream.flow_control().release_capacity(data.len()).unwrap();
    inbox.extend_from_slice(&data);
    true
}

async fn call_until(
    until: Instant,
    client: Client,
    exchange: Rc<RefCell<Exchange>>,
) -> Vec<Duration> {
    let mut latencies = Vec::new();
    while Instant::now() < until {
        let began = Instant::now();
        client.call(&exchange).await;
        latencies.push(began.elapsed());
    }
    latencies
}

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

#[derive(Clone)]
struct Client {
    requests: SendRequest<Bytes>,
    uri: http::Uri,
}

async fn connect(address: SocketAddr) -> Client {
    let socket = tokio::net::TcpStream::connect(address).await.expect("cannot connect");
    socket.set_nodelay(true).unwrap();
    // Heartbeats pile up unread while the other listeners are opened.
    let handshake = h2::client::Builder::new().data_frame_budget(1 << 20).handshake(socket);
    let (requests, connection) = handshake.await.expect("no HTTP/2");
    tokio::spawn(connection);
    Client { requests, uri: format!("http://{address}/mcp").parse().unwrap() }
}

impl Client {
    /// Gives the request's id, and the body of its response.
    async fn send(&self, exchange: &RefCell<Exchange>) -> (u64, RecvStream) {
        let mut head = http::Request::post(self.uri.clone());
        for (name, value) in exchange.borrow().headers() {
            head = head.header(name, value);
        }
        let id = exchange.borrow_mut().next_id();
        let mut ready = self.requests.clone().ready().await.expect("the server has hung up");
        let (response, mut request) = ready.send_request(head.body(()).unwrap(), false).unwrap();
        request.send_data(exchange.borrow().body(id, None).into(), true).unwrap();
        let (response, body) = response.await.expect("no answer").into_parts();
        assert_eq!(response.status, 200);
        (id, body)
    }

    async fn call(&self, exchange: &RefCell<Exchange>) {
        let ((id, mut body), mut answer) = (self.send(exchange).await, Vec::new());
        while receive(&mut body, &mut answer).await {}
        assert_eq!(exchange.borrow_mut().check(&answer).0, id, "the answer's id");
    }
}
