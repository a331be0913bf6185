//! The rounds and tasks of a remote server of 2026-07-28.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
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

async fn remote(name: &str, [began, stopped]: [Arc<AtomicBool>; 2]) -> Upstream {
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

#[tokio::test]
async fn giving_up_on_a_followed_task_cancels_it() {
    let flags: [Arc<AtomicBool>; 2] = Default::default();
    let front = setup(|_| {}).single(remote("new", flags.clone()).await).await;
    let client = front.connect(plain(ERAS[1])).await;
    let has_handle = async {
        eventually(async || flags[0].load(SeqCst)).await;
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    };
    tokio::select! {
        result = client.call("endless", ()).into_future() => panic!("{result:?}"),
        () = has_handle => {}
    }
    eventually(async || flags[1].load(SeqCst)).await;
}

fn with_tasks() -> ClientCapabilities {
    ClientCapabilities::default().with(&["extensions", TASKS])
}

async fn raw(client: &Client, method: &str, params: Value) -> Result<Value, Error> {
    client.request(method, params).capabilities(with_tasks()).send().await?.decode()
}

#[tokio::test]
async fn a_task_crosses_to_its_own_user_only() {
    let upstreams = [remote("a", Default::default()).await, remote("b", Default::default()).await];
    let front = setup(|_| {}).with_users().join(upstreams).await;
    let (ada, eve) = (front.user("ada").await, front.user("eve").await);
    assert!(ada.server().capabilities.extension(TASKS).is_some());
    let task = raw(&ada, "tools/call", json!({"name": "b__endless"})).await.unwrap();
    assert!(task["resultType"] == "task" && task["ttlMs"].is_u64(), "{task}");
    let named = json!({"taskId": task["taskId"]});
    for method in ["tasks/get", "tasks/cancel"] {
        let refused = raw(&eve, method, named.clone()).await.unwrap_err();
        assert!(matches!(refused, Error::Rpc(error) if error.code == RpcError::INVALID_PARAMS));
    }
    let polled = raw(&ada, "tasks/get", named.clone()).await.unwrap();
    assert_eq!((&polled["taskId"], &polled["ttlMs"]), (&task["taskId"], &task["ttlMs"]));
    assert_eq!(polled["status"], "working");
    raw(&ada, "tasks/cancel", named.clone()).await.unwrap();
    let status = async || raw(&ada, "tasks/get", named.clone()).await.unwrap()["status"].clone();
    eventually(async || status().await == "cancelled").await;
}

#[tokio::test]
async fn the_changes_of_a_task_reach_its_own_user_only() {
    let front = setup(|_| {}).with_users().single(remote("new", Default::default()).await).await;
    let (ada, eve) = (front.user("ada").await, front.user("eve").await);
    let task = raw(&ada, "tools/call", json!({"name": "endless"})).await.unwrap();
    let listen = |client: &Client| {
        let (heard, hearing) = tokio::sync::mpsc::unbounded_channel::<Value>();
        let filter = json!({"notifications": {"taskIds": [task["taskId"]]}});
        let request = client.request("subscriptions/listen", filter).capabilities(with_tasks());
        let request = request.on_notification(move |it| _ = heard.send(it.decode().unwrap()));
        tokio::spawn(async move { request.send().await });
        hearing
    };
    assert_eq!(listen(&eve).recv().await.unwrap()["notifications"]["taskIds"], json!([]));
    let mut hearing = listen(&ada);
    assert_eq!(hearing.recv().await.unwrap()["notifications"]["taskIds"][0], task["taskId"]);
    raw(&ada, "tasks/cancel", json!({"taskId": task["taskId"]})).await.unwrap();
    while hearing.recv().await.unwrap()["status"] != "cancelled" {}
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
