//! All else that crosses between an old server and clients of each revision.

use std::{assert_matches, sync::Arc};

use parking_lot::Mutex;
use rondo_mcp::{
    Params, Revision, RpcError, Value,
    client::{Endpoint, Error},
    json,
    model::{Change, LogLevel, SubscriptionFilter},
};
use tokio::sync::mpsc;

use crate::support::*;

fn recorder() -> (impl Fn(&Params) + Send + Sync, Arc<Mutex<Vec<Value>>>) {
    let all = Arc::new(Mutex::new(Vec::new()));
    let kept = all.clone();
    (move |heard: &Params| kept.lock().push(heard.decode().unwrap()), all)
}

#[tokio::test]
async fn the_bridge_is_introduced_as_the_server() {
    let front = front().await;
    for revision in Revision::ALL {
        let server = front.connect(plain(revision)).await.server();
        assert_eq!((server.name(), server.instructions.as_deref()), ("old", Some("Be kind.")));
        assert!(server.capabilities.has(&["odd"]) && !server.capabilities.has(&["prompts"]));
        let whole: Value = server.raw.decode().unwrap();
        assert_eq!([&whole["odd"], &whole["_meta"]["odd"]], [1, 2]);
        assert_eq!(whole.get("serverInfo").is_none(), revision.is_modern());
    }
}

