//! Fits a result that another server wrote, and keeps the text of all that needs no change.

use rondo_wire::{RawObject, Revision, downgrade, names::method};
use serde_json::Value;

pub(super) fn fit(members: &mut RawObject, from: Revision, to: Revision, method: &str) {
    if from <= to || to == Revision::LATEST_HANDSHAKE && fits_last_handshake(members, method) {
        return;
    }
    let decode = |(key, json): (&str, &str)| Some((key.into(), serde_json::from_str(json).ok()?));
    let before: rondo_wire::JsonObject = members.iter().filter_map(decode).collect();
    let mut after = Value::Object(before.clone());
    downgrade::result(to, method, &mut after);
    for key in before.keys().filter(|key| after.get(key).is_none()) {
        members.remove(key);
    }
    for (key, value) in after.as_object().into_iter().flatten() {
        if before.get(key) != Some(value) {
            members.set(key, value);
        }
    }
}

/// 2025-11-25 differs only in tools' schemas, and in wanting output as an object with a copy.
fn fits_last_handshake(members: &RawObject, method: &str) -> bool {
    let has_blocks = || members.json("content").is_some_and(|blocks| blocks.contains('{'));
    method != method::LIST_TOOLS
        && members
            .json("structuredContent")
            .is_none_or(|json| json.starts_with('{') && has_blocks())
}
