//! The benchmark's contract on Rondo. Settings are the defaults, except for the limits on pages
//! and streams, which the contract needs higher.

use rondo_mcp::{Context, Result, Server, Tool, Value, json, model::ToolResult, tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Add two numbers
#[tool]
async fn add(a: f64, b: f64) -> f64 {
    a + b
}

/// Return the text
#[tool]
async fn echo(text: String) -> String {
    text
}

#[derive(Serialize)]
struct Row {
    id: u32,
    name: String,
    email: String,
    score: f64,
    active: bool,
    tags: [&'static str; 2],
}

#[derive(Serialize)]
struct Rows {
    rows: Vec<Row>,
}

/// Return n rows
#[tool]
async fn rows(n: u32) -> Result<ToolResult> {
    let row = |id| Row {
        id,
        name: format!("row-{id}"),
        email: format!("user{id}@example.com"),
        score: f64::from(id) + 0.25,
        active: id % 2 == 0,
        tags: ["alpha", "beta"],
    };
    Ok(ToolResult::structured(&Rows { rows: (0..n).map(row).collect() })?)
}

// A doc comment would become the form's description.
#[allow(missing_docs)]
#[derive(Deserialize, JsonSchema)]
pub struct Confirmation {
    pub ok: bool,
}

/// Ask before acting
#[tool]
async fn confirm(cx: &Context, item: String) -> Result<String> {
    let Confirmation { ok } = cx.ask("confirm", format!("Confirm {item}?")).await?;
    Ok(format!("{} {item}", if ok { "confirmed" } else { "declined" }))
}

fn filler(index: u32) -> Tool {
    let schema = json!({
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "Text to search for"},
            "limit": {"type": "integer", "description": "Most results to return", "minimum": 1, "maximum": 100},
            "order": {"type": "string", "description": "Sort order", "enum": ["asc", "desc"]},
            "archived": {"type": "boolean", "description": "Include archived records"},
            "labels": {"type": "array", "description": "Labels that must match", "items": {"type": "string"}}
        },
        "required": ["query"]
    });
    Tool::with_schema(format!("filler_{index:04}"), schema, |_, _: Value| async { "ok" })
        .description(format!("Search collection {index} and return the matching records."))
}

/// The number after the flag `name`, or 0.
pub fn count(name: &str) -> Result<u32> {
    let value = std::env::args().skip_while(|argument| argument != name).nth(1);
    Ok(value.map_or(Ok(0), |count| count.parse())?)
}

/// The server of the base workloads.
pub fn server() -> Result<Server> {
    let server = Server::new("bench", "1.0.0")
        .limits(|limits| [limits.page_entries, limits.streams, limits.connections] = [1 << 20; 3])
        .tool(add::tool())
        .tool(echo::tool())
        .tool(rows::tool())
        .tool(confirm::tool());
    Ok((0..count("--tools")?).map(filler).fold(server, Server::tool))
}
