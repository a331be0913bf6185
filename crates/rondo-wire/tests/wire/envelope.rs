use proptest::prelude::*;
use rondo_wire::{MAX_DEPTH, Message, RequestId, RpcError, encode, split_batch};
use serde_json::json;

use crate::{any_json, parse, request, seeded, text, value};

fn ping(id: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#)
}

fn call(params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#)
}

/// The code and the id of the answer, or `None` if there must be no answer.
#[track_caller]
fn refusal(message: impl Into<Vec<u8>>) -> Option<(i32, Option<RequestId>)> {
    let malformed = parse(message).unwrap_err();
    malformed.expects_reply.then_some((malformed.error.code, malformed.id))
}

fn echoed_id(id: &str) -> String {
    let mut out = Vec::new();
    encode::result(&mut out, &request(ping(id)).id, &json!({}));
    let out = String::from_utf8(out).unwrap();
    out.strip_prefix(r#"{"jsonrpc":"2.0","id":"#).unwrap().replace(r#","result":{}}"#, "")
}

#[test]
fn ids_are_echoed_exactly() {
    for id in ["0", "-1", r#""""#, "7", r#""7""#, "9007199254740993", "18446744073709551616"] {
        assert_eq!(echoed_id(id), id);
    }
    assert_ne!(request(ping("7")).id, request(ping(r#""7""#)).id);
}

#[test]
fn a_whole_number_is_an_id_however_it_is_written() {
    for id in ["3.0", "3.000", "3e0", "0.3E1", "30e-1"] {
        assert_eq!(echoed_id(id), "3", "{id}");
    }
    assert_eq!(echoed_id("9007199254740993.0"), "9007199254740993");
}

#[test]
fn a_bad_id_is_refused_and_never_makes_a_notification() {
    for id in ["null", "1.5", "{}", "[1]", "true", "1e400", "1e300"] {
        assert_eq!(refusal(ping(id)), Some((RpcError::INVALID_REQUEST, None)), "{id}");
    }
}

#[test]
fn absent_and_null_params_and_arguments_are_empty() {
    assert_eq!(request(ping("1")).params.raw(), "{}");
    assert_eq!(request(call("null")).params.raw(), "{}");
    for params in ["null", "{}", r#"{"arguments":null,"_meta":null}"#] {
        assert_eq!(request(call(params)).params.arguments(), "{}");
    }
}

#[test]
fn broken_json_is_a_parse_error_with_no_id() {
    let whole = ping("1");
    let broken = [&b"{"[..], b"\xff", b"", &whole.as_bytes()[..whole.len() - 1], b"{\"id\":1} x"];
    for bytes in broken {
        assert_eq!(refusal(bytes), Some((RpcError::PARSE_ERROR, None)));
    }
}

#[test]
fn json_of_the_wrong_shape_is_refused_with_its_id() {
    let invalid = |code| Some((code, Some(1.into())));
    for message in [
        r#"{"id":1,"method":"ping"}"#,
        r#"{"jsonrpc":"1.0","id":1,"method":"ping"}"#,
        r#"{"jsonrpc":"2.0","id":1,"method":5}"#,
        r#"{"jsonrpc":"2.0","id":1}"#,
        r#"{"jsonrpc":"2.0","method":"ping","params":"text","id":1}"#,
    ] {
        assert_eq!(refusal(message), invalid(RpcError::INVALID_REQUEST), "{message}");
    }
    for params in ["[1]", r#"{"_meta":7}"#] {
        assert_eq!(refusal(call(params)), invalid(RpcError::INVALID_PARAMS));
    }
    assert_eq!(refusal("7"), Some((RpcError::INVALID_REQUEST, None)));
}

#[test]
fn malformed_notifications_and_responses_get_no_reply() {
    assert_eq!(refusal(r#"{"jsonrpc":"2.0","method":"note","params":5}"#), None);
    assert_eq!(refusal(r#"{"jsonrpc":"2.0","id":1,"error":"text"}"#), None);
    assert_eq!(refusal(r#"{"id":1,"result":{}}"#), None);
}

#[test]
fn a_member_that_appears_twice_is_refused_even_when_escaped() {
    let refused = |id| Some((RpcError::INVALID_REQUEST, id));
    assert_eq!(refusal(ping(r#"1,"id":2"#)), refused(None));
    assert_eq!(refusal(ping(r#"1,"m\u0065thod":"other""#)), refused(Some(1.into())));
    assert_eq!(refusal(call(r#"{"name":"read","name":"delete"}"#)), refused(Some(1.into())));
}

#[test]
fn nesting_is_limited_and_brackets_in_strings_do_not_count() {
    // The message and its params are two levels.
    let nested = |levels| call(&format!(r#"{{"a":{}{}}}"#, "[".repeat(levels), "]".repeat(levels)));
    request(nested(MAX_DEPTH - 2)).params.decode::<serde_json::Value>().unwrap();
    for levels in [MAX_DEPTH - 1, 100_000] {
        assert_eq!(refusal(nested(levels)), Some((RpcError::INVALID_REQUEST, Some(1.into()))));
    }
    request(call(&json!({"a": format!("\\\"{}", "[".repeat(1000))}).to_string()));
}

#[test]
fn responses_carry_a_result_or_an_error() {
    let response = |members: &str| match parse(format!("\u{feff}{{\"jsonrpc\":\"2.0\",{members}}}"))
    {
        Ok(Message::Response(response)) => response,
        other => panic!("{other:?}"),
    };
    let success = response(r#""id":"a","error":null,"result":{"b": 1}"#);
    assert_eq!((success.result(), &success.id), (Ok(r#"{"b": 1}"#), &Some("a".into())));
    let failure = response(r#""id":null,"error":{"code":-32700,"message":"no"}"#);
    assert_eq!((failure.result(), &failure.id), (Err(&RpcError::new(-32700, "no")), &None));
}

#[test]
fn batches_are_split_up_to_a_limit() {
    let split = |json: &'static str| {
        split_batch(&json.into(), 2).map(|batch| batch.map_err(|malformed| malformed.error.code))
    };
    assert_eq!(split(r#"{"a":[]}"#), None);
    assert_eq!(split("\u{feff} [{}, 7]"), Some(Ok(vec!["{}".into(), "7".into()])));
    assert_eq!(split("[]"), Some(Err(RpcError::INVALID_REQUEST)));
    assert_eq!(split("[1,2,3]"), Some(Err(RpcError::INVALID_REQUEST)));
    assert_eq!(split("[1,"), Some(Err(RpcError::PARSE_ERROR)));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_request_reads_the_same_in_any_order_and_spacing(
        id in prop_oneof![any::<i64>().prop_map(RequestId::from), text().prop_map(|id| id[..].into())],
        name in text(),
        inner in any_json(),
        order in Just(vec![0, 1, 2, 3, 4]).prop_shuffle(),
        pretty: bool,
    ) {
        let params = json!({"other": inner, "name": name, "arguments": {"a": inner}, "_meta": {"progressToken": id}});
        let members = [
            ("jsonrpc", json!("2.0")),
            ("id", json!(id)),
            ("method", json!("tools/call")),
            ("params", params.clone()),
            ("unknown", inner),
        ];
        let message = serde_json::Value::from_iter(order.iter().map(|&at| members[at].clone()));
        let read = request(if pretty { format!("{message:#}") } else { message.to_string() });

        prop_assert_eq!(read.params.method(), "tools/call");
        prop_assert_eq!(read.params.target(), Some(("name", Some(name.into()))));
        prop_assert_eq!(&value(read.params.arguments()), &params["arguments"]);
        prop_assert_eq!(value(read.params.raw()), params);
        prop_assert_eq!(read.params.progress_token(), Some(id.clone()));
        prop_assert_eq!(read.id, id);
    }

    #[test]
    fn a_damaged_message_is_a_parse_error_exactly_when_it_is_not_json(
        inner in any_json(),
        at: prop::sample::Index,
        byte in prop::sample::select(&b"\"\\{}[],:0n \xff"[..]),
    ) {
        let mut bytes = call(&json!({"name": "a", "arguments": inner}).to_string()).into_bytes();
        *at.get_mut(&mut bytes) = byte;
        let is_json = serde_json::from_slice::<serde_json::Value>(&bytes).is_ok();
        let is_parse_error = parse(bytes).is_err_and(|bad| bad.error.code == RpcError::PARSE_ERROR);
        prop_assert_ne!(is_json, is_parse_error);
    }
}
