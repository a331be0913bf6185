//! Schemas from Rust types, in the plain dialect that real hosts accept.

use std::{any::TypeId, collections::BTreeMap};

use parking_lot::RwLock;
use rondo_wire::{JsonObject, Schema};
use schemars::{JsonSchema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

/// The schema of arguments.
pub(crate) fn input<T: JsonSchema>() -> Schema {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12(), |schema| {
        make_optional_plain(schema);
        if let Some(choices) = take_choices(schema) {
            list_choices(schema, &choices);
        }
    });
    // The description of a struct is for Rust readers; the tool has its own.
    schema.shift_remove("description");
    if schema.is_empty() || schema.get("type").is_some_and(|name| name == "object") {
        schema.insert("type".into(), "object".into());
        schema.entry("properties").or_insert(json!({}));
    }
    Schema::new(schema.into())
}

/// The schema of structured output.
pub(crate) fn output<T: JsonSchema>() -> Schema {
    // URLs as browsers and the `url` crate write them, such as with `?ids[]=1`, are not URIs.
    let allow_urls =
        |schema: &mut JsonObject| schema.retain(|key, it| key != "format" || it != "uri");
    Schema::new(generate::<T>(SchemaSettings::draft2020_12().for_serialize(), allow_urls).into())
}

/// The schema of a form. It is made once for each type, because it is needed in every round.
pub(crate) fn form<T: JsonSchema + 'static>() -> Schema {
    static FORMS: RwLock<BTreeMap<TypeId, Schema>> = RwLock::new(BTreeMap::new());
    if let Some(known) = FORMS.read().get(&TypeId::of::<T>()) {
        return known.clone();
    }
    let mut schema = generate::<T>(SchemaSettings::draft2020_12(), make_form_field);
    schema.retain(|key, _| !matches!(key.as_str(), "description" | "additionalProperties"));
    if schema.get("type").is_some_and(|name| name == "object") && !is_map::<T>() {
        schema.entry("properties").or_insert(json!({}));
    }
    FORMS.write().entry(TypeId::of::<T>()).or_insert(Schema::new(schema.into())).clone()
}

fn is_map<T: JsonSchema>() -> bool {
    let schema = schemars::schema_for!(T);
    schema.get("patternProperties").is_some()
        || schema.get("additionalProperties").is_some_and(|others| others != false)
}

fn generate<T: JsonSchema>(settings: SchemaSettings, adjust: fn(&mut JsonObject)) -> JsonObject {
    let settings = settings
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None))
        .with_transform(RecursiveTransform(move |schema: &mut schemars::Schema| {
            if schema.as_bool() != Some(false) {
                let schema = schema.ensure_object();
                make_portable(schema);
                adjust(schema);
            }
        }));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    let mut schema = std::mem::take(schema.ensure_object());
    schema.shift_remove("title");
    schema
}

fn make_portable(schema: &mut JsonObject) {
    let is_rust_format = |format: &str| {
        matches!(format, "float" | "double") || format.trim_start_matches('u').starts_with("int")
    };
    if schema.get("format").and_then(Value::as_str).is_some_and(is_rust_format) {
        schema.shift_remove("format");
    }
    if schema.get("type").is_some_and(|name| name == "array" || name[0] == "array") {
        schema.entry("items").or_insert(json!({}));
    }
}

/// An optional input is simply not required: its schema says nothing of `null`.
fn make_optional_plain(schema: &mut JsonObject) {
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let Some(Value::Object(properties)) = schema.get_mut("properties") else { return };
    for (name, property) in properties {
        let Value::Object(property) = property else { continue };
        if required.iter().any(|required| required == name) {
            continue;
        }
        property.retain(|key, value| key != "default" || !value.is_null());
        for (keyword, null) in
            [("type", json!("null")), ("enum", Value::Null), ("anyOf", json!({ "type": "null" }))]
        {
            let Some(Value::Array(options)) = property.get_mut(keyword) else { continue };
            options.retain(|option| *option != null);
            match (keyword, options.as_mut_slice()) {
                ("type", [only]) => property["type"] = only.take(),
                ("anyOf", [Value::Object(only)]) => {
                    let mut only = std::mem::take(only);
                    property.shift_remove("anyOf");
                    only.append(property);
                    *property = only;
                }
                _ => {}
            }
        }
    }
}

/// One variant of an enum without data: its value, and its title or doc comment.
type Choice = (Value, Option<String>);

/// schemars writes an enum whose variants have doc comments as `oneOf`.
fn take_choices(schema: &mut JsonObject) -> Option<Vec<Choice>> {
    let mut choices = Vec::new();
    for variant in schema.get("oneOf")?.as_array()? {
        let label = variant.get("title").or(variant.get("description")).and_then(Value::as_str);
        let values = match variant.get("const") {
            Some(value) => std::slice::from_ref(value),
            None => variant.get("enum")?.as_array()?,
        };
        choices.extend(values.iter().map(|value| (value.clone(), label.map(String::from))));
    }
    choices.iter().all(|(value, _)| value.is_string()).then(|| {
        schema.shift_remove("oneOf");
        schema.insert("type".into(), "string".into());
        choices
    })
}

fn list_choices(schema: &mut JsonObject, choices: &[Choice]) {
    schema.insert("enum".into(), choices.iter().map(|(value, _)| value.clone()).collect());
    let own = schema.get("description").and_then(Value::as_str).map(String::from);
    let meanings =
        choices.iter().filter_map(|(value, label)| Some(format!("{value}: {}", label.as_ref()?)));
    let description = own.into_iter().chain(meanings).collect::<Vec<_>>().join("\n");
    if !description.is_empty() {
        schema.insert("description".into(), description.into());
    }
}

fn make_form_field(schema: &mut JsonObject) {
    let titled = |choices: Vec<Choice>| -> Value {
        let title = |(value, label): Choice| json!({ "const": value, "title": label.map_or(value.clone(), Value::from) });
        choices.into_iter().map(title).collect()
    };
    make_optional_plain(schema);
    if let Some(Value::Object(items)) = schema.get_mut("items")
        && let Some(choices) = take_choices(items)
    {
        *items = JsonObject::from_iter([("anyOf".into(), titled(choices))]);
    }
    if let Some(choices) = take_choices(schema) {
        schema.insert("oneOf".into(), titled(choices));
    }
    let format = schema.get("format").and_then(Value::as_str);
    if !matches!(format, Some("email" | "uri" | "date" | "date-time")) {
        schema.shift_remove("format");
    }
}
