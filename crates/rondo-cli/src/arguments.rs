//! Turns `KEY=VALUE` and its relatives into the arguments of a tool or a prompt.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read},
};

use rondo_mcp::{
    JsonObject, Schema, Value,
    folders::{Encoding, Problem},
    json,
    serde::de::DeserializeOwned,
    serde_json::{
        self,
        value::{RawValue, to_raw_value},
    },
    wire::RawObject,
};

use crate::failure::{Failure, Result, closest};

pub(crate) const HELP: &str = "\
KEY=VALUE, KEY=@FILE (@- is standard input, @@ a plain @) or KEY:=JSON. \
Or all of them at once: a JSON object, @FILE, or - for standard input";

/// What the command line gives, before a schema has typed it.
#[derive(Default)]
pub(crate) struct Arguments {
    exact: RawObject,
    /// Each key with its texts.
    texts: BTreeMap<String, Vec<String>>,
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
            let whole: Box<RawValue> = parse_json("the arguments", &whole)?;
            let members = RawObject::parse(whole.get())
                .map_err(|_| Failure::usage("the arguments must be a JSON object"))?;
            for (key, _) in members.iter() {
                arguments.exact.set(key, &members.get::<&RawValue>(key));
            }
        }
        Ok(arguments)
    }

    fn add(&mut self, word: &str) -> Result {
        let pair = word.split_once('=').filter(|(key, _)| !key.is_empty());
        let (key, value) =
            pair.ok_or_else(|| Failure::usage(format!("`{word}` is not KEY=VALUE")))?;
        let value = load(value)?;
        match key.strip_suffix(':') {
            Some(key) => {
                self.exact.set(key, &parse_json::<Box<RawValue>>(&format!("`{key}`"), &value)?)
            }
            None => self.texts.entry(key.into()).or_default().push(value),
        }
        Ok(())
    }

    /// Gives each text the type that `schema` asks for. JSON stays as it was given.
    pub(crate) fn typed(self, schema: &Schema) -> Result<RawObject> {
        let mut all = self.exact;
        for (key, texts) in self.texts {
            check_spelling(schema, &key)?;
            match &texts[..] {
                [text] if !is_lone_item(schema, &key, text) => {
                    all.set(&key, &with_all_digits(text, &typed(schema, &key, text)))
                }
                _ if may_be_list(schema, &key) => {
                    let item = |(at, text): (_, &String)| {
                        with_all_digits(text, &typed_item(schema, &key, at, text))
                    };
                    all.set(&key, &Vec::from_iter(texts.iter().enumerate().map(item)));
                }
                _ => return Err(Failure::usage(format!("`{key}` is given twice, but is no list"))),
            }
        }
        Ok(all)
    }
}

/// `text` itself if it is the JSON for `value`, which may have rounded its numbers.
fn with_all_digits(text: &str, value: &Value) -> Box<RawValue> {
    let is_same = text.parse::<Value>().is_ok_and(|parsed| parsed == *value);
    if is_same { RawValue::from_string(text.into()) } else { to_raw_value(value) }
        .expect("it is JSON")
}

/// What a person means by `text` as the member `key` of `schema`.
pub(crate) fn typed(schema: &Schema, key: &str, text: &str) -> Value {
    let value = scalar(text, |value| convert(schema, key, value));
    let choices = schema.as_value()["properties"][key]["enum"].as_array();
    let is_choice = |value: &Value| choices.is_some_and(|all| all.contains(value));
    match text.parse::<Value>() {
        _ if !value.is_string() || is_choice(&value) => value,
        Ok(parsed) if is_choice(&parsed) || is_fitting_list(schema, key, &parsed) => parsed,
        _ if is_lone_item(schema, key, text) => json!([typed_item(schema, key, 0, text)]),
        _ => value,
    }
}

/// Whether `text` can only be meant as the one item of a list.
fn is_lone_item(schema: &Schema, key: &str, text: &str) -> bool {
    let convert = |value| convert(schema, key, value);
    convert("[]".into()).is_array() && !text.starts_with('[') && scalar(text, convert).is_string()
}

/// Its position counts, since the items of a tuple differ in type.
fn typed_item(schema: &Schema, key: &str, position: usize, text: &str) -> Value {
    /// No tuple is longer, and a long list must not cost the square of its length.
    const LONGEST_TUPLE: usize = 64;
    let position = position.min(LONGEST_TUPLE);
    scalar(text, |item| {
        let items = std::iter::repeat_n(Value::Null, position).chain([item]).collect();
        convert(schema, key, items)[position].take()
    })
}

fn is_fitting_list(schema: &Schema, key: &str, value: &Value) -> bool {
    let mut lenient = schema.as_value().clone();
    lenient.as_object_mut().and_then(|all| all.shift_remove("required"));
    value.is_array()
        && may_be_list(schema, key)
        && Schema::new(lenient).validate(&json!({ key: value }).to_string()).is_ok()
}

/// `convert` gives a value the type that its place asks for.
fn scalar(text: &str, convert: impl Fn(Value) -> Value) -> Value {
    let value = convert(text.into());
    // A sample shows what the schema wants in place of a string, whatever references it uses.
    let wants = |sample: &str| value.is_string() && !convert(sample.into()).is_string();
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
        _ => value,
    }
}

/// Whether the member is a list, or is either a list or something else.
fn may_be_list(schema: &Schema, key: &str) -> bool {
    let member = &schema.as_value()["properties"][key];
    let many = |value: &'_ Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    let branches = [many(member), many(&member["anyOf"]), many(&member["oneOf"])].concat();
    convert(schema, key, "[]".into()).is_array()
        || branches.iter().any(|branch| many(&branch["type"]).contains(&json!("array")))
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

pub(crate) fn parse_json<T: DeserializeOwned>(what: &str, text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| Failure::usage(format!("{what}: bad JSON: {error}")))
}
