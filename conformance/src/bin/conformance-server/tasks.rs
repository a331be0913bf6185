//! The tools of the scenarios for the Tasks extension.

use std::time::Duration;

use rondo_mcp::{Context, Result, RpcError, Server, tool};
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) fn add(server: Server) -> Server {
    let tools = [
        greet::tool(),
        slow_compute::tool(),
        failing_job::tool(),
        protocol_error_job::tool(),
        confirm_delete::tool(),
        multi_input::tool(),
        test_tool_with_task::tool(),
    ];
    tools.into_iter().fold(server, Server::tool)
}

#[derive(Deserialize, JsonSchema)]
struct Confirmation {
    confirm: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Name {
    name: String,
}

/// Greets at once, and is never a task.
#[tool]
async fn greet(name: String) -> String {
    format!("Hello, {name}!")
}

/// Takes its time.
#[tool(resumable)]
async fn slow_compute(cx: &Context, seconds: f64, label: Option<String>) -> Result<String> {
    let duration = Duration::try_from_secs_f64(seconds)?;
    cx.detach().await?;
    tokio::time::sleep(duration).await;
    Ok(format!("{} took {seconds} seconds", label.as_deref().unwrap_or("The job")))
}

/// Reports an error after a second.
#[tool(requires_tasks)]
async fn failing_job(cx: &Context) -> Result<()> {
    cx.detach().await?;
    tokio::time::sleep(Duration::from_secs(1)).await;
    Err("The job failed, as it always does".into())
}

/// Ends with a protocol error.
#[tool]
async fn protocol_error_job(cx: &Context) -> Result<()> {
    cx.detach().await?;
    Err(RpcError::internal("The job broke down, as it always does").into())
}

/// Asks in its task whether to delete a file, and deletes nothing.
#[tool]
async fn confirm_delete(cx: &Context, filename: String) -> Result<String> {
    cx.detach().await?;
    let Confirmation { confirm } = cx.ask("confirm", format!("Delete {filename}?")).await?;
    Ok(format!("{filename} would be {}", if confirm { "deleted" } else { "kept" }))
}

/// Asks two questions at once in its task.
#[tool]
async fn multi_input(cx: &Context) -> Result<String> {
    cx.detach().await?;
    let (Name { name }, Confirmation { confirm }) =
        tokio::try_join!(cx.ask("name", "What is your name?"), cx.ask("confirm", "Go on?"))?;
    Ok(format!("{name} said {confirm}"))
}

/// Asks for a name, and then greets in a task.
#[tool(requires_tasks)]
async fn test_tool_with_task(cx: &Context) -> Result<String> {
    let Name { name } = cx.ask("user_name", "What is your name?").await?;
    cx.detach().await?;
    Ok(format!("Hello, {name}!"))
}
