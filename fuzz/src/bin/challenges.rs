//! Any `WWW-Authenticate` header can be read, and no value that we write breaks out of its quotes.
#![no_main]

use rondo_fuzz::two_texts;
use rondo_wire::oauth::Challenge;

libfuzzer_sys::fuzz_target!(|input: &str| {
    Challenge::parse_all(input);
    let (error, scope) = two_texts(input);
    let challenge =
        |error, scope| Challenge::new("Bearer").with("error", error).with("scope", scope);
    let shown = [error, scope].map(|text| text.replace(|c| !matches!(c, ' '..='~'), "?"));
    let read = Challenge::parse_all(&challenge(error, scope).to_string());
    assert_eq!(read, [challenge(&shown[0], &shown[1])]);
});
