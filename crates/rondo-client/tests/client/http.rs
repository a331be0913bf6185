//! Statuses, headers, sessions, redirects and credentials.

use std::{
    assert_matches,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use ::http::{HeaderMap, Method};
use rondo_client::{
    Answer, Authorizer, BoxFuture, Client, Endpoint, Error, QuestionKind, Refusal, Result,
};
use rondo_wire::{Revision, model::SubscriptionFilter};
use serde_json::json;

use crate::{
    mock::{Mock, Reply, Seen},
    peer::{initialized, spawn, text, tool},
    questions::asking,
};

#[tokio::test]
async fn any_old_answer_to_the_probe_leads_to_a_session() {
    let answers: [fn(&Seen) -> Reply; 5] = [
        |seen| seen.error(400, -32000),
        |seen| seen.error(200, -32601),
        |_| Reply::new(500, "<h1>Oops</h1>"),
        |_| Reply::new(202, ""),
        |_| Reply::hang_up(),
    ];
    for answer in answers {
        let script =
            move |s: &Seen| if s.what() == "server/discover" { answer(s) } else { s.legacy() };
        let mock = Mock::start(script).await;
        let client = Client::connect(&*mock.url).await.unwrap();
        client.tools().await.unwrap();
        client.close().await;
        for seen in [&mock.seen("tools/list")[0], &mock.seen("DELETE")[0]] {
            assert_eq!(seen.header("mcp-session-id"), Some("s1"));
            assert_eq!(seen.header("mcp-protocol-version"), Some("2025-11-25"));
        }
    }
}

#[tokio::test]
async fn a_refusal_of_the_probe_is_not_taken_for_an_old_server() {
    for status in [401, 403] {
        let refuse = move |_: &Seen| Reply::new(status, "").header("www-authenticate", "Bearer x");
        let mock = Mock::start(refuse).await;
        let error = Client::connect(format!("{}?key=secret", mock.url)).await.unwrap_err();
        assert_matches!(&error, Error::Unauthorized(why) if why.contains("Bearer x"));
        assert!(!error.to_string().contains("secret"));
        assert!(mock.seen("initialize").is_empty());
    }
}

#[tokio::test]
async fn odd_answers_to_a_notification_or_the_first_get_do_no_harm() {
    for (to_notification, to_get) in [(200, 400), (204, 404), (202, 200)] {
        let mock = Mock::start(move |seen| match seen.what() {
            "notifications/initialized" => Reply::new(to_notification, "{}"),
            "GET" => Reply::new(to_get, "no"),
            _ => seen.legacy(),
        })
        .await;
        let client = Client::connect(&*mock.url).await.unwrap();
        // Longer than the first wait of a loop that reconnects.
        tokio::time::sleep(std::time::Duration::from_millis(400)).await;
        assert_eq!(client.tools().await.unwrap().len(), 1);
        let changes = client.subscribe(SubscriptionFilter::lists()).await.unwrap();
        assert_eq!(changes.accepted().changes().count(), 0);
        assert_eq!((mock.seen("GET").len(), mock.seen("initialize").len()), (1, 1));
    }
}

#[tokio::test]
async fn a_lost_session_is_made_again_once_for_all_callers() {
    let sessions = AtomicU64::new(0);
    let mock = Mock::start(move |seen| match (seen.what(), seen.header("mcp-session-id")) {
        ("initialize", None) => {
            let id = sessions.fetch_add(1, SeqCst).to_string();
            seen.ok(initialized("2025-06-18")).header("mcp-session-id", &id)
        }
        ("tools/call", Some("0")) => Reply::new(404, ""),
        ("tools/call", _) => seen.ok(text("ran")),
        _ => seen.legacy(),
    })
    .await;
    let client = Client::connect(&*mock.url).await.unwrap();
    for call in (0..20).map(|_| spawn(client.call("t", ()))).collect::<Vec<_>>() {
        assert_eq!(call.await.unwrap().unwrap().text(), "ran");
    }
    let calls = mock.seen("tools/call");
    assert_eq!(calls.iter().filter(|call| call.header("mcp-session-id") == Some("1")).count(), 20);
    assert_eq!((mock.seen("initialize").len(), mock.seen("server/discover").len()), (2, 1));
}

#[tokio::test]
async fn a_failed_call_ends_at_once_with_its_cause_and_is_not_sent_again() {
    let idless = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32603,"message":"broke"}}"#;
    let cases: Vec<(Box<dyn Fn() -> Reply + Send + Sync>, _)> = vec![
        (Box::new(|| Reply::events(": nothing\n\n")), "ended with no answer"),
        (
            Box::new(|| Reply::new(502, "<html>\n<h1>Bad Gateway</h1>")),
            "502: <html> <h1>Bad Gateway",
        ),
        (Box::new(|| Reply::new(200, "<html>Log in")), "Log in"),
        (Box::new(|| Reply::new(200, idless)), "broke"),
        (Box::new(|| Reply::new(500, idless)), "broke"),
        (Box::new(move || Reply::events(&format!("data: {idless}\n\n"))), "broke"),
        (Box::new(|| Reply::new(200, r#"{"jsonrpc":"2.0","result":{"#)), "unreadable"),
        (Box::new(|| Reply::new(200, &" ".repeat(5000))), "limit of 4000"),
        (Box::new(|| Reply::events(&"data: x\n".repeat(5000))), "limit of 4000"),
        (Box::new(Reply::hang_up), "broke"),
    ];
    for (reply, cause) in cases {
        let mock =
            Mock::start(move |s| if s.what() == "tools/call" { reply() } else { s.legacy() }).await;
        let client = Client::builder().max_message_size(4000).connect(&*mock.url).await.unwrap();
        let error = client.call("t", ()).await.unwrap_err();
        assert!(error.to_string().contains(cause) && error.may_have_run(), "{cause}: {error}");
        assert_eq!(mock.seen("tools/call").len(), 1);
    }
}

#[tokio::test]
async fn calls_share_a_connection_until_the_server_closes_it() {
    let mock = Mock::start(|seen| match seen.what() {
        "last" => seen.ok(json!({})).header("connection", "close"),
        "x" => seen.ok(json!({})),
        _ => seen.modern(),
    })
    .await;
    let client = Client::connect(&*mock.url).await.unwrap();
    for method in ["x", "last", "x"] {
        client.request(method, ()).await.unwrap();
    }
    let (others, last) = (mock.seen("x"), mock.seen("last")[0].connection);
    assert_eq!((others[0].connection == last, others[1].connection == last), (true, false));
}

#[tokio::test]
async fn a_redirect_is_followed_only_within_the_origin() {
    let elsewhere = Mock::start(Seen::modern).await;
    let away = elsewhere.url.clone();
    let mock = Mock::start(move |seen| match &*seen.path {
        "/mcp" => Reply::new(307, "").header("location", "/mcp/"),
        "/mcp/" => Reply::new(308, "").header("location", "final"),
        "/mcp/final" => seen.modern(),
        "/mcp/loop" => Reply::new(307, "").header("location", "loop"),
        "/mcp/scheme" => {
            let location = format!("https://{}/mcp/final", seen.header("host").unwrap());
            Reply::new(307, "").header("location", &location)
        }
        _ => Reply::new(307, "").header("location", &away),
    })
    .await;
    assert_eq!(Client::connect(&*mock.url).await.unwrap().server().revision, Revision::LATEST);
    for (path, cause) in [("away", "is followed"), ("scheme", "is followed"), ("loop", "loop")] {
        let error = Client::connect(format!("{}/{path}", mock.url)).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(
        elsewhere.seen("server/discover").is_empty() && elsewhere.seen("initialize").is_empty()
    );
}

#[tokio::test]
async fn names_and_arguments_are_mirrored_and_a_changed_schema_is_learnt() {
    let lists = AtomicU64::new(0);
    let mock = Mock::start(move |seen| match seen.what() {
        "tools/list" => {
            let (mut good, mut bad) = (tool("größe"), tool("bad"));
            let header = if lists.fetch_add(1, SeqCst) == 0 { "Old" } else { "Note" };
            good["inputSchema"]["properties"]["note"] =
                json!({ "type": "string", "x-mcp-header": header });
            bad["inputSchema"]["properties"]["n"] =
                json!({ "type": "string", "x-mcp-header": "a b" });
            seen.ok(json!({ "tools": [good, bad] }))
        }
        "tools/call" if seen.header("mcp-param-note").is_none() => seen.error(400, -32020),
        "tools/call" => seen.ok(text("ran")),
        _ => seen.modern(),
    })
    .await;
    let client = Client::connect(&*mock.url).await.unwrap();
    client.call("größe", json!({ "note": "line1\nline2" })).await.unwrap();
    let call = &mock.seen("tools/call")[1];
    assert_eq!(call.header("mcp-method"), Some("tools/call"));
    assert_eq!(call.header("mcp-name"), Some("=?base64?Z3LDtsOfZQ==?="));
    assert_eq!(call.header("mcp-param-note"), Some("=?base64?bGluZTEKbGluZTI=?="));
    client.call("über", ()).await.unwrap_err();
    assert_eq!(mock.seen("tools/call")[2].header("mcp-name"), Some("=?base64?w7xiZXI=?="));
    let tools = client.tools().await.unwrap();
    assert!(tools.len() == 1 && tools.skipped[0].contains("x-mcp-header"));
    assert_matches!(client.call("bad", ()).await, Err(Error::Invalid(_)));
}

#[tokio::test]
async fn headers_and_credentials_in_the_url_are_sent_and_never_quoted() {
    let mock = Mock::start(Seen::modern).await;
    let endpoint = Endpoint::new(mock.url.replace("://", "://me:p%40ss@"));
    Client::connect(endpoint.clone().header("X-Key", "k")).await.unwrap();
    let seen = &mock.seen("server/discover")[0];
    assert_eq!(seen.header("authorization"), Some("Basic bWU6cEBzcw=="));
    assert_eq!(seen.header("x-key"), Some("k"));
    let error = Client::connect(endpoint.header("X-Key", "secret\r\nX: y")).await.unwrap_err();
    assert_matches!(&error, Error::Invalid(why) if !why.contains("secret"));
}

/// Takes the next token whenever one is refused.
struct Tokens(AtomicU64);

impl Authorizer for Tokens {
    fn authorize<'a>(
        &'a self,
        _: &'a Method,
        _: &'a str,
        headers: &'a mut HeaderMap,
    ) -> BoxFuture<'a, Result<()>> {
        headers.insert("authorization", self.identity().into());
        Box::pin(async { Ok(()) })
    }

    fn refused<'a>(&'a self, refusal: Refusal<'a>) -> BoxFuture<'a, Result<bool>> {
        assert_eq!(refusal.headers["www-authenticate"], "Bearer");
        self.0.fetch_add(1, SeqCst);
        Box::pin(async { Ok(true) })
    }

    fn identity(&self) -> u64 {
        self.0.load(SeqCst)
    }
}

#[tokio::test]
async fn a_new_token_never_sees_the_private_results_of_an_old_one() {
    let mock = Mock::start(|seen| match (seen.what(), seen.header("authorization").unwrap()) {
        ("never", _) | (_, "0") => Reply::new(401, "").header("www-authenticate", "Bearer"),
        ("resources/read", token) => {
            let scope = &seen.body["params"]["uri"];
            let contents = json!([{ "uri": scope, "text": token }]);
            seen.ok(json!({ "contents": contents, "ttlMs": 900_000, "cacheScope": scope }))
        }
        _ => seen.modern(),
    })
    .await;
    let tokens = Arc::new(Tokens(0.into()));
    let client =
        Client::connect(Endpoint::new(&mock.url).authorizer(tokens.clone())).await.unwrap();
    let read = async |uri| client.read(uri).await.unwrap().contents.remove(0).text.unwrap();
    assert_eq!([read("private").await, read("public").await, read("private").await], ["1"; 3]);
    assert_eq!(mock.seen("resources/read").len(), 2);
    tokens.0.store(2, SeqCst);
    assert_eq!([read("private").await, read("public").await], ["2", "1"]);
    assert_matches!(client.request("never", ()).await, Err(Error::Unauthorized(_)));
}

#[tokio::test]
async fn a_key_that_the_server_quotes_in_its_refusal_is_hidden() {
    for status in [400, 401] {
        let mock = Mock::start(move |_| Reply::new(status, "key-0123456789 is wrong")).await;
        let endpoint = Endpoint::new(&mock.url).header("X-Api-Key", "key-0123456789");
        let error = Client::connect(endpoint.header("X-Mode", "on")).await.unwrap_err();
        assert!(error.to_string().ends_with("[hidden] is wrong"), "{error}");
    }
}

#[tokio::test]
async fn every_post_accepts_both_forms_and_header_names_have_no_case() {
    let _clock = crate::clock::stop();
    let mock = Mock::start(|seen| match seen.what() {
        "x" => Reply::new(200, &format!("data: {}\n\n", seen.answer(json!({}))))
            .header("CONTENT-TYPE", "Text/Event-Stream"),
        "y" => Reply::new(202, ""),
        _ => seen.modern(),
    })
    .await;
    let client = Client::connect(&*mock.url).await.unwrap();
    client.request("x", ()).await.unwrap();
    client.notify("y", ()).await.unwrap();
    assert_eq!(mock.all().len(), 3);
    for seen in mock.all() {
        assert_eq!((&*seen.verb, &*seen.path), ("POST", "/mcp"));
        assert_eq!(seen.header("accept"), Some("application/json, text/event-stream"));
        assert_eq!(seen.header("content-type"), Some("application/json"));
        assert_eq!(seen.header("mcp-protocol-version"), Some("2026-07-28"));
        assert_eq!(seen.header("mcp-method"), Some(seen.what()));
    }
}

#[tokio::test]
async fn no_url_in_a_schema_a_question_or_an_icon_is_fetched() {
    let elsewhere = Mock::start(|_| Reply::new(200, "false")).await;
    let url = elsewhere.url.clone();
    let mock = Mock::start(move |seen| match seen.what() {
        "tools/list" => {
            let mut tool = tool("t");
            tool["outputSchema"] = json!({ "$ref": url });
            tool["icons"] = json!([{ "src": url }]);
            seen.ok(json!({ "tools": [tool] }))
        }
        "tools/call" if seen.body["params"]["inputResponses"].is_null() => {
            let page = json!({ "mode": "url", "message": "Pay", "url": url });
            seen.ok(asking(json!({ "q": { "method": "elicitation/create", "params": page } })))
        }
        "tools/call" => seen.ok(json!({ "structuredContent": {} })),
        _ => seen.modern(),
    })
    .await;
    let agreeing = async |_| Ok(Answer::accept(json!(null)));
    let builder = Client::builder().on_question([QuestionKind::Url], agreeing);
    builder.connect(&*mock.url).await.unwrap().call("t", ()).await.unwrap();
    assert_eq!((mock.seen("tools/call").len(), elsewhere.all().len()), (2, 0));
}

#[tokio::test]
async fn an_error_under_an_error_status_is_shown_whole_but_for_the_key() {
    const ERROR: &str =
        r#"{"code":-32602,"message":"KEY?","data":{"got":["KEY"],"n":1.10},"odd":"KEY"}"#;
    let mock = Mock::start(|seen| match seen.what() {
        "x" => {
            let (id, error) = (&seen.body["id"], ERROR.replace("KEY", r"key\/0123456789"));
            Reply::new(400, &format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#))
        }
        _ => seen.modern(),
    })
    .await;
    let endpoint = Endpoint::new(&mock.url).header("X-Api-Key", "key/0123456789");
    let (show, shown) = std::sync::mpsc::channel();
    let request = Client::connect(endpoint).await.unwrap().request("x", ());
    let outcome = request.on_error(move |error| show.send(error).unwrap()).await;
    let hidden = ERROR.replace("KEY", "[hidden]");
    assert_eq!(outcome, Err(Error::Rpc(serde_json::from_str(&hidden).unwrap())));
    assert_eq!(serde_json::to_string(&shown.try_recv().unwrap()).unwrap(), hidden);
}

#[tokio::test]
async fn only_the_headers_that_look_like_credentials_are_hidden_in_an_error() {
    let error = |message| json!({"code": 1, "message": message, "data": "db://production/x"});
    let mock = Mock::start(move |seen| match seen.what() {
        "x" => {
            let error =
                error("latest: test, ey.ma.de, 01234567890123456789, chocolate, abcd;efg,hi");
            Reply::new(
                400,
                &json!({"jsonrpc": "2.0", "id": seen.body["id"], "error": error}).to_string(),
            )
        }
        _ => seen.modern(),
    })
    .await;
    let endpoint = Endpoint::new(&mock.url)
        .header("Authorization", "Bearer test")
        .header("Cookie", "session=chocolate; theme=dark")
        .header("X-Password", "abcd;efg,hi")
        .header("X-Env", "production")
        .header("X-JWT", "ey.ma.de")
        .header("X-Odd", "01234567890123456789");
    let expected =
        serde_json::from_value(error("latest: [hidden], [hidden], [hidden], [hidden], [hidden]"))
            .unwrap();
    let client = Client::connect(endpoint).await.unwrap();
    assert_eq!(client.request("x", ()).await, Err(Error::Rpc(expected)));
}

#[tokio::test]
async fn an_error_of_the_newest_revision_leads_to_no_older_transport() {
    for code in [-32020, -32021, -32022] {
        let mock = Mock::start(move |seen| seen.error(400, code)).await;
        Client::connect(&*mock.url).await.unwrap_err();
        assert!(mock.all().iter().all(|seen| seen.what() == "server/discover"), "{code}");
    }
}

#[tokio::test]
async fn the_cancellation_of_a_task_that_was_given_up_is_sent_until_it_is_taken() {
    let is_first = std::sync::atomic::AtomicBool::new(true);
    let mock = Mock::start(move |seen| match seen.what() {
        "tasks/cancel" if is_first.swap(false, std::sync::atomic::Ordering::SeqCst) => {
            Reply::new(503, "busy")
        }
        "tasks/cancel" => seen.ok(json!({})),
        _ => seen.modern(),
    })
    .await;
    let client = Client::connect(&*mock.url).await.unwrap();
    drop(client.task("1").cancel_on_drop());
    client.close().await;
    assert_eq!(mock.seen("tasks/cancel").len(), 2);
}
