//! The HTTP headers that mirror a request's body: `Mcp-Method`, `Mcp-Name` and `Mcp-Param-*`.

use std::borrow::Cow;

use serde_json::Value;

use crate::{
    Base64, RpcError, Schema, SchemaError,
    error::excerpt,
    names::header,
    schema::{exact_integer, has_key, subschemas},
};

const ANNOTATION: &str = "x-mcp-header";
const OPEN: &str = "=?base64?";
const CLOSE: &str = "?=";

/// A value as it goes into a header: as it is if that is safe, else wrapped in base64.
pub fn encode_value(value: &str) -> Cow<'_, str> {
    if is_plain(value.as_bytes()) && value.trim() == value && wrapped(value).is_none() {
        return Cow::Borrowed(value);
    }
    Cow::Owned(format!("{OPEN}{}{CLOSE}", Base64::Standard.encode(value)))
}

/// The value that a header stands for, or `None` if it is malformed.
pub fn decode_value(header: &[u8]) -> Option<Cow<'_, str>> {
    let text = str::from_utf8(header.trim_ascii()).ok().filter(|_| is_plain(header))?;
    match wrapped(text) {
        Some(encoded) => String::from_utf8(Base64::Standard.decode(encoded)?).ok().map(Cow::Owned),
        None => Some(Cow::Borrowed(text)),
    }
}

fn is_plain(value: &[u8]) -> bool {
    // With no early exit, the compiler tests many bytes at once.
    value.iter().fold(true, |all, byte| all & matches!(byte, b' '..=b'~' | b'\t'))
}

fn wrapped(value: &str) -> Option<&str> {
    value.strip_circumfix(OPEN, CLOSE)
}

/// The one value of the header `name`, out of all that were `sent`.
pub fn single<'a>(
    name: &str,
    mut sent: impl Iterator<Item = &'a [u8]>,
) -> Result<Option<&'a [u8]>, RpcError> {
    match (sent.next(), sent.next()) {
        (_, Some(_)) => Err(RpcError::header_mismatch(format!("{name} is sent more than once"))),
        (value, None) => Ok(value),
    }
}

/// Checks that the header `name` says what the body says.
pub fn check(name: &str, sent: Option<&[u8]>, body: Option<&str>) -> Result<(), RpcError> {
    let may_be_wrapped = name == header::NAME || name.starts_with(header::PARAM_PREFIX);
    let cause = match (sent, body) {
        (None, None) => return Ok(()),
        (None, Some(_)) => "is missing".into(),
        (Some(_), None) => "has no value in the body".into(),
        (Some(sent), Some(body)) if !may_be_wrapped && sent == body.as_bytes() => return Ok(()),
        (Some(sent), Some(body)) => match decode_value(sent) {
            Some(sent) if may_be_wrapped && sent == body => return Ok(()),
            Some(_) => format!("does not match the body's {:?}", excerpt(body)),
            None => "is not plain ASCII or valid base64".into(),
        },
    };
    Err(RpcError::header_mismatch(format!("{name} {cause}")))
}

/// A tool argument that is mirrored in a header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParamHeader {
    name: String,
    path: Vec<String>,
}

impl ParamHeader {
    /// Every `x-mcp-header` of an input schema, or why one of them is invalid.
    pub fn all(schema: &Schema) -> Result<Vec<Self>, SchemaError> {
        let mut found = Vec::new();
        if has_key(schema.as_value(), |key| key == ANNOTATION) {
            collect(schema.as_value(), Some(&[]), &mut found)?;
        }
        Ok(found)
    }

    /// The header's name, in lower case.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the header must say for these arguments, before [`encode_value`].
    pub fn value(&self, arguments: &Value) -> Option<String> {
        match self.argument(arguments)? {
            Value::String(text) => Some(text.clone()),
            Value::Bool(flag) => Some(flag.to_string()),
            Value::Number(number) => Some(match number.as_f64().and_then(exact_integer) {
                Some(integer) => integer.to_string(),
                None => number.to_string(),
            }),
            _ => None,
        }
    }

    /// Checks the header that was `sent` against the arguments. Numbers compare as numbers.
    pub fn check(&self, sent: Option<&[u8]>, arguments: &Value) -> Result<(), RpcError> {
        let in_body = self.argument(arguments).and_then(Value::as_f64).and_then(exact_integer);
        let in_header = || exact_integer(decode_value(sent?)?.parse().ok()?);
        if in_body.is_some() && in_body == in_header() {
            return Ok(());
        }
        check(&self.name, sent, self.value(arguments).as_deref())
    }

    fn argument<'a>(&self, arguments: &'a Value) -> Option<&'a Value> {
        self.path.iter().try_fold(arguments, |value, key| value.get(key))
    }
}

/// `path` is `None` once the way from the root has left `properties`.
fn collect(
    schema: &Value,
    path: Option<&[&str]>,
    found: &mut Vec<ParamHeader>,
) -> Result<(), SchemaError> {
    if let Some(annotation) = schema.get(ANNOTATION) {
        let refuse = |cause| SchemaError::new(format!("{ANNOTATION} {annotation} {cause}"));
        let is_token =
            |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        let name = annotation
            .as_str()
            .filter(|name| !name.is_empty() && name.bytes().all(is_token))
            .map(|name| format!("{}{}", header::PARAM_PREFIX, name.to_ascii_lowercase()))
            .ok_or_else(|| refuse("is not a header name"))?;
        let path = path
            .filter(|path| !path.is_empty())
            .ok_or_else(|| refuse("must be reached from the root through `properties` alone"))?;
        let mut types = crate::schema::types(schema).filter(|name| *name != "null");
        if !matches!((types.next(), types.next()), (Some("string" | "integer" | "boolean"), None)) {
            return Err(refuse("must be on a string, an integer or a boolean"));
        }
        if found.iter().any(|other| other.name == name) {
            return Err(refuse("is used twice"));
        }
        found.push(ParamHeader { name, path: path.iter().map(|&key| key.into()).collect() });
    }
    for (property, subschema) in subschemas(schema) {
        let path = path.zip(property).map(|(path, property)| [path, &[property]].concat());
        collect(subschema, path.as_deref(), found)?;
    }
    Ok(())
}
