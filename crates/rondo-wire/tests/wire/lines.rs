use proptest::prelude::*;
use rondo_wire::lines::{Lines, flatten};
use rondo_wire::{Malformed, RequestId};

use crate::{any_json, seeded, value};

/// Each line, or the id of one that is too long.
fn split(input: &str, limit: usize, chunk: usize) -> Vec<Result<String, Option<RequestId>>> {
    let (mut lines, mut found) = (Lines::new(limit), Vec::new());
    for piece in input.as_bytes().chunks(chunk) {
        lines.buffer().extend_from_slice(piece);
        found.extend(std::iter::from_fn(|| lines.next_line()));
    }
    lines.finish();
    found.extend(std::iter::from_fn(|| lines.next_line()));
    let readable = |line: Result<bytes::Bytes, Malformed>| match line {
        Ok(line) => Ok(String::from_utf8(line.into()).unwrap()),
        Err(malformed) => Err(malformed.id),
    };
    found.into_iter().map(readable).collect()
}

#[test]
fn crlf_blank_lines_and_a_missing_last_newline_are_accepted() {
    let lines = split("\u{feff}\r\n1\r\n\n \t\n2\n3", 10, 1);
    assert_eq!(lines, ["1", "2", "3"].map(|line| Ok(line.to_owned())));
}

#[test]
fn spaces_at_the_end_count_towards_the_limit_however_the_line_arrives() {
    for chunk in [1, 99] {
        assert_eq!(split("1   \r\n2      \n", 4, chunk), [Ok("1".into()), Err(None)]);
    }
}

#[test]
fn an_endless_line_takes_bounded_memory() {
    let mut lines = Lines::new(1000);
    for _ in 0..500 {
        lines.buffer().extend_from_slice(&[b'x'; 8192]);
        assert!(lines.next_line().is_none());
        assert!(lines.buffer().capacity() < 200_000);
    }
    lines.buffer().extend_from_slice(b"\nnext\n");
    assert!(lines.next_line().unwrap().unwrap_err().error.message.contains("1000 bytes"));
    assert_eq!(lines.next_line().unwrap().unwrap(), "next");
}

#[test]
fn the_id_of_an_oversized_line_is_found_at_either_end() {
    let bulk = "x".repeat(9000);
    for (line, id) in [
        (format!(r#"{{"id":7,"params":{{"a":"{bulk}"}}}}"#), Some(7.into())),
        (format!(r#"{{"params":{{"a":"{bulk}"}},"id":"last"}}"#), Some("last".into())),
        (format!(r#"{{"params":{{"a":"{bulk}","id":7}}}}"#), None),
    ] {
        for chunk in [100, 100_000] {
            assert_eq!(split(&format!("{line}\r\n"), 2000, chunk), [Err(id.clone())]);
        }
    }
}

#[test]
fn an_id_that_is_cut_off_is_never_taken_for_a_shorter_one() {
    for padding in 990..1030 {
        let line =
            format!(r#"{{"a":"{}","id":123456,"b":"{}"}}"#, "x".repeat(padding), "x".repeat(5000));
        let id = split(&line, 2000, 100).remove(0).unwrap_err();
        assert!(id.is_none() || id == Some(123_456.into()), "{id:?}");
    }
}

#[test]
fn an_oversized_response_gets_no_reply() {
    assert!(!Malformed::oversized(br#"{"id":1,"result":{"a":"xx"#, b"", 10).expects_reply);
    assert!(Malformed::oversized(br#"{"id":1,"params":{"a":"xx"#, b"", 10).expects_reply);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn lines_do_not_depend_on_how_the_input_is_cut(
        lines in prop::collection::vec(("[a-zé]{1,14}", "\n|\r\n|\n\n"), 0..12),
        chunk in 1..40_usize,
    ) {
        let input: String = lines.iter().map(|(line, end)| format!("{line}{end}")).collect();
        let expected = lines.into_iter().map(|(line, _)| if line.len() > 8 { Err(None) } else { Ok(line) });
        prop_assert_eq!(split(&input, 8, chunk), expected.collect::<Vec<_>>());
    }

    #[test]
    fn flattened_json_is_one_line_with_the_same_value(json in any_json()) {
        let mut bytes = format!("{json:#}").replace('\n', "\r\n").into_bytes();
        flatten(&mut bytes);
        let line = String::from_utf8(bytes).unwrap();
        prop_assert!(!line.contains(['\r', '\n']));
        prop_assert_eq!(value(&line), json);
    }
}
