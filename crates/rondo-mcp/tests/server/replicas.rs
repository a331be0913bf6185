//! Several servers on one database, where each request goes to another than the one before.

use std::time::Duration;

use http::Method;
use rondo_mcp::{
    Catalog, Context, NoArgs, Resource, Server, Tool, Value, json,
    model::{Change, LogLevel},
    store::{self, Draft, Store},
};
use rondo_test_support::Postgres;

use crate::{
    tasks::{World, about, call, request, update, word},
    wire::{self, Http, code, legacy, notification, soon, text},
};

const URI: &str = "notes://today";

fn server(world: &World) -> Server {
    let level = |cx: Context, _: NoArgs| async move { format!("{:?}", cx.log_level()) };
    let note = Resource::new(URI, "note", |_, _: NoArgs| async { "text" });
    world.server().tool(Tool::new("level", level)).resource(note)
}

/// No lease runs out and no fallback comes due, so all that arrives has come as an event.
async fn replica(world: &World, url: &str) -> (Http, Catalog) {
    let server = server(world).limits(|limits| limits.lease = Duration::from_secs(36_000));
    let catalog = server.catalog();
    (Http::start(server.store(store::open(url).await.unwrap())).await, catalog)
}

fn old_call(id: i64, tool: &str) -> Value {
    legacy(id, "tools/call", json!({ "name": tool }))
}

#[tokio::test]
async fn replicas_share_postgres() {
    let database = Postgres::start();
    rounds_polls_answers_cancels_and_changes_go_to_any_replica(&database.url()).await;
    a_session_of_an_earlier_revision_goes_to_any_replica(&database.url()).await;
}

#[tokio::test]
async fn replicas_share_an_sqlite_file() {
    let folder = tempfile::tempdir().unwrap();
    let url = |name| format!("sqlite:{}", folder.path().join(name).display());
    rounds_polls_answers_cancels_and_changes_go_to_any_replica(&url("tasks.db")).await;
    a_session_of_an_earlier_revision_goes_to_any_replica(&url("sessions.db")).await;
}

#[tokio::test]
async fn changes_still_cross_an_sqlite_file_once_the_clock_is_set_back() {
    let (world, folder) = (World::new(), tempfile::tempdir().unwrap());
    let url = format!("sqlite:{}", folder.path().join("store.db").display());
    let ((_a, catalog), (b, _)) = tokio::join!(replica(&world, &url), replica(&world, &url));
    let filter = json!({ "notifications": { "resourceSubscriptions": [URI] } });
    let mut stream = b.post(request("subscriptions/listen", filter)).send().await;
    stream.next().await;
    let mut change_crosses = async || {
        catalog.announce(&Change::Resource(URI.into()));
        assert_eq!(stream.next().await.unwrap()["params"]["uri"], URI);
    };
    // What a clock that is far ahead leaves: an event, and the next one after it. Both are swept.
    let (file, keys) =
        (store::open(&url).await.unwrap(), ["event/9000000000000000", "event/9000000000000001"]);
    file.put(keys[0], None, Draft::new("", Duration::from_secs(600))).await.unwrap();
    change_crosses().await;
    for key in keys {
        assert!(file.get(key).await.unwrap().is_some());
        file.remove(key, None).await.unwrap();
    }
    change_crosses().await;
}

async fn rounds_polls_answers_cancels_and_changes_go_to_any_replica(url: &str) {
    let world = World::new();
    let ((a, catalog), (b, _)) = tokio::join!(replica(&world, url), replica(&world, url));

    let mut round = call("confirmed");
    let asked = a.answer_to(round.clone()).await;
    round["params"]["requestState"] = asked["result"]["requestState"].clone();
    round["params"]["inputResponses"] = json!({ "first": word("yes") });
    let (id, again) = tokio::join!(b.task(round.clone()), a.task(round));
    assert_eq!(id, again);
    assert_eq!(text(&b.reaches(&id, "completed").await), "yes");

    let id = a.task(call("interview")).await;
    b.reaches(&id, "input_required").await;
    let filter = json!({ "notifications": { "taskIds": [id], "resourceSubscriptions": [URI] } });
    let mut stream = b.post(request("subscriptions/listen", filter)).send().await;
    stream.next().await;
    let answers = [json!({ "a": word("one") }), json!({ "b": word("two") })];
    let [first, second] = answers.map(|answer| update(&id, answer));
    tokio::join!(a.answer_to(first), b.answer_to(second));
    while stream.next().await.unwrap()["params"]["status"] != "completed" {}
    assert_eq!(text(&a.reaches(&id, "completed").await), "one two");
    catalog.announce(&Change::Resource(URI.into()));
    assert_eq!(stream.next().await.unwrap()["params"]["uri"], URI);

    let id = a.task(call("endless")).await;
    world.sees("running").await;
    b.answer_to(about("cancel", &id)).await;
    world.sees("dropped").await;
    assert_eq!(world.log(), ["act on yes", "open", "running", "dropped"]);
}

