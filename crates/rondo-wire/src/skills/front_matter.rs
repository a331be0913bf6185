//! The YAML at the top of a `SKILL.md`, as JSON.

use serde_json::{Number, Value};
use yaml_rust2::{Event, Yaml, YamlLoader, parser::Parser};

use super::SkillError;
use crate::JsonObject;

const LONGEST: usize = 64 << 10;
const DEEPEST: usize = 16;
/// Each alias can double the size of what is loaded.
const MOST_ALIASES: usize = 4;

/// Reads the front matter of a `SKILL.md`.
pub fn front_matter(file: &[u8]) -> Result<JsonObject, SkillError> {
    read(file).map_err(|cause| SkillError(format!("its front matter {cause}")))
}

fn read(file: &[u8]) -> Result<JsonObject, String> {
    let text = str::from_utf8(file).map_err(|_| "is not in a UTF-8 file")?;
    let mut lines = text.trim_start_matches('\u{feff}').lines();
    let is_fence = |line: &str| line.trim_end() == "---";
    if text.contains("---\r") && !text.contains('\n') {
        return Err("has lines that end in a lone carriage return: save it with LF or CRLF".into());
    }
    if !lines.next().is_some_and(is_fence) {
        return Err("is missing: the first line must be `---`".into());
    }
    // An empty first line keeps the line numbers of errors those of the file.
    let mut yaml = String::from("\n");
    loop {
        match lines.next() {
            None => return Err("has no closing `---`".into()),
            Some(line) if is_fence(line) => break,
            Some(line) if yaml.len() + line.len() <= LONGEST => yaml.extend([line, "\n"]),
            Some(_) => return Err(format!("is over the limit of {LONGEST} bytes")),
        }
    }
    check_cost(&yaml)?;
    match &YamlLoader::load_from_str(&yaml).map_err(not_yaml)?[..] {
        [only] if let Some(Value::Object(fields)) = to_json(only) => Ok(fields),
        _ => Err("is not a mapping that JSON can hold".into()),
    }
}

fn not_yaml(error: yaml_rust2::ScanError) -> String {
    format!("is not valid YAML, at line {}: {}", error.marker().line(), error.info())
}

/// The loader recurses and copies aliases without limits of its own.
fn check_cost(yaml: &str) -> Result<(), String> {
    let (mut parser, mut depth, mut aliases) = (Parser::new_from_str(yaml), 0, 0);
    while depth <= DEEPEST && aliases <= MOST_ALIASES {
        match parser.next_token().map_err(not_yaml)?.0 {
            Event::StreamEnd => return Ok(()),
            Event::SequenceStart(..) | Event::MappingStart(..) => depth += 1,
            Event::SequenceEnd | Event::MappingEnd => depth = depth.saturating_sub(1),
            Event::Alias(_) => aliases += 1,
            _ => {}
        }
    }
    Err(format!("is over the limit of {DEEPEST} levels or {MOST_ALIASES} aliases"))
}

fn to_json(yaml: &Yaml) -> Option<Value> {
    let member = |(key, value)| match to_json(key)? {
        Value::String(key) => Some((key, to_json(value)?)),
        Value::Array(_) | Value::Object(_) => None,
        key => Some((key.to_string(), to_json(value)?)),
    };
    Some(match yaml {
        Yaml::Null => Value::Null,
        Yaml::Boolean(value) => (*value).into(),
        Yaml::Integer(value) => (*value).into(),
        Yaml::Real(_) => Number::from_f64(yaml.as_f64()?)?.into(),
        Yaml::String(text) => text.as_str().into(),
        Yaml::Array(items) => Value::Array(items.iter().map(to_json).collect::<Option<_>>()?),
        Yaml::Hash(members) => Value::Object(members.iter().map(member).collect::<Option<_>>()?),
        Yaml::Alias(_) | Yaml::BadValue => return None,
    })
}
