//! Many open `subscriptions/listen` streams.

use std::io::{ErrorKind, Read};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use memchr::memmem::find;
use serde_json::{Value, json};
use socket2::{Domain, Socket, Type};

use crate::exchange::{Exchange, excerpt};
use crate::footprint::{settled_rss_kib, used_once};
use crate::http1::{Connection, LAST_CHUNK};
use crate::server::{ONE_CORE, Server};
use crate::{Run, calls};

/// One address has too few ports for all the streams, so they come from several loopback addresses.
const STREAMS_PER_ADDRESS: usize = 2000;

/// How much the server's resident memory grows for each open stream.
pub fn memory(run: &Run, count: usize) -> Value {
    let (server, address) = used_once(run, calls::add());
    let idle = settled_rss_kib(&server);
    let streams = open(address, count);
    let growth = settled_rss_kib(&server) - idle;
    for mut stream in streams {
        stream.socket.set_nonblocking(true).unwrap();
        let rest = stream.socket.read_to_end(&mut stream.inbox);
        let is_waiting = rest.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        assert!(is_waiting && !stream.inbox.ends_with(LAST_CHUNK), "a stream ended early");
    }
    json!({"kib_per_stream": growth / count as f64})
}

/// What it costs to tell every listener of one change. The next change waits until all have heard.
pub fn fan_out(run: &Run, count: usize) -> Value {
    let (server, address) = Server::on_http(run, "", ONE_CORE);
    let mut streams = open(address, count);
    let mut touch = Exchange::new(calls::touch());
    let mut control = Connection::open(address, &touch);

    let mut report = server.measure(run, |until| {
        let mut latencies = Vec::new();
        while latencies.is_empty() || Instant::now() < until {
            let began = Instant::now();
            let answer = control.round(&mut touch, None);
            touch.check(&answer);
            for stream in &mut streams {
                stream.inbox.clear();
                expect_event(stream, "notifications/tools/list_changed");
            }
            latencies.push(began.elapsed());
        }
        latencies
    });
    report["bytes"] = streams[0].inbox.len().into();
    report
}

fn open(address: SocketAddr, count: usize) -> Vec<Connection> {
    let mut listen = Exchange::new(calls::listen());
    let open_one = |number| {
        let offset = (number / STREAMS_PER_ADDRESS) as u32;
        let source = Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + offset);
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).expect("too many open files");
        // Closing with a reset frees the port at once, for the next run.
        socket.set_linger(Some(Duration::ZERO)).unwrap();
        socket.bind(&SocketAddr::from((source, 0)).into()).expect("no free port");
        socket.connect(&address.into()).expect("cannot connect");
        let mut stream = Connection::over(socket.into(), &listen);
        stream.send(&mut listen, None);
        expect_event(&mut stream, "notifications/subscriptions/acknowledged");
        stream
    };
    (0..count).map(open_one).collect()
}

fn expect_event(stream: &mut Connection, method: &str) {
    while find(&stream.inbox, method.as_bytes()).is_none() {
        assert!(find(&stream.inbox, b"\"error\"").is_none(), "refused: {}", excerpt(&stream.inbox));
        stream.receive(&mut [0; 4096]);
    }
}
