//! The rounds and tasks of a remote server of 2026-07-28.

use std::{
    assert_matches,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use rondo_bridge::Upstream;
use rondo_mcp::{
    Context, NoArgs, Result, Revision, RpcError, Server, Tool, Value,
    client::{Client, Error},
    json,
    model::{ClientCapabilities, TASKS},
};

use crate::support::*;

async fn ask(cx: &Context, key: &str) -> Result<String> {
    let form = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    let answer: Value = cx.ask(key, format!("{key}?")).schema(form).await?;
    Ok(answer["name"].as_str().unwrap_or_default().into())
}

/// Says when the work of a task is dropped.
struct Stopped(Arc<AtomicBool>);

impl Drop for Stopped {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

pub(crate) async fn remote(name: &str, [began, stopped]: [Arc<AtomicBool>; 2]) -> Upstream {
    let rounds = async |cx: Context, _: NoArgs| -> Result<String> {
        Ok(ask(&cx, "one").await? + &ask(&cx, "two").await?)
    };
    let job = async |cx: Context, _: NoArgs| -> Result<String> {
        let before = ask(&cx, "before").await?;
        cx.detach().await?;
        Ok(before + &ask(&cx, "during").await?)
    };
    let endless = move |cx: Context, _: NoArgs| {
        let (began, stopped) = (began.clone(), stopped.clone());
        async move {
            cx.detach().await?;
            let _stopped = Stopped(stopped);
            began.store(true, SeqCst);
            cx.progress(1.0, None, "began");
            std::future::pending::<Result<String>>().await
        }
    };
    let header = async |cx: Context, _: NoArgs| format!("{:?}", cx.header("authorization"));
    let server = Server::new("new", "1")
        .revisions(&[Revision::LATEST])
        .tool(Tool::new("rounds", rounds))
        .tool(Tool::new("job", job).requires_tasks())
        .tool(Tool::new("endless", endless))
        .tool(Tool::new("header", header));
    Upstream::new(name, serve(server).await)
}

#[tokio::test]
async fn rounds_and_tasks_are_followed_to_the_end_for_each_era() {
    let front = setup(|_| {}).single(remote("new", Default::default()).await).await;
    for revision in [ERAS[0], ERAS[1], Revision::V2025_06_18] {
        let client = front.connect(answering(revision)).await;
        let forms = ClientCapabilities::default().with(&["elicitation"]);
        let text =
            async |tool| client.call(tool, ()).capabilities(forms.clone()).await.unwrap().text();
        assert_eq!(text("rounds").await, "one?two?");
        assert_eq!(text("job").await, "before?during?");
    }
}

/// For a new client that is a closed stream, which the revision defines as cancellation.
#[tokio::test]
async fn giving_up_on_a_followed_task_cancels_it() {
    for era in ERAS {
        let flags: [Arc<AtomicBool>; 2] = Default::default();
        let front = setup(|_| {}).single(remote("new", flags.clone()).await).await;
        let client = front.connect(plain(era).tasks(false)).await;
        let followed = Arc::new(tokio::sync::Notify::new());
        let report = followed.clone();
        let call = client.call("endless", ()).on_progress(move |_| report.notify_one());
        tokio::select! {
            result = call.into_future() => panic!("{result:?}"),
            () = followed.notified() => assert!(flags[0].load(SeqCst)),
        }
        eventually(async || flags[1].load(SeqCst)).await;
    }
}

#[tokio::test]
async fn an_old_client_that_fails_to_answer_gets_a_tool_error_and_its_task_is_cancelled() {
    let (heard, mut hearing) = tokio::sync::mpsc::unbounded_channel();
    let asking = scripted(move |cx, _| {
        heard.send(cx.params().method().to_owned()).ok();
        let kind = if cx.params().method() == "tools/call" { "task" } else { "complete" };
        let asked = json!({"where": {"method": "roots/list"}});
        reply(
            json!({"resultType": kind, "taskId": "1", "status": "input_required", "inputRequests": asked}),
        )
    });
    let front = setup(|_| {}).single(Upstream::new("new", serve(asking).await)).await;
    let roots = ClientCapabilities::default().with(&["roots"]);
    let refusing = plain(ERAS[1]).on_request(async |_| Err(RpcError::new(-1, "No")));
    for (builder, cause) in [
        (refusing.capabilities(roots), "The question `where` failed: No"),
        (plain(ERAS[1]), "needs the client capability"),
    ] {
        let result = front.connect(builder).await.call("any", ()).await.unwrap();
        assert!(result.is_error && result.text().contains(cause), "{result:?}");
        while hearing.recv().await.unwrap() != "tasks/cancel" {}
    }
}

#[tokio::test]
async fn a_task_crosses_to_its_own_user_only() {
    let upstreams = [remote("a", Default::default()).await, remote("b", Default::default()).await];
    let front = setup(|_| {}).with_users().join(upstreams).await;
    let (ada, eve) = (front.user("ada").await, front.user("eve").await);
    assert!(ada.server().capabilities.extension(TASKS).is_some());
    let task = tasked(&ada, "tools/call", json!({"name": "b__endless"})).await.unwrap();
    assert!(task["resultType"] == "task" && task["ttlMs"].is_u64(), "{task}");
    let named = json!({"taskId": task["taskId"]});
    for method in ["tasks/get", "tasks/cancel"] {
        let refused = tasked(&eve, method, named.clone()).await.unwrap_err();
        assert_matches!(refused, Error::Rpc(error) if error.code == RpcError::INVALID_PARAMS);
    }
    let polled = tasked(&ada, "tasks/get", named.clone()).await.unwrap();
    assert_eq!((&polled["taskId"], &polled["ttlMs"]), (&task["taskId"], &task["ttlMs"]));
    assert_eq!(polled["status"], "working");
    tasked(&ada, "tasks/cancel", named.clone()).await.unwrap();
    let status = async || tasked(&ada, "tasks/get", named.clone()).await.unwrap()["status"].clone();
    eventually(async || status().await == "cancelled").await;
}

pub(crate) fn listen(
    client: &Client,
    filter: Value,
) -> tokio::sync::mpsc::UnboundedReceiver<Value> {
    let (heard, hearing) = tokio::sync::mpsc::unbounded_channel();
    let request = client.request("subscriptions/listen", json!({ "notifications": filter }));
    let request = request.on_notification(move |it| _ = heard.send(it.decode().unwrap()));
    tokio::spawn(async move { request.capabilities(with_tasks()).send().await });
    hearing
}

#[tokio::test]
async fn the_changes_of_tasks_reach_their_own_user_only_from_one_server_or_several() {
    let [a, b] = [remote("a", Default::default()).await, remote("b", Default::default()).await];
    let single = setup(|_| {}).with_users().single(a.clone()).await;
    let joined = setup(|_| {}).with_users().join([a, b, old_server("old")]).await;
    for (front, tools) in [(single, ["endless"; 2]), (joined, ["a__endless", "b__endless"])] {
        let (ada, eve) = (front.user("ada").await, front.user("eve").await);
        let mut ids = Vec::new();
        for name in tools {
            let mut task = tasked(&ada, "tools/call", json!({ "name": name })).await.unwrap();
            ids.push(task["taskId"].take());
        }
        let filter = json!({ "taskIds": ids });
        let agreed = listen(&eve, filter.clone()).recv().await.unwrap();
        assert_eq!(agreed["notifications"], json!({"taskIds": []}));
        let undeclared = ada.request("subscriptions/listen", json!({ "notifications": filter }));
        let refused = undeclared.capabilities(Default::default()).send().await.unwrap_err();
        assert_matches!(refused, Error::Rpc(error) if error.code == RpcError::MISSING_CAPABILITY);

        let mut hearing = listen(&ada, filter.clone());
        let agreed = hearing.recv().await.unwrap();
        assert_eq!(agreed["notifications"], filter);
        for id in ids {
            tasked(&ada, "tasks/cancel", json!({ "taskId": id })).await.unwrap();
            let mut heard = Value::Null;
            while heard["status"] != "cancelled" {
                heard = hearing.recv().await.unwrap();
            }
            assert_eq!((&heard["taskId"], &heard["_meta"]), (&id, &agreed["_meta"]));
        }
    }
}

#[tokio::test]
async fn one_stream_has_both_the_tasks_of_one_server_and_the_changes_of_another() {
    let front =
        setup(|_| {}).join([remote("new", Default::default()).await, old_server("old")]).await;
    let client = front.connect(plain(ERAS[0])).await;
    let task = tasked(&client, "tools/call", json!({"name": "new__endless"})).await.unwrap();
    let filter = json!({"resourceSubscriptions": ["old://pid"], "taskIds": [task["taskId"]]});
    let mut hearing = listen(&client, filter.clone());
    assert_eq!(hearing.recv().await.unwrap()["notifications"], filter);
    assert_eq!(hearing.recv().await.unwrap()["taskId"], task["taskId"]);
    let update = json!([["notifications/resources/updated", {"uri": "old://pid"}]]);
    call(&client, "old__notify", json!({ "notifications": update })).await;
    while hearing.recv().await.unwrap()["uri"] != "old://pid" {}
}

#[tokio::test]
async fn neither_a_token_nor_the_state_of_a_call_gets_to_anyone_else() {
    let front = setup(|_| {}).with_users().single(remote("new", Default::default()).await).await;
    let (ada, eve) = (front.user("ada").await, front.user("eve").await);
    assert_eq!(ada.call("header", ()).await.unwrap().text(), "None");
    let round = Round::of(ada.call("rounds", ())).await;
    let stolen = Round { request: eve.call("rounds", ()), asked: round.asked };
    assert!(stolen.answered("Eve").await.unwrap_err().to_string().contains("another user"));
}

#[tokio::test]
async fn no_user_lists_the_tasks_of_a_shared_server() {
    let listing = scripted(|cx, _| {
        let kind = if cx.params().method() == "tools/call" { "task" } else { "complete" };
        reply(json!({"resultType": kind, "taskId": "1", "status": "working", "tasks": ["2"]}))
    });
    let front = setup(|_| {}).with_users().single(Upstream::new("new", serve(listing).await)).await;
    let ada = front.user("ada").await;
    tasked(&ada, "tools/call", json!({"name": "any"})).await.unwrap();
    tasked(&ada, "tasks/get", json!({"taskId": "1"})).await.unwrap();
    for params in [json!({}), json!({"taskId": "1"})] {
        tasked(&ada, "tasks/list", params).await.unwrap_err();
    }
}

#[tokio::test]
async fn a_round_that_is_not_understood_fails_and_is_not_called_again() {
    for era in ERAS {
        let (heard, hearing) = std::sync::mpsc::channel();
        let faulty = scripted(move |_, mut round| {
            heard.send(()).unwrap();
            round["resultType"] = "input_required".into();
            reply(round)
        });
        let front = setup(|_| {}).single(Upstream::new("new", serve(faulty).await)).await;
        let client = front.connect(answering(era)).await;
        for (round, cause) in [
            (json!({"inputRequests": [], "requestState": "1"}), "unreadable"),
            (json!({"inputRequests": null}), "neither questions nor state"),
        ] {
            client.call("any", round).await.unwrap_err();
            assert!(front.reports.lock().last().unwrap().contains(cause));
            assert_eq!(hearing.try_iter().count(), 1);
        }
    }
}

#[tokio::test]
async fn a_task_that_ends_while_an_old_client_is_asked_gives_its_result() {
    let is_asked = Arc::new(AtomicBool::new(false));
    let has_ended = is_asked.clone();
    let impatient = scripted(move |cx, _| {
        let kind = if cx.params().method() == "tools/call" { "task" } else { "complete" };
        let status = if has_ended.load(SeqCst) { "completed" } else { "input_required" };
        reply(json!({
            "resultType": kind, "taskId": "1", "status": status, "pollIntervalMs": 1,
            "inputRequests": {"where": {"method": "roots/list"}},
            "result": {"content": [{"type": "text", "text": "done"}]},
        }))
    });
    let front = setup(|_| {}).single(Upstream::new("new", serve(impatient).await)).await;
    let silent = plain(ERAS[1]).on_request(move |_| {
        is_asked.store(true, SeqCst);
        std::future::pending()
    });
    let client = front.connect(silent.capabilities(ClientCapabilities::default().with(&["roots"])));
    assert_eq!(client.await.call("any", ()).await.unwrap().text(), "done");
}
