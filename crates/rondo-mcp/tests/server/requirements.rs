//! What 2026-07-28 and its Tasks extension require of a server, where no other subject covers it.

use std::{collections::HashSet, time::Duration};

use http::Method;
use rondo_mcp::{
    Context, NoArgs, Prompt, Resource, Result, RpcError, Server, Tool, Value, json,
    model::{CacheHint, LogLevel, SamplingRequest},
    prompt, tool,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    limits::HEAD,
    probe::Probe,
    tasks::{self, World, about, request, update, word},
    wire::{Http, Pipe, call, code, modern, notification, pass, soon, text},
};

const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";

#[prompt]
async fn greet(name: String) -> String {
    name
}

fn with_everything() -> Server {
    let greet = greet::prompt().complete("name", async |_, _| Ok(vec!["Ann".into()]));
    let template = Resource::new("notes://{day}", "days", async |_, NoArgs {}| "text");
    let server = Probe::default().server().prompt(greet).resource(template);
    server.resource(Resource::fixed("notes://a", "a", "text"))
}

#[tokio::test]
async fn a_server_declares_what_it_offers_and_no_more() {
    let declared = async |server| {
        let discover = modern(1, "server/discover", json!({}));
        Pipe::open(server).exchange(discover).await["result"]["capabilities"].take()
    };
    let all = json!({
        "logging": {},
        "completions": {},
        "tools": { "listChanged": true },
        "prompts": { "listChanged": true },
        "resources": { "listChanged": true, "subscribe": true },
        "extensions": { "io.modelcontextprotocol/tasks": {} },
    });
    assert_eq!(declared(with_everything()).await, all);
    assert_eq!(declared(Probe::default().bare()).await, json!({ "logging": {} }));
}

#[tokio::test]
async fn what_can_be_cached_has_hints_and_is_the_same_on_every_connection() {
    let server = with_everything();
    let mut pipes = [Pipe::open(server.clone()), Pipe::agreed(server, "2025-06-18").await];
    pipes[1].exchange(call(1, "echo", json!({}))).await;
    for method in [
        "server/discover",
        "tools/list",
        "prompts/list",
        "resources/list",
        "resources/templates/list",
        "resources/read",
    ] {
        let request = modern(1, method, json!({ "uri": "notes://a" }));
        let result = pipes[0].exchange(request.clone()).await["result"].take();
        let hints = json!([result["resultType"], result["ttlMs"], result["cacheScope"]]);
        assert_eq!(hints, json!(["complete", 0, "private"]), "{method}");
        assert_eq!(pipes[1].exchange(request).await["result"], result);
    }
}

#[tokio::test]
async fn all_pages_of_a_list_have_one_scope() {
    for (selective, scope) in [(false, "public"), (true, "private")] {
        let last = Tool::new("last", async |_, NoArgs {}| ());
        let last = if selective { last.visible(|_| true) } else { last };
        let server = Probe::default().server().tool(last).limits(|limits| limits.page_entries = 2);
        let mut pipe = Pipe::open(server.cache(CacheHint::public(Duration::from_secs(1))));
        let mut page = Value::Null;
        for _ in 0..3 {
            let list = modern(1, "tools/list", json!({ "cursor": page["nextCursor"] }));
            page = pipe.exchange(list).await["result"].take();
            assert_eq!(page["cacheScope"], scope);
        }
        assert_eq!(page["tools"][1]["name"], "last");
    }
}

#[tokio::test]
async fn a_reserved_or_retired_code_is_never_sent() {
    #[tool]
    async fn fail(code: i32) -> Result<()> {
        Err(RpcError::new(code, "no").into())
    }
    let mut pipe = Pipe::open(Probe::default().bare().tool(fail::tool()));
    for (given, sent) in [(-32002, -32602), (-32042, -32603), (-32023, -32603), (-32099, -32603)] {
        assert_eq!(code(&pipe.exchange(call(1, "fail", json!({ "code": given }))).await), sent);
    }
}

