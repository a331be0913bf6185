//! Several servers behind one endpoint.

use std::{collections::HashSet, time::Duration};

use rondo_bridge::Upstream;
use rondo_mcp::{
    Context, NoArgs, Prompt, Resource, Result, Server, Tool, Value, View,
    client::{Client, Command, Reference, config::Config},
    json,
    model::{Change, ClientCapabilities, Question, SubscriptionFilter, TASKS},
};
use rondo_test_support::{peer_script, python};

use crate::support::*;

async fn tools(client: &Client) -> Vec<String> {
    client.tools().await.unwrap().into_iter().map(|tool| tool.name).collect()
}

#[tokio::test]
async fn names_are_prefixed_unique_short_and_the_same_whatever_else_is_joined() {
    let names = ["a", "a_", "a__b", "my server", "my_server", "ü", &"n".repeat(70)];
    let front = setup(|_| {}).join(names.map(old_server)).await;
    let client = front.connect(answering(ERAS[0])).await;
    let all = tools(&client).await;
    let alone = setup(|_| {}).join([old_server("my server")]).await;
    let own = tools(&alone.connect(plain(ERAS[1])).await).await;
    assert_eq!(HashSet::<_>::from_iter(&all).len(), names.len() * own.len());
    assert!(own.iter().all(|name| all.contains(name)));
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    assert!(all.iter().all(|name| name.len() <= 64 && name.chars().all(is_safe)), "{all:?}");

    let mut pids = HashSet::new();
    for name in all.iter().filter(|name| name.ends_with("__pid")) {
        pids.insert(call(&client, name, json!({})).await);
    }
    assert_eq!(pids.len(), names.len());
    let altered = |start| all.iter().find(|name| name.starts_with(start)).unwrap();
    assert_eq!(call(&client, altered("a__dotted_name-"), json!({})).await, "dotted");
    assert_eq!(call(&client, "a__dotted_name", json!({})).await, "plain");
    assert_eq!(call(&client, altered("a__longlong"), json!({})).await, "long");
    assert_eq!(call(&client, "my_server__ask", json!({"about": "Ada"})).await, "Who is Ada?");
    for unknown in ["pid", "b__pid", "a__dotted.name", "a__dotted_name-00000000"] {
        assert!(client.call(unknown, ()).await.unwrap_err().to_string().contains("Unknown tool"));
    }
}

#[tokio::test]
async fn resources_prompts_completion_and_other_methods_find_their_server() {
    #[derive(serde::Deserialize, rondo_mcp::schemars::JsonSchema)]
    #[schemars(crate = "rondo_mcp::schemars")]
    struct Note {
        id: String,
    }
    let note = Resource::new("notes://{id}", "note", async |_: Context, Note { id }| id);
    let note = note.complete("id", async |_, _| Ok(vec!["7".to_owned()]));
    let prompt = Prompt::new("greet", async |_: Context, _: NoArgs| "Hello");
    let notes =
        Upstream::new("notes", serve(Server::new("n", "1").resource(note).prompt(prompt)).await);
    let front = setup(|_| {}).join([notes, old_server("a"), old_server("b")]).await;
    for era in ERAS {
        let client = front.connect(plain(era)).await;
        let read = async |uri: &str| {
            let read: Value = client.read(uri).raw().await.unwrap().decode().unwrap();
            assert_eq!(read["contents"][0]["uri"], uri);
            read["contents"][0]["text"].as_str().unwrap().parse::<Value>().unwrap()
        };
        assert_eq!(read("notes://7").await, 7);
        let uris: Vec<_> = client.resources().await.unwrap().into_iter().map(|it| it.uri).collect();
        assert_eq!(uris, ["old://pid", "bridge://b/old://pid"]);
        assert_eq!(read(&uris[0]).await, call(&client, "a__pid", json!({})).await);
        assert_eq!(read(&uris[1]).await, call(&client, "b__pid", json!({})).await);
        assert!(client.read("no://such").await.unwrap_err().to_string().contains("not found"));
        assert_eq!(client.prompts().await.unwrap()[0].name, "notes__greet");
        assert_eq!(client.prompt("notes__greet", ()).await.unwrap().messages.len(), 1);
        let completed = client.complete(Reference::Template("notes://{id}"), "id", "", ()).await;
        assert_eq!(completed.unwrap().values, ["7"]);
        assert!(client.request("example/echo", ()).await.unwrap().json().contains("params"));

        let mut filter = SubscriptionFilter::default();
        filter.resource_subscriptions.push(uris[1].clone());
        let mut changes = client.subscribe(filter).await.unwrap();
        let update = json!([["notifications/resources/updated", {"uri": "old://pid"}]]);
        call(&client, "b__notify", json!({"notifications": update})).await;
        assert_eq!(changes.next().await.unwrap().unwrap(), Change::Resource(uris[1].clone()));
    }
}

