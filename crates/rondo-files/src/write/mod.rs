//! The tools that write.

mod diff;
mod edit;
mod plan;
mod review;

use edit::Edit;
use plan::Change;
use rondo_mcp::{Context, Result, Server, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{call::Call, output::Text, read::OnePath};

#[derive(Deserialize, JsonSchema)]
struct Write {
    path: String,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct EditFile {
    path: String,
    /// Applied in order, each to the result of the one before
    #[schemars(length(max = 1000))]
    edits: Vec<Edit>,
    /// Only give the diff, and change nothing
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Move {
    source: String,
    destination: String,
}

pub(crate) fn add_to(server: Server) -> Server {
    let write = Tool::new("write_file", |cx, Write { path, content }| {
        review::make(cx, Change::Write { path, content })
    });
    let write = write.title("Write File").destructive(true).idempotent(true).description(
        "Make a text file, or replace all that is in one. An existing file keeps its encoding, \
         line ends and permissions. The user may be asked first.",
    );
    let edit = Tool::new("edit_file", edit_file).title("Edit File").destructive(true);
    let edit = edit.idempotent(false).description(
        "Replace pieces of a text file, and give the diff. Each `oldText` must match in exactly \
         one place, or nothing changes. The user may be asked first.",
    );
    let create = Tool::new("create_directory", create_directory).title("Create Directory");
    let create = create.destructive(false).idempotent(true).description(
        "Make a directory, with any that are missing on the way. It may exist already.",
    );
    let r#move = Tool::new("move_file", |cx, Move { source, destination }| {
        review::make(cx, Change::Move { source, destination })
    });
    let r#move = r#move.title("Move File").destructive(true).idempotent(false).description(
        "Move or rename a file or directory. The destination must not exist. The user may be \
         asked first.",
    );
    let tools = [write, edit, create, r#move].map(|tool| tool.read_only(false).open_world(false));
    tools.into_iter().fold(review::prepare(server), Server::tool)
}

async fn edit_file(cx: Context, EditFile { path, edits, dry_run }: EditFile) -> Result<Text> {
    let change = Change::Edit { path, edits };
    if !dry_run {
        return review::make(cx, change).await;
    }
    let call = Call::of(&cx).await?;
    cx.blocking(move |_| Ok(change.report(&change.plan(&call)?, call.result_bytes))).await
}

async fn create_directory(cx: Context, OnePath { path }: OnePath) -> Result<Text> {
    let call = Call::of(&cx).await?;
    cx.blocking(move |_| {
        call.folders.locate(&path).map_err(|error| call.explain(error))?.create_directory()?;
        Ok(format!("Successfully created directory {path}").into())
    })
    .await
}
