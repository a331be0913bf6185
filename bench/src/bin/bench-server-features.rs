//! The whole contract. Sessions and HTTP/2 need no flag: Rondo always serves them.

use std::sync::LazyLock;

use axum::serve::ListenerExt;
use rondo_bench::{Confirmation, count};
use rondo_mcp::model::{Change, Content, Form, Question, ToolResult};
use rondo_mcp::{
    Context, InputRequired, Reply, Resource, Result, Schema, Server, json, prompt, tool,
};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::runtime::Builder;

/// Report progress n times
#[tool]
async fn progress(cx: &Context, n: u32) -> &'static str {
    (1..=n).for_each(|step| cx.progress(step.into(), Some(n.into()), ""));
    "done"
}

/// Return an image of n bytes
#[tool]
async fn image(n: u32) -> Content {
    Content::image(b"0123456789abcdef".repeat(n as usize / 16), "image/png")
}

#[derive(Deserialize, JsonSchema)]
struct Node {
    value: i64,
    children: Vec<Node>,
}

fn total(nodes: &[Node]) -> i64 {
    nodes.iter().map(|node| node.value + total(&node.children)).sum()
}

/// Add up the values in the trees
#[tool]
async fn sum(trees: Vec<Node>) -> i64 {
    total(&trees)
}

/// Announce that the list of tools has changed
#[tool]
async fn touch(cx: &Context) -> &'static str {
    cx.catalog().announce(&Change::Tools);
    "touched"
}

/// Ask n questions, one after the other
#[tool]
async fn survey(cx: &Context, n: u32) -> Result<String> {
    let mut confirmed = 0;
    for number in 1..=n {
        let Confirmation { ok } = cx.ask("confirm", format!("Confirm {number}?")).await?;
        confirmed += u32::from(ok);
    }
    Ok(format!("{confirmed} confirmed"))
}

/// Ask n questions, and keep the answers by hand
#[tool]
async fn tally(cx: &Context, n: u32) -> Result<Reply> {
    static FORM: LazyLock<Schema> = LazyLock::new(|| {
        json!({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]})
            .into()
    });
    #[derive(Deserialize)]
    struct Answer {
        content: Confirmation,
    }
    let is_ok = || cx.input_response("confirm").is_some_and(|it: Answer| it.content.ok);
    let answers = cx.request_state().map(|before: String| before + if is_ok() { "y" } else { "n" });
    let answers = answers.unwrap_or_default();
    if answers.len() < n as usize {
        let form = Form::new(format!("Confirm {}?", answers.len() + 1), FORM.clone());
        return Ok(InputRequired::new()
            .question("confirm", Question::Form(form))
            .state(&answers)?
            .into());
    }
    let text = format!("{} confirmed", answers.matches('y').count());
    Ok(ToolResult::new([Content::text(text)]).into())
}

/// Ask for a review
#[prompt]
async fn review(language: String, code: String) -> String {
    format!("Review this {language} code:\n{code}")
}

fn items(collection: u32) -> Resource {
    #[derive(Deserialize, JsonSchema)]
    struct Item {
        id: String,
    }
    let template = format!("bench://collections/{collection}/items/{{id}}");
    Resource::new(template, "items", move |_, Item { id }| async move {
        format!("item {id} of collection {collection}")
    })
}

fn value(flag: &str) -> Option<String> {
    std::env::args().skip_while(|argument| argument != flag).nth(1)
}

async fn mount_in_axum(server: Server) -> Result<()> {
    let listener = TcpListener::bind(value("--http").ok_or("--axum needs --http ADDR")?).await?;
    eprintln!("Listening on http://{}/mcp", listener.local_addr()?);
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    let app = axum::Router::new().route_service("/mcp", server.into_service()?);
    Ok(axum::serve(listener, app.into_make_service()).await?)
}

fn main() -> Result<()> {
    let server = rondo_bench::server()?
        .tool(progress::tool())
        .tool(image::tool())
        .tool(sum::tool())
        .tool(touch::tool())
        .tool(survey::tool())
        .tool(tally::tool())
        .prompt(review::prompt());
    let mut server = (0..count("--templates")?).map(items).fold(server, Server::resource);
    if let Some((issuer, resource)) = value("--issuer").zip(value("--resource")) {
        server = server.auth(rondo_mcp::Auth::oauth(&issuer, &resource)?);
    }

    let runtime = match count("--threads")? as usize {
        0 => Builder::new_current_thread().enable_all().build()?,
        threads => Builder::new_multi_thread().worker_threads(threads).enable_all().build()?,
    };
    if std::env::args().any(|argument| argument == "--axum") {
        runtime.block_on(mount_in_axum(server))
    } else {
        runtime.block_on(server.run())
    }
}
