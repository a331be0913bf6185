//! A message is read, and a string is written, as serde_json does it.
#![no_main]

use rondo_wire::{
    MAX_DEPTH, Malformed, Message, RequestId, decode_flat, encode, for_each_member, split_batch,
};
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let bytes = input.to_vec().into();
    split_batch(&bytes, 4);
    Malformed::oversized(input, input, 1);
    let parsed = Message::parse(bytes);
    let Ok(text) = str::from_utf8(input) else { return assert!(parsed.is_err()) };
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);

    let is_object = text.trim_start().starts_with('{') && read::<IgnoredAny>(text).is_some();
    let mut members = Vec::new();
    let scanned = for_each_member(text, |key, json| members.push((key.to_owned(), json)));
    let may_be_too_deep = text.matches(['{', '[']).count() > MAX_DEPTH;
    assert!(scanned.is_some() == is_object || is_object && may_be_too_deep);
    assert!(parsed.is_err() || is_object);

    // A tree holds no half of a surrogate pair, and no number beyond the range of a float.
    let (Some(tree), Some(())) = (read::<Map<_, _>>(text), scanned) else { return };
    let members = members.into_iter().map(|(key, json)| (key, read(json).unwrap()));
    assert_eq!(tree, members.collect());
    if tree.values().all(Value::is_string) {
        // The padding makes it long enough for our own unescaper.
        assert_eq!(tree, decode_flat(&format!("{text:8192}")).unwrap());
    }
    let mut written = Vec::new();
    encode::string(&mut written, text);
    assert_eq!(written, serde_json::to_vec(text).unwrap());
    if let Ok(message) = parsed {
        compare(message, &tree.into());
    }
});

fn compare(message: Message, tree: &Value) {
    let params = match message {
        Message::Request(request) => {
            match (&request.id, tree["id"].as_i64()) {
                (RequestId::Text(id), _) => assert_eq!(tree["id"], **id),
                (RequestId::Number(id), Some(exact)) => assert_eq!(*id, exact.into()),
                (RequestId::Number(_), None) => assert!(tree["id"].is_number()),
            }
            request.params
        }
        Message::Notification(notification) => {
            assert!(tree.get("id").is_none());
            notification.params
        }
        Message::Response(response) => {
            return match response.result() {
                Ok(result) => assert_eq!(read::<Value>(result).unwrap(), tree["result"]),
                Err(error) => assert_eq!(tree["error"]["code"], error.code),
            };
        }
    };
    assert_eq!(tree["method"], params.method());
    let within = &tree["params"];
    for (json, expected) in [
        (params.raw(), within),
        (params.meta(), &within["_meta"]),
        (params.arguments(), &within["arguments"]),
    ] {
        let found: Value = read(json).unwrap();
        assert!(found == *expected || expected.is_null() && json == "{}");
    }
    if let Some((key, target)) = params.target() {
        assert_eq!(target.as_deref(), within[key].as_str());
    }
}

fn read<T: serde::de::DeserializeOwned>(json: &str) -> Option<T> {
    serde_json::from_str(json).ok()
}
