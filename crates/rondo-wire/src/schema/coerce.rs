//! Conversion of values to the types that their schema asks for.

use serde_json::Value;

use super::{exact_integer, types};
use crate::MAX_DEPTH;

/// Bounds the schemas that are consulted for one value, whatever their references do.
const MOST_BRANCHES: usize = 256;

pub(super) fn coerce(root: &Value, value: &mut Value) {
    convert(root, &branches(root, vec![root]), value, 0);
}

/// The schemas themselves, and all that they reach through `$ref` and composition.
fn branches<'a>(root: &'a Value, mut all: Vec<&'a Value>) -> Vec<&'a Value> {
    let mut next = 0;
    while let Some(&schema) = all.get(next).filter(|_| all.len() < MOST_BRANCHES) {
        let pointer = schema["$ref"].as_str().and_then(|target| target.strip_prefix('#'));
        all.extend(pointer.and_then(|pointer| root.pointer(pointer)));
        for keyword in ["anyOf", "oneOf", "allOf"] {
            all.extend(schema[keyword].as_array().into_iter().flatten());
        }
        next += 1;
    }
    all
}

fn allows(schemas: &[&Value], name: &str) -> bool {
    schemas.iter().flat_map(|schema| types(schema)).any(|allowed| allowed == name)
}

fn is_typed(schemas: &[&Value]) -> bool {
    schemas.iter().any(|schema| types(schema).next().is_some())
}

fn convert(root: &Value, schemas: &[&Value], value: &mut Value, depth: usize) {
    if schemas.is_empty() || depth > MAX_DEPTH {
        return;
    }
    if let Value::String(text) = value
        && !allows(schemas, "string")
        && !schemas.iter().any(|schema| lists(schema, text))
        && let Ok(parsed) = serde_json::from_str(text)
        && match parsed {
            Value::Bool(_) => allows(schemas, "boolean"),
            Value::Number(_) => allows(schemas, "integer") || allows(schemas, "number"),
            Value::Array(_) => allows(schemas, "array"),
            Value::Object(_) => allows(schemas, "object"),
            Value::Null | Value::String(_) => false,
        }
    {
        *value = parsed;
    }
    match value {
        Value::Number(number) if number.is_f64() && allows(schemas, "integer") => {
            if let Some(integer) = number.as_f64().and_then(exact_integer) {
                *value = integer.into();
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let of_item = schemas
                    .iter()
                    .filter_map(|schema| schema["prefixItems"].get(index).or(schema.get("items")));
                convert(root, &branches(root, of_item.collect()), item, depth + 1);
            }
        }
        Value::Object(members) => members.retain(|key, member| {
            let of_member = schemas.iter().filter_map(|schema| {
                schema["properties"].get(key).or(schema.get("additionalProperties"))
            });
            let of_member = branches(root, of_member.collect());
            convert(root, &of_member, member, depth + 1);
            let forbidden_null =
                member.is_null() && is_typed(&of_member) && !allows(&of_member, "null");
            !forbidden_null || schemas.iter().any(|schema| contains(&schema["required"], key))
        }),
        _ => {}
    }
}

fn lists(schema: &Value, text: &str) -> bool {
    schema["const"] == text || contains(&schema["enum"], text)
}

fn contains(array: &Value, text: &str) -> bool {
    array.as_array().is_some_and(|all| all.iter().any(|one| one == text))
}
