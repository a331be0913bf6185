use proptest::prelude::*;
use rondo_wire::Schema;
use serde_json::{Value, json};

use crate::{any_json, seeded, text, value};

fn coerced(schema: &Value, mut value: Value) -> Value {
    Schema::new(schema.clone()).coerce(&mut value);
    value
}

#[test]
fn text_becomes_the_type_that_the_schema_asks_for() {
    for (kind, text) in [
        ("integer", "5"),
        ("integer", "9223372036854775807"),
        ("number", "-0.5"),
        ("boolean", "true"),
        ("array", "[1]"),
        ("object", r#"{"a":1}"#),
    ] {
        assert_eq!(coerced(&json!({"type": kind}), text.into()), value(text));
    }
    for (kind, text) in [("integer", "007"), ("integer", "true"), ("boolean", "1"), ("array", "[")]
    {
        assert_eq!(coerced(&json!({"type": kind}), text.into()), text);
    }
}

#[test]
fn text_that_the_schema_allows_stays_text() {
    for schema in [
        json!({}),
        json!({"type": ["integer", "string"]}),
        json!({"anyOf": [{"type": "integer"}, {"const": "5"}]}),
        json!({"anyOf": [{"type": "integer"}, {"$ref": "#/$defs/s"}], "$defs": {"s": {"type": "string"}}}),
    ] {
        assert_eq!(coerced(&schema, "5".into()), "5", "{schema}");
    }
}

#[test]
fn only_exact_floats_become_integers() {
    let integer = json!({"type": "integer"});
    assert_eq!(coerced(&integer, json!(30.0)).to_string(), "30");
    assert_eq!(coerced(&integer, json!(30.5)).to_string(), "30.5");
    assert!(coerced(&integer, value("9007199254740993.0")).is_f64());
}

#[test]
fn null_means_absent_only_for_an_optional_member_that_cannot_be_null() {
    let schema = json!({
        "properties": {
            "optional": {"type": "string"},
            "required": {"type": "string"},
            "nullable": {"type": ["string", "null"]},
            "any": {},
        },
        "required": ["required"],
    });
    let all = json!({"optional": null, "required": null, "nullable": null, "any": null});
    assert_eq!(coerced(&schema, all), json!({"required": null, "nullable": null, "any": null}));
}

#[test]
fn conversion_follows_recursive_schemas_and_survives_cyclic_ones() {
    let tree = json!({"type": "object", "properties": {
        "n": {"type": "integer"},
        "children": {"type": "array", "items": {"$ref": "#"}},
    }});
    let written = json!({"n": "1", "children": r#"[{"n": "2"}]"#});
    assert_eq!(coerced(&tree, written), json!({"n": 1, "children": [{"n": 2}]}));

    let cyclic = json!({"anyOf": [{"$ref": "#"}, {"$ref": "#"}, {"type": "integer"}]});
    assert_eq!(coerced(&cyclic, "1".into()), 1);
}

#[test]
fn a_violation_names_the_field_and_stays_short() {
    let schema = Schema::new(json!({"properties": {"plan": {
        "properties": {"percent": {"type": "integer", "maximum": 100}, "mode": {"enum": ["a", "b"]}},
        "required": ["percent"],
    }}}));
    let problem =
        |plan: Value| schema.validate(&json!({"plan": plan}).to_string()).unwrap_err().to_string();

    assert_eq!(schema.validate(r#"{"plan": {"percent": 100}}"#), Ok(()));
    assert_eq!(problem(json!({})), "`plan.percent` is required");
    assert_eq!(
        problem(json!({"percent": 1, "mode": "c"})),
        r#"`plan.mode`: must be one of ["a","b"]"#
    );
    let long = problem(json!({"percent": "x".repeat(100_000)}));
    assert!(long.starts_with("`plan.percent`") && long.contains("integer") && long.len() < 300);
}

#[test]
fn a_schema_that_does_not_compile_accepts_nothing() {
    for schema in
        [json!({"type": "text"}), json!({"$ref": "other.json"}), json!({"pattern": "(?=a)"})]
    {
        let schema = Schema::new(schema);
        assert!(schema.compile().is_err() && schema.validate("\"a\"").is_err(), "{schema:?}");
    }
}

#[test]
fn the_dialect_is_2020_12_unless_another_is_named_and_an_unknown_one_is_refused() {
    let mut schema = json!({"prefixItems": [{"type": "string"}]});
    assert!(Schema::new(schema.clone()).validate("[1]").is_err());
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    assert_eq!(Schema::new(schema.clone()).validate("[1]"), Ok(()));
    schema["$schema"] = "urn:example:dialect".into();
    let refusal = Schema::new(schema).check().unwrap_err().to_string();
    assert!(
        refusal.contains("meta-schema") && refusal.contains("urn:example:dialect"),
        "{refusal}"
    );
}

#[test]
fn a_form_is_flat() {
    let form = |field: Value| {
        Schema::new(json!({"type": "object", "properties": {"f": field}})).check_form()
    };
    assert_eq!(form(json!({"type": "integer"})), Ok(()));
    assert_eq!(form(json!({"type": "array", "items": {"enum": ["a"]}})), Ok(()));
    for field in [json!({"type": "object"}), json!({"type": "array", "items": {"type": "string"}})]
    {
        assert!(form(field).unwrap_err().to_string().contains("`f`"));
    }
}

/// The tightest schema of types that `value` satisfies.
fn schema_of(value: &Value) -> Value {
    match value {
        Value::Null => json!({"type": "null"}),
        Value::Bool(_) => json!({"type": "boolean"}),
        Value::Number(number) => {
            json!({"type": if number.is_f64() { "number" } else { "integer" }})
        }
        Value::String(_) => json!({"type": "string"}),
        Value::Array(items) => {
            json!({"type": "array", "prefixItems": Value::from_iter(items.iter().map(schema_of))})
        }
        Value::Object(members) => {
            let properties = members.iter().map(|(key, member)| (key.clone(), schema_of(member)));
            json!({"type": "object", "properties": Value::from_iter(properties)})
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_valid_value_is_never_changed(value in any_json()) {
        prop_assert_eq!(coerced(&schema_of(&value), value.clone()), value);
    }

    #[test]
    fn a_member_written_as_json_text_is_restored(
        key in text(),
        member in any_json().prop_filter("text is ambiguous", |json| !json.is_string() && !json.is_null()),
    ) {
        let right = json!({&key: member});
        prop_assert_eq!(coerced(&schema_of(&right), json!({&key: member.to_string()})), right);
    }
}
