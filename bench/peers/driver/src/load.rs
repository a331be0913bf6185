//! Keeps one call in flight on each of several HTTP/1.1 connections.

use std::mem;
use std::ops::Range;
use std::time::Instant;

use serde_json::Value;

use crate::calls::Call;
use crate::exchange::{Exchange, excerpt};
use crate::http1::Connection;
use crate::server::{ONE_CORE, Server};
use crate::sys::{ALL_CORES, Watch};
use crate::{PATIENCE, Run};

/// A call, and how the server is started and loaded with it.
pub struct Load {
    call: Call,
    flags: String,
    connections: usize,
    cores: Range<usize>,
    token: Option<String>,
}

impl Load {
    pub fn of(call: Call) -> Self {
        Self { call, flags: String::new(), connections: 16, cores: ONE_CORE, token: None }
    }

    pub fn flags(self, flags: &str) -> Self {
        Self { flags: flags.into(), ..self }
    }

    pub fn connections(self, connections: usize) -> Self {
        Self { connections, ..self }
    }

    pub fn token(self, token: Option<String>) -> Self {
        Self { token, ..self }
    }

    pub fn on_all_cores(self) -> Self {
        Self { cores: ALL_CORES, ..self }
    }

    pub fn run(self, run: &Run) -> Value {
        let (server, address) = Server::on_http(run, &self.flags, self.cores);
        let mut exchange = Exchange::new(self.call);
        if let Some(token) = self.token {
            // The server must pay for checking tokens: it refuses a call that has none.
            let mut connection = Connection::open(address, &exchange);
            connection.send(&mut exchange, None);
            connection.wait(|response| response.expect_status("401"));
            exchange.authorization = Some(format!("Bearer {token}"));
        }
        if exchange.call.asks && !run.fixed {
            expect_sealed_state(&mut Connection::open(address, &exchange), &mut exchange);
        }
        let mut connections: Vec<_> =
            (0..self.connections).map(|_| Connection::open(address, &exchange)).collect();
        let mut watch = Watch::new(connections.iter().map(|connection| &connection.socket));
        let mut scratch = vec![0; 1 << 19];

        let mut report = server.measure(run, |until| {
            let (mut latencies, mut flying) = (Vec::new(), connections.len());
            let mut began = vec![Instant::now(); flying];
            connections.iter_mut().for_each(|connection| connection.send(&mut exchange, None));
            while flying > 0 {
                assert!(Instant::now() < until + PATIENCE, "no answer");
                for at in watch.ready() {
                    let connection = &mut connections[at];
                    connection.receive(&mut scratch);
                    if !finishes_call(connection, &mut exchange, run) {
                        continue;
                    }
                    let now = Instant::now();
                    latencies.push(now - mem::replace(&mut began[at], now));
                    if now < until {
                        connection.send(&mut exchange, None);
                    } else {
                        flying -= 1;
                    }
                }
            }
            latencies
        });
        report["bytes"] = exchange.answer_len().into();
        report
    }
}

/// Whether what has arrived is the call's final answer. A question is answered on the way.
fn finishes_call(connection: &mut Connection, exchange: &mut Exchange, run: &Run) -> bool {
    let sent = connection.id;
    let Some(response) = connection.response() else { return false };
    response.expect_status("200");
    if exchange.call.progress > 0 {
        assert_eq!(response.progress_notifications(), exchange.call.progress, "progress was lost");
    }
    let (id, retry) = exchange.check(response.message());
    assert!(run.fixed || id == sent, "the answer has another request's id");
    if retry.is_some() {
        connection.send(exchange, retry.as_ref());
    }
    retry.is_none()
}

/// Shows that the server pays for checking `requestState`: it must refuse one that was altered.
fn expect_sealed_state(connection: &mut Connection, exchange: &mut Exchange) {
    let answer = connection.round(exchange, None);
    let mut retry = exchange.check(&answer).1.expect("the server asked nothing");
    let at = retry.state.len() - 8;
    let other = if retry.state[at..].starts_with('a') { "b" } else { "a" };
    retry.state.replace_range(at..=at, other);

    let answer = connection.round(exchange, Some(&retry));
    let message: Value = serde_json::from_slice(&answer).unwrap_or_default();
    let text = message["result"]["content"][0]["text"].as_str().unwrap_or_default();
    let refused = message["error"].is_object()
        || message["result"]["isError"] == true
        || text.starts_with("declined");
    assert!(refused, "an altered requestState was accepted: {}", excerpt(&answer));
}
