//! Tests of `rondo-wire` through its public API.

mod apps;
mod downgrade;
mod encode;
mod envelope;
mod headers;
mod lines;
mod names;
mod oauth;
mod questions;
mod scan;
mod schema;
mod skills;
mod spec_examples;
mod sse;
mod strings;
mod templates;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rondo_wire::{Malformed, Message, Request};
use serde_json::Value;

/// The same cases in every run.
fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(2026),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Text that is rich in what needs escaping somewhere.
fn text() -> impl Strategy<Value = String> {
    r#"[a-c0-9 "\\/\[\]{}%&=?#,;.+\x00\t\r\né☃🦊]{0,12}"#
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i16>().prop_map(|quarters| Value::from(f64::from(quarters) / 4.0)),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        // The envelope's own names must mean nothing further down.
        let key = prop_oneof![text(), "id|method|name|params|_meta"];
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn parse(message: impl Into<Vec<u8>>) -> Result<Message, Malformed> {
    Message::parse(message.into().into())
}

#[track_caller]
fn request(message: impl Into<Vec<u8>>) -> Request {
    match parse(message) {
        Ok(Message::Request(request)) => request,
        other => panic!("not a request: {other:?}"),
    }
}

fn value(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}
