//! Keeps several `add` calls in flight on one HTTP/2 connection.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::client::SendRequest;
use serde_json::Value;
use tokio::task::{JoinSet, LocalSet};

use crate::exchange::Exchange;
use crate::server::{ONE_CORE, Server};
use crate::{PATIENCE, Run, calls};

pub fn measure(run: &Run, streams: usize) -> Value {
    let (server, address) = Server::on_http(run, "--http2", ONE_CORE);
    let exchange = Rc::new(RefCell::new(Exchange::new(calls::add())));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let client = runtime.block_on(connect(address));

    let mut report = server.measure(run, |until| {
        LocalSet::new().block_on(&runtime, async {
            let mut lanes = JoinSet::new();
            for _ in 0..streams {
                lanes.spawn_local(call_until(until, client.clone(), address, exchange.clone()));
            }
            let done = tokio::time::timeout_at((until + PATIENCE).into(), lanes.join_all());
            done.await.expect("no answer").concat()
        })
    });
    report["bytes"] = exchange.borrow().answer_len().into();
    report
}

async fn connect(address: SocketAddr) -> SendRequest<Bytes> {
    let socket = tokio::net::TcpStream::connect(address).await.expect("cannot connect");
    socket.set_nodelay(true).unwrap();
    let (client, connection) = h2::client::handshake(socket).await.expect("no HTTP/2");
    tokio::spawn(connection);
    client
}

async fn call_until(
    until: Instant,
    mut client: SendRequest<Bytes>,
    address: SocketAddr,
    exchange: Rc<RefCell<Exchange>>,
) -> Vec<Duration> {
    let mut head = http::Request::post(format!("http://{address}/mcp"));
    for (name, value) in exchange.borrow().headers() {
        head = head.header(name, value);
    }
    let head = head.body(()).unwrap();

    let mut latencies = Vec::new();
    while Instant::now() < until {
        let began = Instant::now();
        let id = exchange.borrow_mut().next_id();
        client = client.ready().await.expect("the server closed the connection");
        let (response, mut request) = client.send_request(head.clone(), false).unwrap();
        request.send_data(exchange.borrow().body(id, None).into(), true).unwrap();

        let (response, mut body) = response.await.expect("no answer").into_parts();
        assert_eq!(response.status, 200);
        let mut answer = Vec::new();
        while let Some(data) = body.data().await {
            let data = data.expect("a broken answer");
            body.flow_control().release_capacity(data.len()).unwrap();
            answer.extend_from_slice(&data);
        }
        assert_eq!(exchange.borrow_mut().check(&answer).0, id, "the answer's id");
        latencies.push(began.elapsed());
    }
    latencies
}
