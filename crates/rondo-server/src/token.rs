//! Random names and short digests.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use rondo_wire::{
    encode::{self, Object},
    for_each_member,
};
use serde_json::Value;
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

/// Writes a JSON object in a form that does not depend on white space, escapes or the order of keys.
pub(crate) fn write_canonical(out: &mut Vec<u8>, json: &str) {
    let mut members = Vec::new();
    let read = for_each_member(json, |key, json| members.push((SmolStr::new(key), json)));
    members.sort_unstable();
    // Readers differ on which of two members with one key counts.
    if read.is_none() || members.array_windows().any(|[one, next]| one.0 == next.0) {
        return out.extend_from_slice(json.as_bytes());
    }
    let mut object = Object::begin(out);
    for (key, json) in members {
        let out = object.any_key(&key);
        match (!has_one_spelling(json)).then(|| serde_json::from_str::<Value>(json)) {
            Some(Ok(mut value)) => {
                value.sort_all_objects();
                encode::value(out, &value);
            }
            _ => out.extend_from_slice(json.as_bytes()),
        }
    }
    object.end();
}

/// True of most arguments, which then need no tree.
fn has_one_spelling(json: &str) -> bool {
    json.starts_with(['"', 't', 'f', 'n']) && !json.contains('\\') || json.parse::<u64>().is_ok()
}
