//! Our client, following tasks.

use std::{assert_matches, time::Duration};

use rondo_mcp::{
    RpcError, Server,
    client::{Answer, Builder, Client, Detached, Error, QuestionKind, in_process},
    json,
    model::TaskStatus,
};

use crate::{
    tasks::World,
    wire::{Http, soon},
};

fn answering() -> Builder {
    Client::builder().on_question([QuestionKind::Form], |asked| async move {
        Ok(Answer::accept(json!({ "word": asked.key })))
    })
}

#[tokio::test]
async fn a_call_follows_its_task_to_the_end() {
    let world = World::new();
    let client = answering().connect(in_process(world.server())).await.unwrap();
    assert_eq!(soon(client.call("interview", ())).await.unwrap().text(), "a b");
    assert!(soon(client.call("ending", json!({ "how": "error" }))).await.unwrap().is_error);
    let failed = soon(client.call("ending", json!({ "how": "panic" }))).await.unwrap_err();
    assert_eq!(failed, Error::Rpc(RpcError::internal("Internal error")));

    // The second stage waits until the first one's progress has been seen.
    world.let_through(1);
    let call = client.call("staged", ()).on_progress(move |report| {
        world.let_through((report.message.unwrap() == "1 of 2").into());
    });
    assert_eq!(soon(call).await.unwrap().text(), "done");
}

#[tokio::test]
async fn a_detached_call_gives_a_handle_that_outlives_its_client() {
    let world = World::new();
    let http = Http::start(world.server()).await;
    let url = format!("http://{}/mcp", http.address);
    let client = answering().connect(&*url).await.unwrap();
    let Ok(Detached::Task(task)) = client.call("endless", ()).detach().await else { panic!() };
    client.close().await;

    let task = Client::connect(&*url).await.unwrap().task(task.id());
    assert_eq!(task.get().await.unwrap().status, TaskStatus::Working);
    task.cancel().await.unwrap();
    assert_eq!(task.wait().await.unwrap_err(), Error::TaskCancelled);

    // The server refuses a poll, an answer or a cancellation whose `Mcp-Name` is not the task's id.
    let client = answering().connect(&*url).await.unwrap();
    assert_eq!(soon(client.call("interview", ())).await.unwrap().text(), "a b");

    let client = answering().tasks(false).connect(&*url).await.unwrap();
    let done = client.call("confirmed", ()).detach().await;
    assert_matches!(done, Ok(Detached::Done(result)) if result.text() == "first");
}

#[tokio::test]
async fn giving_a_call_up_cancels_its_task_even_as_the_client_closes() {
    let world = World::new();
    let polled = std::sync::Arc::new(tokio::sync::Notify::new());
    let poll = polled.clone();
    let server = world.server().middleware(move |cx, next| {
        if cx.params().method() == "tasks/get" {
            poll.notify_one();
        }
        next.run()
    });
    let http = Http::start(server).await;
    let client = Client::connect(&*format!("http://{}/mcp", http.address)).await.unwrap();
    tokio::select! {
        result = client.call("endless", ()).into_future() => panic!("{result:?}"),
        () = polled.notified() => {}
    }
    client.close().await;
    world.sees("dropped").await;
}

#[tokio::test(start_paused = true)]
async fn only_a_timeout_that_was_set_limits_a_task() {
    let world = World::new();
    let client = Client::connect(in_process(world.server())).await.unwrap();
    let limit = Duration::from_secs(5);
    assert_eq!(client.call("endless", ()).timeout(limit).await.unwrap_err(), Error::Timeout(limit));
    world.sees("dropped").await;
    let call = client.call("endless", ()).into_future();
    assert!(tokio::time::timeout(Duration::from_secs(11 * 60), call).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn failing_polls_are_outlasted_for_a_while() {
    let fail_for = |seconds| -> Server {
        let until = tokio::time::Instant::now() + Duration::from_secs(seconds);
        World::new().server().middleware(move |cx, next| async move {
            match cx.params().method() == "tasks/get" && tokio::time::Instant::now() < until {
                true => Err(RpcError::internal("away").into()),
                false => next.run().await,
            }
        })
    };
    let client = Client::connect(in_process(fail_for(59))).await.unwrap();
    assert_eq!(client.call("whoami", ()).await.unwrap().text(), "None None None");
    let client = Client::connect(in_process(fail_for(62))).await.unwrap();
    let error = client.call("whoami", ()).await.unwrap_err().to_string();
    assert!(error.starts_with("the task ") && error.contains("out of reach: away"), "{error}");
}
