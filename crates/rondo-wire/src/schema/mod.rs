//! JSON Schemas: validation, and the conversions that a schema makes unambiguous.

mod coerce;
mod form;

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use jsonschema::{
    PatternOptions, ValidationError, Validator, error::ValidationErrorKind, json::JsonText,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::{RawJson, error::excerpt};

/// The most problems that one [`Violation`] lists.
const MOST_PROBLEMS: usize = 5;
/// serde_json writes deeper text than it reads back.
const DEEPEST_PACKED: usize = 100;

/// A JSON Schema, cheap to clone. It is compiled when it is first needed.
///
/// The dialect is 2020-12 unless `$schema` names 2019-09, 7, 6 or 4. References are never fetched,
/// `format` is checked, and patterns run in linear time, so they cannot look around or refer back.
#[derive(Clone)]
pub struct Schema(Arc<Inner>);

/// It has a tree, a text or both.
#[derive(Default)]
struct Inner {
    value: OnceLock<Value>,
    text: OnceLock<RawJson>,
    validator: OnceLock<Result<Box<Validator<JsonText>>, SchemaError>>,
    as_form: OnceLock<Result<(), SchemaError>>,
}

/// Why a schema cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaError(String);

/// How a value breaks a schema, naming each field at fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation(String);

impl Schema {
    /// Wraps a schema without checking it.
    pub fn new(value: Value) -> Self {
        Self(Arc::new(Inner { value: value.into(), ..Inner::default() }))
    }

    /// The same schema as text alone, unless it is compiled already. A tree takes many times the
    /// memory, and most tools of a large catalogue are never called.
    #[doc(hidden)]
    #[must_use]
    pub fn packed(&self) -> Self {
        if self.0.validator.get().is_some() || depth(self.as_value()) > DEEPEST_PACKED {
            return self.clone();
        }
        Self(Arc::new(Inner { text: RawJson(self.as_json().into()).into(), ..Inner::default() }))
    }

    /// The schema as JSON.
    pub fn as_value(&self) -> &Value {
        self.0.value.get_or_init(|| serde_json::from_str(self.as_json()).expect("it was a tree"))
    }

    /// The schema as JSON text, which is written once.
    pub fn as_json(&self) -> &str {
        self.0.text.get_or_init(|| RawJson::new(self.as_value()).expect("a tree is JSON")).get()
    }

    /// Checks that the schema itself is valid, and puts off compiling it where that shows no more.
    pub fn check(&self) -> Result<(), SchemaError> {
        // References and patterns are what can be wrong in a schema that its meta-schema accepts.
        let is_risky = |key: &str| key.starts_with('$') || key.starts_with("pattern");
        if !has_key(self.as_value(), is_risky) && jsonschema::meta::is_valid(self.as_value()) {
            return Ok(());
        }
        self.compile()
    }

    /// Compiles the schema, or says why it is invalid.
    pub fn compile(&self) -> Result<(), SchemaError> {
        self.validator().map(drop).map_err(Clone::clone)
    }

    /// Checks JSON text against the schema. Nothing satisfies a schema that does not compile.
    pub fn validate(&self, json: &str) -> Result<(), Violation> {
        let validator = self.validator().map_err(|error| Violation(error.to_string()))?;
        let document = JsonText::parse(json.as_bytes()).map_err(|e| Violation(e.to_string()))?;
        if validator.is_valid(document.root()) {
            return Ok(());
        }
        // Listing every problem of a large value would cost more than the value itself.
        let problems: Vec<_> = if json.len() > 16 * 1024 {
            validator.validate(document.root()).err().iter().map(describe).collect()
        } else {
            validator
                .iter_errors(document.root())
                .take(MOST_PROBLEMS)
                .map(|e| describe(&e))
                .collect()
        };
        Err(Violation(problems.join("; ")))
    }

    /// Converts what models and people write into what the schema asks for: `"5"`, `"true"` and
    /// `"[1]"` into an integer, a boolean and an array, and `30.0` into `30`. An optional member
    /// that is `null` is removed. A value of a type that the schema allows is never changed.
    pub fn coerce(&self, value: &mut Value) {
        coerce::coerce(self.as_value(), value);
    }

    /// Checks that the schema is a flat form, as `elicitation/create` requires.
    pub fn check_form(&self) -> Result<(), SchemaError> {
        self.0.as_form.get_or_init(|| form::check(self.as_value())).clone()
    }

    fn validator(&self) -> Result<&Validator<JsonText>, &SchemaError> {
        let build = || {
            jsonschema::options_for::<JsonText>()
                .offline()
                .should_validate_formats(true)
                .with_pattern_options(PatternOptions::regex())
                .build(self.as_value())
                .map(Box::new)
                .map_err(|error| SchemaError(format!("invalid schema: {}", describe(&error))))
        };
        self.0.validator.get_or_init(build).as_deref()
    }
}

/// Whether any object inside `value` has such a key.
pub(crate) fn has_key(value: &Value, wanted: impl Fn(&str) -> bool + Copy) -> bool {
    match value {
        Value::Object(members) => {
            members.iter().any(|(key, it)| wanted(key) || has_key(it, wanted))
        }
        Value::Array(items) => items.iter().any(|item| has_key(item, wanted)),
        _ => false,
    }
}

fn depth(value: &Value) -> usize {
    let inner = match value {
        Value::Object(members) => members.values().map(depth).max(),
        Value::Array(items) => items.iter().map(depth).max(),
        _ => None,
    };
    inner.map_or(0, |inner| inner + 1)
}

fn describe(error: &ValidationError<'_>) -> String {
    let path = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
    let path = excerpt(&path.replace("~1", "/").replace("~0", "~"));
    let problem = match error.kind() {
        ValidationErrorKind::Required { property } => {
            let dot = if path.is_empty() { "" } else { "." };
            return format!("`{path}{dot}{}` is required", property.as_str().unwrap_or_default());
        }
        ValidationErrorKind::Enum { options } => format!("must be one of {options}"),
        _ => error.masked_with(excerpt(&error.instance().to_string())).to_string(),
    };
    if path.is_empty() { problem } else { format!("`{path}`: {problem}") }
}

/// The integer that a float is, if no digit can have been lost on the way.
pub(crate) fn exact_integer(number: f64) -> Option<i64> {
    const EXACT: f64 = (1_u64 << 53) as f64;
    (number.fract() == 0.0 && number.abs() < EXACT).then_some(number as i64)
}

/// The names in a schema's `type`.
pub(crate) fn types(schema: &Value) -> impl Iterator<Item = &str> {
    let named = match schema.get("type") {
        Some(Value::Array(all)) => all.as_slice(),
        one => one.map_or(&[][..], std::slice::from_ref),
    };
    named.iter().filter_map(Value::as_str)
}

/// The schemas directly inside a schema, each with its name if it is one of `properties`.
pub(crate) fn subschemas(schema: &Value) -> Vec<(Option<&str>, &Value)> {
    let mut found = Vec::new();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(all)) => {
                found.extend(all.iter().map(|(name, schema)| (Some(name.as_str()), schema)));
            }
            (
                "$defs" | "definitions" | "patternProperties" | "dependentSchemas",
                Value::Object(all),
            ) => {
                found.extend(all.values().map(|schema| (None, schema)));
            }
            ("const" | "default" | "enum" | "examples", _) => {}
            (_, Value::Array(all)) => found.extend(all.iter().map(|schema| (None, schema))),
            (_, Value::Object(_)) => found.push((None, value)),
            _ => {}
        }
    }
    found
}

impl From<Value> for Schema {
    fn from(value: Value) -> Self {
        Self::new(value)
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.as_value() == other.as_value()
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Schema({})", self.as_value())
    }
}

impl Serialize for Schema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.value.get() {
            Some(value) => value.serialize(serializer),
            None => self.0.text.get().serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Schema {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::new)
    }
}

impl SchemaError {
    pub(crate) fn new(cause: String) -> Self {
        Self(cause)
    }
}

impl fmt::Display for SchemaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for SchemaError {}
impl std::error::Error for Violation {}
