//! The smallest server.
use rondo_mcp::{Result, Server, tool};

/// Add two numbers.
#[tool]
async fn add(a: f64, b: f64) -> f64 {
    a + b
}
#[tokio::main]
async fn main() -> Result<()> {
    Server::new("hello", "1.0.0").tool(add::tool()).run().await
}
