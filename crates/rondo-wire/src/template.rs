//! Matches URIs against RFC 6570 templates, in linear time.

use std::{fmt, sync::OnceLock};

use percent_encoding::percent_decode_str;
use regex::bytes::Regex;
use serde_json::Value;

use crate::JsonObject;

/// A URI template of any RFC 6570 level, read backwards: from a URI to its variables.
#[derive(Debug)]
pub struct UriTemplate {
    text: String,
    /// Matches what follows the prefix, with one group for each of `path` and one for the query.
    pattern: String,
    regex: OnceLock<Option<Regex>>,
    path: Vec<Variable>,
    query: Vec<Variable>,
}

#[derive(Debug)]
struct Variable {
    name: String,
    /// What separates the items of an exploded variable.
    separator: Option<char>,
    longest: Option<usize>,
    /// Written as `name=value`.
    named: bool,
}

/// Why a template is invalid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TemplateError(String);

impl UriTemplate {
    /// The longest URI that is matched, in bytes.
    pub const LONGEST_URI: usize = 64 * 1024;

    /// Reads a template.
    pub fn parse(text: &str) -> Result<Self, TemplateError> {
        let mut template = Self {
            text: text.into(),
            pattern: "^".into(),
            regex: OnceLock::new(),
            path: Vec::new(),
            query: Vec::new(),
        };
        let refuse = |cause| TemplateError(format!("invalid URI template {text:?}: {cause}"));
        let mut rest = text;
        while !rest.is_empty() {
            rest = match rest.strip_prefix('{') {
                Some(open) => {
                    let (body, after) =
                        open.split_once('}').ok_or_else(|| refuse("`{` is not closed"))?;
                    template.expression(body, after.is_empty()).map_err(refuse)?;
                    after
                }
                None => {
                    let (literal, after) = rest.split_at(rest.find('{').unwrap_or(rest.len()));
                    template.check_literal(literal).map_err(refuse)?;
                    // The prefix is left out, since it is quicker to compare than to match.
                    if rest.len() < text.len() {
                        template.pattern += &regex::escape(literal);
                    }
                    after
                }
            };
        }
        if !template.query.is_empty() {
            // A path may hold `&`, so that only continues a query which the literal text began.
            let opener = if text.contains("{?") { '?' } else { '&' };
            template.pattern += &format!("(?:[{opener}]((?-u:[^#])*))?");
        }
        template.pattern += "$";
        Ok(template)
    }

    /// The template as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The text before the first variable, with which every matching URI starts.
    pub fn prefix(&self) -> &str {
        self.text.split('{').next().unwrap_or_default()
    }

