use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::prelude::*;
use rondo_wire::UriTemplate;
use serde_json::{Value, json};

use crate::{seeded, text};

fn matched(template: &str, uri: &str) -> Value {
    json!(UriTemplate::parse(template).unwrap().matches(uri))
}

#[track_caller]
fn assert_all(cases: &[(&str, &str, Value)]) {
    for (template, uri, expected) in cases {
        assert_eq!(&matched(template, uri), expected, "{uri} against {template}");
    }
}

#[test]
fn every_operator_is_read_backwards() {
    assert_all(&[
        ("x:{a}", "x:two%20words%21", json!({"a": "two words!"})),
        ("x:{a,b}", "x:1,2", json!({"a": "1", "b": "2"})),
        ("x:{a*}", "x:1,2", json!({"a": ["1", "2"]})),
        ("x:{a:2}", "x:%C3%A9%C3%A9", json!({"a": "éé"})),
        ("x:{+a}/end", "x:/b/c/end", json!({"a": "/b/c"})),
        ("x:{+a}{#b}", "x:/p#q/r", json!({"a": "/p", "b": "q/r"})),
        ("x:{a}{.b}", "x:book.tar.gz", json!({"a": "book.tar", "b": "gz"})),
        ("x:h{.a*}", "x:h.b.c", json!({"a": ["b", "c"]})),
        ("x:{/a,b}", "x:/1", json!({"a": "1"})),
        ("x:{/a*}", "x:/1/2%2F3", json!({"a": ["1", "2/3"]})),
        ("x:p{;a,ab,c}", "x:p;ab=1;c", json!({"ab": "1", "c": ""})),
        ("x:p{;a*}", "x:p;a=1;a=2", json!({"a": ["1", "2"]})),
        ("x:p{?a,b}", "x:p?b=2&other=3&a=", json!({"a": "", "b": "2"})),
        ("x:p{?a,b}", "x:p", json!({})),
        ("x:p{?a*}", "x:p?a=1&a=2", json!({"a": ["1", "2"]})),
        ("x:p{?a}{&b}", "x:p?a=1&b=2", json!({"a": "1", "b": "2"})),
        ("x:p?v=1{&a}", "x:p?v=1&a=2", json!({"a": "2"})),
    ]);
}

#[test]
fn an_ampersand_in_a_path_does_not_start_the_query() {
    assert_all(&[
        ("file:///{+path}{?rev}", "file:///R&D/plan", json!({"path": "R&D/plan"})),
        ("file:///{+path}{?rev}", "file:///R&D?rev=2", json!({"path": "R&D", "rev": "2"})),
        ("x:{a}{?b}", "x:Q&A", json!({"a": "Q&A"})),
    ]);
}

#[test]
fn a_reserved_variable_at_the_end_takes_any_reserved_character() {
    assert_eq!(matched("cache:{+url}", "cache:a://b/c?d=e#f"), json!({"url": "a://b/c?d=e#f"}));
}

#[test]
fn values_are_decoded_once() {
    assert_eq!(matched("x:{a}", "x:%252e%252e+"), json!({"a": "%2e%2e+"}));
}

#[test]
fn other_uris_do_not_match() {
    assert_all(&[
        ("x:{a}", "x:", Value::Null),
        ("x:{a}", "x:1/2", Value::Null),
        ("x:{a}", "x:1?b", Value::Null),
        ("x:{a}", "yx:1", Value::Null),
        ("x:{a}", "x:%FF", Value::Null),
        ("x:{a:2}", "x:abc", Value::Null),
        ("x:a.b/{c}", "x:aXb/1", Value::Null),
        ("x:{a}/end", "x:1/end\n", Value::Null),
        ("x:p{?a}", "x:p?a=1&a=2", Value::Null),
    ]);
}

#[test]
fn invalid_templates_are_refused_with_the_cause() {
    for (template, cause) in [
        ("x:{a", "not closed"),
        ("x:a}", "a character"),
        ("x: {a}", "a character"),
        ("x:{}", "name"),
        ("x:{=a}", "name"),
        ("x:{a:0}", "prefix length"),
        ("x:{a}/{a}", "used twice"),
        ("x:{?a}/b", "must come last"),
    ] {
        let error = UriTemplate::parse(template).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains(template), "{error}");
    }
}

/// A backtracking matcher would not finish these.
#[test]
fn long_near_matches_are_refused() {
    for template in ["x:{/path*}/end", "x:{+a}/{+b}/{+c}/{+d}/end"] {
        for bytes in [UriTemplate::LONGEST_URI - 8, 1_000_000] {
            assert_eq!(matched(template, &format!("x:{}", "/a".repeat(bytes / 2))), Value::Null);
        }
    }
    let long = format!("x:{}/end", "/a".repeat(10_000));
    assert_eq!(matched("x:{/path*}/end", &long)["path"].as_array().unwrap().len(), 10_000);
}

/// RFC 6570 expansion of `{OPERATOR a,b*}`.
fn expand(operator: &str, a: &str, b: &[String]) -> String {
    let (first, separator, named) = match operator {
        "" | "+" => ("", ",", false),
        "#" => ("#", ",", false),
        "?" | "&" => (operator, "&", true),
        _ => (operator, operator, operator == ";"),
    };
    let item = |name: &str, value: &str| {
        let value = utf8_percent_encode(value, NON_ALPHANUMERIC);
        if named { format!("{name}={value}") } else { value.to_string() }
    };
    let items: Vec<_> = [item("a", a)].into_iter().chain(b.iter().map(|b| item("b", b))).collect();
    format!("{first}{}", items.join(separator))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn matching_undoes_expansion(
        operator in "[+#./;?&]?",
        a in text().prop_map(|text| text + "z"),
        b in prop::collection::vec(text().prop_map(|text| text + "z"), 1..4),
    ) {
        let uri = format!("x://host/p{}", expand(&operator, &a, &b));
        let template = format!("x://host/p{{{operator}a,b*}}");
        prop_assert_eq!(matched(&template, &uri), json!({"a": a, "b": b}));
    }

    #[test]
    fn whatever_matches_starts_with_the_prefix_and_has_only_known_variables(
        template in r"x?(\{[+#./;?&]?[abé](:1|\*|,c)?\}|[/.?{}é]){0,3}",
        uri in "x?[/.?#;&=,%abé]{0,5}",
    ) {
        if let Ok(template) = UriTemplate::parse(&template) && let Some(values) = template.matches(&uri) {
            prop_assert!(uri.starts_with(template.prefix()));
            prop_assert!(values.keys().all(|key| template.variables().any(|name| name == key)));
        }
    }
}
