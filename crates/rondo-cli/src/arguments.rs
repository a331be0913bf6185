//! Turns `KEY=VALUE` and its relatives into the arguments of a tool or a prompt.

use std::{
    fs,
    io::{self, Read},
};

use rondo_mcp::{
    JsonObject, Schema, Value,
    folders::{Encoding, Problem},
    json, serde_json,
};

use crate::failure::{Failure, Result, closest};

pub(crate) const HELP: &str = "\
KEY=VALUE, KEY=@FILE (@- is standard input, @@ a plain @) or KEY:=JSON. \
Or all of them at once: a JSON object, @FILE, or - for standard input";

/// What the command line gives, before a schema has typed it.
#[derive(Default)]
pub(crate) struct Arguments {
    exact: JsonObject,
    /// Each key with the array of its texts.
    texts: JsonObject,
}

impl Arguments {
    pub(crate) fn parse(words: &[String]) -> Result<Self> {
        let mut arguments = Self::default();
        for word in words {
            let whole = match word.as_str() {
                "-" => load("@-")?,
                _ if word.trim_start().starts_with(['{', '@']) => load(word)?,
                _ => {
                    arguments.add(word)?;
                    continue;
                }
            };
            match parse_json("the arguments", &whole)? {
                Value::Object(members) => arguments.exact.extend(members),
                _ => return Err(Failure::usage("the arguments must be a JSON object")),
            }
        }
        Ok(arguments)
    }

    fn add(&mut self, word: &str) -> Result {
        let pair = word.split_once('=').filter(|(key, _)| !key.is_empty());
        let (key, value) =
            pair.ok_or_else(|| Failure::usage(format!("`{word}` is not KEY=VALUE")))?;
        let value = load(value)?;
        if let Some(key) = key.strip_suffix(':') {
            self.exact.insert(key.into(), parse_json(&format!("`{key}`"), &value)?);
        } else if let Value::Array(texts) = self.texts.entry(key).or_insert(json!([])) {
            texts.push(value.into());
        }
        Ok(())
    }

    /// Gives each text the type that `schema` asks for. JSON stays as it was given.
    pub(crate) fn typed(self, schema: &Schema) -> Result<JsonObject> {
        let mut all = self.exact;
        for (key, texts) in self.texts {
            check_spelling(schema, &key)?;
            let value = match texts.as_array().map(Vec::as_slice) {
                Some([Value::String(text)]) => typed(schema, &key, text),
                _ if convert(schema, &key, json!("[]")).is_array() => convert(schema, &key, texts),
                _ => return Err(Failure::usage(format!("`{key}` is given twice, but is no list"))),
            };
            all.insert(key, value);
        }
        Ok(all)
    }
}

/// What a person means by `text` as the member `key` of `schema`.
pub(crate) fn typed(schema: &Schema, key: &str, text: &str) -> Value {
    let value = convert(schema, key, text.into());
    // A sample shows what the schema wants in place of a string, whatever references it uses.
    let wants =
        |sample: &str| value.is_string() && !convert(schema, key, sample.into()).is_string();
    if wants("0") {
        let integer = text.trim().parse::<i64>().ok().map(Value::from);
        let float = || text.trim().parse().ok().and_then(serde_json::Number::from_f64);
        if let Some(number) = integer.or_else(|| float().map(Value::Number)) {
            return number;
        }
    }
    match text.to_lowercase().as_str() {
        "true" | "yes" | "y" if wants("true") => true.into(),
        "false" | "no" | "n" if wants("true") => false.into(),
        _ if wants("[]") && !text.starts_with('[') => convert(schema, key, json!([text])),
        _ => value,
    }
}

fn convert(schema: &Schema, key: &str, value: Value) -> Value {
    let mut object = json!({ key: value });
    schema.coerce(&mut object);
    object[key].take()
}

/// Most servers ignore a key that they do not know, so a slip in `dry_run` would go unnoticed.
fn check_spelling(schema: &Schema, key: &str) -> Result {
    let schema = schema.as_value();
    let open = ["additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref"];
    let is_open = open.iter().any(|keyword| schema.get(keyword).is_some_and(|v| *v != false));
    let known = schema["properties"].as_object().filter(|all| !is_open && !all.contains_key(key));
    let names: Vec<_> = known.into_iter().flat_map(JsonObject::keys).map(String::as_str).collect();
    let hint = match closest(key, names.iter().copied()) {
        Some(meant) => format!("Did you mean `{meant}`?"),
        None if names.is_empty() => return Ok(()),
        None => format!("It takes {}.", names.join(", ")),
    };
    Err(Failure::usage(format!(
        "there is no argument `{key}`. {hint} ({key}:=JSON sends it anyway)"
    )))
}

/// The text itself, or that of the file that it names with `@`.
pub(crate) fn load(value: &str) -> Result<String> {
    let mut bytes = Vec::new();
    let read = match value.strip_prefix('@') {
        None => return Ok(value.into()),
        Some(plain) if plain.starts_with('@') => return Ok(plain.into()),
        Some("-") => io::stdin().read_to_end(&mut bytes),
        Some(path) => fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
    };
    read.map_err(|error| {
        Failure::usage(format!("cannot read {value}: {error}. Write @@ for a plain @."))
    })?;
    Encoding::decode(&bytes).ok_or_else(|| Failure::usage(Problem::NotText.at(value)))
}

pub(crate) fn parse_json(what: &str, text: &str) -> Result<Value> {
    serde_json::from_str(text).map_err(|error| Failure::usage(format!("{what}: bad JSON: {error}")))
}
