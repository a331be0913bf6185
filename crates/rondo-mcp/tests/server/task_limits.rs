//! Each limit on tasks, at and past it.

use rondo_mcp::{Context, Result, RpcError, Value, json, tool};

use crate::{
    tasks::{World, about, call, request, update, word},
    unsteady::Unsteady,
    wire::{Pipe, code, pass, text},
};

fn with(tool: &str, arguments: Value) -> Value {
    request("tools/call", json!({ "name": tool, "arguments": arguments }))
}

#[track_caller]
fn assert_failed(task: &Value, cause: &str) {
    let message = task["error"]["message"].as_str().unwrap_or_default();
    assert!(task["status"] == "failed" && message.contains(cause), "{task}");
}

#[tokio::test(start_paused = true)]
async fn the_tasks_that_run_at_once() {
    let world = World::new();
    let mut pipe = Pipe::open(world.server());
    let first = pipe.task(call("endless")).await;
    for _ in 1..1024 {
        pipe.task(call("endless")).await;
    }
    let waiting = pipe.task(call("whoami")).await;
    pass(20).await;
    assert_eq!(pipe.settled(&waiting).await["status"], "working");
    assert_eq!(world.log(), ["running"; 1024]);
    pipe.exchange(about("cancel", &first)).await;
    assert_eq!(pipe.settled(&waiting).await["status"], "completed");
}

#[tokio::test]
async fn the_unfinished_tasks_of_calls_that_arrive_at_once_on_two_transports() {
    for most in [1, 7, 40] {
        let server = World::new().server().store(Unsteady::default());
        let server = server.limits(|limits| limits.open_tasks = most);
        let mut pipes = [Pipe::open(server.clone()), Pipe::open(server)];
        for id in 0..40 {
            let mut call = call("endless");
            call["id"] = id.into();
            pipes[id % 2].send(call).await;
        }
        let mut made = 0;
        for id in 0..40 {
            let response = pipes[id % 2].next().await;
            match response["result"]["resultType"] == "task" {
                true => made += 1,
                false => assert!(text(&response).contains("unfinished tasks is reached")),
            }
        }
        assert_eq!(made, most);
    }
}

#[tokio::test(start_paused = true)]
async fn the_time_that_a_result_is_kept() {
    let mut pipe = Pipe::open(World::new().server().limits(|limits| limits.lease *= 1000));
    let id = pipe.task(call("whoami")).await;
    pass(24 * 3600 - 60).await;
    assert_eq!(pipe.settled(&id).await["status"], "completed");
    pass(60).await;
    assert_eq!(code(&pipe.exchange(about("get", &id)).await), -32602);
}

#[tokio::test(start_paused = true)]
async fn the_time_that_a_task_stays_with_a_silent_process() {
    let (silent, other, store) = (World::new(), World::new(), Unsteady::default());
    let mut first = Pipe::open(silent.server().store(store.clone()));
    let (_, fragile) = (first.task(call("staged")).await, first.task(call("fragile")).await);
    store.set_down(true);
    let mut second = Pipe::open(other.server().store(store.another()));
    pass(13).await;
    assert_eq!(second.settled(&fragile).await["status"], "working");
    assert_eq!(other.log(), [""; 0]);
    pass(2).await;
    assert_failed(&second.settled(&fragile).await, "not `resumable`");
    assert_eq!(other.log(), ["begin 1"]);
}

