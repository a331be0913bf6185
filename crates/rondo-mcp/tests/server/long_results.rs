//! Long base64 leaves by another way than the rest of its result, and must arrive the same.

use rondo_mcp::{
    Context, NoArgs, Prompt, Resource, Server, Value, json,
    model::{Content, Media, PromptMessage, ResourceContents, Role, ToolResult},
    tool,
};

use crate::wire::{Http, legacy, modern};

fn bytes(seed: u8) -> Vec<u8> {
    (0..=255).map(|byte: u8| byte ^ seed).cycle().take(300_000).collect()
}

fn blocks() -> Vec<Content> {
    vec![
        Content::text("before"),
        Content::image(bytes(1), "image/png"),
        Content::image([2], "image/png"),
        Content::audio(bytes(3), "audio/wav"),
        Content::resource(ResourceContents::blob("a:b", bytes(4))),
        Content::Image(Media::new("\"\n".repeat(200_000), "image/png")),
        Content::Image(Media::new("a\\".repeat(200_000), "image/png")),
        Content::text("after"),
    ]
}

fn messages() -> Vec<PromptMessage> {
    blocks().into_iter().map(|block| PromptMessage::new(Role::User, block)).collect()
}

fn contents() -> Vec<ResourceContents> {
    [5, 6].map(|seed| ResourceContents::blob("a:b", bytes(seed)).with_mime_type("a/b")).into()
}

#[tool]
async fn album(cx: &Context, waits: bool) -> ToolResult {
    cx.progress(1.0, None, "");
    if waits {
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    ToolResult::new(blocks())
}

#[tokio::test]
async fn every_block_arrives_whole_and_in_its_place() {
    let server = Server::new("album", "1")
        .tool(album::tool())
        .prompt(Prompt::new("album", async |_, NoArgs {}| messages()))
        .resource(Resource::new("a:b", "album", async |_, NoArgs {}| contents()));
    let http = Http::start(server).await;
    let session = http.session("2025-11-25").await;
    let call = |waits: bool, meta: Value| {
        let params = json!({ "name": "album", "arguments": { "waits": waits }, "_meta": meta });
        ("tools/call", params, "content", json!(blocks()))
    };
    for (method, params, member, expected) in [
        call(false, json!({})),
        call(true, json!({})),
        call(false, json!({ "progressToken": 1 })),
        call(true, json!({ "progressToken": 1 })),
        ("prompts/get", json!({ "name": "album" }), "messages", json!(messages())),
        ("resources/read", json!({ "uri": "a:b" }), "contents", json!(contents())),
    ] {
        for post in [
            http.post(modern(1, method, params.clone())),
            http.post(modern(1, method, params.clone())).http2(true),
            http.post(legacy(1, method, params.clone())).session(&session),
        ] {
            let response = post.send().await.messages().await.pop().unwrap();
            assert!(response["result"][member] == expected, "{method} {params}");
        }
    }
}
