//! Steps: what runs once, through replay, resent rounds, cancellation and crashes.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use rondo_mcp::{
    Context, NoArgs, Prompt, Resource, Result, Revision, RpcError, State, Tool, Value,
    client::Answer,
    json,
    model::{LogLevel, ToolResult},
    store::MemoryStore,
    testing::{Round, TestClient, WITH_FORMS},
    tool,
};

use crate::{
    probe::{Confirm, Probe, newest},
    questions::{assert_fails, keys, no, yes},
    wire::soon,
};

/// Its first stage waits to be released.
#[tool]
pub(crate) async fn deploy(cx: &Context, probe: State<Probe>, service: String) -> Result<String> {
    let _ended = probe.on_drop("round");
    cx.step("reserve", |_| probe.effect("reserve")).await?;
    if !cx.ask::<Confirm>("confirm", format!("Deploy {service}?")).await?.ok {
        return Ok("not deployed".into());
    }
    for stage in 1..=2 {
        cx.step("stage", async |key| {
            probe.note(format!("key {key}"));
            probe.note("began");
            probe.held().await;
            probe.effect(format!("stage {stage}")).await
        })
        .await?;
    }
    Ok(format!("{service} is live"))
}

fn effects(probe: &Probe) -> Vec<String> {
    let is_effect = |event: &String| event == "reserve" || event.starts_with("stage");
    probe.events().into_iter().filter(is_effect).collect()
}

fn idempotency_keys(probe: &Probe) -> Vec<String> {
    probe.events().into_iter().filter(|event| event.starts_with("key")).collect()
}

const ONCE: [&str; 3] = ["reserve", "stage 1", "stage 2"];

fn released() -> Probe {
    let probe = Probe::default();
    probe.release();
    probe
}

async fn unconfirmed(client: &TestClient) -> Round<ToolResult> {
    Round::call("deploy", json!({ "service": "api" })).next(client).await
}

async fn confirmed(client: &TestClient) -> Round<ToolResult> {
    unconfirmed(client).await.accept("confirm", yes())
}

/// Sends a request, and cancels it once a stage has begun.
pub(crate) async fn abandon(probe: &Probe, request: impl IntoFuture) {
    tokio::select! {
        _ = request.into_future() => panic!("the call ended"),
        () = probe.reaches("began", 1) => {}
    }
}

#[tokio::test]
async fn each_step_runs_once_for_tools_prompts_and_resources() {
    let handler = async |cx: Context, NoArgs {}| deploy(&cx, cx.state(), "api".into()).await;
    for revision in WITH_FORMS {
        let probe = released();
        let server = probe.bare().tool(deploy::tool()).prompt(Prompt::new("deploy", handler));
        let server = server.resource(Resource::new("notes://deploy", "deploy", handler));
        let client = TestClient::connect(server, revision).await;
        client.accept("api", yes()).accept("api", yes()).accept("api", yes());
        client.call("deploy", json!({ "service": "api" })).await.unwrap();
        client.prompt("deploy", ()).await.unwrap();
        client.read("notes://deploy").await.unwrap();
        assert_eq!(effects(&probe), ONCE.repeat(3));
        assert_eq!(probe.count("round"), 6);
        let distinct: std::collections::HashSet<_> = idempotency_keys(&probe).into_iter().collect();
        assert_eq!(distinct.len(), 6);
    }
}

