use proptest::prelude::*;
use rondo_wire::headers::{ParamHeader, check, decode_value, encode_value, single};
use rondo_wire::names::header::{METHOD, NAME};
use rondo_wire::{RpcError, Schema, SchemaError};
use serde_json::{Value, json};

use crate::{seeded, text};

fn mirrored(properties: Value) -> Result<Vec<ParamHeader>, SchemaError> {
    ParamHeader::all(&Schema::new(json!({"type": "object", "properties": properties})))
}

#[test]
fn only_unsafe_values_are_wrapped() {
    for (value, header) in [
        ("eu-west 1", "eu-west 1"),
        ("", ""),
        ("é", "=?base64?w6k=?="),
        (" a", "=?base64?IGE=?="),
        ("a\r\nb", "=?base64?YQ0KYg==?="),
        ("=?base64?YQ==?=", "=?base64?PT9iYXNlNjQ/WVE9PT89?="),
    ] {
        assert_eq!(encode_value(value), header);
    }
}

#[test]
fn malformed_values_stand_for_nothing() {
    for header in ["é", "a\0", "=?base64?!!!?=", "=?base64?YQ?=", "=?base64?/w==?="] {
        assert_eq!(decode_value(header.as_bytes()), None, "{header}");
    }
}

#[test]
fn a_header_must_say_what_the_body_says() {
    let wrapped = Some(&b"=?base64?YWRk?="[..]);
    assert_eq!(check(NAME, wrapped, Some("add")), Ok(()));
    assert_eq!(check(NAME, None, None), Ok(()));
    for (name, sent, body) in [
        (NAME, None, Some("add")),
        (NAME, Some(&b"add"[..]), None),
        (NAME, Some(b"Add"), Some("add")),
        (NAME, wrapped, Some("=?base64?YWRk?=")),
        (METHOD, wrapped, Some("add")),
    ] {
        let error = check(name, sent, body).unwrap_err();
        assert_eq!(error.code, RpcError::HEADER_MISMATCH);
        assert!(error.message.contains(name));
    }
    assert!(single(NAME, [&b"a"[..], b"a"].into_iter()).is_err());
}

#[test]
fn arguments_are_mirrored_by_their_type() {
    let headers = mirrored(json!({
        "dry": {"type": "boolean", "x-mcp-header": "Dry"},
        "at": {"properties": {"shard": {"type": ["integer", "null"], "x-mcp-header": "Shard"}}},
    }));
    let [dry, shard] = &headers.unwrap()[..] else { panic!("two headers") };
    let arguments = json!({"dry": true, "at": {"shard": 42.0}});

    assert_eq!((dry.name(), dry.value(&arguments)), ("mcp-param-dry", Some("true".into())));
    assert_eq!(shard.value(&arguments), Some("42".into()));
    assert_eq!(shard.check(Some(b"42.0"), &arguments), Ok(()));
    assert!(shard.check(Some(b"43"), &arguments).is_err());
    assert!(shard.check(None, &arguments).is_err());
    assert_eq!(shard.check(None, &json!({"at": {"shard": null}})), Ok(()));

    // These two are the same as floats.
    let large = json!({"at": {"shard": 9_007_199_254_740_993_u64}});
    assert!(shard.check(Some(b"9007199254740992"), &large).is_err());
}

#[test]
fn invalid_annotations_are_refused_with_the_cause() {
    let field = |kind: &str, name: &str| json!({"type": kind, "x-mcp-header": name});
    for (properties, cause) in [
        (json!({"a": field("string", "")}), "not a header name"),
        (json!({"a": field("string", "A: b\r\n")}), "not a header name"),
        (json!({"a": field("number", "A")}), "must be on a string"),
        (json!({"a": field("string", "A"), "b": field("string", "a")}), "used twice"),
        (json!({"a": {"items": field("string", "A")}}), "through `properties`"),
        (json!({"a": {"anyOf": [field("string", "A")]}}), "through `properties`"),
    ] {
        let error = mirrored(properties).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let only_data = json!({"x-mcp-header": {"type": "object", "default": {"x-mcp-header": 5}}});
    assert_eq!(mirrored(only_data), Ok(Vec::new()));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_value_travels_as_safe_ascii(value in prop_oneof![text(), r"=\?base64\?[a=]{0,4}\?="]) {
        let header = encode_value(&value);
        prop_assert!(header.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\t')));
        prop_assert_eq!(header.trim(), &header);
        prop_assert_eq!(decode_value(header.as_bytes()), Some(value[..].into()));
    }
}
