//! What a server costs before it does any work.

use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::exchange::Exchange;
use crate::http1::Connection;
use crate::server::{ONE_CORE, Server};
use crate::{Run, calls};

/// From before the fork to the first answer on stdio, and the resident memory just after it.
pub fn cold_start(run: &Run, flags: &str) -> Value {
    let until = Instant::now() + run.length.min(Duration::from_millis(500));
    let mut exchange = Exchange::new(calls::add());
    let mut request = exchange.line();
    let mut starts = Vec::new();
    while starts.is_empty() || Instant::now() < until {
        let (began, mut answer) = (Instant::now(), Vec::new());
        let (server, mut input, mut output) = Server::on_stdio(run, flags);
        input.write_all(request.with_id(exchange.next_id())).unwrap();
        BufReader::new(&mut output).read_until(b'\n', &mut answer).unwrap();
        starts.push((began.elapsed(), server.rss_kib()));
        exchange.check(&answer);
    }
    starts.sort_by_key(|(took, _)| *took);
    let (took, rss) = starts[starts.len() / 2];
    json!({"ms": took.as_secs_f64() * 1e3, "rss_kib": rss})
}

/// Resident memory of the HTTP server after one call.
pub fn idle_memory(run: &Run, call: calls::Call) -> Value {
    let (server, _) = used_once(run, call);
    json!({"rss_kib": settled_rss_kib(&server)})
}

/// An HTTP server that has answered one call.
pub fn used_once(run: &Run, call: calls::Call) -> (Server, SocketAddr) {
    let (server, address) = Server::on_http(run, "", ONE_CORE);
    let mut once = Exchange::new(call);
    let answer = Connection::open(address, &once).round(&mut once, None);
    once.check(&answer);
    (server, address)
}

pub fn settled_rss_kib(server: &Server) -> f64 {
    thread::sleep(Duration::from_millis(200));
    server.rss_kib()
}
