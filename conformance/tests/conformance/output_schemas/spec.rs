//! One revision's `schema.json`, made strict.

use std::collections::HashMap;
use std::fs;

use rondo_mcp::{Revision, Schema};
use serde_json::{Value, json};

pub(super) struct Spec {
    revision: Revision,
    root: Value,
    /// Where the definitions are: the key changed with the dialect.
    section: &'static str,
    compiled: HashMap<String, Schema>,
}

impl Spec {
    pub(super) fn of(revision: Revision) -> Self {
        let path = rondo_test_support::spec_dir().join(revision.as_str()).join("schema.json");
        let mut root: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        let section = if root.get("$defs").is_some() { "$defs" } else { "definitions" };
        for (name, definition) in root[section].as_object_mut().unwrap() {
            if !name.starts_with("JSONRPC") && !name.ends_with("MetaObject") && name != "Result" {
                close(definition);
            }
            // Before 2025-11-25, a request or notification is defined without its envelope.
            if definition["properties"].get("method").is_some() {
                definition["additionalProperties"] = true.into();
            }
        }
        // Extensions such as MCP Apps define this member for the earlier revisions too.
        if !revision.is_modern() {
            root[section]["ServerCapabilities"]["properties"]["extensions"] =
                json!({"type": "object"});
        }
        Self { revision, root, section, compiled: HashMap::new() }
    }

    /// The methods of a union such as `ClientRequest`.
    pub(super) fn methods(&self, union: &str) -> Vec<String> {
        let members = self.root[self.section][union]["anyOf"].as_array().unwrap();
        let method = |member: &Value| {
            let definition = self.root.pointer(&member["$ref"].as_str().unwrap()[1..]).unwrap();
            definition["properties"]["method"]["const"].as_str().unwrap().to_owned()
        };
        members.iter().map(method).collect()
    }

    #[track_caller]
    pub(super) fn check(&mut self, definition: &str, json: &Value) {
        let schema = self.compiled.entry(definition.into()).or_insert_with(|| {
            let mut root = self.root.clone();
            root["allOf"] = json!([{"$ref": format!("#/{}/{definition}", self.section)}]);
            Schema::new(root)
        });
        if let Err(violation) = schema.validate(&json.to_string()) {
            panic!("not a {definition} of {}: {violation}\n{json}", self.revision);
        }
    }
}

/// The schemas allow unknown members nearly everywhere, so a member of a later revision would pass.
/// This forbids them, except in a tool's own schemas.
fn close(schema: &mut Value) {
    let Some(members) = schema.as_object_mut() else { return };
    if members.get("properties").and_then(Value::as_object).is_some_and(|all| !all.is_empty()) {
        members.insert("additionalProperties".into(), false.into());
    }
    for (keyword, value) in members {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(all)) => all
                .iter_mut()
                .filter(|(name, _)| {
                    !["inputSchema", "outputSchema", "_meta"].contains(&name.as_str())
                })
                .for_each(|(_, property)| close(property)),
            ("anyOf", Value::Array(all)) => all.iter_mut().for_each(close),
            ("items" | "additionalProperties", one) => close(one),
            _ => {}
        }
    }
}
