//! Random names and short digests.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use rondo_wire::{encode::Object, for_each_member};
use sha2::{Digest, Sha256};
use smol_str::SmolStr;

pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has a source of randomness");
    bytes
}

/// 128 bits that nobody can guess, as text that is safe in a header or a URL.
pub(crate) fn random() -> String {
    hex::encode(random_bytes::<16>())
}

/// A 128-bit digest of several parts, as text that is safe in a header or a URL.
pub(crate) fn digest(parts: &[&[u8]]) -> String {
    small_digest(parts).into()
}

/// The same, with no allocation.
pub(crate) fn small_digest(parts: &[&[u8]]) -> SmolStr {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    let mut text = [0; 22];
    URL_SAFE_NO_PAD.encode_slice(&hash.finalize()[..16], &mut text).expect("16 bytes take 22");
    str::from_utf8(&text).expect("base64 is ASCII").into()
}

/// A JSON object in a form that does not depend on white space, escapes or the order of keys.
pub(crate) fn canonical(json: &str) -> Vec<u8> {
    let (mut members, mut repeats) = (BTreeMap::new(), false);
    let note = |key: &str, json| repeats |= members.insert(SmolStr::new(key), json).is_some();
    // Readers differ on which of two members with one key counts.
    if for_each_member(json, note).is_none() || repeats {
        return json.into();
    }
    let mut out = Vec::with_capacity(json.len());
    let mut object = Object::begin(&mut out);
    for (key, json) in members {
        let out = object.any_key(&key);
        // Most arguments have only one spelling, and need no tree.
        match json.starts_with(['"', 't', 'f', 'n']) && !json.contains('\\') {
            true => out.extend_from_slice(json.as_bytes()),
            false => out.extend(canonical_value(json)),
        }
    }
    object.end();
    out
}

fn canonical_value(json: &str) -> Vec<u8> {
    let sorted = serde_json::from_str(json).and_then(|mut value: serde_json::Value| {
        value.sort_all_objects();
        serde_json::to_vec(&value)
    });
    sorted.unwrap_or_else(|_| json.into())
}