#[tokio::test(start_paused = true)]
async fn the_interruptions_with_no_step_between() {
    for interruptions in [9, 10] {
        let (world, mut store) = (World::new(), Unsteady::default());
        let mut pipes = vec![Pipe::open(world.server().store(store.clone()))];
        let id = pipes[0].task(call("staged")).await;
        for _ in 0..interruptions {
            store.set_down(true);
            store = store.another();
            pipes.push(Pipe::open(world.server().store(store.clone())));
            pass(20).await;
        }
        assert_eq!(world.log(), ["begin 1"; 10]);
        world.let_through(100);
        let task = pipes[interruptions].settled(&id).await;
        match interruptions {
            9 => assert_eq!(text(&task), "done"),
            _ => assert_failed(&task, "interrupted 10 times"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_size_of_a_journal() {
    #[tool(resumable)]
    async fn keep(cx: &Context, bytes: usize) -> Result<usize> {
        cx.detach().await?;
        Ok(cx.step("keep", |_| async { Ok("x".repeat(bytes)) }).await?.len())
    }
    let mut pipe = Pipe::open(World::new().server().tool(keep::tool()));
    let fits = pipe.task(with("keep", json!({ "bytes": 255 << 10 }))).await;
    assert_eq!(text(&pipe.settled(&fits).await), (255 << 10).to_string());
    let over = pipe.task(with("keep", json!({ "bytes": 256 << 10 }))).await;
    assert_failed(&pipe.settled(&over).await, "The step `keep` takes the most");
}

#[tokio::test(start_paused = true)]
async fn the_size_of_the_answers_to_a_round() {
    let mut pipe = Pipe::open(World::new().server());
    let id = pipe.task(call("interview")).await;
    pipe.settled(&id).await;
    let room = (256 << 10) - "a".len() - word("").to_string().len();
    for (bytes, error, open) in [(room + 1, json!(-32602), 2), (room, Value::Null, 1)] {
        let response = pipe.exchange(update(&id, json!({ "a": word("x".repeat(bytes)) }))).await;
        assert_eq!(response["error"]["code"], error);
        assert_eq!(pipe.settled(&id).await["inputRequests"].as_object().unwrap().len(), open);
    }
}

#[tokio::test(start_paused = true)]
async fn the_size_of_a_result() {
    #[tool]
    async fn fill(cx: &Context, bytes: usize) -> Result<String> {
        cx.detach().await.map(|()| "x".repeat(bytes))
    }
    let mut pipe = Pipe::open(World::new().server().tool(fill::tool()));
    let mut outcome = async |bytes: usize| {
        let id = pipe.task(with("fill", json!({ "bytes": bytes }))).await;
        pipe.settled(&id).await
    };
    let room = (32 << 20) - outcome(0).await["result"].to_string().len();
    assert_eq!(text(&outcome(room).await).len(), room);
    assert_failed(&outcome(room + 1).await, "over the limit of 33554432 bytes");
}

#[tokio::test(start_paused = true)]
async fn the_length_of_a_status_message() {
    #[tool]
    async fn say(cx: &Context, message: String, fails: bool) -> Result<()> {
        cx.detach().await?;
        if fails {
            return Err(RpcError::new(1, message).into());
        }
        cx.progress(1.0, None, &message);
        std::future::pending().await
    }
    let mut pipe = Pipe::open(World::new().server().tool(say::tool()));
    let start = "x".repeat(1023);
    for fails in [false, true] {
        for (end, kept) in [("y", "y"), ("yz", "y"), ("é", "")] {
            let arguments = json!({ "message": format!("{start}{end}"), "fails": fails });
            let id = pipe.task(with("say", arguments)).await;
            assert_eq!(pipe.settled(&id).await["statusMessage"], format!("{start}{kept}"));
        }
    }
}

#[tokio::test]
async fn the_tasks_of_a_listen() {
    let mut pipe = Pipe::open(World::new().server());
    let mut ids = Vec::new();
    for _ in 0..1025 {
        ids.push(pipe.task(call("whoami")).await);
    }
    let listen =
        |ids| request("subscriptions/listen", json!({ "notifications": { "taskIds": ids } }));
    assert_eq!(code(&pipe.exchange(listen(&ids[..])).await), -32602);
    let agreed = pipe.exchange(listen(&ids[1..])).await;
    assert_eq!(agreed["params"]["notifications"]["taskIds"], json!(ids[1..]));
}