#[tokio::test]
async fn a_failure_is_journalled_and_a_value_is_decoded_from_the_first_run_on() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Lossy(u8, #[serde(skip)] u8);
    #[tool]
    async fn recall(cx: &Context, probe: State<Probe>) -> Result<()> {
        let failed = cx.step::<(), _>("fails", |_| async {
            probe.note("tried");
            Err("no luck".into())
        });
        let failed = failed.await.unwrap_err();
        let Lossy(kept, lost) = cx.step("lossy", |_| async { Ok(Lossy(1, 2)) }).await?;
        probe.note(format!("{failed} {kept} {lost}"));
        cx.ask::<Confirm>("first", "First?").await?;
        cx.ask::<Confirm>("second", "Second?").await?;
        Ok(())
    }
    for revision in WITH_FORMS {
        let probe = Probe::default();
        let client = TestClient::connect(probe.bare().tool(recall::tool()), revision).await;
        client.accept("First?", yes()).accept("Second?", yes());
        client.call("recall", ()).await.unwrap();
        assert_eq!(probe.events(), ["tried", "no luck 1 0", "no luck 1 0", "no luck 1 0"]);
    }
}

#[tokio::test]
async fn every_kind_of_entry_comes_back_from_sealed_state_and_from_a_task() {
    const LONG: &str = "a name that is too long to be kept inline, größer";
    fn data() -> Value {
        json!({ "list": [null, -1, u64::MAX, 0.1, "\0\"é"], "empty": {} })
    }
    fn error() -> RpcError {
        RpcError::new(7, "no").with_data(data())
    }
    async fn remember(cx: &Context, probe: &Probe) -> Result<rondo_mcp::Error> {
        cx.progress(0.5, None, "");
        cx.step("nothing", |_| probe.effect("ran")).await?;
        assert_eq!(cx.step(LONG, |_| async { Ok(data()) }).await?, data());
        let message = cx.step::<(), _>("message", |_| async { Err("no luck".into()) }).await;
        assert_eq!(message.unwrap_err().to_string(), "no luck");
        let failed = cx.step::<(), _>("error", |_| async {
            probe.note("ran");
            Err(error().into())
        });
        let failed = failed.await.unwrap_err();
        assert!(cx.ask::<Confirm>(LONG, "Yes?").await?.ok);
        assert!(cx.ask::<Confirm>("refused", "No?").await.is_err());
        Ok(failed)
    }
    #[tool(resumable)]
    async fn recall(cx: &Context, probe: State<Probe>, late: bool) -> Result<()> {
        let before = remember(cx, &probe).await?;
        cx.detach().await?;
        let inside = remember(cx, &probe).await?;
        Err(if late { inside } else { before })
    }
    for revision in WITH_FORMS {
        let probe = Probe::default();
        let client = TestClient::connect(probe.bare().tool(recall::tool()), revision).await;
        for late in [false, true] {
            for _ in 0..2 {
                client.accept("Yes?", yes()).answer("No?", Answer::decline());
            }
            let outcome = soon(client.call("recall", json!({ "late": late }))).await;
            assert_eq!(outcome.unwrap_err(), error().into());
        }
        assert_eq!(probe.count("ran"), 8);
    }
}

#[tokio::test(start_paused = true)]
async fn concurrent_branches_find_their_own_entries_and_a_round_waits_for_them() {
    #[tool]
    async fn race(cx: &Context, probe: State<Probe>) -> Result<String> {
        let probe = &probe;
        let branch = async |name: &'static str, wait| -> Result<String> {
            let pause = tokio::time::sleep(Duration::from_secs(wait));
            cx.step("wait", async move |_| {
                pause.await;
                Ok(())
            })
            .await?;
            cx.step("name", async move |_| {
                probe.note(name);
                Ok(name.to_owned())
            })
            .await
        };
        let ask = cx.ask::<Confirm>("confirm", "Sure?");
        let (slow, quick, _) = tokio::join!(branch("slow", 2), branch("quick", 1), ask);
        Ok(format!("{} {}", slow?, quick?))
    }
    for revision in WITH_FORMS {
        let probe = Probe::default();
        let client = TestClient::connect(probe.bare().tool(race::tool()), revision).await;
        client.accept("Sure?", yes());
        assert_eq!(client.call("race", ()).await.unwrap().text(), "slow quick");
        assert_eq!(probe.events(), ["quick", "slow"]);
    }
}