#[tokio::test]
async fn progress_needs_a_token_and_only_grows() {
    #[tool]
    async fn wander(cx: &Context) {
        [1.0, 1.0, 0.5, f64::NAN, 2.0].into_iter().for_each(|done| cx.progress(done, None, ""));
    }
    for (token, sent) in [(json!("t"), json!([1.0, 2.0])), (Value::Null, json!([]))] {
        let mut pipe = Pipe::open(Probe::default().bare().tool(wander::tool()));
        let params = json!({ "name": "wander", "_meta": { "progressToken": token } });
        pipe.send(modern(1, "tools/call", params)).await;
        let mut reports = pipe.finish().await;
        reports.pop();
        assert!(reports.iter().all(|report| report["params"]["progressToken"] == token));
        let reports = reports.iter().map(|report| report["params"]["progress"].clone());
        assert_eq!(reports.collect::<Value>(), sent);
    }
}

#[tokio::test]
async fn each_kind_of_question_needs_its_capability_and_is_never_a_request() {
    #[tool]
    async fn ask(cx: &Context, kind: String) -> Result<()> {
        let mut sampling = SamplingRequest::prompt("Hello", 9);
        sampling.tools = (kind == "tools").then(Vec::new);
        match &*kind {
            "url" => cx.ask_url("it", "Open it", "https://example.com").await?,
            "roots" => drop(cx.roots("it").await),
            _ => drop(cx.sample("it", sampling).await),
        }
        Ok(())
    }
    // The handshake declares nearly all, and counts for nothing.
    let mut pipe = Pipe::agreed(Probe::default().bare().tool(ask::tool()), "2025-11-25").await;
    for (kind, too_little, needed, method) in [
        (
            "url",
            json!({ "elicitation": {} }),
            json!({ "elicitation": { "url": {} } }),
            "elicitation/create",
        ),
        ("roots", json!({}), json!({ "roots": {} }), "roots/list"),
        ("plain", json!({}), json!({ "sampling": {} }), "sampling/createMessage"),
        (
            "tools",
            json!({ "sampling": {} }),
            json!({ "sampling": { "tools": {} } }),
            "sampling/createMessage",
        ),
    ] {
        let mut request = call(1, "ask", json!({ "kind": kind }));
        request["params"]["_meta"][CAPABILITIES] = too_little;
        let refused = pipe.exchange(request.clone()).await;
        assert_eq!(code(&refused), -32021);
        assert_eq!(refused["error"]["data"]["requiredCapabilities"], needed);
        request["params"]["_meta"][CAPABILITIES] = needed;
        let question = pipe.exchange(request).await["result"]["inputRequests"]["it"].take();
        assert_eq!(question["method"], method);
        assert_eq!(question["params"]["mode"] == "url", kind == "url");
    }
}

#[tokio::test]
async fn prompts_and_completions_check_their_input_and_hide_what_is_hidden() {
    let secret = Prompt::new("secret", async |_, NoArgs {}| "").visible(|_| false);
    let template = Resource::new("secret://{name}", "secret", async |_, NoArgs {}| "");
    let template = template.complete("name", async |_, _| Ok(vec!["x".into()])).visible(|_| false);
    let mut pipe = Pipe::open(with_everything().prompt(secret).resource(template));
    let complete = |reference: Value, value: Value| {
        let params = json!({ "ref": reference, "argument": { "name": "name", "value": value } });
        modern(1, "completion/complete", params)
    };
    let prompt = |name| json!({ "type": "ref/prompt", "name": name });
    let found = pipe.exchange(complete(prompt("greet"), json!(""))).await;
    assert_eq!(found["result"]["completion"]["values"], json!(["Ann"]));
    for request in [
        complete(prompt("greet"), json!(1)),
        complete(json!({ "type": "ref/other" }), json!("")),
        complete(prompt("secret"), json!("")),
        complete(json!({ "type": "ref/resource", "uri": "secret://{name}" }), json!("")),
        modern(1, "prompts/get", json!({ "name": "secret" })),
        modern(1, "prompts/get", json!({ "name": "greet", "arguments": ["Ann"] })),
        modern(1, "resources/read", json!({ "uri": 1 })),
    ] {
        assert_eq!(code(&pipe.exchange(request.clone()).await), -32602, "{request}");
    }
}

