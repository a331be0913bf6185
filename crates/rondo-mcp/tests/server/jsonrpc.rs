//! JSON-RPC on a pipe: ids, framing, bad input, cancellation and floods.

use rondo_mcp::{Context, NoArgs, Tool, Value, json};

use crate::{
    probe::Probe,
    wire::{Pipe, call, code, legacy, modern, notification, text, until},
};

const PING: &str = r#"{"jsonrpc":"2.0","id":"ping","method":"ping"}"#;

fn cancel(id: impl Into<Value>) -> Value {
    notification("notifications/cancelled", json!({ "requestId": id.into() }))
}

/// Shows that the server is alive, and had nothing more to say.
async fn assert_quiet(pipe: &mut Pipe) {
    pipe.write(format!("{PING}\n")).await;
    assert_eq!(pipe.next().await, json!({ "jsonrpc": "2.0", "id": "ping", "result": {} }));
}

#[tokio::test]
async fn ids_are_echoed_exactly_and_cancelled_one_by_one() {
    let ids = json!([0, -1, "", 7, "7", 9_007_199_254_740_993_u64, 9_007_199_254_740_992_u64]);
    let ids = ids.as_array().unwrap();
    for cancelled in ids {
        let probe = Probe::default();
        let mut pipe = Pipe::open(probe.server());
        for id in ids {
            pipe.send(call(id.clone(), "hold", json!({ "text": id.to_string() }))).await;
        }
        pipe.send(cancel(cancelled.clone())).await;
        probe.reaches("ended", 1).await;
        probe.release();
        let responses = pipe.finish().await;
        assert_eq!(responses.len(), ids.len() - 1);
        for response in responses {
            assert_ne!(&response["id"], cancelled);
            assert_eq!(text(&response), response["id"].to_string());
        }
    }
}

#[tokio::test]
async fn an_id_that_is_no_string_or_integer_is_refused() {
    let mut pipe = Pipe::open(Probe::default().server());
    for id in [Value::Null, json!(1.5), json!({}), json!(true)] {
        let response = pipe.exchange(legacy(id, "ping", json!({}))).await;
        assert_eq!((code(&response), &response["id"]), (-32600, &Value::Null));
    }
    assert_eq!(pipe.exchange(legacy(3.0, "ping", json!({}))).await["id"].to_string(), "3");
}

#[tokio::test]
async fn an_id_in_flight_is_refused_and_its_call_carries_on() {
    let probe = Probe::default();
    let mut pipe = Pipe::open(probe.server());
    pipe.send(call(1, "hold", json!({ "text": "first" }))).await;
    assert_eq!(code(&pipe.exchange(call(1, "echo", json!({}))).await), -32600);
    probe.release();
    assert_eq!(text(&pipe.next().await), "first");
    assert_eq!(text(&pipe.exchange(call(1, "echo", json!({ "text": "again" }))).await), "again");
}

#[tokio::test]
async fn absent_or_null_params_and_arguments_are_empty() {
    let mut pipe = Pipe::open(Probe::default().server());
    let absent = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
    for list in [absent, legacy(1, "tools/list", Value::Null)] {
        assert_eq!(pipe.exchange(list).await["result"]["tools"][0]["name"], "echo");
    }
    for echo in [modern(1, "tools/call", json!({ "name": "echo" })), call(1, "echo", Value::Null)] {
        let response = pipe.exchange(echo).await;
        assert_eq!((text(&response), &response["result"]["isError"]), ("", &Value::Null));
    }
    assert_eq!(code(&pipe.exchange(call(1, "echo", json!([1]))).await), -32602);
}

#[tokio::test]
async fn lines_are_taken_as_people_and_programs_write_them() {
    let mut pipe = Pipe::open(Probe::default().server());
    pipe.write(format!("\u{feff}{PING}\r\n\r\n\n  \n{PING}\n{PING}")).await;
    let responses = pipe.finish().await;
    assert_eq!(responses, vec![json!({ "jsonrpc": "2.0", "id": "ping", "result": {} }); 3]);
}

