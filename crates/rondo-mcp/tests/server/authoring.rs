//! What an author writes: functions, their outputs, middleware, methods, and mistakes at start-up.

use rondo_mcp::{
    Completing, Context, Json, NoArgs, Prompt, Reply, Resource, Result, Revision, RpcError, Server,
    State, Tool, Value,
    client::Reference,
    json,
    model::{Annotations, Content, PromptMessage, ResourceContents, ResourceInfo},
    prompt, resource,
    testing::TestClient,
    tool,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    probe::{Confirm, Probe},
    questions::{assert_fails, yes},
    wire::{Pipe, call, modern, notification},
};

fn bare() -> Server {
    Server::new("authoring", "1")
}

#[test]
fn the_hello_server_has_twelve_lines() {
    assert!(include_str!("../../examples/hello.rs").lines().count() <= 12);
}

#[tokio::test]
async fn a_function_describes_its_tool_and_stays_a_function() {
    /// Greet someone.
    ///
    ///   Politely.
    #[tool(name = "say.hello", title = "Hello", read_only, open_world = false)]
    fn greet(greeting: State<String>, name: &str, #[serde(default)] r#type: u8) -> String {
        format!("{} {name} {type}", *greeting)
    }
    assert_eq!(greet(State::new("Hi".to_owned()), "Ann", 1), "Hi Ann 1");
    let server = bare().state("Hello".to_owned()).tool(greet::tool().icon("https://example.com/i"));
    let client = TestClient::connect(server, Revision::LATEST).await;
    let mut listed = json!(client.tools().await.unwrap()[0]);
    assert_eq!(listed["inputSchema"].take()["required"], json!(["name"]));
    let expected = json!({
        "name": "say.hello",
        "title": "Hello",
        "description": "Greet someone.\n\n  Politely.",
        "annotations": { "readOnlyHint": true, "openWorldHint": false },
        "icons": [{ "src": "https://example.com/i" }],
        "inputSchema": null,
    });
    assert_eq!(listed, expected);
    let result = client.call("say.hello", json!({ "name": "Bob", "type": 2 })).await.unwrap();
    assert_eq!(result.text(), "Hello Bob 2");
}

#[tokio::test]
async fn a_handler_may_have_any_name() {
    #[tool]
    async fn arguments(cx: u8, arguments: u8) -> u8 {
        cx + arguments
    }
    let client = TestClient::connect(bare().tool(arguments::tool()), Revision::LATEST).await;
    assert_eq!(
        client.call("arguments", json!({ "cx": 1, "arguments": 2 })).await.unwrap().text(),
        "3"
    );
}

#[tokio::test]
async fn every_kind_of_content_reaches_the_client() {
    #[tool]
    async fn all() -> Vec<Content> {
        let mut annotations = Annotations::default();
        annotations.priority = Some(0.5);
        vec![
            Content::text("a\nb").with_annotations(annotations),
            Content::image([1], "image/png"),
            Content::audio([2], "audio/wav"),
            Content::link(ResourceInfo::new("notes://a", "a")),
            Content::resource(ResourceContents::blob("notes://b", [3])),
        ]
    }
    let response = Pipe::open(bare().tool(all::tool())).exchange(call(1, "all", json!({}))).await;
    let expected = json!([
        { "type": "text", "text": "a\nb", "annotations": { "priority": 0.5 } },
        { "type": "image", "data": "AQ==", "mimeType": "image/png" },
        { "type": "audio", "data": "Ag==", "mimeType": "audio/wav" },
        { "type": "resource_link", "uri": "notes://a", "name": "a" },
        { "type": "resource", "resource": { "uri": "notes://b", "blob": "Aw==" } },
    ]);
    assert_eq!(response["result"]["content"], expected);
}

#[tokio::test]
async fn any_error_is_a_tool_error_and_a_protocol_error_is_sent_as_it_is() {
    #[tool]
    async fn parse(text: String) -> Result<u8, std::num::ParseIntError> {
        text.parse()
    }
    #[tool]
    async fn forbid() -> Result<()> {
        Err(RpcError::new(403, "forbidden").into())
    }
    #[prompt]
    async fn broken() -> Result<String> {
        Err("no words".into())
    }
    for revision in Revision::ALL {
        let server = bare().tool(parse::tool()).tool(forbid::tool()).prompt(broken::prompt());
        let client = TestClient::connect(server, revision).await;
        let result = client.call("parse", json!({ "text": "x" })).await.unwrap();
        assert_eq!((result.is_error, &*result.text()), (true, "invalid digit found in string"));
        assert_fails(client.call("forbid", ()).await, 403, "forbidden");
        assert_fails(client.prompt("broken", ()).await, -32603, "no words");
    }
}

