//! Lists: their order, pages and caching, and entries that come and go.

use std::time::Duration;

use rondo_mcp::{
    Kind, NoArgs, Prompt, Resource, Revision, Server, Tool, Value,
    client::Reference,
    json,
    model::{CacheHint, ResourceInfo},
    testing::TestClient,
};

use crate::{
    questions::assert_fails,
    revisions::with_users,
    wire::{Pipe, call, code, modern, text},
};

fn named(name: &str) -> Tool {
    Tool::new(name, async |_, NoArgs {}| "ran")
}

fn with_tools(names: impl IntoIterator<Item = impl AsRef<str>>) -> Server {
    names
        .into_iter()
        .fold(Server::new("lists", "1"), |server, name| server.tool(named(name.as_ref())))
}

async fn page(pipe: &mut Pipe, cursor: &Value) -> (Vec<String>, Value) {
    let mut result =
        pipe.exchange(modern(1, "tools/list", json!({ "cursor": cursor }))).await["result"].take();
    let names = result["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap().into());
    (names.collect(), result["nextCursor"].take())
}

#[tokio::test]
async fn entries_keep_the_order_of_registration_through_every_change() {
    for revision in Revision::ALL {
        let server = with_tools(["zeta", "alpha", "mid"]);
        let (catalog, client) = (server.catalog(), TestClient::connect(server, revision).await);
        let names = async || {
            client.tools().await.unwrap().into_iter().map(|tool| tool.name).collect::<Vec<_>>()
        };
        assert_eq!(names().await, ["zeta", "alpha", "mid"]);
        assert!(catalog.set_enabled(Kind::Tool, "alpha", false));
        assert_eq!(names().await, ["zeta", "mid"]);
        assert_fails(client.call("alpha", ()).await, -32602, "Unknown tool");
        assert!(catalog.set_enabled(Kind::Tool, "alpha", true));
        assert_eq!(names().await, ["zeta", "alpha", "mid"]);
        assert!(catalog.remove(Kind::Tool, "zeta") && !catalog.remove(Kind::Tool, "zeta"));
        assert_eq!(names().await, ["alpha", "mid"]);
        let schema = json!({ "type": "object", "required": ["x"] });
        catalog
            .add_tool(Tool::with_schema("zeta", schema, async |_, all: Value| all.to_string()))
            .unwrap();
        assert_eq!(names().await, ["alpha", "mid", "zeta"]);
        assert_eq!(client.call("zeta", json!({ "x": 1 })).await.unwrap().text(), r#"{"x":1}"#);
    }
}

#[tokio::test]
async fn a_declared_capability_is_empty_and_an_undeclared_one_is_unknown() {
    for revision in Revision::ALL {
        let bare = || Server::new("lists", "1");
        let declared =
            [Kind::Tool, Kind::Prompt, Kind::Resource].into_iter().fold(bare(), Server::declare);
        let declared = TestClient::connect(declared, revision).await;
        let undeclared = TestClient::connect(bare(), revision).await;
        for (method, key) in [
            ("tools/list", "tools"),
            ("prompts/list", "prompts"),
            ("resources/list", "resources"),
            ("resources/templates/list", "resourceTemplates"),
        ] {
            assert_eq!(
                declared.request(method, ()).typed::<Value>().await.unwrap()[key],
                json!([])
            );
            assert_fails(undeclared.request(method, ()).await, -32601, method);
        }
        let not_found = if revision.is_modern() { -32602 } else { -32002 };
        for (method, code) in
            [("tools/call", -32602), ("prompts/get", -32602), ("resources/read", not_found)]
        {
            let params = json!({ "name": "x:y", "uri": "x:y" });
            assert_fails(declared.request(method, &params).await, code, "x:y");
            assert_fails(undeclared.request(method, &params).await, -32601, method);
        }
    }
}

#[tokio::test]
async fn a_page_holds_a_thousand_entries() {
    let server = with_tools((0..1000).map(|n| format!("t{n}")));
    let (catalog, mut pipe) = (server.catalog(), Pipe::open(server));
    let (names, next) = page(&mut pipe, &Value::Null).await;
    assert_eq!((names.len(), next), (1000, Value::Null));
    catalog.add_tool(named("last")).unwrap();
    let (names, next) = page(&mut pipe, &Value::Null).await;
    assert_eq!(names.len(), 1000);
    assert_eq!(page(&mut pipe, &next).await, (vec!["last".into()], Value::Null));
}

#[tokio::test]
async fn a_cursor_works_in_another_process_and_after_a_change() {
    let server = || with_tools(["a", "b", "c", "d", "e"]).limits(|limits| limits.page_entries = 2);
    let (_, cursor) = page(&mut Pipe::open(server()), &Value::Null).await;
    let other = server();
    other.catalog().remove(Kind::Tool, "b");
    let mut pipe = Pipe::open(other);
    assert_eq!(page(&mut pipe, &cursor).await.0, ["c", "d"]);
    for cursor in [json!("made up"), json!(""), json!(2)] {
        assert_eq!(
            code(&pipe.exchange(modern(1, "tools/list", json!({ "cursor": cursor }))).await),
            -32602
        );
    }
}

#[tokio::test]
async fn templates_list_their_resources_after_the_fixed_ones_whatever_the_page_size() {
    let listing = |scheme: &'static str| {
        Resource::new(format!("{scheme}://{{n}}"), scheme, async |_, NoArgs {}| "").list(
            move |_, page| async move {
                let all = (1..=3).map(|n| format!("{scheme}://{n}"));
                let rest = all.filter(|uri| page.after.as_ref().is_none_or(|after| uri > after));
                Ok(rest.take(page.limit).map(|uri| ResourceInfo::new(uri, "n")).collect())
            },
        )
    };
    for page_entries in 1..=8 {
        let server = Server::new("lists", "1").resource(listing("b")).resource(listing("a"));
        let server = server.resource(Resource::fixed("z://1", "z", ""));
        let server = server.limits(|limits| limits.page_entries = page_entries);
        let listed = TestClient::connect(server, Revision::LATEST).await.resources().await.unwrap();
        let uris: Vec<_> = listed.iter().map(|resource| &*resource.uri).collect();
        assert_eq!(uris, ["z://1", "b://1", "b://2", "b://3", "a://1", "a://2", "a://3"]);
    }
}

#[tokio::test]
async fn each_caller_sees_their_own_entries_and_such_a_list_is_never_public() {
    let is_ann =
        |cx: &rondo_mcp::Context| cx.caller().is_some_and(|caller| caller.subject == "ann");
    let hint = CacheHint::public(Duration::from_secs(60));
    let server = with_tools(["open"]).tool(named("own").visible(is_ann)).cache(hint);
    let server = server.prompt(Prompt::new("open", async |_, NoArgs {}| ""));
    let own = Resource::fixed("notes://own", "own", "").visible(is_ann).cache(hint);
    let http = with_users(server.resource(own)).await;
    let send = async |user, request| http.post(request).header("x-user", user).outcome().await.1;
    for (user, count) in [("ann", 2), ("bob", 1), ("ann", 2)] {
        let listed = send(user, modern(1, "tools/list", json!({}))).await["result"].take();
        assert_eq!(listed["tools"].as_array().unwrap().len(), count);
        assert_eq!((&listed["ttlMs"], &listed["cacheScope"]), (&json!(60_000), &json!("private")));
    }
    assert_eq!(
        send("bob", modern(1, "prompts/list", json!({}))).await["result"]["cacheScope"],
        "public"
    );
    assert_eq!(text(&send("ann", call(1, "own", json!({}))).await), "ran");
    assert_eq!(
        send("bob", call(1, "own", json!({}))).await["error"]["message"],
        "Unknown tool: own"
    );
    let read = modern(1, "resources/read", json!({ "uri": "notes://own" }));
    assert_eq!(send("ann", read.clone()).await["result"]["cacheScope"], "private");
    assert_eq!(code(&send("bob", read).await), -32602);
}

#[tokio::test]
async fn completions_are_cut_at_a_hundred() {
    let count = Resource::new("n://{n}", "n", async |_, NoArgs {}| "")
        .complete("n", async |_, typed| Ok(vec![String::new(); typed.value.parse()?]));
    let client =
        TestClient::connect(Server::new("lists", "1").resource(count), Revision::LATEST).await;
    for (total, has_more) in [(100, false), (101, true)] {
        let typed = total.to_string();
        let found = client.complete(Reference::Template("n://{n}"), "n", &typed, ()).await.unwrap();
        assert_eq!(
            (found.values.len(), found.total, found.has_more),
            (100, Some(total), Some(has_more))
        );
    }
    assert_fails(
        client.complete(Reference::Prompt("n"), "n", "", ()).await,
        -32602,
        "Unknown prompt",
    );
}
