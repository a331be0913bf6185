//! The benchmark's contract on Rondo, with default settings.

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

#[derive(Deserialize, JsonSchema)]
struct Confirmation {
    ok: bool,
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

fn flag(name: &str) -> Option<String> {
    std::env::args().skip_while(|argument| argument != name).nth(1)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let server = Server::new("bench", "1.0.0")
        .tool(add::tool())
        .tool(echo::tool())
        .tool(rows::tool())
        .tool(confirm::tool());
    let fillers = flag("--tools").map_or(Ok(0), |count| count.parse())?;
    (0..fillers).map(filler).fold(server, Server::tool).run().await
}
