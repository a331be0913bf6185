//! Which revision a request gets, what it looks like there, and the sessions of earlier ones.

use http::Method;
use rondo_mcp::{Caller, Json, NoArgs, Resource, Revision, Tool, Value, json, model::Content};

use crate::{
    probe::Probe,
    wire::{Http, Pipe, call, code, initialize, legacy, modern, notification, text},
};

const ALL: [&str; 5] = ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const VERSION: &str = "io.modelcontextprotocol/protocolVersion";

fn naming(revision: &str, method: &str, mut params: Value) -> Value {
    params["_meta"][VERSION] = revision.into();
    modern(1, method, params)
}

fn missing_resource() -> Value {
    json!({ "uri": "notes://missing" })
}

#[tokio::test]
async fn a_handshake_gets_its_revision_or_the_newest_that_has_one() {
    let mut pipe = Pipe::open(Probe::default().server());
    let others = ["2026-07-28", "2099-01-01", ""].map(|offered| (offered, "2025-11-25"));
    for (offered, agreed) in ALL[1..].iter().map(|known| (*known, *known)).chain(others) {
        assert_eq!(pipe.exchange(initialize(offered)).await["result"]["protocolVersion"], agreed);
    }
    let nothing = pipe.exchange(legacy(1, "initialize", json!({}))).await;
    assert_eq!(nothing["result"]["protocolVersion"], "2025-11-25");
}

#[tokio::test]
async fn an_unknown_revision_is_refused_with_those_that_are_served() {
    let http = Http::start(Probe::default().server()).await;
    let bare = || http.post(legacy(1, "tools/list", json!({})));
    for post in [
        http.post(naming("2099-01-01", "tools/list", json!({}))),
        http.post(naming("2099-01-01", "no/such-method", json!({}))),
        bare().header("mcp-protocol-version", "2099-01-01"),
    ] {
        let (status, response) = post.outcome().await;
        assert_eq!((status, code(&response)), (400, -32022));
        assert_eq!(
            response["error"]["data"],
            json!({ "supported": ALL, "requested": "2099-01-01" })
        );
    }
}

#[tokio::test]
async fn an_author_can_narrow_the_revisions() {
    let served = [Revision::V2025_06_18, Revision::V2026_07_28];
    let http = Http::start(Probe::default().server().revisions(&served)).await;
    let discovered = http.post(modern(1, "server/discover", json!({}))).outcome().await.1;
    assert_eq!(discovered["result"]["supportedVersions"], json!(["2026-07-28", "2025-06-18"]));
    let agreed = http.post(initialize("2025-11-25")).outcome().await.1;
    assert_eq!(agreed["result"]["protocolVersion"], "2025-06-18");
    let list = || http.post(legacy(1, "tools/list", json!({})));
    let modern_only = Http::start(Probe::default().server().revisions(&[Revision::LATEST])).await;
    for post in [
        list().header("mcp-protocol-version", "2025-11-25"),
        list(),
        modern_only.post(initialize("2025-11-25")),
    ] {
        let (status, response) = post.outcome().await;
        assert_eq!((status, code(&response)), (400, -32022));
    }
}

#[tokio::test]
async fn a_batch_is_refused_as_a_whole_where_its_revision_is_not_served() {
    let http = Http::start(Probe::default().server().revisions(&[Revision::V2025_11_25])).await;
    let (status, response) = http.post(json!([legacy(1, "ping", json!({}))])).outcome().await;
    assert_eq!((status, code(&response)), (400, -32022));
}

#[tokio::test]
async fn a_request_that_names_its_revision_decides_for_itself() {
    let server = Probe::default().server().resource(Resource::fixed("notes://a", "a", "A"));
    let mut pipe = Pipe::open(server);
    let discovered = pipe.exchange(modern(1, "server/discover", json!({}))).await;
    assert_eq!(discovered["result"]["supportedVersions"], json!(ALL));
    for agreed in ["2025-11-25", "2024-11-05"] {
        assert_eq!(pipe.exchange(initialize(agreed)).await["result"]["protocolVersion"], agreed);
        assert_eq!(
            code(&pipe.exchange(modern(1, "resources/read", missing_resource())).await),
            -32602
        );
        assert_eq!(
            code(&pipe.exchange(legacy(1, "resources/read", missing_resource())).await),
            -32002
        );
        assert_eq!(code(&pipe.exchange(modern(1, "ping", json!({}))).await), -32601);
        assert_eq!(
            code(&pipe.exchange(legacy(1, "subscriptions/listen", json!({}))).await),
            -32601
        );
    }
}

