//! The fields of a form.

use rondo_mcp::{JsonObject, Schema, Value, json};

use crate::arguments;

pub(super) struct Field<'a> {
    pub(super) name: &'a str,
    pub(super) schema: &'a Value,
    pub(super) is_required: bool,
    /// Each value with its title.
    pub(super) choices: Vec<(&'a Value, &'a Value)>,
}

pub(super) fn fields(form: &Schema) -> impl Iterator<Item = Field<'_>> {
    let form = form.as_value();
    form["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
        let of = schema.get("items").unwrap_or(schema);
        let list = |keyword| of[keyword].as_array().into_iter().flatten();
        let plain = list("enum").enumerate().map(|(at, value)| (value, &of["enumNames"][at]));
        let titled = list("oneOf").chain(list("anyOf"));
        let titled = titled.filter_map(|choice| Some((choice.get("const")?, &choice["title"])));
        let choices =
            plain.chain(titled).map(|(v, title)| (v, if title.is_null() { v } else { title }));
        let is_required = form["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
        Field { name, schema, is_required, choices: choices.collect() }
    })
}

/// A value as a person would type it.
pub(super) fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.into(),
        Value::Array(all) => all.iter().map(plain).collect::<Vec<_>>().join(", "),
        _ => value.to_string(),
    }
}

impl Field<'_> {
    pub(super) fn default(&self) -> Option<&Value> {
        self.schema.get("default").filter(|default| !default.is_null())
    }

    pub(super) fn is_list(&self) -> bool {
        self.schema["type"] == "array"
    }

    /// Reads what was typed, or says what is wrong with it.
    pub(super) fn read(&self, typed: &str) -> Result<Value, String> {
        let alone = Schema::new(json!({ "properties": { self.name: self.schema } }));
        let value = if self.choices.is_empty() {
            arguments::typed(&alone, self.name, typed)
        } else if self.is_list() {
            typed.split(',').map(|one| self.choose(one.trim())).collect::<Result<_, _>>()?
        } else {
            self.choose(typed.trim())?
        };
        check(&alone, &json!({ self.name: value })).map(|()| value)
    }

    /// Choices are numbered, unless a number could be taken for one of them.
    pub(super) fn is_numbered(&self) -> bool {
        let is_number = |value: &Value| plain(value).parse::<usize>().is_ok();
        !self.choices.iter().any(|(value, title)| is_number(value) || is_number(title))
    }

    fn choose(&self, typed: &str) -> Result<Value, String> {
        let number = typed.parse::<usize>().ok().filter(|_| self.is_numbered());
        let by_number = number.and_then(|number| self.choices.get(number.checked_sub(1)?));
        let by_value = || self.choices.iter().find(|(value, _)| plain(value) == typed);
        let by_title = || self.choices.iter().find(|(_, t)| plain(t).eq_ignore_ascii_case(typed));
        let chosen = by_number.or_else(by_value).or_else(by_title);
        chosen.map(|(value, _)| (*value).clone()).ok_or(format!("`{typed}` is not a choice"))
    }
}

/// An answer of the right shape, for a person to edit.
pub(super) fn sample(form: &Schema) -> Value {
    let sample = |field: &Field<'_>| {
        let first = field.choices.first().map(|(value, _)| (*value).clone());
        match (field.default(), field.schema["type"].as_str()) {
            (Some(default), _) => default.clone(),
            (_, Some("array")) => first.into_iter().collect(),
            (_, Some("boolean")) => true.into(),
            (_, Some("integer" | "number")) => {
                field.schema.get("minimum").cloned().unwrap_or(0.into())
            }
            _ => first.unwrap_or("...".into()),
        }
    };
    let any_required = fields(form).any(|field| field.is_required);
    let shown = fields(form).filter(|f| f.is_required || f.default().is_some() || !any_required);
    shown.map(|field| (field.name, sample(&field))).collect()
}

/// Checks fields that came from a flag, and fills in the defaults.
pub(super) fn complete(form: &Schema, mut given: JsonObject) -> Result<JsonObject, String> {
    // A slip in a name must not leave that field at its default.
    if let Some(name) = given.keys().find(|name| form.as_value()["properties"].get(name).is_none())
    {
        return Err(format!("the form has no field `{name}`"));
    }
    for field in fields(form) {
        if let Some(default) = field.default() {
            given.entry(field.name).or_insert_with(|| default.clone());
        }
    }
    check(form, &json!(given)).map(|()| given)
}

/// A schema that cannot be used here is left to the server.
fn check(schema: &Schema, value: &Value) -> Result<(), String> {
    let checked = schema.compile().map_or(Ok(()), |()| schema.validate(&value.to_string()));
    checked.map_err(|violation| violation.to_string())
}
