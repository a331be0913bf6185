//! Results, progress, time limits and cancellation.

use std::{
    assert_matches,
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use rondo_client::{Client, Error, Wire};
use rondo_wire::{
    Schema,
    model::{ClientCapabilities, LogLevel},
};
use serde_json::{Value, json, value::RawValue};
use tokio::time::{Instant, sleep};

use crate::peer::{Peer, spawn, text, tool};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn a_result_without_content_is_empty() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    let call = spawn(client.call("t", ()));
    let request = peer.serve("tools/call", json!({})).await;
    assert_eq!(request["params"]["arguments"], json!({}));
    assert!(call.await.unwrap().unwrap().content.is_empty());
}

#[tokio::test(start_paused = true)]
async fn arguments_that_are_no_object_are_never_sent() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    assert_matches!(client.call("t", [1]).await, Err(Error::Invalid(_)));
    peer.sync(&client).await;
}

#[tokio::test(start_paused = true)]
async fn a_timeout_cancels_and_whatever_comes_late_is_ignored() {
    let (mut peer, client) = Peer::modern(Client::builder().timeout(SECOND)).await;
    let call = spawn(client.call("t", ()).on_progress(|_| panic!("it came late")));
    let request = peer.expect("tools/call").await;
    let error = call.await.unwrap().unwrap_err();
    assert_eq!((&error, error.may_have_run()), (&Error::Timeout(SECOND), true));
    assert_eq!(peer.expect("notifications/cancelled").await["params"]["requestId"], request["id"]);
    let token = &request["params"]["_meta"]["progressToken"];
    peer.notify("notifications/progress", json!({ "progressToken": token, "progress": 1 })).await;
    peer.reply(&request, text("late")).await;
    peer.sync(&client).await;
}

#[tokio::test(start_paused = true)]
async fn progress_extends_the_idle_limit_but_never_the_hard_one() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    for (reports, limit, ends) in [(2, 3, 7), (9, 11, 11)] {
        let (start, seen) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
        let log = seen.clone();
        let call = client.call("t", ()).timeout(11 * SECOND).idle_timeout(3 * SECOND);
        let call = call.on_progress(move |report| log.lock().unwrap().push(report.progress));
        let call = spawn(async move { (call.await.unwrap_err(), start.elapsed().as_secs()) });
        let token = peer.expect("tools/call").await["params"]["_meta"]["progressToken"].take();
        for progress in 0..reports {
            sleep(2 * SECOND).await;
            let report = json!({ "progressToken": token, "progress": progress });
            peer.notify("notifications/progress", report).await;
        }
        assert_eq!(call.await.unwrap(), (Error::Timeout(limit * SECOND), ends));
        assert_eq!(seen.lock().unwrap()[..2], [0.0, 1.0]);
        peer.expect("notifications/cancelled").await;
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_a_call_cancels_it() {
    let (mut peer, client) = Peer::legacy(Client::builder()).await;
    let call = spawn(client.call("t", ()));
    let request = peer.expect("tools/call").await;
    call.abort();
    assert_eq!(peer.expect("notifications/cancelled").await["params"]["requestId"], request["id"]);
}

#[tokio::test(start_paused = true)]
async fn replies_arrive_past_unread_notifications_and_a_request_with_the_same_id() {
    let (mut peer, client) = Peer::legacy(Client::builder()).await;
    let call = spawn(client.call("t", ()));
    let request = peer.expect("tools/call").await;
    for _ in 0..3000 {
        peer.notify("notifications/message", json!({ "level": "info", "data": "x" })).await;
    }
    peer.send(json!({ "id": request["id"], "method": "ping" })).await;
    let pong = json!({ "jsonrpc": "2.0", "id": request["id"], "result": {} });
    assert_eq!(peer.next().await, Some(pong));
    peer.reply(&request, text("done")).await;
    assert_eq!(call.await.unwrap().unwrap().text(), "done");
}

#[tokio::test(start_paused = true)]
async fn many_large_calls_at_once_each_get_their_own_answer() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    let word = |n: usize| n.to_string().repeat(3000);
    let calls: Vec<_> = (0..50).map(|n| spawn(client.call("t", json!({ "n": word(n) })))).collect();
    let mut requests = Vec::new();
    for _ in &calls {
        requests.push(peer.expect("tools/call").await);
    }
    for request in requests.iter().rev() {
        peer.reply(request, text(request["params"]["arguments"]["n"].as_str().unwrap())).await;
    }
    for (n, call) in calls.into_iter().enumerate() {
        assert_eq!(call.await.unwrap().unwrap().text(), word(n));
    }
}

