//! Any text survives a header, and a header passes the check only for the text that it stands for.
#![no_main]

use rondo_wire::{
    headers::{check, decode_value, encode_value},
    names::header::NAME,
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (text, decoded) = (String::from_utf8_lossy(input), decode_value(input));
    assert_eq!(check(NAME, Some(input), Some(&text)).is_ok(), decoded.as_ref() == Some(&text));
    let header = encode_value(&text);
    assert!(header.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\t')));
    assert_eq!(header, header.trim());
    assert_eq!(decode_value(header.as_bytes()), Some(text.clone()));
});
