//! Processes that share a store which is slow, away or loses events at the worst moment.

use std::time::Duration;

use http::Method;
use rondo_mcp::{
    Context, NoArgs, Resource, Result, Server, Tool, Value,
    folders::Folders,
    json,
    model::Change,
    store::{Draft, MemoryStore, Store},
    testing::Round,
    tool,
};

use crate::{
    probe::{Probe, newest},
    questions::{assert_fails, no, yes},
    tasks::{World, about, call, request},
    unsteady::Unsteady,
    wire::{Http, Pipe, direct, frame, initialize, legacy, modern, notification, pass, skip, text},
};

const URI: &str = "notes://today";

fn with_note() -> Server {
    Probe::default().bare().resource(Resource::fixed(URI, "note", "text"))
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_is_back_as_its_task_is_taken_over_keeps_it() {
    let (world, first) = (World::new(), Unsteady::default());
    let second = first.another();
    let mut pipe = Pipe::open(world.server().store(first.clone()));
    let id = pipe.task(call("fragile")).await;
    pass(1).await;
    first.set_down(true);
    pass(19).await;
    // The second process reads that the lease has run out, and acts on that 3 seconds later.
    second.delay_next_read(Duration::from_secs(3));
    let _second = Pipe::open(World::new().server().store(second));
    pass(1).await;
    first.set_down(false);
    pass(3).await;
    world.let_through(2);
    assert_eq!(pipe.settled(&id).await["status"], "completed");
}

#[tokio::test(start_paused = true)]
async fn tasks_that_cannot_be_read_hold_up_no_others() {
    let (world, store) = (World::new(), Unsteady::default());
    let full = world.server().store(store.clone()).limits(|limits| limits.running_tasks = 0);
    let mut pipe = Pipe::open(full);
    let id = pipe.task(call("whoami")).await;
    let key = store.due("", 1).await.unwrap().remove(0);
    let mut later = Draft::new(r#"{"format":2}"#, Duration::from_secs(3600));
    later.lease = Some(Duration::ZERO);
    for number in 0..100 {
        store.put(&key.replace(&id, &format!("{number:032}")), None, later).await.unwrap();
    }
    pass(1).await;
    let version = store.get(&key).await.unwrap().unwrap().version;
    assert!(store.renew(&key, version, Duration::ZERO).await.unwrap());
    pass(1).await;

    let _with_room = Pipe::open(world.server().store(store.another()));
    pass(5).await;
    assert_eq!(pipe.settled(&id).await["status"], "completed");
    assert_eq!(store.due("", 1000).await.unwrap().len(), 100);
}

#[tokio::test(start_paused = true)]
async fn a_busy_listen_still_learns_of_a_task_whose_events_are_lost() {
    #[tool]
    async fn busy(cx: &Context) -> Result<()> {
        cx.detach().await?;
        for done in 1..1000 {
            cx.progress(done.into(), None, "");
            pass(1).await;
        }
        Ok(())
    }
    let (world, store) = (World::new(), Unsteady::default());
    let mut there = Pipe::open(world.server().store(store.another_with_no_events()));
    let mut here = Pipe::open(world.server().tool(busy::tool()).store(store));
    let ids = [there.task(call("staged")).await, here.task(call("busy")).await];
    let filter = json!({ "notifications": { "taskIds": ids } });
    here.exchange(request("subscriptions/listen", filter)).await;
    pass(1).await;
    world.let_through(2);
    let began = tokio::time::Instant::now();
    while here.next().await["params"]["status"] != "completed" {}
    assert!(began.elapsed() <= Duration::from_secs(15), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn large_arguments_leave_the_store_with_their_task() {
    let padded = |tool| {
        let arguments = json!({ "padding": "x".repeat(100_000) });
        request("tools/call", json!({ "name": tool, "arguments": arguments }))
    };
    let with_room = |bytes| World::new().server().store(MemoryStore::with_capacity(bytes));
    // One finishes, one is cancelled as it runs, and one as it waits for answers.
    let mut pipe = Pipe::open(with_room(150_000));
    for tool in ["whoami", "endless", "interview", "whoami"] {
        let id = pipe.task(padded(tool)).await;
        pass(1).await;
        pipe.exchange(about("cancel", &id)).await;
        pass(1).await;
    }

    let mut pipe = Pipe::open(with_room(50_000));
    let refused = pipe.exchange(padded("whoami")).await;
    assert!(refused["error"]["message"].as_str().unwrap().contains("are full"), "{refused}");
    pipe.task(call("whoami")).await;
}

#[tokio::test(start_paused = true)]
async fn a_change_is_passed_on_however_long_its_process_is_cut_off() {
    let store = Unsteady::default();
    let mut listening = Pipe::open(with_note().store(store.another()));
    let filter = json!({ "notifications": { "resourceSubscriptions": [URI] } });
    listening.exchange(request("subscriptions/listen", filter)).await;
    let server = with_note().store(store.clone());
    let (catalog, _cut_off) = (server.catalog(), Pipe::open(server));
    pass(1).await;
    store.set_down(true);
    catalog.announce(&Change::Resource(URI.into()));
    pass(100).await;
    store.set_down(false);
    assert_eq!(listening.next().await["params"]["uri"], URI);
}

#[tokio::test]
async fn with_the_store_away_only_a_call_that_has_steps_fails_for_its_answers() {
    let (probe, store) = (Probe::default(), Unsteady::default());
    let client =
        newest(probe.server().tool(crate::steps::deploy::tool()).store(store.clone())).await;
    store.set_down(true);
    client.accept("Sure?", yes());
    assert_eq!(client.call("confirm", ()).await.unwrap().text(), "true");
    let round = Round::call("deploy", json!({ "service": "api" })).next(&client).await;
    assert_fails(round.accept("confirm", no()).send(&client).await, -32603, "store is unavailable");
}

#[tokio::test(start_paused = true)]
async fn a_slow_read_of_a_session_does_not_undo_a_later_subscription() {
    let store = Unsteady::default();
    let server = with_note().store(store.clone());
    let (catalog, service) = (server.catalog(), server.into_service().unwrap());
    let http = Http::start(Probe::default().bare()).await;
    let hello = direct(&service, http.post(initialize("2025-11-25")).request).await;
    let session = hello.headers()["mcp-session-id"].to_str().unwrap();
    let stream = direct(&service, http.request(Method::GET).session(session).request).await;
    let mut stream = stream.into_body();
    frame(&mut stream).await;

    let send = |message| direct(&service, http.post(message).session(session).request);
    store.delay_next_read(Duration::from_millis(400));
    let subscribe = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        send(legacy(2, "resources/subscribe", json!({ "uri": URI }))).await
    };
    tokio::join!(send(legacy(1, "ping", json!({}))), subscribe);
    catalog.announce(&Change::Resource(URI.into()));
    assert!(frame(&mut stream).await.unwrap().contains("resources/updated"));
}

#[tokio::test(start_paused = true)]
async fn a_slow_handshake_is_not_taken_for_a_session_that_has_ended() {
    let server = with_note().store(Unsteady::default()).introduce(async |_, own| {
        pass(100).await;
        Ok(own)
    });
    let (service, http) = (server.into_service().unwrap(), Http::start(with_note()).await);
    let hello = http.post(initialize("2025-11-25")).header("accept", "application/json");
    let mut hello = direct(&service, hello.request).await.into_body();
    assert!(frame(&mut hello).await.unwrap().contains("serverInfo"));
}

#[tokio::test]
async fn a_copy_of_a_session_that_has_been_idle_here_is_not_used_again() {
    let store = Unsteady::default();
    let level = Tool::new("level", async |cx: Context, NoArgs {}| format!("{:?}", cx.log_level()));
    let start = || Http::start(with_note().tool(level.clone()).store(store.another()));
    let (here, there) = (start().await, start().await);
    let session = here.session("2025-11-25").await;
    skip(Duration::from_secs(3580)).await;
    let set = legacy(1, "logging/setLevel", json!({ "level": "error" }));
    assert_eq!(there.post(set).session(&session).outcome().await.0, 200);
    skip(Duration::from_secs(21)).await;
    let ask = here.post(legacy(2, "tools/call", json!({ "name": "level" })));
    assert_eq!(text(&ask.session(&session).outcome().await.1), "Some(Error)");
}

/// A session of a server whose tool `folders` names the folders that its roots leave.
async fn narrowed_by_roots(store: &Unsteady) -> (Http, String) {
    let folders = Folders::open([env!("CARGO_MANIFEST_DIR")]).unwrap().with_roots(true);
    let tool = Tool::new("folders", move |cx: Context, NoArgs {}| {
        let folders = folders.clone();
        async move { folders.for_call(&cx).await.map(|left| format!("{:?}", left.paths())) }
    });
    let http = Http::start(Probe::default().bare().tool(tool).store(store.clone())).await;
    let session = http.session("2025-11-25").await;
    (http, session)
}

fn name_folders() -> Value {
    legacy(1, "tools/call", json!({ "name": "folders" }))
}

#[tokio::test]
async fn roots_that_change_while_they_are_listed_are_asked_for_again() {
    let (http, session) = narrowed_by_roots(&Unsteady::default()).await;
    let send = |message| http.post(message).session(&session).send();
    for changes in [true, false] {
        let mut call = send(name_folders()).await;
        let question = call.next().await.unwrap();
        assert_eq!(question["method"], "roots/list");
        if changes {
            send(notification("notifications/roots/list_changed", json!({}))).await;
        }
        send(json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "roots": [] } })).await;
        call.messages().await;
    }
    assert!(text(&send(name_folders()).await.next().await.unwrap()).contains("rondo-mcp"));
}