#[tokio::test]
async fn the_body_of_a_handshake_outranks_its_header() {
    let http = Http::start(Probe::default().server()).await;
    for in_header in ["2025-11-25", "2026-07-28", "2099-01-01"] {
        let post = http.post(initialize("2025-03-26")).header("mcp-protocol-version", in_header);
        assert_eq!(post.outcome().await.1["result"]["protocolVersion"], "2025-03-26");
    }
}

#[tokio::test]
async fn odd_capabilities_and_calls_before_initialized_are_served() {
    let mut pipe = Pipe::open(Probe::default().server());
    let odd = json!({ "roots": true, "sampling": null, "elicitation": [1], "x": { "y": 1.5 } });
    for capabilities in [odd, json!([]), Value::Null] {
        let mut hello = initialize("2025-06-18");
        hello["params"]["capabilities"] = capabilities;
        hello["params"]["clientInfo"] = json!({ "name": 5 });
        assert_eq!(pipe.exchange(hello).await["result"]["serverInfo"]["name"], "probe");
        let params = json!({ "name": "echo", "arguments": { "text": "early" } });
        assert_eq!(text(&pipe.exchange(legacy(1, "tools/call", params)).await), "early");
    }
}

#[tokio::test]
async fn one_handler_answers_in_the_shape_of_each_revision() {
    let list = Tool::new("list", async |_, NoArgs {}| Json(vec![1]));
    let server = || {
        let sound = Tool::new("sound", async |_, NoArgs {}| Content::audio([0], "audio/wav"));
        let list = list.clone().title("List").icon("https://example.com/i.png").read_only(true);
        Probe::default().bare().tool(list).tool(sound)
    };
    let keys = |value: &Value| {
        let mut keys: Vec<_> = value.as_object().unwrap().keys().cloned().collect();
        keys.sort();
        keys.join(" ")
    };
    let newest = "annotations icons inputSchema name outputSchema title";
    let wrapped = json!({ "result": [1] });
    for (revision, entry, structured, sound) in [
        ("2026-07-28", newest, json!([1]), "audio"),
        ("2025-11-25", newest, wrapped.clone(), "audio"),
        ("2025-06-18", "annotations inputSchema name outputSchema title", wrapped, "audio"),
        ("2025-03-26", "annotations inputSchema name", Value::Null, "audio"),
        ("2024-11-05", "inputSchema name", Value::Null, "text"),
    ] {
        let is_modern = revision == ALL[0];
        let mut pipe = Pipe::agreed(server(), if is_modern { ALL[4] } else { revision }).await;
        let mut result = async |method, params| {
            let request =
                if is_modern { modern(1, method, params) } else { legacy(1, method, params) };
            pipe.exchange(request).await["result"].take()
        };
        let listed = result("tools/list", json!({})).await;
        let members = if is_modern { "_meta cacheScope resultType tools ttlMs" } else { "tools" };
        assert_eq!((&*keys(&listed), &*keys(&listed["tools"][0])), (members, entry), "{revision}");
        let called = result("tools/call", json!({ "name": "list" })).await;
        assert_eq!(called["structuredContent"], structured, "{revision}");
        assert_eq!(called["content"], json!([{ "type": "text", "text": "[1]" }]));
        assert_eq!(called["resultType"] == "complete", is_modern);
        assert_eq!(
            called["_meta"]["io.modelcontextprotocol/serverInfo"]["name"] == "probe",
            is_modern
        );
        assert_eq!(
            result("tools/call", json!({ "name": "sound" })).await["content"][0]["type"],
            sound
        );
    }
}

#[tokio::test]
async fn only_one_revision_has_batches() {
    let batch = json!([
        legacy(1, "tools/call", json!({ "name": "echo", "arguments": { "text": "one" } })),
        notification("notifications/initialized", json!({})),
        legacy(2, "no/such-method", json!({})),
        initialize("2025-03-26"),
        5,
    ]);
    let check = |responses: Value| {
        let [first, rest @ ..] = &responses.as_array().unwrap()[..] else { panic!() };
        assert_eq!(text(first), "one");
        assert_eq!(rest.iter().map(code).collect::<Vec<_>>(), [-32601, -32600, -32600]);
    };
    let http = Http::start(Probe::default().server()).await;
    check(http.post(batch.clone()).outcome().await.1);
    assert_eq!(http.post(json!([batch[1]])).outcome().await, (202, Value::Null));
    let mut pipe = Pipe::agreed(Probe::default().server(), "2025-03-26").await;
    check(pipe.exchange(batch.clone()).await);
    assert_eq!(code(&pipe.exchange(json!([])).await), -32600);
    for revision in ALL.into_iter().filter(|revision| *revision != "2025-03-26") {
        pipe.exchange(initialize(revision)).await;
        assert_eq!(code(&pipe.exchange(batch.clone()).await), -32600);
        let post = http.post(batch.clone()).header("mcp-protocol-version", revision);
        let (status, response) = post.outcome().await;
        assert_eq!((status, code(&response)), (400, -32600));
    }
}

