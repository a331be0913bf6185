//! The `WWW-Authenticate` header.

use std::fmt::{self, Write};

/// One challenge of a `WWW-Authenticate` header. It is displayed as the header has it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Challenge {
    scheme: String,
    params: Vec<(String, String)>,
}

impl Challenge {
    /// A challenge with no parameters, for a scheme such as `Bearer`.
    pub fn new(scheme: impl Into<String>) -> Self {
        Self { scheme: scheme.into(), params: Vec::new() }
    }

    /// Adds a parameter, unless its value is empty.
    #[must_use]
    pub fn with(mut self, name: &str, value: &str) -> Self {
        if !value.is_empty() {
            self.params.push((name.into(), value.into()));
        }
        self
    }

    /// Whether it is of this scheme, in any case.
    pub fn is(&self, scheme: &str) -> bool {
        self.scheme.eq_ignore_ascii_case(scheme)
    }

    /// The first parameter of this name, in any case.
    pub fn get(&self, name: &str) -> Option<&str> {
        let found = self.params.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// The challenges of one header. As real servers need, a value may lack its quotes, and
    /// parameters the commas between them.
    pub fn parse_all(header: &str) -> Vec<Self> {
        let (mut all, mut rest) = (Vec::<Self>::new(), header);
        while !rest.is_empty() {
            let gap = take_until(&mut rest, |c| !is_gap(c));
            let word = take_until(&mut rest, |c| is_gap(c) || c == '=');
            if let Some(after) = rest.trim_start().strip_prefix('=') {
                rest = after.trim_start();
                let value = take_value(&mut rest);
                if let Some(last) = all.last_mut() {
                    last.params.push((word.into(), value));
                }
            } else if !word.is_empty() && (all.is_empty() || gap.contains(',')) {
                all.push(Self::new(word));
            }
        }
        all
    }
}

fn is_gap(c: char) -> bool {
    c == ',' || c.is_whitespace()
}

fn take_until<'a>(rest: &mut &'a str, ends: impl Fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
    taken
}

fn take_value(rest: &mut &str) -> String {
    let Some(quoted) = rest.strip_prefix('"') else { return take_until(rest, is_gap).into() };
    let (mut value, mut chars) = (String::new(), quoted.chars());
    while let Some(c) = chars.next().filter(|c| *c != '"') {
        value.extend(if c == '\\' { chars.next() } else { Some(c) });
    }
    *rest = chars.as_str();
    value
}

impl fmt::Display for Challenge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.scheme)?;
        for (place, (name, value)) in self.params.iter().enumerate() {
            write!(f, "{} {name}=\"", if place == 0 { "" } else { "," })?;
            for c in value.chars() {
                match c {
                    '"' | '\\' => write!(f, "\\{c}")?,
                    ' '..='~' => f.write_char(c)?,
                    _ => f.write_char('?')?,
                }
            }
            f.write_char('"')?;
        }
        Ok(())
    }
}