/// Has the same URIs as its twins, whose contents are its name.
async fn twin(name: &'static str) -> Upstream {
    let ask = async |cx: Context, _: NoArgs| -> Result<String> {
        cx.detach().await?;
        let form = json!({"type": "object", "properties": {"name": {"type": "string"}}});
        let answer: Value = cx.ask("view", "?").schema(form).view("ui://page").await?;
        Ok(answer["name"].as_str().unwrap().into())
    };
    let text = move |_: Context, _: NoArgs| async move { name };
    let own = format!("own://{name}");
    let linked = ["same://file", "ui://page", &own, "https://example.com/"]
        .map(|uri| json!({"type": "resource_link", "uri": uri, "name": "it"}));
    let embedded = json!({"type": "resource", "resource": {"uri": "same://file", "text": name}});
    let links = json!({"content": linked, "messages": [{"role": "user", "content": embedded}]});
    let server = Server::new(name, "1")
        .view(View::new("ui://page", "page", name))
        .resource(Resource::new("same://file", "file", text))
        .resource(Resource::new(own, "own", text))
        .tool(Tool::new("ask", ask).view("ui://page"))
        .middleware(move |cx, next| {
            let links = cx.target().filter(|name| name == "links").map(|_| reply(&links));
            async { if let Some(links) = links { links } else { next.run().await } }
        });
    Upstream::new(name, serve(server).await)
}

#[tokio::test]
async fn the_links_views_and_hints_of_servers_with_the_same_uris_lead_to_their_own() {
    let front = setup(|_| {}).join([twin("a").await, twin("b").await]).await;
    let views = ClientCapabilities::default().with(&["elicitation", "form"]).with_question_views();
    let tasks = views.clone().with(&["extensions", TASKS]);
    for (era, declared) in [(ERAS[0], &tasks), (ERAS[0], &views), (ERAS[1], &views)] {
        let builder = plain(era).on_question([], async |asked| {
            let Question::Form(form) = asked.question else { panic!() };
            Ok(name(form.view().unwrap()))
        });
        let client =
            front.connect(builder.capabilities(declared.clone()).tasks(declared.tasks())).await;
        let read = async |uri: &Value| {
            let read = client.read(uri.as_str().unwrap()).raw().await.unwrap();
            let read: Value = read.decode().unwrap();
            assert_eq!(&read["contents"][0]["uri"], uri);
            read["contents"][0]["text"].clone()
        };
        let (tools, listed) = (client.tools().await.unwrap(), client.resources().await.unwrap());
        for (server, tool) in ["a", "b"].into_iter().zip(tools) {
            let view = json!(format!("ui://{server}__page"));
            assert_eq!(tool.meta.unwrap()["ui"]["resourceUri"], view);
            assert_eq!(client.call(&tool.name, ()).await.unwrap().text(), view);
            assert!(listed.iter().any(|resource| resource.uri == view));
            for method in ["tools/call", "prompts/get"] {
                let request = client.request(method, json!({"name": format!("{server}__links")}));
                let links: Value = request.typed().await.unwrap();
                let uri = |at: usize| &links["content"][at]["uri"];
                for at in 0..3 {
                    assert_eq!(read(uri(at)).await, server);
                }
                assert_eq!(uri(0) == "same://file", server == "a");
                assert_eq!(&links["messages"][0]["content"]["resource"]["uri"], uri(0));
                assert_eq!(uri(2), &format!("own://{server}"));
                assert_eq!(uri(3), "https://example.com/");
            }
        }
        assert_eq!(read(&json!("ui://page")).await, "a");
    }
}

