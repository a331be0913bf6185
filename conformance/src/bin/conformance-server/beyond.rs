//! What a server can send and the suite does not ask for.

use rondo_mcp::model::{
    Annotations, Change, Content, PromptMessage, ResourceContents, ResourceInfo, Role,
};
use rondo_mcp::{Context, Json, Resource, Result, Server, prompt, resource, tool};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{PICTURE, SOUND};

const ICON: &str = "https://example.com/icon.png";
const META_KEY: &str = "com.example/note";

pub(crate) fn add(server: Server) -> Server {
    let describe = |resource: Resource| {
        resource.title("Notes").icon(ICON).meta(META_KEY, true).annotations(annotations())
    };
    server
        .title("Rondo conformance server")
        .icon(ICON)
        .instructions("Every entry is here to be tested.")
        .tool(every_content::tool().meta(META_KEY, true))
        .tool(structured_object::tool())
        .tool(structured_list::tool())
        .tool(open_page::tool())
        .tool(change_resources::tool())
        .prompt(every_message::prompt().meta(META_KEY, true))
        .resource(describe(
            Resource::fixed("test://notes", "notes", "All notes").description("All notes."),
        ))
        .resource(describe(note::resource()))
}

fn annotations() -> Annotations {
    let mut annotations = Annotations::default();
    annotations.audience = Some(vec![Role::User]);
    annotations.priority = Some(0.5);
    annotations.last_modified = Some("2026-07-28T12:00:00Z".into());
    annotations
}

/// Return a block of each type, with annotations.
#[tool(title = "Every content", icon = ICON, read_only, idempotent, open_world = false)]
async fn every_content() -> Vec<Content> {
    let mut link = ResourceInfo::new("test://notes", "notes");
    (link.title, link.icons) = (Some("Notes".into()), Some(vec![ICON.into()]));
    let blocks = [
        Content::text("Text"),
        Content::image(PICTURE, "image/png"),
        Content::audio(SOUND, "audio/wav"),
        Content::link(link),
        Content::resource(ResourceContents::blob("test://static-binary", PICTURE)),
    ];
    blocks.map(|block| block.with_annotations(annotations())).into()
}

/// A message with a block of each type.
#[prompt(title = "Every message", icon = ICON)]
async fn every_message(#[schemars(title = "Ending")] ending: Option<String>) -> Vec<PromptMessage> {
    let blocks = every_content().await.into_iter().map(PromptMessage::user);
    blocks.chain(ending.map(PromptMessage::assistant)).collect()
}

#[derive(Serialize, JsonSchema)]
struct Point {
    x: i32,
    y: i32,
}

/// Return structured output.
#[tool]
async fn structured_object() -> Json<Point> {
    Json(Point { x: 1, y: 2 })
}

/// Return structured output that is not an object.
#[tool]
async fn structured_list() -> Json<Vec<Point>> {
    Json(vec![Point { x: 1, y: 2 }])
}

/// Ask the user to open a page.
#[tool]
async fn open_page(cx: &Context) -> Result<&'static str> {
    cx.ask_url("page", "Please sign in", "https://example.com/sign-in").await?;
    Ok("Agreed")
}

/// Announce that the list of resources, and the watched one, have changed.
#[tool]
async fn change_resources(cx: &Context) {
    cx.catalog().announce(&Change::Resources);
    cx.catalog().announce(&Change::Resource("test://watched-resource".into()));
}

/// One note.
#[resource("test://notes/{id}")]
async fn note(id: String) -> String {
    format!("Note {id}")
}
