//! The subset of JSON Schema that a form may use.

use serde_json::Value;

use super::SchemaError;

pub(super) fn check(schema: &Value) -> Result<(), SchemaError> {
    let composed = ["oneOf", "anyOf", "allOf"].iter().any(|keyword| schema.get(keyword).is_some());
    let (Some("object"), Some(fields), false) =
        (schema["type"].as_str(), schema["properties"].as_object(), composed)
    else {
        return Err(SchemaError("a form is a struct with named fields".into()));
    };
    match fields.iter().find(|(_, field)| !is_field(field)) {
        Some((name, _)) => Err(SchemaError(format!(
            "a form is flat, so its field `{name}` must be a string, a number, a boolean, \
             an enum without data, or a list of such an enum"
        ))),
        None => Ok(()),
    }
}

fn is_field(field: &Value) -> bool {
    match field["type"].as_str() {
        Some("string" | "number" | "integer" | "boolean") => true,
        Some("array") => {
            let items = &field["items"];
            let all = |keyword: &str, is_choice: fn(&Value) -> bool| {
                items[keyword].as_array().is_some_and(|choices| choices.iter().all(is_choice))
            };
            all("enum", Value::is_string) || all("anyOf", |choice| choice["const"].is_string())
        }
        _ => false,
    }
}
