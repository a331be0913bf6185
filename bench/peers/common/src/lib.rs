//! The parts of the contract that the driver and the servers share.

use base64::Engine;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A benchmark's key: these servers only ever listen on loopback.
pub const KEY: [u8; 32] = [7; 32];

pub fn flag(name: &str) -> Option<String> {
    std::env::args().skip_while(|arg| arg != name).nth(1)
}

pub fn has_flag(name: &str) -> bool {
    std::env::args().any(|arg| arg == name)
}

/// The number after the flag `name`, or 0.
pub fn count(name: &str) -> usize {
    flag(name).map_or(0, |count| count.parse().expect("a number after the flag"))
}

#[derive(Deserialize, JsonSchema)]
pub struct Add {
    pub a: f64,
    pub b: f64,
}

#[derive(Deserialize, JsonSchema)]
pub struct Echo {
    pub text: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Count {
    pub n: u32,
}

#[derive(Deserialize, JsonSchema)]
pub struct Confirm {
    pub item: String,
}

#[derive(Serialize)]
pub struct Row {
    id: u32,
    name: String,
    email: String,
    score: f64,
    active: bool,
    tags: [&'static str; 2],
}

#[derive(Serialize)]
pub struct Rows {
    rows: Vec<Row>,
}

pub fn rows(n: u32) -> Rows {
    let row = |id| Row {
        id,
        name: format!("row-{id}"),
        email: format!("user{id}@example.com"),
        score: f64::from(id) + 0.25,
        active: id % 2 == 0,
        tags: ["alpha", "beta"],
    };
    Rows { rows: (0..n).map(row).collect() }
}

pub fn confirm_schema() -> Value {
    json!({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]})
}

pub fn verdict(ok: bool, item: &str) -> String {
    format!("{} {item}", if ok { "confirmed" } else { "declined" })
}

pub fn filler_schema() -> Value {
    json!({
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "Text to search for"},
            "limit": {"type": "integer", "description": "Most results to return", "minimum": 1, "maximum": 100},
            "order": {"type": "string", "description": "Sort order", "enum": ["asc", "desc"]},
            "archived": {"type": "boolean", "description": "Include archived records"},
            "labels": {"type": "array", "description": "Labels that must match", "items": {"type": "string"}}
        },
        "required": ["query"]
    })
}

/// Name, description and input schema of each tool that `--tools N` asks for.
pub fn fillers() -> impl Iterator<Item = (String, String, Value)> {
    (0..count("--tools")).map(|i| {
        let about = format!("Search collection {i} and return the matching records.");
        (format!("filler_{i:04}"), about, filler_schema())
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Node {
    value: i64,
    children: Vec<Node>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Forest {
    trees: Vec<Node>,
}

impl Forest {
    pub fn sum(&self) -> i64 {
        fn sum(nodes: &[Node]) -> i64 {
            nodes.iter().map(|node| node.value + sum(&node.children)).sum()
        }
        sum(&self.trees)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Review {
    pub language: String,
    pub code: String,
}

pub fn review(language: &str, code: &str) -> String {
    format!("Review this {language} code:\n{code}")
}

/// The content of an image of `bytes` bytes, a multiple of 16.
pub fn image(bytes: u32) -> Vec<u8> {
    b"0123456789abcdef".repeat(bytes as usize / 16)
}

pub fn base64(bytes: &[u8]) -> String {
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

/// What comes before `{id}` in a template that `--templates N` asks for.
pub fn template_prefix(collection: usize) -> String {
    format!("bench://collections/{collection}/items/")
}

pub fn item(collection: usize, id: &str) -> String {
    format!("item {id} of collection {collection}")
}