#[tokio::test(start_paused = true)]
async fn banners_and_logs_are_skipped_and_never_answered() {
    let (mut peer, client) = Peer::legacy(Client::builder()).await;
    let call = spawn(client.call("t", ()));
    let request = peer.expect("tools/call").await;
    let like_a_reply = json!({ "id": request["id"], "error": "disk full" }).to_string();
    for noise in ["Server ready!", "[info] up", "[1,2]", "42", r#"{"level":30}"#, &like_a_reply] {
        peer.write(noise).await;
    }
    peer.reply(&request, text("done")).await;
    assert_eq!(call.await.unwrap().unwrap().text(), "done");
    peer.sync(&client).await;
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_cannot_be_used_fails_its_call_at_once() {
    let (mut peer, client) = Peer::modern(Client::builder().max_message_size(2000)).await;
    let huge = format!(r#"{{"result":{{"x":"{}"}},"jsonrpc":"2.0","id":ID}}"#, "x".repeat(9000));
    for (line, cause) in [
        (r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"bad"}}"#, "bad"),
        (r#"{"jsonrpc":"2.0","id":ID,"result":{"content":7}}"#, "unreadable"),
        (r#"{"jsonrpc":"2.0","id":ID,"result":{"x":NaN}}"#, "unreadable"),
        (r#"{"jsonrpc":"2.0","id":ID,"error":"oops"}"#, "unreadable"),
        (r#"{"jsonrpc":"2.0","id":ID}"#, "unreadable"),
        (r#"{"jsonrpc":"2.0","id":ID,"result":{"resultType":"later"}}"#, "later"),
        (&huge, "2000 bytes"),
    ] {
        let call = spawn(client.call("t", ()));
        let id = peer.expect("tools/call").await["id"].to_string();
        peer.write(&line.replace("ID", &id)).await;
        let error = call.await.unwrap().unwrap_err().to_string();
        assert!(error.contains(cause), "{line}: {error}");
    }
}

#[tokio::test(start_paused = true)]
async fn output_is_checked_against_the_tools_present_schema() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    let listed = |kind: &str| {
        let mut tool = tool("t");
        tool["outputSchema"] = json!({ "type": "object", "properties": { "n": { "type": kind } } });
        json!({ "tools": [tool] })
    };
    tokio::join!(client.tools(), peer.serve("tools/list", listed("integer"))).0.unwrap();
    let word = json!({ "structuredContent": { "n": "one" } });
    for (result, relisted, fault) in [
        (json!({ "structuredContent": { "n": 1, "resultType": "x" } }), None, None),
        (json!({ "isError": true }), None, None),
        (text("plain"), Some("integer"), Some("lacks `structuredContent`")),
        (word.clone(), Some("integer"), Some("`n`")),
        (word, Some("string"), None),
    ] {
        let call = spawn(client.call("t", ()));
        peer.serve("tools/call", result).await;
        if let Some(kind) = relisted {
            peer.serve("tools/list", listed(kind)).await;
        }
        match (call.await.unwrap(), fault) {
            (Ok(_), None) => {}
            (Err(error), Some(fault)) if error.to_string().contains(fault) => {}
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_raw_request_passes_everything_through() {
    let log = Arc::new(Mutex::new(Vec::new()));
    let (wire, others, own) = (log.clone(), log.clone(), log.clone());
    let builder = Client::builder()
        .on_notification(move |n| others.lock().unwrap().push(format!("other {}", n.raw())))
        .on_wire(move |event| match event {
            Wire::Sent(json) if json.contains("1.10") => wire.lock().unwrap().push("sent".into()),
            _ => {}
        });
    let (mut peer, client) = Peer::modern(builder).await;
    let params = "{\"x\":[1.10,\n2],\"_meta\":{\"a/b\":1,\"progressToken\":\"mine\"}}";
    let request = client
        .request("x/y", RawValue::from_string(params.into()).unwrap())
        .capabilities(ClientCapabilities::default().with(&["roots"]))
        .on_notification(move |n| own.lock().unwrap().push(format!("own {}", n.method())));
    let call = spawn(async move { request.send().await });
    let request = peer.expect("x/y").await;
    let meta = &request["params"]["_meta"];
    assert_eq!(meta["a/b"], 1);
    assert_eq!(meta["io.modelcontextprotocol/clientCapabilities"], json!({ "roots": {} }));
    let report = json!({ "progressToken": meta["progressToken"], "progress": 1 });
    peer.notify("notifications/progress", report).await;
    peer.notify("x/z", json!({ "q": 1 })).await;
    let result = r#"{"resultType":"input_required", "n":1.10}"#;
    peer.write(&format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, request["id"])).await;
    assert_eq!(call.await.unwrap().unwrap().json(), result);
    assert_eq!(*log.lock().unwrap(), ["sent", "own notifications/progress", r#"other {"q":1}"#]);
}

#[tokio::test(start_paused = true)]
async fn a_lost_connection_tells_what_may_have_run() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    let call = spawn(client.call("t", ()));
    peer.expect("tools/call").await;
    drop(peer);
    assert_matches!(client.disconnected().await, Error::Disconnected(_));
    assert!(call.await.unwrap().unwrap_err().may_have_run());
    assert!(!client.call("t", ()).await.unwrap_err().may_have_run());
}

#[tokio::test(start_paused = true)]
async fn closing_fails_open_calls_and_ends_the_stream() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    let call = spawn(client.call("t", ()));
    peer.expect("tools/call").await;
    client.close().await;
    assert_eq!(call.await.unwrap().unwrap_err(), Error::Closed);
    assert_eq!(client.tools().await.unwrap_err(), Error::Closed);
    assert_eq!(peer.next().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_callback_that_panics_leaves_nobody_waiting() {
    let builder = Client::builder()
        .on_request(|_| async { panic!("in a handler") })
        .on_notification(|_| panic!("in a callback"));
    let (mut peer, client) = Peer::legacy(builder).await;
    let call = spawn(client.call("t", ()));
    peer.expect("tools/call").await;
    peer.send(json!({ "id": 1, "method": "roots/list" })).await;
    assert_eq!(peer.next().await.unwrap()["error"]["code"], -32603);
    peer.notify("x/y", json!({})).await;
    assert!(call.await.unwrap().unwrap_err().to_string().contains("panicked"));
}

#[tokio::test(start_paused = true)]
async fn output_is_checked_in_its_schemas_dialect() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    // Only 2020-12 knows `prefixItems`, and a dialect that is unknown is not checked.
    for (dialect, passes) in [
        (None, false),
        (Some("http://json-schema.org/draft-07/schema#"), true),
        (Some("urn:example:dialect"), true),
    ] {
        let mut tool = tool("t");
        tool["outputSchema"] = json!({ "prefixItems": [{ "type": "integer" }] });
        if let Some(dialect) = dialect {
            tool["outputSchema"]["$schema"] = dialect.into();
        }
        let listed = json!({ "tools": [tool] });
        tokio::join!(client.tools(), peer.serve("tools/list", listed.clone())).0.unwrap();
        let call = spawn(client.call("t", ()));
        peer.serve("tools/call", json!({ "structuredContent": ["one"] })).await;
        if !passes {
            peer.serve("tools/list", listed).await;
        }
        assert_eq!(call.await.unwrap().is_ok(), passes, "{dialect:?}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs MCP_SPEC_DIR"]
async fn every_message_fits_the_specifications_schema_and_open_requests_share_no_id() {
    let spec = std::fs::read(rondo_test_support::spec_dir().join("2026-07-28/schema.json"));
    let mut spec: Value = serde_json::from_slice(&spec.unwrap()).unwrap();
    let [request, notification] = ["ClientRequest", "ClientNotification"].map(|name| {
        spec["$ref"] = format!("#/$defs/{name}").into();
        Schema::new(spec.clone())
    });
    let (mut peer, client) = Peer::modern(Client::builder().log_level(LogLevel::Info)).await;
    let completing = json!({
        "ref": { "type": "ref/prompt", "name": "p" }, "argument": { "name": "a", "value": "" },
    });
    let calls = [
        client.call("t", json!({ "a": "é\n" })).raw(),
        client.call("t", ()).raw(),
        client.prompt("p", ()).raw(),
        client.read("notes://a").raw(),
        client.request("completion/complete", completing),
        client.request("resources/list", ()),
        client.request("server/discover", ()),
    ]
    .map(|call| spawn(call.on_progress(drop)));
    let (mut ids, mut tokens) = (HashSet::new(), HashSet::new());
    for _ in &calls {
        let sent = peer.next().await.unwrap();
        assert_eq!(request.validate(&sent.to_string()), Ok(()), "{sent}");
        assert!(ids.insert(sent["id"].clone()));
        assert!(tokens.insert(sent["params"]["_meta"]["progressToken"].clone()));
    }
    calls[0].abort();
    let cancelled = peer.expect("notifications/cancelled").await;
    assert_eq!(
        (notification.validate(&cancelled.to_string()), cancelled.get("id")),
        (Ok(()), None)
    );
}

#[tokio::test(start_paused = true)]
async fn an_error_code_of_no_fixed_meaning_is_passed_on_as_it_is() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    for code in -32019..=-32000 {
        let refusing = peer.refuse("tools/call", json!({ "code": code, "message": "no" }));
        let error = tokio::join!(client.call("t", ()), refusing).0.unwrap_err();
        assert!(matches!(&error, Error::Rpc(it) if it.code == code) && error.may_have_run());
    }
}

#[test]
#[should_panic(expected = "`search` cannot name an extension")]
fn an_extension_needs_a_prefix() {
    let builder = Client::builder().extension("com.example/search", json!({}));
    drop(builder.extension("search", json!({})));
}

#[tokio::test(start_paused = true)]
async fn an_error_of_an_old_server_never_passes_for_a_call_that_did_not_run() {
    let (mut peer, client) = Peer::legacy(Client::builder()).await;
    let error = |id: &serde_json::Value, code| json!({ "id": id, "error": { "code": code, "message": "no" } });

    let call = spawn(client.call("t", ()));
    let request = peer.expect("tools/call").await;
    peer.send(error(&json!(null), -32601)).await;
    peer.reply(&request, text("done")).await;
    assert_eq!(call.await.unwrap().unwrap().text(), "done");

    let call = spawn(client.call("t", ()));
    peer.expect("tools/call").await;
    peer.send(error(&json!(null), -32600)).await;
    assert!(call.await.unwrap().unwrap_err().may_have_run());

    for code in [-32020, -32022] {
        let call = spawn(client.call("t", ()));
        let request = peer.expect("tools/call").await;
        peer.send(error(&request["id"], code)).await;
        let error = call.await.unwrap().unwrap_err();
        assert!(error.may_have_run() && error.to_string().contains(&format!("no ({code})")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_refused_for_its_revision_did_not_run() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    let data = json!({ "supported": ["2030-01-01"], "requested": "2026-07-28" });
    let refusing =
        peer.refuse("tools/call", json!({ "code": -32022, "message": "no", "data": data }));
    assert!(!tokio::join!(client.call("t", ()), refusing).0.unwrap_err().may_have_run());
}