#[tokio::test]
async fn lists_of_tools_hold_for_listing_and_calling_and_a_bad_entry_fails_alone() {
    let entry = |more: Value| {
        let program = python().get_program().display().to_string();
        let mut entry = json!({"command": program, "args": [peer_script("old_server.py")]});
        entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        entry
    };
    let servers = json!({"mcpServers": {
        "picky": entry(json!({"allowTools": ["pid", "ask*"], "denyTools": ["picky__ask_*"]})),
        "mistyped": entry(json!({"denyTools": "crash"})),
        "unset": entry(json!({"env": {"A": "s3cret", "KEY": "${NO_SUCH_VARIABLE}"}})),
        "missing": {"command": "no-such-program", "args": ["s3cret"]},
    }});
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), servers.to_string()).unwrap();
    let config = Config::read(file.path()).unwrap();
    let front =
        setup(|_| {}).join(config.names().map(|name| Upstream::from_config(&config, name))).await;
    let client = front.connect(plain(ERAS[1])).await;
    assert_eq!(tools(&client).await, ["picky__ask", "picky__pid"]);
    for withheld in ["picky__crash", "picky__ask_blindly"] {
        assert!(client.call(withheld, ()).await.unwrap_err().to_string().contains("Unknown tool"));
    }
    for (name, cause) in
        [("mistyped", "denyTools"), ("unset", "NO_SUCH_VARIABLE"), ("missing", "PATH")]
    {
        let failure = client.call(&format!("{name}__pid"), ()).await.unwrap_err().to_string();
        let names_it = |text: &String| text.contains(&format!("`{name}`")) && text.contains(cause);
        assert!(names_it(&failure) && front.reports.lock().iter().any(names_it), "{failure}");
    }
    assert!(!front.reports.lock().concat().contains("s3cret"));

    let single = setup(|_| {}).single(old_server("old").allow(["pid", "crash"]).deny(["c*"])).await;
    let client = single.connect(plain(ERAS[0])).await;
    assert_eq!(tools(&client).await, ["pid"]);
    assert!(client.call("crash", ()).await.unwrap_err().to_string().contains("Unknown tool"));
}

#[tokio::test]
async fn a_server_that_hangs_holds_up_no_other_and_is_announced_when_it_comes() {
    let folder = tempfile::tempdir().unwrap();
    let go = folder.path().join("go");
    let script = "until [ -e \"$0\" ]; do sleep 0.1; done; exec \"$@\"";
    let late = Command::new("sh").args(["-c", script]).arg(&go).arg(python().get_program());
    let late = Upstream::new("late", late.arg(peer_script("old_server.py")));
    let hasty = setup(|settings| settings.patience = Duration::from_millis(300));
    let front = hasty.join([late, old_server("quick")]).await;
    let client = front.connect(plain(ERAS[0])).await;
    eventually(async || tools(&client).await.contains(&"quick__pid".into())).await;
    assert!(front.reports.lock().iter().any(|line| line.starts_with("server `late`")));
    let mut changes = client.subscribe(SubscriptionFilter::lists()).await.unwrap();
    std::fs::write(go, "").unwrap();
    while changes.next().await.unwrap().unwrap() != Change::Tools {}
    eventually(async || tools(&client).await.contains(&"late__pid".into())).await;
}

#[tokio::test]
async fn a_template_that_shares_uris_with_an_earlier_servers_leads_to_its_own() {
    let with = async |name: &'static str, template: &'static str| {
        let server = Server::new(name, "1").declare(rondo_mcp::Kind::Resource);
        let server = server.middleware(move |cx, next| {
            let own = match cx.params().method() {
                "resources/templates/list" => {
                    Some(json!({"resourceTemplates": [{"uriTemplate": template, "name": name}]}))
                }
                _ => cx.target().map(|uri| json!({"contents": [{"uri": uri, "text": name}]})),
            };
            async { if let Some(own) = own { reply(own) } else { next.run().await } }
        });
        Upstream::new(name, serve(server).await)
    };
    for (first, second, clashes) in [
        ("file:///{path}", "file:///{name}", true),
        ("file:///{+path}", "file:///docs/{name}", true),
        ("file:///docs/{path}", "file:///{+name}", true),
        ("file:///{path}{?at}", "file:///{name}", true),
        ("file:///a/{path}", "file:///b/{name}", false),
    ] {
        let front = setup(|_| {}).join([with("a", first).await, with("b", second).await]).await;
        let client = front.connect(plain(ERAS[0])).await;
        let listed: Value = client.request("resources/templates/list", ()).typed().await.unwrap();
        let listed =
            [0, 1].map(|at| listed["resourceTemplates"][at]["uriTemplate"].as_str().unwrap());
        assert_eq!(
            listed,
            [first, &format!("{}{second}", if clashes { "bridge://b/" } else { "" })]
        );
        let uri = listed[1].replace("{name}", "x").replace("{+name}", "docs/x");
        let read: Value = client.read(&uri).raw().await.unwrap().decode().unwrap();
        assert_eq!(read["contents"][0], json!({"uri": uri, "text": "b"}));
    }
}
