//! From JSON text to a handler's types.

use rondo_wire::Schema;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

/// The arguments of a handler that takes none.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
pub struct NoArgs {}

/// How arguments are checked.
#[derive(Clone)]
pub(crate) struct Rules {
    pub(crate) schema: Schema,
    /// The fields are primitives, and whatever decodes is valid.
    pub(crate) primitive: bool,
}

/// Validates and decodes arguments. Only those that fail are looked at again.
pub(crate) fn decode<T: DeserializeOwned>(rules: &Rules, json: &str) -> Result<T, String> {
    let decoded = match rules.primitive && json.starts_with('{') {
        true => rondo_wire::decode_flat(json).ok(),
        false => rules.schema.validate(json).ok().and_then(|()| serde_json::from_str(json).ok()),
    };
    decoded.map_or_else(|| convert(&rules.schema, json), Ok)
}

/// Converts what the schema makes unambiguous, or else names the field at fault.
pub(crate) fn convert<T: DeserializeOwned>(schema: &Schema, json: &str) -> Result<T, String> {
    let json = coerced(schema, json)?;
    let mut json = serde_json::Deserializer::from_str(&json);
    serde_path_to_error::deserialize(&mut json).map_err(|error| {
        let cause = error.inner().to_string();
        let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
        format!("`{}`: {cause:.300}", error.path())
    })
}

fn coerced(schema: &Schema, json: &str) -> Result<String, String> {
    let mut value: Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
    schema.coerce(&mut value);
    let json = value.to_string();
    schema.validate(&json).map_err(|violation| violation.to_string())?;
    Ok(json)
}