async fn a_session_of_an_earlier_revision_goes_to_any_replica(url: &str) {
    let world = World::new();
    let ((a, catalog), (b, _), (c, _)) =
        tokio::join!(replica(&world, url), replica(&world, url), replica(&world, url));
    let session = a.session("2025-11-25").await;
    let send = async |to: &Http, message| to.post(message).session(&session).outcome().await;

    send(&b, legacy(1, "logging/setLevel", json!({ "level": "error" }))).await;
    assert_eq!(
        text(&send(&a, old_call(2, "level")).await.1),
        format!("{:?}", Some(LogLevel::Error))
    );

    let mut asking = b.post(old_call(3, "confirmed")).session(&session).send().await;
    let question = asking.next().await.unwrap();
    let answer = json!({ "jsonrpc": "2.0", "id": question["id"], "result": word("yes") });
    let other = a.session("2025-11-25").await;
    let stray = json!({ "jsonrpc": "2.0", "id": question["id"], "result": word("no") });
    c.post(stray).session(&other).outcome().await;
    assert_eq!(send(&c, answer).await.0, 202);
    assert_eq!(text(&asking.next().await.unwrap()), "yes");

    let cancel = async {
        world.sees("running").await;
        send(&c, notification("notifications/cancelled", json!({ "requestId": 4 }))).await;
        world.sees("dropped").await;
    };
    assert_eq!(tokio::join!(send(&a, old_call(4, "endless")), cancel).0.1, Value::Null);

    send(&b, legacy(5, "resources/subscribe", json!({ "uri": URI }))).await;
    let mut stream = c.request(Method::GET).session(&session).send().await;
    catalog.announce(&Change::Resource(URI.into()));
    assert_eq!(stream.next().await.unwrap()["params"]["uri"], URI);
    catalog.announce(&Change::Tools);
    assert_eq!(stream.next().await.unwrap()["method"], "notifications/tools/list_changed");

    assert_eq!(b.request(Method::DELETE).session(&session).outcome().await.0, 200);
    assert_eq!(send(&a, old_call(6, "level")).await.0, 404);
    assert_eq!(stream.next().await, None);
}

#[tokio::test]
async fn while_the_database_is_down_only_calls_that_need_it_fail() {
    let (world, mut database) = (World::new(), Postgres::start());
    let (http, _) = replica(&world, &database.url()).await;
    let (session, id) = (http.session("2025-11-25").await, http.task(call("staged")).await);
    world.sees("begin 1").await;
    let filter = json!({ "notifications": { "resourceSubscriptions": [URI] } });
    let mut stream = http.post(request("subscriptions/listen", filter)).send().await;
    stream.next().await;
    database.stop();

    world.let_through(2);
    let (polled, made) =
        tokio::join!(http.answer_to(about("get", &id)), http.answer_to(call("whoami")));
    for refused in [polled, made] {
        assert_eq!(code(&refused), -32603);
        assert!(refused["error"]["message"].as_str().unwrap().contains("store is unavailable"));
    }
    assert_eq!(text(&http.answer_to(wire::call(1, "level", json!({}))).await), "None");
    assert_eq!(
        text(&http.post(old_call(1, "level")).session(&session).outcome().await.1),
        "Some(Info)"
    );
    // The second step waits until the first is stored.
    assert_eq!(world.log(), ["begin 1", "end 1"]);

    database.resume();
    soon(async {
        while http.answer_to(about("get", &id)).await["result"]["status"] != "completed" {}
    })
    .await;
    assert_eq!(world.log(), ["begin 1", "end 1", "begin 2", "end 2"]);
    // What changed meanwhile is unknown.
    assert_eq!(stream.next().await.unwrap()["params"]["uri"], URI);
}
