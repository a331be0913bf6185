//! Strings are handled in blocks, so these are long enough to put every escape at every seam.

use std::collections::BTreeMap;

use proptest::prelude::*;
use rondo_wire::{decode_flat, encode, for_each_member};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use crate::seeded;

const VALID: &[&str] = &[
    "a",
    "plain words",
    "é",
    "🦊",
    "/",
    "u",
    "n",
    r#"\""#,
    r"\\",
    r"\\\\",
    r"\/",
    r"\b",
    r"\f",
    r"\n",
    r"\r",
    r"\t",
    r"\u0000",
    r"\u001B",
    r"\u00e9",
    r"\u2603",
    r"\ud83e\udd8a",
];
const HALF_PAIRS: &[&str] = &[r"\ud83e", r"\udd8a", r"\ud83e\u0041"];
const INVALID: &[&str] =
    &["\"", "\\", "\n", "\0", "\u{1f}", r"\x", r"\u12", r"\u12g4", r"\é", r"\ "];

/// An object with one string, which starts at any offset and may have one of `odd` in it.
fn object(odd: &'static [&'static str]) -> impl Strategy<Value = String> {
    let pieces = prop::collection::vec(prop::sample::select(VALID), 0..120);
    let odd = prop::option::of((prop::sample::select(odd), any::<prop::sample::Index>()));
    (0..64_usize, pieces, odd).prop_map(|(offset, mut pieces, odd)| {
        if let Some((piece, at)) = odd {
            pieces.insert(at.index(pieces.len() + 1), piece);
        }
        let long = "x".repeat(8 << 10);
        format!(r#"{{"long":"{long}","text":"{}{}"}}"#, "-".repeat(offset), pieces.concat())
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..seeded() })]

    #[test]
    fn strings_are_judged_as_serde_json_judges_them(object in object(INVALID)) {
        let is_json = serde_json::from_str::<IgnoredAny>(&object).is_ok();
        prop_assert_eq!(for_each_member(&object, |_, _| {}).is_some(), is_json);
    }

    #[test]
    fn strings_are_read_and_written_as_serde_json_does(object in object(HALF_PAIRS)) {
        let expected = serde_json::from_str::<BTreeMap<String, String>>(&object).ok();
        prop_assert_eq!(&decode_flat(&object).ok(), &expected);
        if let Some(members) = expected {
            let mut written = Vec::new();
            encode::string(&mut written, &members["text"]);
            prop_assert_eq!(written, serde_json::to_vec(&members["text"]).unwrap());
        }
    }
}

#[test]
fn every_ascii_character_is_written_as_serde_json_writes_it() {
    let (all, mut written): (String, _) = (('\0'..='\u{7f}').collect(), Vec::new());
    encode::string(&mut written, &all);
    assert_eq!(written, serde_json::to_vec(&all).unwrap());
}

#[test]
fn a_long_object_decodes_into_every_kind_of_flat_field() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Flat {
        text: String,
        some: Option<String>,
        none: Option<String>,
        list: Vec<String>,
        number: u64,
    }
    let mut object = json!({
        "text": "a\n".repeat(4000), "some": "b", "none": null, "list": ["c"], "number": u64::MAX,
        "unknown": "d",
    });
    let expected: Flat = serde_json::from_value(object.clone()).unwrap();
    assert_eq!(decode_flat::<Flat>(&format!("{object:#}")).unwrap(), expected);
    object["number"] = "5".into();
    assert!(decode_flat::<Flat>(&object.to_string()).is_err());
}

#[test]
fn long_text_is_read_whole_wherever_its_characters_fall() {
    for (offset, piece) in (0..8).flat_map(|at| VALID.iter().map(move |piece| (at, piece))) {
        let text = "-".repeat(offset) + &format!("狐{piece}🦊").repeat(4000);
        let object = format!(r#"{{"text":"{text}"}}"#);
        let expected = serde_json::from_str::<BTreeMap<String, String>>(&object).ok();
        assert!(expected.is_some() && decode_flat(&object).ok() == expected, "{offset} {piece}");
    }
}