#[tokio::test]
async fn unknown_members_methods_and_big_numbers_cross_unchanged() {
    const BIG: &str = "[123456789012345678901234567890,0.10000000000000000000001]";
    let front = front().await;
    for revision in Revision::ALL {
        let client = front.connect(plain(revision)).await;
        let members = format!(r#""content":[{{"type":"hologram","n":{BIG}}}],"odd\"key":{BIG}"#);
        let result = format!(r#""result":{{{members},"_meta":{{"com.example/k":[1]}}}}"#);
        let result = verbatim(&client, &result).await.unwrap();
        assert!(result.json().contains(&members), "{revision}: {}", result.json());
        assert_eq!(result.decode::<Value>().unwrap()["_meta"]["com.example/k"], json!([1]));

        let params = format!(r#"{{"_meta":{{"traceparent":"{revision}"}},"n":{BIG}}}"#);
        let params = serde_json::value::RawValue::from_string(params).unwrap();
        let echoed = client.request("example/echo", params).typed::<Value>().await.unwrap();
        assert_eq!(echoed["params"]["_meta"], json!({"traceparent": revision}));
        assert!(seen(&client, "example/echo").await.last().unwrap().contains(BIG));

        client.notify("notifications/odd", json!({"from": revision})).await.unwrap();
        assert!(
            seen(&client, "notifications/odd").await.last().unwrap().contains(revision.as_str())
        );

        let error = verbatim(&client, r#""error":{"code":5,"message":"no","data":[1]}"#).await;
        assert_eq!(error, Err(RpcError::new(5, "no").with_data(json!([1])).into()));
    }
}

#[tokio::test]
async fn long_results_cross_unchanged_with_few_members_or_many() {
    let front = front().await;
    for (era, count) in ERAS.into_iter().flat_map(|era| [1, 63, 64, 65].map(|count| (era, count))) {
        let member = |n| format!(r#""k{n}":["{}",1e400]"#, "é".repeat(10_000 / count));
        let members = Vec::from_iter((0..count).map(member)).join(",");
        let client = front.connect(plain(era)).await;
        let result = verbatim(&client, &format!(r#""result":{{ {members} }}"#)).await.unwrap();
        assert!(result.json().starts_with(&format!("{{{members}")), "{era} {count}");
    }
}

#[tokio::test]
async fn what_an_early_revision_lacks_is_rewritten() {
    let front = front().await;
    let client = front.connect(plain(Revision::V2025_03_26)).await;
    let link = r#"{"type":"resource_link","uri":"a://b","name":"b"}"#;
    let result = format!(r#""result":{{"content":[{link}],"structuredContent":{{"a":1}}}}"#);
    let result: Value = verbatim(&client, &result).await.unwrap().decode().unwrap();
    assert_eq!(result, json!({"content": [{"type": "text", "text": "b: a://b"}]}));
}

#[tokio::test]
async fn a_result_that_is_no_object_becomes_an_error() {
    let front = front().await;
    let failure = verbatim(&front.connect(plain(ERAS[0])).await, r#""result":7"#).await;
    assert!(failure.unwrap_err().to_string().contains("The server `old` failed"));
}

#[tokio::test]
async fn progress_and_logs_reach_the_call_from_the_level_that_it_wants() {
    let front = front().await;
    for era in ERAS {
        let client = front.connect(plain(era).log_level(LogLevel::Warning)).await;
        let (record, heard) = recorder();
        let report = json!({"progress": 1, "total": 2, "odd": true});
        client.call("progress", report).on_progress(drop).on_notification(record).await.unwrap();
        assert_eq!(heard.lock()[0]["odd"], true);

        let (record, heard) = recorder();
        let logs = ["info", "error"].map(|level| json!({"level": level, "data": "!", "odd": 1}));
        let notifications = logs.each_ref().map(|log| json!(["notifications/message", log]));
        let request = client.call("notify", json!({"notifications": notifications}));
        request.on_notification(record).await.unwrap();
        assert_eq!(*heard.lock(), logs[1..]);
    }
}

#[tokio::test]
async fn an_old_client_hears_what_belongs_to_no_call() {
    let front = front().await;
    let (heard, mut hearing) = mpsc::unbounded_channel();
    let listening = plain(ERAS[1]).on_notification(move |it| _ = heard.send(it.raw().to_owned()));
    let client = front.connect(listening).await;
    let notifications = json!([
        ["notifications/message", {"level": "debug", "data": "too fine"}],
        ["notifications/message", {"level": "error", "data": "loud"}],
        ["notifications/odd", {"a": "odd"}],
    ]);
    call(&client, "notify_later", json!({"notifications": notifications})).await;
    assert!(hearing.recv().await.unwrap().contains("loud"));
    assert!(hearing.recv().await.unwrap().contains("odd"));
}

#[tokio::test]
async fn a_new_client_hears_only_the_changes_that_it_asked_for_outside_a_call() {
    let front = front().await;
    let client = front.connect(plain(ERAS[0]).log_level(LogLevel::Debug)).await;
    let (heard, mut hearing) = mpsc::unbounded_channel();
    let listen = client
        .request("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}))
        .on_notification(move |it| _ = heard.send(it.method().to_owned()));
    tokio::spawn(async move { listen.send().await });
    hearing.recv().await.unwrap();
    let notifications = json!([
        ["notifications/message", {"level": "error", "data": "loud"}],
        ["notifications/odd", {}],
        [Change::Tools.method(), {}],
    ]);
    call(&client, "notify_later", json!({"notifications": notifications})).await;
    assert_eq!(hearing.recv().await.unwrap(), Change::Tools.method());
}

#[tokio::test]
async fn changes_reach_subscribers_and_the_last_to_leave_unsubscribes() {
    let front = front().await;
    let mut filter = SubscriptionFilter::default();
    (filter.tools_list_changed, filter.resource_subscriptions) = (true, vec!["old://pid".into()]);
    let [new, old] = ERAS.map(|era| front.connect(plain(era)));
    let (new, old) = (new.await, old.await);
    let mut both =
        [new.subscribe(filter.clone()).await.unwrap(), old.subscribe(filter).await.unwrap()];
    for change in [Change::Tools, Change::Resource("old://pid".into())] {
        let notifications = json!([[change.method(), {"uri": "old://pid"}]]);
        call(&new, "notify", json!({"notifications": notifications})).await;
        for subscription in &mut both {
            assert_eq!(subscription.next().await.unwrap().unwrap(), change);
        }
    }
    assert_eq!(seen(&new, "resources/subscribe").await.len(), 1);
    drop(both);
    eventually(async || seen(&new, "resources/unsubscribe").await.len() == 1).await;
}

#[tokio::test]
async fn a_cancellation_names_the_call_upstream() {
    let front = front().await;
    for (era, count) in ERAS.into_iter().zip(1..) {
        let client = front.connect(plain(era)).await;
        tokio::select! {
            _ = client.call("wait", ()).into_future() => panic!("it waits"),
            () = eventually(async || seen(&client, "\"wait\"").await.len() == count) => {}
        }
        eventually(async || seen(&client, "notifications/cancelled").await.len() == count).await;
        let last = async |text| seen(&client, text).await[count - 1].parse::<Value>().unwrap();
        assert_eq!(
            last("notifications/cancelled").await["params"]["requestId"],
            last("\"wait\"").await["id"]
        );
    }
}

#[tokio::test]
async fn a_header_that_disagrees_with_the_arguments_is_refused() {
    let front = front().await;
    let lying = Endpoint::new(&front.url).header("mcp-param-about", "Eve");
    let client = answering(ERAS[0]).connect(lying).await.unwrap();
    let refused = client.call("ask", ()).await.unwrap_err();
    assert_matches!(refused, Error::Rpc(error) if error.code == RpcError::HEADER_MISMATCH);
    assert!(seen(&client, "\"name\":\"ask\"").await.is_empty());
}

#[tokio::test]
async fn a_request_with_no_id_does_not_get_round_the_checks_on_tools_and_tasks() {
    let front = setup(|_| {}).single(old_server("old").deny(["crash"])).await;
    let client = front.connect(plain(ERAS[1])).await;
    for method in ["tasks/cancel", "tools/call"] {
        client.notify(method, json!({"name": "crash", "taskId": "1"})).await.unwrap();
        assert_eq!(seen(&client, "crash").await, [""; 0]);
    }
}

#[tokio::test]
async fn a_key_that_differs_from_a_checked_one_only_by_case_is_refused() {
    let front = setup(|_| {}).single(old_server("old").deny(["crash"])).await;
    let twins = [
        ("tools/call", json!({"name": "pid", "Name": "twin"})),
        ("tools/call", json!({"name": "pid", "requeststate": "twin"})),
        ("tools/call", json!({"name": "pid", "ARGUMENTS": {"twin": 1}})),
        ("prompts/get", json!({"name": "any", "NAME": "twin"})),
        ("resources/read", json!({"uri": "old://pid", "URI": "twin"})),
        ("completion/complete", json!({"ref": {"uri": "old://pid", "Uri": "twin"}})),
        ("completion/complete", json!({"ref": {"uri": "old://pid"}, "Ref": {"uri": "twin"}})),
        ("tasks/get", json!({"taskId": "mine", "taskid": "twin"})),
        ("tasks/cancel", json!({"taskId": "mine", "ta\u{17f}\u{212a}Id": "twin"})),
        ("example/echo", json!({"_Meta": {"twin": 1}})),
        ("subscriptions/listen", json!({"notifications": {"taskids": ["twin"]}})),
        ("subscriptions/listen", json!({"notifications": {}, "Notifications": {"twin": 1}})),
    ];
    for era in ERAS {
        let client = front.connect(plain(era)).await;
        let is_new = |method: &str| method.starts_with("tasks/") || method.ends_with("/listen");
        for (method, params) in twins.iter().filter(|(it, _)| era.is_modern() || !is_new(it)) {
            let refused = client.request(method, params).send().await.unwrap_err();
            let is_invalid =
                matches!(&refused, Error::Rpc(it) if it.code == RpcError::INVALID_PARAMS);
            assert!(
                is_invalid && refused.to_string().contains("only by case"),
                "{params}: {refused}"
            );
        }
        assert_eq!(seen(&client, "twin").await, [""; 0]);
        let unchecked = json!({"Name": 1, "URI": 2});
        let echoed = client.request("example/echo", unchecked).typed::<Value>().await.unwrap();
        assert_eq!([&echoed["params"]["Name"], &echoed["params"]["URI"]], [1, 2]);
    }
}