#[tokio::test]
async fn a_question_or_a_step_inside_a_step_is_an_error() {
    #[tool]
    async fn nest(cx: &Context, ask: bool) -> bool {
        let inner = async |_| match ask {
            true => Ok(cx.ask::<Confirm>("inner", "Sure?").await?.ok),
            false => cx.step("inner", |_| async { Ok(true) }).await,
        };
        cx.step("outer", inner).await.is_ok()
    }
    for revision in Revision::ALL {
        let client =
            TestClient::connect(Probe::default().bare().tool(nest::tool()), revision).await;
        for ask in [true, false] {
            let outcome = soon(client.call("nest", json!({ "ask": ask }))).await;
            assert_fails(outcome, -32603, "`inner` is inside a step");
        }
    }
}

#[tokio::test]
async fn an_answer_with_no_state_authorizes_no_step() {
    #[tool]
    async fn erase(cx: &Context, probe: State<Probe>) -> Result<()> {
        cx.ask::<Confirm>("first", "First?").await?;
        cx.ask::<Confirm>("second", "Second?").await?;
        cx.step("erase", |_| probe.effect("erased")).await
    }
    let probe = released();
    let client = newest(probe.bare().tool(erase::tool()).tool(deploy::tool())).await;
    let stateless = Round::call("erase", ()).accept("first", yes());
    let both = stateless.accept("second", yes()).next(&client).await;
    assert_eq!(keys(&both), ["first", "second"]);
    // State from a later round does not launder the first answer.
    let first = stateless.next(&client).await.accept("second", yes()).next(&client).await;
    assert_eq!((keys(&first), probe.count("erased")), (vec!["first"], 0));
    first.accept("first", yes()).send(&client).await.unwrap();
    assert_eq!(probe.count("erased"), 1);

    let after_a_step = Round::call("deploy", json!({ "service": "api" })).accept("confirm", yes());
    assert_eq!(keys(&after_a_step.next(&client).await), ["confirm"]);
    assert_eq!(effects(&probe), ["reserve"]);
}

#[tokio::test]
async fn a_resent_round_gets_the_recorded_outcomes_on_any_replica() {
    let probe = released();
    let [a, b] = TestClient::replicas(|| probe.bare().tool(deploy::tool())).await;
    let round = unconfirmed(&a).await;
    for replica in [&b, &b, &a] {
        let result = round.accept("confirm", yes()).send(replica).await;
        assert_eq!(result.unwrap().text(), "api is live");
        assert_fails(
            round.accept("confirm", no()).send(replica).await,
            -32602,
            "different answers",
        );
    }
    let declined = round.answer("confirm", rondo_mcp::client::Answer::decline());
    assert_fails(declined.send(&a).await, -32602, "different answers");
    assert_eq!(effects(&probe), ONCE);

    // A first round sent twice is two calls.
    confirmed(&a).await.send(&a).await.unwrap();
    assert_eq!(effects(&probe), ONCE.repeat(2));
}

#[tokio::test]
async fn a_replica_that_has_run_no_step_yet_still_refuses_different_answers() {
    async fn erase(cx: Context, _: NoArgs) -> Result<&'static str> {
        if !cx.ask::<Confirm>("confirm", "Sure?").await?.ok {
            return Ok("nothing was erased");
        }
        cx.step("erase", |_| async { Ok(()) }).await.map(|()| "erased")
    }
    let [a, b] =
        TestClient::replicas(|| Probe::default().bare().tool(Tool::new("erase", erase))).await;
    let round = Round::call("erase", ()).next(&a).await;
    round.accept("confirm", yes()).send(&a).await.unwrap();
    assert_fails(round.accept("confirm", no()).send(&b).await, -32602, "different answers");
}