    /// The names of the variables.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.path.iter().chain(&self.query).map(|variable| variable.name.as_str())
    }

    /// What separates the items of the variable `name`, if it is exploded.
    pub fn separator(&self, name: &str) -> Option<char> {
        self.path.iter().chain(&self.query).find(|variable| variable.name == name)?.separator
    }

    /// The variables of `uri`, percent-decoded once: strings, and arrays of strings where exploded.
    pub fn matches(&self, uri: &str) -> Option<JsonObject> {
        if uri.len() > Self::LONGEST_URI {
            return None;
        }
        let uri = uri.strip_prefix(self.prefix())?;
        let regex = self.regex.get_or_init(|| Regex::new(&self.pattern).ok()).as_ref()?;
        let groups = regex.captures(uri.as_bytes())?;
        let group = |index| groups.get(index).and_then(|found| uri.get(found.range()));
        let mut values = JsonObject::new();
        for (index, variable) in self.path.iter().enumerate() {
            match (group(index + 1), variable.separator) {
                (Some(text), Some(separator)) => {
                    variable.read(text.split(separator), &mut values)?
                }
                (text, _) => variable.read(text.into_iter(), &mut values)?,
            }
        }
        let query = group(self.path.len() + 1).unwrap_or_default();
        for variable in &self.query {
            let own = |pair: &&str| pair.split('=').next() == Some(&variable.name);
            variable.read(query.split('&').filter(own), &mut values)?;
        }
        Some(values)
    }

    fn check_literal(&self, literal: &str) -> Result<(), &'static str> {
        if !self.query.is_empty() {
            return Err("the query variables must come last");
        }
        if literal.contains(|c: char| c.is_control() || " \"<>\\^`|}".contains(c)) {
            return Err("it has a character that a URI cannot have");
        }
        Ok(())
    }

    fn expression(&mut self, body: &str, is_last: bool) -> Result<(), &'static str> {
        let operator = body.chars().next().filter(|c| "+#./;?&".contains(*c));
        // What comes before the first value, what comes between values, and what ends a value.
        let (first, separator, stops) = match operator {
            None => (None, ',', "/?#"),
            Some('+') => (None, ',', if is_last { "" } else { "?#" }),
            Some('#') => (operator, ',', "#"),
            Some('.') => (operator, '.', "/?#."),
            Some('/') => (operator, '/', "/?#"),
            Some(';') => (operator, ';', "/?#;"),
            Some(_) => (operator, '&', ""),
        };
        let specs: Vec<_> = body[operator.map_or(0, char::len_utf8)..].split(',').collect();
        for (index, spec) in specs.iter().enumerate() {
            let variable = Variable::parse(spec, separator)?;
            if self.variables().any(|name| name == variable.name) {
                return Err("a variable is used twice");
            }
            if separator == '&' {
                self.query.push(variable);
                continue;
            }
            self.check_literal("")?;
            let between = regex::escape(&separator.to_string());
            let comma = if specs.len() > 1 { "," } else { "" };
            let character = format!(r"(?-u:[^\n{stops}{comma}])");
            let item = match operator {
                Some(';') => format!("{}(?:={character}*)?", regex::escape(&variable.name)),
                // Lazy, so that `{name}{.extension}` leaves the extension its part.
                _ => format!("{character}+?"),
            };
            let value = match variable.separator {
                Some(_) => format!("({item}(?:{between}{item})*)"),
                None => format!("({item})"),
            };
            self.pattern += &match (index, first) {
                (0, None) => value,
                (0, Some(first)) => format!("(?:{}{value})?", regex::escape(&first.to_string())),
                _ => format!("(?:{between}{value})?"),
            };
            self.path.push(variable);
        }
        Ok(())
    }
}

impl Variable {
    fn parse(spec: &str, separator: char) -> Result<Self, &'static str> {
        let (name, exploded, longest) = match (spec.strip_suffix('*'), spec.split_once(':')) {
            (Some(name), _) => (name, true, None),
            (None, Some((name, length))) => {
                let length = length.parse().ok().filter(|length| (1..10_000).contains(length));
                (name, false, Some(length.ok_or("a prefix length is 1 to 9999")?))
            }
            (None, None) => (spec, false, None),
        };
        if name.is_empty()
            || !name.bytes().all(|c| c.is_ascii_alphanumeric() || b"_.%".contains(&c))
        {
            return Err("a variable's name has only letters, digits, `_` and `.`");
        }
        let (named, separator) = (matches!(separator, ';' | '&'), exploded.then_some(separator));
        Ok(Self { name: name.into(), separator, longest, named })
    }

    /// Adds the variable to `values` if it has items. `None` means that the URI does not match.
    fn read<'a>(
        &self,
        items: impl Iterator<Item = &'a str>,
        values: &mut JsonObject,
    ) -> Option<()> {
        let decode = |item: &str| {
            let item = match self.named {
                true => item.split_once('=').map_or("", |(_, value)| value),
                false => item,
            };
            let text = percent_decode_str(item).decode_utf8().ok()?;
            self.longest.is_none_or(|most| text.chars().count() <= most).then(|| text.into())
        };
        let mut items = items.map(decode).peekable();
        let value = match (items.peek(), self.separator) {
            (None, _) => return Some(()),
            (_, Some(_)) => Value::Array(items.collect::<Option<_>>()?),
            (_, None) => items.next()?.filter(|_| items.next().is_none())?,
        };
        values.insert(self.name.clone(), value);
        Some(())
    }
}

impl fmt::Display for TemplateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for TemplateError {}