#[tokio::test]
async fn a_prompt_takes_typed_arguments_and_completes_them() {
    #[derive(Debug, Deserialize, JsonSchema)]
    enum Tone {
        Kind,
        Blunt,
    }
    async fn files(_: Context, typed: Completing) -> Result<Vec<String>> {
        Ok(vec![format!("{}.rs", typed.value)])
    }
    #[prompt]
    async fn review(
        /// The file
        #[complete(files)]
        file: String,
        lines: u32,
        tone: Option<Tone>,
    ) -> Vec<PromptMessage> {
        vec![
            PromptMessage::user(format!("{file} {lines} {tone:?}")),
            PromptMessage::assistant("Yes"),
        ]
    }
    for revision in Revision::ALL {
        let client = TestClient::connect(bare().prompt(review::prompt()), revision).await;
        let expected = json!([
            { "name": "file", "description": "The file", "required": true },
            { "name": "lines", "required": true },
            { "name": "tone", "required": false },
        ]);
        assert_eq!(json!(client.prompts().await.unwrap()[0].arguments), expected);
        let got = client.prompt("review", json!({ "file": "7", "lines": "7" })).await.unwrap();
        assert_eq!(got.messages[0].content.as_text(), Some("7 7 None"));
        assert_fails(client.prompt("review", json!({ "file": "a" })).await, -32602, "`lines`");
        for (argument, typed, value) in [("file", "main", "main.rs"), ("tone", "b", "Blunt")] {
            let found = client.complete(Reference::Prompt("review"), argument, typed, ()).await;
            assert_eq!(found.unwrap().values, [value]);
        }
    }
}

#[resource("notes://{id}{?draft}", mime_type = "text/markdown")]
async fn note(id: u32, draft: Option<bool>) -> Option<String> {
    (id < 10).then(|| format!("{id} {draft:?}"))
}

#[resource("tree://root{/path*}/leaf")]
async fn leaf(path: Vec<String>) -> Json<Vec<String>> {
    Json(path)
}

#[tokio::test]
async fn a_resource_is_read_by_its_uri_or_template_and_a_missing_one_is_an_error() {
    for revision in Revision::ALL {
        let server = bare().resource(note::resource()).resource(leaf::resource());
        let server = server.resource(Resource::fixed("notes://1", "first", vec![1_u8]));
        let client = TestClient::connect(server, revision).await;
        for (uri, mime_type, key, contents) in [
            ("notes://1", "application/octet-stream", "blob", "AQ=="),
            ("notes://2", "text/markdown", "text", "2 None"),
            ("notes://2?draft=true", "text/markdown", "text", "2 Some(true)"),
            ("tree://root/a%20b/c/leaf", "application/json", "text", r#"["a b","c"]"#),
        ] {
            let expected = json!([{ "uri": uri, "mimeType": mime_type, key: contents }]);
            assert_eq!(json!(client.read(uri).await.unwrap().contents), expected);
        }
        assert_eq!(
            json!(client.templates().await.unwrap()[0])["uriTemplate"],
            "notes://{id}{?draft}"
        );
        let not_found = if revision.is_modern() { -32602 } else { -32002 };
        for uri in ["notes://10", "notes://ten", "other://1"] {
            assert_fails(client.read(uri).await, not_found, "Resource not found");
        }
    }
}

#[tokio::test]
async fn a_long_near_match_of_a_template_is_refused() {
    let client = TestClient::connect(bare().resource(leaf::resource()), Revision::LATEST).await;
    for bytes in [60 << 10, 1 << 20] {
        let uri = format!("tree://root{}/lea", "/leaf".repeat(bytes / 5));
        assert_fails(crate::wire::soon(client.read(&uri)).await, -32602, "Resource not found");
    }
}

#[tokio::test]
async fn middleware_wraps_in_order_and_may_refuse_change_or_ask() {
    let stamp = |name: &'static str| {
        move |_, next: rondo_mcp::Next| async move {
            let mut reply = next.run().await?;
            if let Some(result) = reply.tool_result_mut() {
                result.content.push(name.into());
            }
            Ok(reply)
        }
    };
    let guard = async |cx: Context, next: rondo_mcp::Next| match cx.target().as_deref() {
        Some("fill") => Err("not today".into()),
        Some("echo") if !cx.ask::<Confirm>("allow", "Allow?").await?.ok => Ok(Reply::empty()),
        _ => next.run().await,
    };
    for revision in rondo_mcp::testing::WITH_FORMS {
        let server =
            Probe::default().server().middleware(stamp("outer")).middleware(stamp("inner"));
        let client = TestClient::connect(server.middleware(guard), revision).await;
        client.accept("Allow?", yes());
        let result = client.call("echo", json!({ "text": "core" })).await.unwrap();
        assert_eq!(result.text(), "core\ninner\nouter");
        let refused = client.call("fill", json!({ "bytes": 1 })).await.unwrap();
        assert_eq!((refused.is_error, &*refused.text()), (true, "not today"));
    }
}