#[tokio::test]
async fn an_unknown_method_is_404_only_where_that_cannot_mean_a_lost_session() {
    let http = Http::start(Probe::default().server()).await;
    for (request, expected) in
        [(modern(1, "no/such", json!({})), 404), (legacy(1, "no/such", json!({})), 200)]
    {
        let (status, response) = http.post(request).outcome().await;
        assert_eq!((status, code(&response)), (expected, -32601));
    }
}

#[tokio::test]
async fn an_ended_session_is_404_and_no_session_has_no_capabilities() {
    let probe = Probe::default();
    let http = Http::start(probe.server()).await;
    let session = http.session("2025-11-25").await;
    let ask = || http.post(legacy(1, "tools/call", json!({ "name": "confirm" })));
    let mut asking = ask().session(&session).send().await;
    assert_eq!(asking.next().await.unwrap()["method"], "elicitation/create");
    assert_eq!(http.request(Method::DELETE).session(&session).send().await.status, 200);
    // The call ends with its session.
    asking.messages().await;
    for request in [ask(), http.request(Method::GET), http.request(Method::DELETE)] {
        assert_eq!(request.session(&session).send().await.status, 404);
    }
    assert_eq!(http.post(call(1, "echo", json!({}))).session(&session).send().await.status, 200);
    let (status, response) = ask().header("mcp-protocol-version", "2025-11-25").outcome().await;
    assert_eq!((status, &response["result"]["isError"]), (200, &json!(true)));
    assert!(text(&response).contains("elicitation"));
}

/// Serves each request as the user that its `x-user` header names.
pub(crate) async fn with_users(server: rondo_mcp::Server) -> Http {
    let identify = async |mut request: axum::extract::Request| {
        let user = request.headers()["x-user"].to_str().unwrap().to_owned();
        request.extensions_mut().insert(Caller::new("test", user));
        request
    };
    let app = axum::Router::new().nest_service("/mcp", server.into_service().unwrap());
    Http::mount(app.layer(axum::middleware::map_request(identify))).await
}

#[tokio::test]
async fn a_session_is_its_users_alone_and_replays_nothing() {
    let server = Probe::default().server();
    let (catalog, http) = (server.catalog(), with_users(server).await);
    let hello = http.post(initialize("2025-11-25")).header("x-user", "ann").send().await;
    let session = hello.header("mcp-session-id");
    let ping = || http.post(legacy("earlier", "ping", json!({})));
    for request in [ping(), http.request(Method::GET), http.request(Method::DELETE)] {
        assert_eq!(request.session(session).header("x-user", "bob").send().await.status, 404);
    }
    assert_eq!(ping().session(session).header("x-user", "ann").send().await.status, 200);
    let resume = http.request(Method::GET).session(session).header("last-event-id", "0");
    let mut stream = resume.header("x-user", "ann").send().await;
    catalog.remove(rondo_mcp::Kind::Tool, "echo");
    assert_eq!(stream.next().await.unwrap()["method"], "notifications/tools/list_changed");
}

#[tokio::test]
async fn a_modern_request_inherits_nothing() {
    let http = Http::start(Probe::default().server()).await;
    let lacking = legacy(1, "tools/list", json!({ "_meta": { VERSION: ALL[0] } }));
    let bare = http.post(legacy(1, "tools/list", json!({})));
    for post in
        [http.post(lacking).without("mcp-method"), bare.header("mcp-protocol-version", ALL[0])]
    {
        let (status, response) = post.outcome().await;
        assert_eq!((status, code(&response)), (400, -32602));
    }

    let mut pipe = Pipe::agreed(Probe::default().server(), "2025-11-25").await;
    pipe.exchange(legacy(1, "logging/setLevel", json!({ "level": "debug" }))).await;
    let chatter = |level: Value| {
        let meta = json!({ "io.modelcontextprotocol/logLevel": level });
        modern(1, "tools/call", json!({ "name": "chatter", "_meta": meta }))
    };
    assert_eq!(pipe.exchange(chatter(json!("info"))).await["params"]["data"], "careful");
    assert_eq!(pipe.next().await["id"], 1);
    assert_eq!(pipe.exchange(call(2, "chatter", json!({}))).await["id"], 2);
    assert_eq!(code(&pipe.exchange(chatter(json!("loud"))).await), -32602);
    let meta = json!({ "io.modelcontextprotocol/clientCapabilities": {} });
    let ask = modern(3, "tools/call", json!({ "name": "confirm", "_meta": meta }));
    assert_eq!(code(&pipe.exchange(ask).await), -32021);
    let old = legacy(4, "tools/call", json!({ "name": "chatter" }));
    assert_eq!(pipe.exchange(old).await["params"]["data"], "detail");
}
