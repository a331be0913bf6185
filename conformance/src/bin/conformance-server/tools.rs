//! Tools that ask nothing.

use std::time::Duration;

use rondo_mcp::model::{Change, Content, LogLevel, ResourceContents};
use rondo_mcp::{Context, Result, Server, Tool, Value, json, tool};
use tokio::time::sleep;

use crate::{PICTURE, SOUND};

const PAUSE: Duration = Duration::from_millis(50);

pub(crate) fn add(server: Server) -> Server {
    server
        .tool(test_simple_text::tool())
        .tool(test_image_content::tool())
        .tool(test_audio_content::tool())
        .tool(test_embedded_resource::tool())
        .tool(test_multiple_content_types::tool())
        .tool(test_error_handling::tool())
        .tool(log::tool())
        .tool(log_again::tool())
        .tool(test_tool_with_progress::tool())
        .tool(test_trigger_tool_change::tool())
        .tool(test_trigger_prompt_change::tool())
        .tool(test_custom_headers::tool())
        .tool(contact())
}

/// Return text.
#[tool]
async fn test_simple_text() -> &'static str {
    "This is a simple text response for testing."
}

/// Return a picture.
#[tool]
async fn test_image_content() -> Content {
    Content::image(PICTURE, "image/png")
}

/// Return a sound.
#[tool]
async fn test_audio_content() -> Content {
    Content::audio(SOUND, "audio/wav")
}

/// Return a resource with its contents.
#[tool]
async fn test_embedded_resource() -> Content {
    let contents =
        ResourceContents::text("test://embedded-resource", "This is an embedded resource content.");
    Content::resource(contents.with_mime_type("text/plain"))
}

/// Return text, a picture and a resource.
#[tool]
async fn test_multiple_content_types() -> Vec<Content> {
    let data = json!({"test": "data", "value": 123}).to_string();
    let contents = ResourceContents::text("test://mixed-content-resource", data);
    vec![
        Content::text("Multiple content types test:"),
        test_image_content().await,
        Content::resource(contents.with_mime_type("application/json")),
    ]
}

/// Fail.
#[tool]
async fn test_error_handling() -> Result<()> {
    Err("This tool intentionally returns an error for testing".into())
}

/// Log three messages.
#[tool(name = "test_tool_with_logging")]
async fn log(cx: &Context) -> &'static str {
    cx.log(LogLevel::Info, "Tool execution started");
    for message in ["Tool processing data", "Tool execution completed"] {
        sleep(PAUSE).await;
        cx.log(LogLevel::Info, message);
    }
    "Logged"
}

/// Log three messages, under the name that the scenarios of 2026-07-28 use.
#[tool(name = "test_logging_tool")]
async fn log_again(cx: &Context) -> &'static str {
    log(cx).await
}

/// Report progress three times.
#[tool]
async fn test_tool_with_progress(cx: &Context) -> &'static str {
    cx.progress(0.0, Some(100.0), "Started");
    for done in [50.0, 100.0] {
        sleep(PAUSE).await;
        cx.progress(done, Some(100.0), "");
    }
    "Done"
}

/// Announce that the list of tools has changed.
#[tool]
async fn test_trigger_tool_change(cx: &Context) {
    cx.catalog().announce(&Change::Tools);
}

/// Announce that the list of prompts has changed.
#[tool]
async fn test_trigger_prompt_change(cx: &Context) {
    cx.catalog().announce(&Change::Prompts);
}

/// Return an argument that is mirrored in a header.
#[tool]
async fn test_custom_headers(#[header("Region")] region: String) -> String {
    region
}

/// Its schema is written by hand, and must be served as it is.
fn contact() -> Tool {
    let text = json!({"type": "string"});
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": {
            "$anchor": "addressDef",
            "type": "object",
            "properties": {"street": text, "city": text},
        }},
        "properties": {
            "name": text,
            "address": {"$ref": "#/$defs/address"},
            "contactMethod": {"type": "string", "enum": ["phone", "email"]},
            "phone": text,
            "email": text,
        },
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": false,
    });
    Tool::with_schema("json_schema_2020_12_tool", schema, |_, contact: Value| async move {
        contact.to_string()
    })
    .description("Return a contact's details.")
}