#[tokio::test]
async fn a_store_that_is_away_does_not_lift_the_roots() {
    let store = Unsteady::default();
    let (http, session) = narrowed_by_roots(&store).await;
    store.set_down(true);
    let (_, refused) = http.post(name_folders()).session(&session).outcome().await;
    assert!(refused.to_string().contains("store is unavailable"), "{refused}");
}

#[tokio::test]
async fn a_handshake_that_fails_after_a_wait_leaves_no_session() {
    let server = with_note().introduce(async |_, _| {
        tokio::task::yield_now().await;
        Err("not today".into())
    });
    let response = Http::start(server).await.post(initialize("2025-11-25")).send().await;
    assert_eq!(response.header("mcp-session-id"), "");
    assert_eq!(response.messages().await[0]["error"]["message"], "not today");
}

#[tokio::test(start_paused = true)]
async fn a_round_with_no_step_waits_a_second_for_the_store() {
    async fn erase(cx: Context, _: NoArgs) -> Result<&'static str> {
        if cx.ask_url("sure", "Sure?", "https://example.com").await.is_err() {
            return Ok("kept");
        }
        cx.step("erase", |_| async { Ok(()) }).await.map(|()| "erased")
    }
    let store = Unsteady::default();
    let mut pipe = Pipe::open(with_note().tool(Tool::new("erase", erase)).store(store.clone()));
    let first = pipe.exchange(modern(1, "tools/call", json!({ "name": "erase" }))).await;
    let answer = |action| {
        let (state, answers) =
            (&first["result"]["requestState"], json!({ "sure": { "action": action } }));
        modern(
            2,
            "tools/call",
            json!({ "name": "erase", "requestState": state, "inputResponses": answers }),
        )
    };
    assert_eq!(text(&pipe.exchange(answer("accept")).await), "erased");
    store.delay_next_read(Duration::from_millis(999));
    assert_eq!(pipe.exchange(answer("decline")).await["error"]["code"], -32602);
    store.delay_next_read(Duration::from_millis(1001));
    assert_eq!(text(&pipe.exchange(answer("decline")).await), "kept");
}