#[tokio::test]
async fn an_extension_brings_its_own_methods_and_notifications() {
    #[derive(Deserialize)]
    struct Search {
        limit: f64,
    }
    let probe = Probe::default();
    let noted = probe.clone();
    let server = bare()
        .extension("com.example/search", Default::default())
        .method("com.example/search", async |_, Search { limit }| {
            Ok(json!({ "half": limit / 2.0 }))
        })
        .on_notification(move |notification, _| noted.note(notification.params.method()));
    for revision in Revision::ALL {
        let client = TestClient::connect(server.clone(), revision).await;
        let found = client.request("com.example/search", json!({ "limit": 3 })).typed::<Value>();
        assert_eq!(found.await.unwrap()["half"], 1.5);
        assert_fails(client.request("com.example/search", ()).await, -32602, "limit");
    }
    let mut pipe = Pipe::open(server);
    pipe.send(notification("com.example/hint", json!({}))).await;
    let discovered = pipe.exchange(modern(1, "server/discover", json!({}))).await;
    assert_eq!(discovered["result"]["capabilities"]["extensions"]["com.example/search"], json!({}));
    assert_eq!(probe.count("com.example/hint"), 1);
}

#[tokio::test]
async fn a_templates_variables_are_held_to_what_only_the_schema_says() {
    #[derive(Deserialize, JsonSchema)]
    struct Short {
        #[schemars(length(max = 2))]
        id: String,
    }
    #[derive(Deserialize, JsonSchema)]
    struct Needed {
        #[schemars(required)]
        id: Option<String>,
    }
    let server = Server::new("templates", "1")
        .resource(Resource::new("short://{id}", "short", async |_, Short { id }| id))
        .resource(Resource::new("needed://a{?id}", "needed", async |_, Needed { id }| {
            id.unwrap_or_default()
        }));
    let client = crate::probe::newest(server).await;
    for (fits, misfit) in [("short://ab", "short://abc"), ("needed://a?id=ab", "needed://a")] {
        assert_eq!(client.read(fits).await.unwrap().contents[0].text.as_deref(), Some("ab"));
        assert_fails(client.read(misfit).await, -32602, "`id`");
    }
}

#[test]
fn a_bad_entry_is_refused_with_its_cause() {
    #[derive(Deserialize, JsonSchema)]
    struct Id {
        id: String,
    }
    let tool = |name: &str| Tool::new(name, async |_, NoArgs {}| ());
    let by_hand = |schema| Tool::with_schema("t", schema, async |_, _: Value| ());
    let resource = |uri| Resource::new(uri, "r", async |_, Id { id }| id);
    let prompt = Prompt::new("p", async |_, NoArgs {}| "").complete("x", async |_, _| Ok(vec![]));
    let header = json!({ "type": "object", "properties": { "a": { "type": "array", "x-mcp-header": "A" } } });
    let referred = json!({
        "type": "object",
        "properties": { "a": { "$ref": "#/$defs/a" } },
        "$defs": { "a": { "type": "string", "x-mcp-header": "A" } },
    });
    let catalog = bare().tool(tool("taken")).catalog();
    for (added, cause) in [
        (catalog.add_tool(tool("taken")), "there is one already"),
        (catalog.add_tool(tool("two words")), "a name has 1 to 128"),
        (catalog.add_tool(tool("")), "a name has 1 to 128"),
        (catalog.add_tool(tool(&"x".repeat(129))), "a name has 1 to 128"),
        (catalog.add_tool(by_hand(json!({ "type": "array" }))), r#""type": "object""#),
        (catalog.add_tool(by_hand(json!({ "type": "object", "required": 5 }))), "invalid schema"),
        (catalog.add_tool(by_hand(header)), "x-mcp-header"),
        (catalog.add_tool(by_hand(referred)), "x-mcp-header"),
        (catalog.add_resource(resource("notes://a b/{id}")), "a URI cannot have"),
        (catalog.add_tool(tool("t").output_schema(json!({ "type": "text" }))), "its output"),
        (catalog.add_prompt(prompt), "it completes `x`"),
        (catalog.add_resource(resource("{id}")), "starts with a scheme"),
        (catalog.add_resource(resource("notes://{name}")), "write `{id}` there"),
        (catalog.add_resource(resource("notes://{id")), "notes://{id"),
    ] {
        let said = added.unwrap_err().to_string();
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
#[should_panic(expected = "cannot add the tool `echo`: there is one already")]
fn a_bad_entry_stops_the_builder() {
    drop(Probe::default().server().tool(Tool::new("echo", async |_, NoArgs {}| ())));
}

#[test]
fn missing_state_fails_at_start_up() {
    let error = bare().tool(crate::steps::deploy::tool()).into_service().unwrap_err().to_string();
    assert!(error.contains("the tool `deploy` needs state of type") && error.contains("Probe"));
}

#[test]
#[should_panic = "needs a prefix and a plain name"]
fn an_extension_with_a_bad_name_is_refused() {
    drop(bare().extension("com.example/two words", Default::default()));
}
