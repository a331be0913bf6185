//! However the input is cut, a line within the limit arrives whole, and a longer one is one error.
#![no_main]

use rondo_fuzz::sized;
use rondo_wire::lines::Lines;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (limit, input) = sized(input);
    let (piece, input) = sized(input);
    let (mut lines, mut found) = (Lines::new(limit), Vec::new());
    for bytes in input.chunks(piece).map(Some).chain([None]) {
        match bytes {
            Some(bytes) => lines.buffer().extend_from_slice(bytes),
            None => lines.finish(),
        }
        found.extend(std::iter::from_fn(|| lines.next_line()).map(|line| line.ok().map(Vec::from)));
    }
    let expected = input.split(|byte| *byte == b'\n').filter_map(|line| {
        let text = line.trim_ascii_end();
        if line.strip_suffix(b"\r").unwrap_or(line).len() > limit {
            return Some(None);
        }
        (!text.is_empty() && text != "\u{feff}".as_bytes()).then(|| Some(text.to_vec()))
    });
    assert_eq!(found, expected.collect::<Vec<_>>());
});
