//! MCP Apps: views, the tools that name them, and the hint on a question.

use rondo_mcp::{
    Context, Kind, Permission, Resource, Result, Server, Value, View, json,
    model::{APPS_EXTENSION, VIEW_MIME_TYPE},
    tool,
};

use crate::wire::{Pipe, code, initialize, legacy, modern, soon, text};

const URI: &str = "ui://test/pick";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Pick {
    seat: u8,
}

#[tool(view = URI)]
async fn book(cx: &Context) -> Result<String> {
    let Pick { seat } = cx.ask("seat", "Which?").meta("com.example/kept", 1).view(URI).await?;
    Ok(format!("seat {seat}"))
}

#[tool]
async fn book_later(cx: &Context) -> Result<String> {
    cx.detach().await?;
    book(cx).await
}

#[tool(app_only)]
async fn refresh() -> &'static str {
    "fresh"
}

fn server() -> Server {
    let view = View::new(URI, "pick", r#"<!doctype html><script src="rondo:view"></script>"#)
        .connect_domain("https://a.example")
        .connect_domain("wss://b.example:8443")
        .resource_domain("https://*.cdn.example")
        .permission(Permission::ClipboardWrite)
        .border(true);
    Server::new("views", "1").view(view).tool(book::tool()).tool(refresh::tool())
}

fn declaring(apps: Value) -> Value {
    json!({ "elicitation": { "form": {} }, "extensions": { APPS_EXTENSION: apps } })
}

fn everything() -> Value {
    declaring(json!({ "mimeTypes": [VIEW_MIME_TYPE], "elicitation": {} }))
}

fn request(capabilities: &Value, method: &str, mut params: Value) -> Value {
    params["_meta"] = json!({ "io.modelcontextprotocol/clientCapabilities": capabilities });
    modern(1, method, params)
}

#[tokio::test]
async fn a_view_is_declared_listed_and_read_with_its_settings_and_script() {
    let mut pipe = Pipe::open(server());
    let mut ask = async |method, params| {
        pipe.exchange(request(&everything(), method, params)).await["result"].take()
    };
    let settings = json!({
        "csp": {
            "connectDomains": ["https://a.example", "wss://b.example:8443"],
            "resourceDomains": ["https://*.cdn.example"],
        },
        "permissions": { "clipboardWrite": {} },
        "prefersBorder": true,
    });
    let declared = ask("server/discover", json!({})).await;
    assert_eq!(
        declared["capabilities"]["extensions"][APPS_EXTENSION],
        json!({ "elicitation": {} })
    );
    let listed = ask("resources/list", json!({})).await;
    let read = ask("resources/read", json!({ "uri": URI })).await;
    for entry in [&listed["resources"][0], &read["contents"][0]] {
        assert_eq!(entry["mimeType"], VIEW_MIME_TYPE);
        assert_eq!(entry["_meta"]["ui"], settings);
    }
    let html = read["contents"][0]["text"].as_str().unwrap();
    assert!(html.contains("ui/initialize") && html.matches("</script").count() == 1, "{html}");
    let tools = ask("tools/list", json!({})).await;
    assert_eq!(tools["tools"][0]["_meta"], json!({ "ui": { "resourceUri": URI } }));
    assert_eq!(tools["tools"][1]["_meta"], json!({ "ui": { "visibility": ["app"] } }));
}

#[tokio::test]
async fn the_hint_goes_only_to_a_client_that_declared_it_all_in_rounds_and_direct_requests() {
    let plain = json!({ "com.example/kept": 1 });
    let hinted = json!({ "com.example/kept": 1, "ui": { "resourceUri": URI } });
    for (capabilities, meta) in [
        (everything(), &hinted),
        (json!({ "elicitation": {} }), &plain),
        (declaring(json!({ "mimeTypes": [VIEW_MIME_TYPE] })), &plain),
        (declaring(json!({ "elicitation": {} })), &plain),
        (declaring(json!({ "mimeTypes": ["text/html"], "elicitation": {} })), &plain),
    ] {
        let (mut pipe, call) = (Pipe::open(server()), json!({ "name": "book" }));
        let round = pipe.exchange(request(&capabilities, "tools/call", call.clone())).await;
        assert_eq!(&round["result"]["inputRequests"]["seat"]["params"]["_meta"], meta);

        let mut hello = initialize("2025-11-25");
        hello["params"]["capabilities"] = capabilities;
        let agreed = pipe.exchange(hello).await;
        assert!(agreed["result"]["capabilities"]["extensions"][APPS_EXTENSION].is_object());
        assert_eq!(&pipe.exchange(legacy(2, "tools/call", call)).await["params"]["_meta"], meta);
    }
}

#[tokio::test]
async fn the_hint_names_only_a_view_that_is_served() {
    let server = server().resource(Resource::fixed("ui://test/other", "other", "<!doctype html>"));
    let (catalog, mut pipe) = (server.catalog(), Pipe::open(server));
    let read = request(&everything(), "resources/read", json!({ "uri": "ui://test/other" }));
    assert_eq!(pipe.exchange(read).await["result"]["contents"][0]["mimeType"], VIEW_MIME_TYPE);
    let page = || Resource::fixed(URI, "pick", "<!doctype html>");
    for instead in [None, Some(page().visible(|_| false)), Some(page().mime_type("text/html"))] {
        catalog.remove(Kind::Resource, URI);
        instead.into_iter().for_each(|resource| catalog.add_resource(resource).unwrap());
        let round =
            pipe.exchange(request(&everything(), "tools/call", json!({ "name": "book" }))).await;
        let form = &round["result"]["inputRequests"]["seat"]["params"];
        assert_eq!(form["_meta"], json!({ "com.example/kept": 1 }));
        assert_eq!(form["requestedSchema"]["required"], json!(["seat"]));
    }
}

#[tokio::test]
async fn an_answer_counts_the_same_whoever_rendered_it() {
    let (with, without) = (everything(), json!({ "elicitation": { "form": {} } }));
    let mut pipe = Pipe::open(server());
    for (first, second) in [(&with, &without), (&without, &with), (&with, &with)] {
        let round = pipe.exchange(request(first, "tools/call", json!({ "name": "book" }))).await;
        let retry = |seat: Value| {
            let answers = json!({ "seat": { "action": "accept", "content": { "seat": seat } } });
            let state = &round["result"]["requestState"];
            let params =
                json!({ "name": "book", "inputResponses": answers, "requestState": state });
            request(second, "tools/call", params)
        };
        assert_eq!(
            pipe.exchange(retry("x".into())).await["result"]["resultType"],
            "input_required"
        );
        assert_eq!(text(&pipe.exchange(retry(7.into())).await), "seat 7");
    }
}

#[tokio::test]
async fn an_app_only_tool_does_not_exist_for_a_client_without_views() {
    let (mut pipe, call) = (Pipe::open(server()), json!({ "name": "refresh" }));
    let listed = pipe.exchange(request(&json!({}), "tools/list", json!({}))).await;
    assert_eq!(listed["result"]["tools"].as_array().unwrap().len(), 1);
    assert_eq!(code(&pipe.exchange(request(&json!({}), "tools/call", call.clone())).await), -32602);
    assert_eq!(text(&pipe.exchange(request(&everything(), "tools/call", call)).await), "fresh");
}

#[tokio::test]
async fn a_tool_whose_view_is_missing_stops_the_start() {
    let server = Server::new("views", "1").tool(book::tool());
    let error = server.serve_io(tokio::io::empty(), tokio::io::sink()).await.unwrap_err();
    assert!(error.to_string().contains("`ui://test/pick`, which is not a view"), "{error}");
}

#[tokio::test]
async fn a_task_shows_the_hint_only_to_a_reader_that_declared_it_all() {
    let [with, without] = [everything(), declaring(json!({}))].map(|mut capabilities| {
        capabilities["extensions"]["io.modelcontextprotocol/tasks"] = json!({});
        capabilities
    });
    let mut pipe = Pipe::open(server().tool(book_later::tool()));
    let made = pipe.exchange(request(&with, "tools/call", json!({ "name": "book_later" }))).await;
    let get = json!({ "taskId": made["result"]["taskId"] });
    for (reader, hint) in [(with, json!({ "resourceUri": URI })), (without, Value::Null)] {
        let meta = soon(async {
            loop {
                let task = pipe.exchange(request(&reader, "tasks/get", get.clone())).await;
                if let Some(meta) = task.pointer("/result/inputRequests/seat/params/_meta") {
                    break meta.clone();
                }
            }
        })
        .await;
        assert_eq!((&meta["ui"], &meta["com.example/kept"]), (&hint, &json!(1)));
    }
}

#[test]
#[should_panic(expected = "its URI starts with `ui://`")]
fn a_view_with_another_scheme_is_refused() {
    drop(View::new("https://example.com/pick", "pick", "<!doctype html>"));
}

#[tokio::test]
async fn the_hint_is_never_a_uri_of_another_scheme() {
    const PAGE: &str = "https://example.com/pick";
    #[tool]
    async fn elsewhere(cx: &Context) -> Result<u8> {
        Ok(cx.ask::<Pick>("seat", "Which?").view(PAGE).await?.seat)
    }
    let page = Resource::fixed(PAGE, "pick", "<!doctype html>").mime_type(VIEW_MIME_TYPE);
    let mut pipe = Pipe::open(server().resource(page).tool(elsewhere::tool()));
    let round =
        pipe.exchange(request(&everything(), "tools/call", json!({ "name": "elsewhere" }))).await;
    let form = &round["result"]["inputRequests"]["seat"]["params"];
    assert_eq!((&form["message"], &form["_meta"]), (&json!("Which?"), &Value::Null));
}