#[tokio::test]
async fn answers_that_another_arrival_overtook_are_refused_midway_and_at_the_end() {
    async fn erase(cx: Context, _: NoArgs) -> Result<&'static str> {
        if cx.ask::<Confirm>("confirm", "Sure?").await?.ok {
            return cx.step("erase", |_| async { Ok(()) }).await.map(|()| "erased");
        }
        cx.ask::<Confirm>("keep", "Keep it for good?").await?;
        Ok("nothing was erased")
    }
    let [a, b] =
        TestClient::replicas(|| Probe::default().bare().tool(Tool::new("erase", erase))).await;
    let round = Round::call("erase", ()).next(&a).await;
    let declined = round.accept("confirm", no()).next(&b).await;
    round.accept("confirm", yes()).send(&a).await.unwrap();
    assert_fails(round.accept("confirm", no()).send(&b).await, -32602, "different answers");
    assert_fails(declined.accept("keep", yes()).send(&b).await, -32602, "different answers");
}

#[tokio::test(start_paused = true)]
async fn a_round_that_arrives_while_it_runs_waits_however_long_the_step_takes() {
    let probe = Probe::default();
    let [a, b] = TestClient::replicas(|| probe.bare().tool(deploy::tool().resumable())).await;
    let round = confirmed(&a).await;
    let release = async {
        // That is several leases.
        tokio::time::sleep(Duration::from_secs(100)).await;
        probe.release();
    };
    let arrivals = [&a, &b, &a].map(|replica| round.send(replica).into_future());
    let (results, ()) = tokio::join!(futures_util::future::join_all(arrivals), release);
    assert!(results.into_iter().all(|result| result.unwrap().text() == "api is live"));
    assert_eq!((effects(&probe), probe.count("began")), (ONCE.map(String::from).into(), 2));
}

