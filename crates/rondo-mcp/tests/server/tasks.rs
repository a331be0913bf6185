//! Tasks on the wire, in one process.

use std::{
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use rondo_mcp::{
    Caller, Context, InputRequired, Reply, Result, Server, State, Value, json,
    model::{Question, TASKS},
    store::MemoryStore,
    tool,
};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::{Semaphore, oneshot};

use crate::wire::{self, Http, Pipe, code, legacy, modern, pass, soon, text, until};

/// What handlers have done, and the gate at which their steps wait.
#[derive(Clone)]
pub(crate) struct World {
    log: Arc<Mutex<Vec<String>>>,
    gate: Arc<Semaphore>,
}

impl World {
    pub(crate) fn new() -> Self {
        Self { log: Arc::default(), gate: Arc::new(Semaphore::new(0)) }
    }

    fn note(&self, line: impl Into<String>) {
        self.log.lock().unwrap().push(line.into());
    }

    pub(crate) fn log(&self) -> Vec<String> {
        self.log.lock().unwrap().clone()
    }

    pub(crate) async fn sees(&self, line: &str) {
        until(|| self.log().iter().any(|seen| seen == line)).await;
    }

    pub(crate) fn let_through(&self, steps: usize) {
        self.gate.add_permits(steps);
    }

    async fn stages(&self, cx: &Context) -> Result<String> {
        cx.detach().await?;
        for stage in 1..=2 {
            cx.step("stage", |_| async {
                self.note(format!("begin {stage}"));
                self.gate.acquire().await?.forget();
                self.note(format!("end {stage}"));
                Ok(())
            })
            .await?;
            cx.progress(stage.into(), Some(2.0), "");
        }
        Ok("done".into())
    }

    pub(crate) fn server(&self) -> Server {
        let tools = [
            staged::tool(),
            fragile::tool(),
            confirmed::tool(),
            interview::tool(),
            by_hand::tool(),
            ending::tool(),
            endless::tool(),
            whoami::tool(),
        ];
        tools.into_iter().fold(Server::new("tasks", "1").state(self.clone()), Server::tool)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Word {
    word: String,
}

#[tool(resumable)]
async fn staged(cx: &Context, world: State<World>) -> Result<String> {
    world.stages(cx).await
}

#[tool]
async fn fragile(cx: &Context, world: State<World>) -> Result<String> {
    world.stages(cx).await
}

#[tool]
async fn confirmed(cx: &Context, world: State<World>) -> Result<String> {
    let Word { word } = cx.ask("first", "Which word?").await?;
    cx.detach().await?;
    cx.step("act", |_| async {
        world.note(format!("act on {word}"));
        Ok(())
    })
    .await?;
    Ok(word)
}

#[tool]
async fn interview(cx: &Context, world: State<World>) -> Result<String> {
    cx.detach().await?;
    cx.step("open", |_| async {
        world.note("open");
        Ok(())
    })
    .await?;
    let (a, b) = tokio::try_join!(cx.ask::<Word>("a", "A?"), cx.ask::<Word>("b", "B?"))?;
    Ok(format!("{} {}", a.word, b.word))
}

#[tool]
async fn by_hand(cx: &Context) -> Result<Reply> {
    cx.detach().await?;
    let answered = cx.request_state().unwrap_or(0) + cx.input_response::<Value>("k").iter().len();
    if answered == 2 {
        return Ok(rondo_mcp::model::ToolResult::default().into());
    }
    Ok(InputRequired::new().question("k", Question::Roots).state(&answered)?.into())
}

#[tool(requires_tasks)]
async fn ending(cx: &Context, how: String) -> Result<usize> {
    cx.detach().await?;
    match &*how {
        "error" => Err("it went wrong".into()),
        "panic" => panic!("a secret"),
        _ => Ok(how.len()),
    }
}

#[tool]
async fn endless(cx: &Context, world: State<World>) -> Result<()> {
    struct Noted(State<World>);
    impl Drop for Noted {
        fn drop(&mut self) {
            self.0.note("dropped");
        }
    }
    cx.detach().await?;
    world.note("running");
    let _noted = Noted(world);
    pending().await
}

#[tool]
async fn whoami(cx: &Context) -> Result<String> {
    cx.detach().await?;
    let caller = cx.caller().map(|caller| (&caller.subject, &caller.scopes));
    Ok(format!("{caller:?} {:?} {:?}", cx.header("x-tenant"), cx.header("authorization")))
}

/// A request from a client that takes tasks.
pub(crate) fn request(method: &str, mut params: Value) -> Value {
    let mut capabilities = wire::capabilities();
    capabilities["extensions"][TASKS] = json!({});
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities;
    modern(1, method, params)
}

pub(crate) fn call(tool: &str) -> Value {
    request("tools/call", json!({ "name": tool }))
}

pub(crate) fn about(method: &str, id: &str) -> Value {
    request(&format!("tasks/{method}"), json!({ "taskId": id }))
}

pub(crate) fn update(id: &str, answers: Value) -> Value {
    request("tasks/update", json!({ "taskId": id, "inputResponses": answers }))
}

pub(crate) fn word(word: impl Into<Value>) -> Value {
    json!({ "action": "accept", "content": { "word": word.into() } })
}

#[track_caller]
fn task_id(response: &Value) -> String {
    assert_eq!(response["result"]["resultType"], "task", "{response}");
    response["result"]["taskId"].as_str().unwrap().into()
}

impl Pipe {
    /// Sends a call, and gives the id of the task that it becomes.
    pub(crate) async fn task(&mut self, call: Value) -> String {
        task_id(&self.exchange(call).await)
    }

    /// A task as it stands a second later, on a paused clock.
    pub(crate) async fn settled(&mut self, id: &str) -> Value {
        pass(1).await;
        self.exchange(about("get", id)).await["result"].take()
    }
}

impl Http {
    pub(crate) async fn answer_to(&self, message: Value) -> Value {
        self.post(message).outcome().await.1
    }

    /// Sends a call, and gives the id of the task that it becomes.
    pub(crate) async fn task(&self, call: Value) -> String {
        task_id(&self.answer_to(call).await)
    }

    /// Polls a task until its `member` has this value.
    pub(crate) async fn poll_until(&self, id: &str, member: &str, value: &str) -> Value {
        soon(async {
            loop {
                let response = self.answer_to(about("get", id)).await;
                let task = &response["result"];
                if task[member] == value {
                    return task.clone();
                }
                let open = ["working", "input_required"].map(Value::from).contains(&task["status"]);
                assert!(open, "it never had {member} {value}: {response}");
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        })
        .await
    }

    pub(crate) async fn reaches(&self, id: &str, status: &str) -> Value {
        self.poll_until(id, "status", status).await
    }
}

fn keys(task: &Value) -> Vec<&str> {
    let mut keys: Vec<_> =
        task["inputRequests"].as_object().unwrap().keys().map(String::as_str).collect();
    keys.sort_unstable();
    keys
}

#[tokio::test]
async fn a_task_is_found_at_once_and_shows_its_progress_and_result() {
    let world = World::new();
    let http = Http::start(world.server()).await;
    let id = http.task(call("staged")).await;
    let task = http.answer_to(about("get", &id)).await["result"].take();
    assert_eq!((&task["status"], &task["ttlMs"]), (&json!("working"), &json!(86_400_000)));
    world.let_through(1);
    http.poll_until(&id, "statusMessage", "1 of 2").await;
    world.let_through(1);
    assert_eq!(text(&http.reaches(&id, "completed").await), "done");
    assert_eq!(world.log(), ["begin 1", "end 1", "begin 2", "end 2"]);
}

#[tokio::test]
async fn for_other_clients_the_call_goes_on_unless_the_tool_requires_tasks() {
    let world = World::new();
    world.let_through(4);
    let mut pipe = Pipe::open(world.server());
    assert_eq!(text(&pipe.exchange(wire::call(1, "staged", json!({}))).await), "done");
    let refused = pipe.exchange(wire::call(2, "ending", json!({ "how": "panic" }))).await;
    assert_eq!(code(&refused), -32021);
    assert_eq!(refused["error"]["data"]["requiredCapabilities"]["extensions"][TASKS], json!({}));
    assert_eq!(
        code(&pipe.exchange(modern(3, "tasks/get", json!({ "taskId": "x" }))).await),
        -32021
    );

    // No earlier revision has the extension, whatever its client declares.
    let mut hello = wire::initialize("2025-11-25");
    hello["params"]["capabilities"]["extensions"][TASKS] = json!({});
    assert_eq!(pipe.exchange(hello).await["result"]["capabilities"]["extensions"], Value::Null);
    assert_eq!(
        text(&pipe.exchange(legacy(4, "tools/call", json!({ "name": "staged" }))).await),
        "done"
    );
    assert_eq!(
        code(&pipe.exchange(legacy(5, "tasks/get", json!({ "taskId": "x" }))).await),
        -32601
    );
}

#[tokio::test]
async fn a_tool_error_completes_a_panic_fails_and_the_first_final_state_stays() {
    let http = Http::start(World::new().server()).await;
    let ending =
        |how: &str| request("tools/call", json!({ "name": "ending", "arguments": { "how": how } }));
    let id = http.task(ending("error")).await;
    assert_eq!(http.reaches(&id, "completed").await["result"]["isError"], true);
    assert_eq!(http.answer_to(about("cancel", &id)).await["result"]["resultType"], "complete");
    http.reaches(&id, "completed").await;

    let failed = http.reaches(&http.task(ending("panic")).await, "failed").await;
    assert_eq!(failed["error"], json!({ "code": -32603, "message": "Internal error" }));

    let large = http.task(ending(&"x".repeat(100_000))).await;
    assert_eq!(text(&http.reaches(&large, "completed").await), "100000");
}

#[tokio::test]
async fn a_failed_task_has_no_code_that_the_revision_forbids() {
    #[tool]
    async fn outdated(cx: &Context) -> Result<()> {
        cx.detach().await?;
        Err(rondo_mcp::RpcError::new(-32002, "Gone").into())
    }
    let http = Http::start(World::new().server().tool(outdated::tool())).await;
    let failed = http.reaches(&http.task(call("outdated")).await, "failed").await;
    assert_eq!(failed["error"], json!({ "code": -32602, "message": "Gone" }));
}

#[tokio::test]
async fn a_task_that_asks_holds_no_worker_and_never_reuses_a_key() {
    let world = World::new();
    let http = Http::start(world.server().limits(|limits| limits.running_tasks = 1)).await;
    let id = http.task(call("interview")).await;
    assert_eq!(keys(&http.reaches(&id, "input_required").await), ["a", "b"]);

    let other = http.task(call("by_hand")).await;
    for key in ["k", "k#2"] {
        assert_eq!(keys(&http.reaches(&other, "input_required").await), [key]);
        http.answer_to(update(&other, json!({ key: { "roots": [] } }))).await;
    }
    http.reaches(&other, "completed").await;

    http.answer_to(update(&id, json!({ "a": word("one"), "stray": 1 }))).await;
    assert_eq!(keys(&http.reaches(&id, "input_required").await), ["b"]);
    http.answer_to(update(&id, json!({ "a": word("late"), "b": word(2) }))).await;
    assert_eq!(keys(&http.reaches(&id, "input_required").await), ["b#2"]);
    http.answer_to(update(&id, json!({ "b": word("late") }))).await;
    let oversized = update(&id, json!({ "b#2": word("x".repeat(300_000)) }));
    assert_eq!(code(&http.answer_to(oversized).await), -32602);
    http.answer_to(update(&id, json!({ "b#2": word("two") }))).await;
    assert_eq!(text(&http.reaches(&id, "completed").await), "one two");
    assert_eq!(world.log(), ["open"]);
}

#[tokio::test]
async fn a_round_that_is_sent_again_gives_the_same_task_or_is_refused() {
    let world = World::new();
    let http = Http::start(world.server()).await;
    let mut round = call("confirmed");
    round["params"]["inputResponses"] = json!({ "first": word("yes") });
    // An answer that came with no state makes no task.
    let asked = http.answer_to(round.clone()).await;
    assert_eq!(keys(&asked["result"]), ["first"]);
    round["params"]["requestState"] = asked["result"]["requestState"].clone();

    let (id, again) = tokio::join!(http.task(round.clone()), http.task(round.clone()));
    assert_eq!(id, again);
    assert_eq!(text(&http.reaches(&id, "completed").await), "yes");
    assert_eq!(http.task(round.clone()).await, id);

    let mut without_tasks = round.clone();
    without_tasks["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
        wire::capabilities();
    assert_eq!(code(&http.answer_to(without_tasks).await), -32602);
    round["params"]["inputResponses"] = json!({ "first": word("no") });
    assert_eq!(code(&http.answer_to(round).await), -32602);
    assert_eq!(world.log(), ["act on yes"]);
}

#[tokio::test]
async fn a_cancelled_task_finishes_its_step_and_starts_no_other() {
    let world = World::new();
    let http = Http::start(world.server().limits(|limits| limits.running_tasks = 1)).await;
    let id = http.task(call("staged")).await;
    world.sees("begin 1").await;
    let next = http.task(call("endless")).await;
    http.answer_to(about("cancel", &id)).await;
    http.reaches(&id, "cancelled").await;
    world.let_through(2);
    world.sees("running").await;
    http.answer_to(about("cancel", &next)).await;
    world.sees("dropped").await;
    assert_eq!(world.log(), ["begin 1", "end 1", "running", "dropped"]);
    http.reaches(&id, "cancelled").await;
}

#[tokio::test(start_paused = true)]
async fn work_stops_when_its_task_expires() {
    let world = World::new();
    let lifetime = Duration::from_secs(60);
    let mut pipe = Pipe::open(world.server().limits(|limits| limits.task_lifetime = lifetime));
    let created = pipe.exchange(call("endless")).await;
    let id = created["result"]["taskId"].as_str().unwrap();
    tokio::time::sleep(lifetime / 2).await;
    assert_eq!(pipe.exchange(about("get", id)).await["result"]["status"], "working");
    tokio::time::sleep(lifetime).await;
    assert_eq!(world.log(), ["running", "dropped"]);
    assert_eq!(code(&pipe.exchange(about("get", id)).await), -32602);
}

#[tokio::test]
async fn a_task_runs_as_its_caller_who_alone_sees_it_and_has_a_limited_number() {
    let service = World::new().server().limits(|limits| limits.open_tasks = 1);
    let identify = async |mut request: axum::extract::Request| {
        let mut caller = Caller::new("test", request.headers()["authorization"].to_str().unwrap());
        caller.scopes.push("deploy".into());
        request.extensions_mut().insert(caller);
        request
    };
    let app = axum::Router::new().route_service("/mcp", service.into_service().unwrap());
    let http = Http::mount(app.layer(axum::middleware::map_request(identify))).await;
    let by = async |user, message| {
        http.post(message).header("authorization", user).header("x-tenant", "t").outcome().await.1
    };
    let id = by("ann", call("interview")).await["result"]["taskId"].as_str().unwrap().to_owned();
    assert!(text(&by("ann", call("whoami")).await).contains("limit of 1 unfinished tasks"));

    let unknown = json!({ "code": -32602, "message": format!("Unknown task: {id}") });
    for message in [about("get", &id), about("cancel", &id), update(&id, json!({}))] {
        assert_eq!(by("bob", message).await["error"], unknown);
    }
    assert_ne!(by("ann", about("get", &id)).await["result"]["status"], "cancelled");

    let own = by("bob", call("whoami")).await["result"]["taskId"].clone();
    let listen =
        request("subscriptions/listen", json!({ "notifications": { "taskIds": [id, own] } }));
    let mut stream = http.post(listen).header("authorization", "bob").send().await;
    assert_eq!(stream.next().await.unwrap()["params"]["notifications"]["taskIds"], json!([own]));
    let mut last = stream.next().await.unwrap();
    while last["params"]["status"] == "working" {
        last = stream.next().await.unwrap();
    }
    assert_eq!(text(&last["params"]), r#"Some(("bob", ["deploy"])) Some("t") None"#);

    by("ann", about("cancel", &id)).await;
    assert_eq!(by("ann", call("whoami")).await["result"]["resultType"], "task");
}

#[tokio::test]
async fn a_listener_is_told_each_state_of_a_task() {
    let http = Http::start(World::new().server()).await;
    let id = http.task(call("interview")).await;
    http.reaches(&id, "input_required").await;
    let filter = json!({ "notifications": { "taskIds": [id] } });
    assert_eq!(
        code(&http.answer_to(modern(1, "subscriptions/listen", filter.clone())).await),
        -32021
    );
    let mut stream = http.post(request("subscriptions/listen", filter)).send().await;
    stream.next().await;
    let first = stream.next().await.unwrap();
    assert_eq!(first["method"], "notifications/tasks");
    assert_eq!(first["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], 1);
    assert_eq!(keys(&first["params"]), ["a", "b"]);
    http.answer_to(update(&id, json!({ "a": word("one") }))).await;
    assert_eq!(keys(&stream.next().await.unwrap()["params"]), ["b"]);
    http.answer_to(about("cancel", &id)).await;
    assert_eq!(stream.next().await.unwrap()["params"]["status"], "cancelled");
}

#[tokio::test]
async fn a_shutdown_hands_over_what_is_resumable_and_fails_the_rest() {
    let (world, store) = (World::new(), MemoryStore::new());
    let server = || {
        let server = world.server().store(store.clone()).state_keys([[7; 32]]);
        // No lease runs out in this test.
        server.limits(|limits| limits.lease = Duration::from_secs(3600))
    };
    let (first, second) = (server(), Http::start(server()).await);
    let (shutdown, mut first) = (first.shutdown(), Http::start(first).await);
    let id = first.task(call("staged")).await;
    world.sees("begin 1").await;
    shutdown.begin();
    soon(async { while tokio::net::TcpStream::connect(first.address).await.is_ok() {} }).await;
    world.let_through(1);
    soon(&mut first.serving).await.unwrap();
    world.let_through(1);
    second.reaches(&id, "completed").await;
    assert_eq!(world.log(), ["begin 1", "end 1", "begin 2", "end 2"]);

    let mut pipe = Pipe::open(server().limits(|limits| limits.shutdown_grace = Duration::ZERO));
    let created = pipe.exchange(call("fragile")).await;
    pipe.finish().await;
    let failed = second.reaches(created["result"]["taskId"].as_str().unwrap(), "failed").await;
    assert!(failed["statusMessage"].as_str().unwrap().contains("interrupted"), "{failed}");
}

/// A server on a thread of its own, which can be stalled as a whole.
struct Stallable {
    http: Http,
    runtime: tokio::runtime::Handle,
    _alive: oneshot::Sender<()>,
}

impl Stallable {
    async fn start(server: Server) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let ((_alive, dropped), handle) = (oneshot::channel(), runtime.handle().clone());
        std::thread::spawn(move || runtime.block_on(dropped));
        Self { http: handle.spawn(Http::start(server)).await.unwrap(), runtime: handle, _alive }
    }

    /// It goes on when what this gives is dropped.
    async fn stall(&self) -> std::sync::mpsc::Sender<()> {
        let ((wake, woken), (stalls, stalled)) = (std::sync::mpsc::channel(), oneshot::channel());
        self.runtime.spawn(async move {
            stalls.send(()).unwrap();
            woken.recv().ok();
        });
        stalled.await.unwrap();
        wake
    }
}

#[tokio::test]
async fn a_stalled_process_loses_its_tasks_and_does_nothing_more_for_them() {
    let (stalled, other, store) = (World::new(), World::new(), MemoryStore::new());
    let server = |world: &World| world.server().store(store.clone()).state_keys([[7; 32]]);
    let first = server(&stalled).limits(|limits| {
        (limits.lease, limits.running_tasks) = (Duration::from_millis(600), 2);
    });
    let first = Stallable::start(first).await;
    let (resumable, fragile) = (first.http.task(call("staged")).await, call("fragile"));
    stalled.let_through(1);
    stalled.sees("begin 2").await;
    let fragile = first.http.task(fragile).await;
    until(|| stalled.log().len() == 4).await;
    let wake = first.stall().await;
    let before = stalled.log();

    let second = Http::start(server(&other)).await;
    other.let_through(1);
    assert_eq!(text(&second.reaches(&resumable, "completed").await), "done");
    assert_eq!(other.log(), ["begin 2", "end 2"]);
    let failed = second.reaches(&fragile, "failed").await;
    assert!(failed["error"]["message"].as_str().unwrap().contains("was interrupted"), "{failed}");

    stalled.let_through(10);
    drop(wake);
    first.http.reaches(&first.http.task(call("whoami")).await, "completed").await;
    assert_eq!(stalled.log(), before);
    first.http.reaches(&fragile, "failed").await;
}

#[tokio::test]
async fn a_relayed_question_fails_the_call_of_a_client_that_has_no_rounds() {
    let relay = async |_, _: rondo_mcp::NoArgs| {
        let round = r#"{"inputRequests":{"where":{"method":"roots/list"}}}"#;
        InputRequired::relayed(rondo_mcp::wire::RawObject::parse(round).unwrap())
    };
    let server = Server::new("relay", "1").tool(rondo_mcp::Tool::new("relay", relay));
    let mut pipe = Pipe::agreed(server, "2025-11-25").await;
    let response = pipe.exchange(legacy(1, "tools/call", json!({ "name": "relay" }))).await;
    assert!(text(&response).contains("needs a client of 2026-07-28"), "{response}");
}