#[tokio::test]
async fn every_http_method_checks_the_origin_and_a_refused_notification_has_an_error_status() {
    let http = Http::start(Probe::default().server()).await;
    let session = http.session("2025-11-25").await;
    for method in [Method::GET, Method::DELETE, Method::OPTIONS] {
        let request = http.request(method).session(&session).header("origin", "https://a.example");
        assert_eq!(request.send().await.status, 403);
    }
    let notify = http.post(notification("notifications/initialized", json!({})));
    assert_eq!(notify.header("mcp-protocol-version", "2099-01-01").send().await.status, 400);
}

#[tokio::test]
async fn header_names_have_any_case_and_values_only_safe_characters() {
    #[tool]
    async fn query(#[header("Region")] region: String) -> String {
        region
    }
    let http = Http::start(Probe::default().bare().tool(query::tool())).await;
    for (region, status) in [("eu", "200"), ("é", "400")] {
        let body = call(1, "query", json!({ "region": region })).to_string();
        let request = format!(
            "{HEAD}MCP-PROTOCOL-VERSION: 2026-07-28\r\nMcp-Method: tools/call\r\nmCp-nAmE: query\r\n\
             MCP-Param-REGION: {region}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let (mut socket, mut response) =
            (TcpStream::connect(http.address).await.unwrap(), String::new());
        socket.write_all(request.as_bytes()).await.unwrap();
        soon(socket.read_to_string(&mut response)).await.unwrap();
        assert_eq!((&response[9..12], response.contains("-32020")), (status, status == "400"));
    }
}

#[tokio::test(start_paused = true)]
async fn each_request_about_a_task_declares_the_extension_and_has_a_plain_result() {
    let mut pipe = Pipe::open(World::new().server());
    let id = pipe.task(tasks::call("interview")).await;
    assert_eq!(pipe.settled(&id).await["resultType"], "complete");
    for request in
        [about("get", &id), update(&id, json!({ "a": word("one") })), about("cancel", &id)]
    {
        let mut undeclared = request.clone();
        undeclared["params"]["_meta"][CAPABILITIES] = json!({});
        assert_eq!(code(&pipe.exchange(undeclared).await), -32021);
        if request["method"] != "tasks/get" {
            let mut result = pipe.exchange(request).await["result"].take();
            result.as_object_mut().unwrap().remove("_meta");
            assert_eq!(result, json!({ "resultType": "complete" }));
        }
    }
    // What this connection has declared before makes no task.
    assert_eq!(text(&pipe.exchange(call(1, "whoami", json!({}))).await), "None None None");
}

#[tokio::test(start_paused = true)]
async fn a_task_sends_no_progress_or_log_and_no_notification_cancels_it() {
    #[tool]
    async fn talk(cx: &Context) -> Result<()> {
        cx.detach().await?;
        pass(5).await;
        cx.progress(1.0, None, "");
        cx.log(LogLevel::Error, "heard");
        Ok(())
    }
    let mut pipe = Pipe::open(World::new().server().tool(talk::tool()));
    let meta = json!({ "progressToken": 1, "io.modelcontextprotocol/logLevel": "debug" });
    let id = pipe.task(request("tools/call", json!({ "name": "talk", "_meta": meta }))).await;
    pipe.send(notification("notifications/cancelled", json!({ "requestId": 1 }))).await;
    let listen = json!({ "notifications": { "taskIds": [id] }, "_meta": meta });
    pipe.exchange(request("subscriptions/listen", listen)).await;
    for status in ["working", "completed"] {
        let next = pipe.next().await;
        assert!(next["method"] == "notifications/tasks" && next["params"]["status"] == status);
    }
}

#[tokio::test]
async fn the_id_of_a_task_has_128_bits_that_the_call_does_not_decide() {
    let mut ids = HashSet::new();
    for _ in 0..64 {
        let mut pipe = Pipe::open(World::new().server().state_keys([[0; 32]]));
        ids.insert(u128::from_str_radix(&pipe.task(tasks::call("whoami")).await, 16).unwrap());
    }
    let (ones, zeros) = ids.iter().fold((0, 0), |(ones, zeros), id| (ones | id, zeros | !id));
    assert_eq!((ids.len(), ones, zeros), (64, u128::MAX, u128::MAX));
}