#[tokio::test]
async fn broken_json_gets_a_parse_error_with_no_id() {
    let mut pipe = Pipe::open(Probe::default().server());
    for line in
        [&b"{\"jsonrpc\":\"2.0\",\"id\":1,\n"[..], b"\xff\n", b"{\"id\":\"\xff\"}\n", b"[1\n"]
    {
        pipe.write(line).await;
        let response = pipe.next().await;
        assert_eq!((code(&response), &response["id"]), (-32700, &Value::Null));
    }
    assert_quiet(&mut pipe).await;
}

#[tokio::test]
async fn notifications_and_stray_responses_are_never_answered() {
    let mut pipe = Pipe::open(Probe::default().server());
    for message in [
        notification("notifications/unknown", json!({})),
        notification("notifications/cancelled", json!("no object")),
        notification("tools/call", json!({ "name": "echo" })),
        cancel(json!({})),
        cancel(404),
        json!({ "jsonrpc": "2.0", "id": 5, "result": {} }),
        json!({ "jsonrpc": "2.0", "id": null, "error": { "code": -32700, "message": "" } }),
        json!({ "jsonrpc": "2.0", "id": 5, "error": "unreadable" }),
    ] {
        pipe.send(message).await;
    }
    assert_quiet(&mut pipe).await;
}

#[tokio::test]
async fn an_endless_or_bottomless_line_gets_one_error() {
    let server = Probe::default().server().limits(|limits| limits.message_bytes = 256 << 10);
    let mut pipe = Pipe::open(server);
    let response = pipe.exchange(call(8, "echo", json!({ "text": "x".repeat(2 << 20) }))).await;
    assert_eq!((code(&response), &response["id"]), (-32600, &json!(8)));
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let line = call(9, "echo", json!({ "text": "DEEP" })).to_string().replace("\"DEEP\"", &deep);
    pipe.write(line + "\n").await;
    let response = pipe.next().await;
    assert_eq!((code(&response), &response["id"]), (-32600, &json!(9)));
    assert_quiet(&mut pipe).await;
}

#[tokio::test(start_paused = true)]
async fn calls_are_answered_after_the_input_ends() {
    let slow = Tool::new("slow", async |_, NoArgs {}| {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        "done"
    });
    let mut pipe = Pipe::open(Probe::default().server().tool(slow));
    for id in 0..100 {
        pipe.send(call(id, "slow", json!({}))).await;
    }
    let responses = pipe.finish().await;
    assert_eq!(responses.iter().map(text).collect::<Vec<_>>(), ["done"; 100]);
}

