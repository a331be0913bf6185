use proptest::prelude::*;
use rondo_wire::for_each_member;
use serde::de::IgnoredAny;

use crate::{any_json, seeded, value};

fn agrees_with_serde_json(candidate: &str) -> bool {
    let object = format!(r#"{{"k":{candidate}}}"#);
    for_each_member(&object, |_, _| {}).is_some()
        == serde_json::from_str::<IgnoredAny>(&object).is_ok()
}

#[test]
fn near_misses_are_judged_as_serde_json_judges_them() {
    let padded = |end: &str| format!("\"{}{end}\"", "é".repeat(20));
    let strings = ["\n", "\\x", "\\u12g4", "\\ud800", "\\\\", "\\", "\u{7f}"].map(padded);
    let others = [
        "-", "-0", "01", "1.", ".5", "1e", "1e+", "1E-7", "+1", "tru", "nulll", "[1,]", "[,]",
        "{\"a\"}", "{1:2}", "[}",
    ];
    for candidate in strings.iter().map(String::as_str).chain(others) {
        assert!(agrees_with_serde_json(candidate), "{candidate}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_member_is_given_whole(first in any_json(), second in any_json()) {
        let object = format!("{:#}", serde_json::json!({"a\n": first, "b": second}));
        let mut members = Vec::new();
        for_each_member(&object, |key, json| members.push((key.to_owned(), value(json)))).unwrap();
        prop_assert_eq!(members, [("a\n".into(), first), ("b".into(), second)]);
    }

    #[test]
    fn damaged_json_is_judged_as_serde_json_judges_it(
        json in any_json(),
        at: prop::sample::Index,
        instead in prop::sample::select(vec!["", "\"", "\\", ",", ":", "]", "}", "[", "0", "-", "e", ".", " ", "\t", "u"]),
    ) {
        let mut characters: Vec<String> = json.to_string().chars().map(String::from).collect();
        *at.get_mut(&mut characters) = instead.into();
        prop_assert!(agrees_with_serde_json(&characters.concat()));
    }
}
