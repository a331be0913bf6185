//! Remote servers that refuse or break off once a call or a listen has begun.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rondo_bridge::Upstream;
use rondo_mcp::{
    Revision, RpcError, Value,
    client::{Client, Error},
    json,
};
use rondo_test_support::PATIENCE;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
    time::timeout,
};

use crate::{
    limits::{head, header},
    new_servers::{listen, remote},
    support::*,
};

/// A remote server with tasks. `script` gives the HTTP response to all but its introduction.
async fn by_hand(era: Revision, script: impl Fn(&Value) -> String + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let capabilities =
        json!({"tools": {}, "tasks": {}, "extensions": with_tasks().0["extensions"]});
    let own = json!({
        "supportedVersions": [era],
        "protocolVersion": era,
        "capabilities": capabilities,
        "serverInfo": {"name": "by hand", "version": "1"},
    });
    let tool = json!({
        "name": "job",
        "inputSchema": {"type": "object"},
        "execution": {"taskSupport": "required"},
    });
    tokio::spawn(async move {
        loop {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let head = head(&mut stream).await;
            if !head.starts_with("POST") {
                stream.write_all(status(405).as_bytes()).await.ok();
                continue;
            }
            let mut body = vec![0; header(&head, "content-length").parse().unwrap()];
            stream.read_exact(&mut body).await.unwrap();
            let asked: Value = serde_json::from_slice(&body).unwrap();
            let response = match asked["method"].as_str().unwrap() {
                _ if asked["id"].is_null() => status(202),
                "server/discover" if !era.is_modern() => error(&asked, RpcError::METHOD_NOT_FOUND),
                "server/discover" | "initialize" => result(&asked, own.clone()),
                "tools/list" => result(&asked, json!({"tools": [tool]})),
                _ => script(&asked),
            };
            stream.write_all(response.as_bytes()).await.ok();
        }
    });
    url
}

fn status(code: i32) -> String {
    format!("HTTP/1.1 {code} So\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
}

/// A stream that ends after these messages.
fn events(messages: impl IntoIterator<Item = Value>) -> String {
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";
    messages.into_iter().fold(head.into(), |all, message| format!("{all}data: {message}\n\n"))
}

fn result(asked: &Value, result: Value) -> String {
    events([json!({"jsonrpc": "2.0", "id": asked["id"], "result": result})])
}

fn error(asked: &Value, code: i32) -> String {
    events([json!({"jsonrpc": "2.0", "id": asked["id"], "error": {"code": code, "message": "No"}})])
}

/// Statuses and error codes that say of one request that it did not run.
const REFUSALS: [i32; 5] = [401, 403, 404, RpcError::METHOD_NOT_FOUND, RpcError::INVALID_REQUEST];

fn refuse(asked: &Value, refusal: i32) -> String {
    if refusal > 0 { status(refusal) } else { error(asked, refusal) }
}

fn task() -> Value {
    json!({"resultType": "task", "taskId": "1", "status": "working", "pollIntervalMs": 10})
}

#[track_caller]
fn assert_may_have_run(error: Error) {
    let text = error.to_string();
    assert!(error.may_have_run() && text.contains("may have run"), "{error:?}");
    assert!(!text.contains("did not run"), "{text}");
}

#[tokio::test]
async fn a_call_that_has_a_task_or_had_a_round_is_never_said_not_to_have_run() {
    let form = json!({"message": "?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}});
    let questions = json!({"q": {"method": "elicitation/create", "params": form}});
    let beginnings = [
        (ERAS[0], task()),
        (
            ERAS[0],
            json!({"resultType": "input_required", "inputRequests": questions, "requestState": "s"}),
        ),
        (ERAS[0], json!({"resultType": "input_required", "requestState": "s"})),
        (ERAS[1], json!({ "task": task() })),
    ];
    for (server_era, beginning) in beginnings {
        for refusal in REFUSALS {
            let beginning = beginning.clone();
            let url = by_hand(server_era, move |asked| {
                match asked["method"] == "tools/call" && asked["params"]["requestState"].is_null() {
                    true => result(asked, beginning.clone()),
                    false => refuse(asked, refusal),
                }
            });
            let front = setup(|_| {}).single(Upstream::new("remote", url.await)).await;
            for era in ERAS {
                let client = front.connect(answering(era).tasks(false)).await;
                assert_may_have_run(client.call("job", ()).await.unwrap_err());
            }
        }
    }
}

#[tokio::test]
async fn only_the_refusal_of_the_call_itself_says_that_it_did_not_run() {
    let url = by_hand(ERAS[0], |asked| match asked["params"]["name"] == "job" {
        true => result(asked, task()),
        false => status(403),
    });
    let url = url.await;
    let front = setup(|_| {}).single(Upstream::new("remote", &*url)).await;
    let client = front.connect(plain(ERAS[0])).await;
    assert!(client.call("other", ()).await.unwrap_err().to_string().contains("did not run"));
    assert_may_have_run(tasked(&client, "tasks/get", json!({"taskId": "1"})).await.unwrap_err());

    let direct = Client::connect(&*url).await.unwrap();
    assert!(!direct.call("other", ()).await.unwrap_err().may_have_run());
    assert!(direct.call("job", ()).await.unwrap_err().may_have_run());
}

#[tokio::test]
async fn one_servers_broken_listen_is_opened_again_and_ends_no_other() {
    let listens = AtomicUsize::new(0);
    let (gone, mut is_gone) = tokio::sync::mpsc::unbounded_channel();
    let breaking = by_hand(ERAS[0], move |asked| {
        let meta = json!({"io.modelcontextprotocol/subscriptionId": asked["id"]});
        let tell = |method: &str, mut params: Value| {
            params["_meta"] = meta.clone();
            json!({"jsonrpc": "2.0", "method": format!("notifications/{method}"), "params": params})
        };
        let agree =
            |ids| tell("subscriptions/acknowledged", json!({"notifications": {"taskIds": ids}}));
        match listens.fetch_add(1, SeqCst) {
            0 => events([agree(json!(["1"]))]),
            1 => status(503),
            2 => events([agree(json!(["1"])), tell("tasks", task())]),
            _ => {
                gone.send(()).unwrap();
                events([agree(json!([]))])
            }
        }
    });
    let servers = [Upstream::new("a", breaking.await), remote("b", Default::default()).await];
    let front = setup(|_| {}).join(servers).await;
    let client = front.connect(plain(ERAS[0])).await;
    let other = tasked(&client, "tools/call", json!({"name": "b__endless"})).await.unwrap();
    let filter = json!({"taskIds": ["a__1", other["taskId"]]});
    let mut hearing = listen(&client, filter.clone());
    let mut next = async || timeout(PATIENCE, hearing.recv()).await.unwrap().expect("it has ended");
    assert_eq!(next().await["notifications"], filter);
    while next().await["taskId"] != "a__1" {}
    timeout(PATIENCE, is_gone.recv()).await.unwrap();
    tasked(&client, "tasks/cancel", json!({"taskId": other["taskId"]})).await.unwrap();
    while next().await["status"] != "cancelled" {}
}