#[tokio::test]
async fn a_panic_fails_its_own_call_and_its_text_stays_private() {
    #[rondo_mcp::tool]
    async fn explode(cx: &Context, when: String) {
        match when.as_str() {
            "later" => tokio::task::yield_now().await,
            "thread" => cx.blocking(|_| panic!("secret")).await,
            "step" => cx.step("boom", |_| async { panic!("secret") }).await.unwrap(),
            _ => {}
        }
        panic!("secret");
    }
    let probe = Probe::default();
    let mut pipe = Pipe::open(probe.server().tool(explode::tool()));
    pipe.send(call(1, "hold", json!({ "text": "unharmed" }))).await;
    for when in ["now", "later", "thread", "step"] {
        let response = pipe.exchange(call(when, "explode", json!({ "when": when }))).await;
        assert_eq!((code(&response), &response["id"]), (-32603, &json!(when)));
        assert!(!response.to_string().contains("secret"));
    }
    probe.release();
    assert_eq!(text(&pipe.next().await), "unharmed");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_cancel_that_races_its_result_leaves_at_most_one_reply_and_nothing_after() {
    #[rondo_mcp::tool]
    async fn noisy(cx: &Context) {
        let cx = cx.clone();
        tokio::spawn(async move {
            for done in 1..5 {
                cx.progress(done.into(), None, "");
                tokio::task::yield_now().await;
            }
        });
        tokio::task::yield_now().await;
    }
    let mut pipe = Pipe::open(Probe::default().server().tool(noisy::tool()));
    for id in 0..300 {
        let params = json!({ "name": "noisy", "_meta": { "progressToken": id } });
        pipe.send(modern(id, "tools/call", params)).await;
        if id % 3 > 0 {
            pipe.send(cancel(id)).await;
        }
    }
    let mut answered = std::collections::HashSet::new();
    for message in pipe.finish().await {
        match message["id"].as_u64() {
            Some(id) => assert!(answered.insert(id), "{id} is answered twice"),
            None => {
                let token = message["params"]["progressToken"].as_u64().unwrap();
                assert!(!answered.contains(&token), "{message} follows its result");
            }
        }
    }
    assert!((0..300).step_by(3).all(|id| answered.contains(&id)));
}

#[tokio::test]
async fn a_blocking_handler_holds_up_nothing_and_sees_its_cancellation() {
    #[rondo_mcp::tool]
    fn spin(cx: &Context, probe: rondo_mcp::State<Probe>) {
        probe.note("spinning");
        while !cx.is_cancelled() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        cx.progress(1.0, None, "too late");
        probe.note("stopped");
    }
    let probe = Probe::default();
    let mut pipe = Pipe::open(probe.server().tool(spin::tool()));
    let params = json!({ "name": "spin", "_meta": { "progressToken": 1 } });
    pipe.send(modern(1, "tools/call", params)).await;
    probe.reaches("spinning", 1).await;
    assert_quiet(&mut pipe).await;
    pipe.send(cancel(1)).await;
    probe.reaches("stopped", 1).await;
    assert!(pipe.finish().await.is_empty());
}

#[tokio::test]
async fn a_peer_that_stops_reading_can_still_cancel_and_answer() {
    const CALLS: usize = 40;
    let probe = Probe::default();
    let noted = probe.clone();
    let server = probe.server().middleware(move |cx, next| {
        let noted = noted.clone();
        async move {
            let reply = next.run().await;
            noted.note(cx.target().unwrap_or_default());
            reply
        }
    });
    let mut pipe = Pipe::agreed(server, "2025-11-25").await;
    let question = pipe.exchange(legacy("asks", "tools/call", json!({ "name": "confirm" }))).await;
    pipe.send(call("held", "hold", json!({}))).await;
    for id in 0..CALLS {
        pipe.send(call(id, "fill", json!({ "bytes": 512 << 10 }))).await;
    }
    pipe.send(cancel(CALLS - 1)).await;
    pipe.send(cancel("held")).await;
    let answer = json!({ "action": "accept", "content": { "ok": true } });
    pipe.send(json!({ "jsonrpc": "2.0", "id": question["id"], "result": answer })).await;
    until(|| probe.count("ended") == 1 && probe.count("confirm") == 1).await;
    assert!(probe.count("filled") < CALLS / 2, "unread answers pile up");

    for _ in 0..CALLS {
        assert!(pipe.line().await.is_some());
    }
    assert!(pipe.finish().await.is_empty());
    assert_eq!(probe.count("filled"), CALLS - 1);
}

#[tokio::test]
async fn a_repeated_member_is_refused() {
    let mut pipe = Pipe::open(Probe::default().server());
    for members in [
        r#""id":1,"method":"ping","method":"tools/list""#,
        r#""id":1,"id":2,"method":"ping""#,
        r#""id":1,"method":"tools/call","params":{"name":"echo","name":"chatter"}"#,
        r#""id":1,"method":"tools/call","params":{"name":"echo","n\u0061me":"chatter"}"#,
    ] {
        pipe.write(format!("{{\"jsonrpc\":\"2.0\",{members}}}\n")).await;
        assert_eq!(code(&pipe.next().await), -32600, "{members}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_has_the_whole_grace_for_the_last_answers() {
    let mut pipe = Pipe::open(Probe::default().server());
    pipe.send(call(1, "fill", json!({ "bytes": 1 << 20 }))).await;
    tokio::io::AsyncWriteExt::shutdown(&mut pipe.input).await.unwrap();
    tokio::time::sleep(std::time::Duration::from_secs(6)).await;
    assert_eq!(text(&pipe.next().await).len(), 1 << 20);
}