#[tokio::test(start_paused = true)]
async fn on_cancellation_the_running_step_finishes_and_no_other_starts() {
    for revision in WITH_FORMS {
        let probe = Probe::default();
        let client = TestClient::connect(probe.bare().tool(deploy::tool()), revision).await;
        client.accept("api", yes());
        abandon(&probe, client.call("deploy", json!({ "service": "api" }))).await;
        tokio::time::sleep(Duration::from_secs(29)).await;
        probe.release();
        probe.reaches("round", 2).await;
        assert_eq!(effects(&probe), ONCE[..2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_round_that_is_sent_again_goes_on_where_it_stopped() {
    let probe = Probe::default();
    let client = newest(probe.bare().tool(deploy::tool())).await;
    let round = confirmed(&client).await;
    abandon(&probe, round.send(&client)).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    probe.release();
    probe.reaches("round", 2).await;
    assert_eq!(round.send(&client).await.unwrap().text(), "api is live");
    assert_eq!(effects(&probe), ONCE);
}

/// A step that outlasts its grace is dropped with its claim unsettled, which is all a crash does.
async fn cut_off(probe: &Probe, tool: Tool) -> (TestClient, Round<ToolResult>) {
    let client = newest(probe.bare().tool(tool)).await;
    let round = confirmed(&client).await;
    abandon(probe, round.send(&client)).await;
    let cancelled = tokio::time::Instant::now();
    probe.reaches("round", 2).await;
    assert_eq!(cancelled.elapsed().as_secs(), 30);
    probe.release();
    (client, round)
}

#[tokio::test(start_paused = true)]
async fn a_step_that_was_cut_off_runs_again_only_if_it_is_resumable() {
    let probe = Probe::default();
    let (client, round) = cut_off(&probe, deploy::tool()).await;
    assert_fails(round.send(&client).await, -32603, "step `stage` was interrupted");
    assert_eq!(probe.count("began"), 1);

    let probe = Probe::default();
    let (client, round) = cut_off(&probe, deploy::tool().resumable()).await;
    let resent = tokio::time::Instant::now();
    assert_eq!(round.send(&client).await.unwrap().text(), "api is live");
    assert!((10..=15).contains(&resent.elapsed().as_secs()), "the lease was not waited out");
    let [first, again, next] = &idempotency_keys(&probe)[..] else { panic!() };
    assert!(first == again && again != next);
    assert_eq!(effects(&probe), ONCE);
}

#[tokio::test]
async fn another_store_answers_questions_but_refuses_steps_unless_it_is_told_otherwise() {
    let probe = released();
    let server = || probe.bare().tool(deploy::tool()).state_keys([[1; 32]]);
    let (home, other) = (newest(server()).await, newest(server()).await);
    let round = unconfirmed(&home).await.next(&other).await;
    assert_eq!(round.accept("confirm", no()).send(&other).await.unwrap().text(), "not deployed");
    let round = round.accept("confirm", yes());
    assert_fails(round.send(&other).await, -32603, "one shared store");
    assert_eq!(effects(&probe), ["reserve"]);
    round.send(&home).await.unwrap();
    let lenient = newest(server().at_least_once_steps()).await;
    round.send(&lenient).await.unwrap();
    let keys = idempotency_keys(&probe);
    assert_eq!((keys.len(), &keys[..2]), (4, &keys[2..]));
}

#[tokio::test]
async fn a_full_store_refuses_steps_and_questions_need_none() {
    let probe = released();
    let server = probe.server().tool(deploy::tool()).store(MemoryStore::with_capacity(0));
    let client = newest(server).await;
    client.accept("Sure?", yes());
    assert_eq!(client.call("confirm", ()).await.unwrap().text(), "true");
    assert_fails(confirmed(&client).await.send(&client).await, -32603, "are full");
    assert_eq!(effects(&probe), ["reserve"]);
}

#[tokio::test]
async fn an_entry_that_changed_code_cannot_decode_fails_the_call() {
    #[tool(name = "deploy")]
    async fn changed(cx: &Context, probe: State<Probe>) -> bool {
        cx.step("reserve", |_| async { probe.effect("reserve").await.map(|()| 1) }).await.is_ok()
    }
    let probe = Probe::default();
    let [old, new] =
        [deploy::tool(), changed::tool()].map(|tool| probe.bare().tool(tool).state_keys([[1; 32]]));
    let round = confirmed(&newest(old).await).await;
    assert_fails(round.send(&*newest(new).await).await, -32603, "step `reserve` does not fit");
    assert_eq!(effects(&probe), ["reserve"]);
}

#[tool]
async fn narrate(cx: &Context, on_a_thread: bool) -> Result<()> {
    for done in 1..=3 {
        let say = move |cx: &Context| {
            cx.progress(done.into(), None, "");
            cx.log(LogLevel::Info, format!("before {done}"));
        };
        if on_a_thread {
            cx.blocking(say).await
        } else {
            say(cx)
        }
        cx.step("work", |_| async {
            cx.log(LogLevel::Info, format!("in {done}"));
            Ok(())
        })
        .await?;
        if done < 3 {
            cx.ask::<Confirm>("more", "More?").await?;
        }
    }
    Ok(())
}

async fn assert_narrated_once(on_a_thread: bool) {
    for revision in WITH_FORMS {
        let client =
            TestClient::connect(Probe::default().bare().tool(narrate::tool()), revision).await;
        client.accept("More?", yes()).accept("More?", yes());
        let reports = Arc::new(Mutex::new(Vec::new()));
        let seen = reports.clone();
        let call = client.call("narrate", json!({ "on_a_thread": on_a_thread }));
        call.on_progress(move |report| seen.lock().unwrap().push(report.progress)).await.unwrap();
        assert_eq!(*reports.lock().unwrap(), [1.0, 2.0, 3.0]);
        let logs: Vec<_> = client.logs().into_iter().map(|log| log.data).collect();
        assert_eq!(logs, ["before 1", "in 1", "before 2", "in 2", "before 3", "in 3"]);
    }
}

#[tokio::test]
async fn replay_repeats_no_progress_and_no_log() {
    assert_narrated_once(false).await;
}

#[tokio::test]
async fn replay_repeats_no_log_from_blocking_work() {
    assert_narrated_once(true).await;
}
