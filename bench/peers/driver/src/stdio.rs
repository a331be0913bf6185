//! Keeps `add` calls in flight on the server's pipes.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::time::Instant;

use serde_json::Value;

use crate::exchange::{Exchange, FIRST_ID};
use crate::server::Server;
use crate::sys::Watch;
use crate::{PATIENCE, Run, calls};

/// The most requests in one write. With more, both pipes could fill and both sides block.
const BATCH: usize = 64;

pub fn measure(run: &Run, depth: usize) -> Value {
    let (server, mut input, mut output) = Server::on_stdio(run, "");
    let mut watch = Watch::new([&output]);
    let mut exchange = Exchange::new(calls::add());
    let mut request = exchange.line();
    let (mut scratch, mut inbox, mut batch) = (vec![0; 1 << 16], Vec::new(), Vec::new());
    let (mut flying, mut oldest) = (HashMap::new(), FIRST_ID);

    let mut report = server.measure(run, |until| {
        let mut latencies = Vec::new();
        loop {
            let now = Instant::now();
            assert!(now < until + PATIENCE, "no answer");
            let room = if now < until { depth - flying.len() } else { 0 };
            for _ in 0..room.min(BATCH) {
                let id = exchange.next_id();
                batch.extend_from_slice(request.with_id(id));
                flying.insert(id, now);
            }
            if flying.is_empty() {
                return latencies;
            }
            input.write_all(&batch).unwrap();
            batch.clear();
            // Polling, unlike reading, does not take the pipe's lock from the server.
            if watch.ready().next().is_none() {
                continue;
            }
            let count = output.read(&mut scratch).unwrap();
            assert!(count > 0, "the server closed its output");
            inbox.extend_from_slice(&scratch[..count]);

            let (now, mut start) = (Instant::now(), 0);
            for end in memchr::memchr_iter(b'\n', &inbox) {
                let (id, _) = exchange.check(&inbox[start..end]);
                let sent = flying.remove(if run.fixed { &oldest } else { &id });
                latencies.push(now - sent.expect("an answer with an unknown id"));
                (start, oldest) = (end + 1, oldest + 1);
            }
            inbox.drain(..start);
        }
    });
    report["bytes"] = exchange.answer_len().into();
    report
}
