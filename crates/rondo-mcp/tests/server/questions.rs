//! Questions: how they travel, which answers count, and the plain layer below them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rondo_mcp::{
    Context, InputRequired, NoArgs, Prompt, Refusal, Reply, Resource, Result, Revision, Server,
    State, Tool, Value,
    client::{Answer, Error},
    json,
    model::{Content, LogLevel, Question, Role, Root, Roots, Sampled, SamplingRequest, ToolResult},
    testing::{Round, TestClient, WITH_FORMS},
    tool,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    probe::{Confirm, Probe, newest},
    wire::{Http, Pipe, call, code, legacy, modern, notification, text},
};

pub(crate) fn yes() -> Value {
    json!({ "ok": true })
}

pub(crate) fn no() -> Value {
    json!({ "ok": false })
}

pub(crate) fn keys<T: serde::de::DeserializeOwned>(round: &Round<T>) -> Vec<&str> {
    round.questions().iter().map(|(key, _)| key.as_str()).collect()
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Error>, code: i32, cause: &str) {
    let fits =
        matches!(&outcome, Err(Error::Rpc(e)) if e.code == code && e.message.contains(cause));
    assert!(fits, "expected {code} with {cause:?}, and got {outcome:?}");
}

fn with(tool: Tool) -> Server {
    Probe::default().bare().tool(tool)
}

#[tool]
async fn twice(cx: &Context) -> Result<String> {
    let first: Confirm = cx.ask("sure", "First?").await?;
    let second: Confirm = cx.ask("sure", "Second?").await?;
    Ok(format!("{} {}", first.ok, second.ok))
}

#[tokio::test]
async fn tools_prompts_and_resources_ask_in_every_revision_with_forms() {
    let ask = async |cx: Context, NoArgs {}| twice(&cx).await;
    for revision in WITH_FORMS {
        let server = with(twice::tool()).prompt(Prompt::new("twice", ask));
        let server = server.resource(Resource::new("notes://twice", "twice", ask));
        let client = TestClient::connect(server, revision).await;
        for _ in 0..3 {
            client.accept("First?", yes()).accept("Second?", no());
        }
        assert_eq!(client.call("twice", ()).await.unwrap().text(), "true false");
        let prompt = client.prompt("twice", ()).await.unwrap();
        assert_eq!(prompt.messages[0].content.as_text(), Some("true false"));
        let read = client.read("notes://twice").await.unwrap();
        assert_eq!(read.contents[0].text.as_deref(), Some("true false"));
    }
}

#[tokio::test]
async fn sampling_and_roots_work_in_all_five_revisions() {
    #[tool]
    async fn survey(cx: &Context) -> String {
        let name = cx.sample("name", SamplingRequest::prompt("Name it", 9));
        let (sampled, roots) = tokio::join!(name, cx.roots("roots"));
        format!("{} {}", sampled.text(), roots[0].uri)
    }
    for revision in Revision::ALL {
        let client = TestClient::connect(with(survey::tool()), revision).await;
        client.answer("roots", Roots::new([Root::new("file:///src")]));
        client.answer("Name it", Sampled::new(Role::Assistant, [Content::text("Rondo")], "model"));
        assert_eq!(client.call("survey", ()).await.unwrap().text(), "Rondo file:///src");
    }
}

#[tokio::test]
async fn a_repeated_name_gets_a_fresh_key() {
    let client = newest(with(twice::tool())).await;
    let second = Round::call("twice", ()).next(&client).await;
    let third = second.accept("sure", no()).next(&client).await;
    assert_eq!([keys(&second), keys(&third)], [["sure"], ["sure#2"]]);
    // The first answer is in the journal, and cannot be replaced.
    let last = third.accept("sure#2", yes()).accept("sure", yes());
    assert_eq!(last.send(&client).await.unwrap().text(), "false true");
}

#[tool]
async fn together(cx: &Context) -> Result<String> {
    tokio::select! {
        biased;
        _ = cx.ask::<Confirm>("dropped", "Never mind?") => {}
        _ = cx.step("quick", |_| async { Ok(()) }) => {}
    }
    let (a, b) = tokio::join!(cx.ask::<Confirm>("a", "A?"), cx.ask::<Confirm>("b", "B?"));
    Ok(format!("{} {}", a?.ok, b?.ok))
}

#[tokio::test]
async fn joined_questions_share_a_round_and_a_dropped_one_is_withdrawn() {
    let client = newest(with(together::tool())).await;
    let second = Round::call("together", ()).next(&client).await;
    assert_eq!(keys(&second), ["a", "b"]);
    let third = second.accept("b", no()).accept("extra", yes()).next(&client).await;
    assert_eq!(keys(&third), ["a"]);
    assert_eq!(third.accept("a", yes()).send(&client).await.unwrap().text(), "true false");

    let mut pipe = Pipe::agreed(with(together::tool()), "2025-11-25").await;
    let a = pipe.exchange(legacy(1, "tools/call", json!({ "name": "together" }))).await;
    let b = pipe.next().await;
    assert_eq!([&a["params"]["message"], &b["params"]["message"]], ["A?", "B?"]);
    for (question, content) in [(b, no()), (a, yes())] {
        let result = json!({ "action": "accept", "content": content });
        pipe.send(json!({ "jsonrpc": "2.0", "id": question["id"], "result": result })).await;
    }
    assert_eq!(text(&pipe.next().await), "true false");
}

#[tokio::test]
async fn many_questions_go_out_in_one_round() {
    #[tool]
    async fn poll(cx: &Context) -> Result<usize> {
        let all = (0..200).map(|n| cx.ask::<Confirm>("item", format!("Item {n}?")));
        let answers = futures_util::future::try_join_all(all).await?;
        Ok(answers.iter().position(|answer| answer.ok).unwrap_or_default())
    }
    let client = newest(with(poll::tool())).await;
    let round = Round::call("poll", ()).next(&client).await;
    assert_eq!(keys(&round).len(), 200);
    let all = keys(&round).into_iter().fold(round.clone(), |all, key| all.accept(key, no()));
    assert_eq!(all.accept("item#42", yes()).send(&client).await.unwrap().text(), "41");
}

#[tokio::test]
async fn an_answer_that_does_not_fit_is_asked_for_again_but_not_for_ever() {
    let client = newest(Probe::default().server()).await;
    let mut round = Round::call("confirm", ()).next(&client).await;
    let misfits = [
        Answer::accept(json!({ "ok": "true" })),
        Answer::accept(json!({})),
        Answer::Raw(json!({ "action": "shrug" })),
    ];
    for misfit in misfits.iter().cycle().take(9) {
        round = round.answer("confirm", misfit.clone()).next(&client).await;
        assert_eq!(keys(&round), ["confirm"]);
    }
    assert_eq!(round.accept("confirm", yes()).send(&client).await.unwrap().text(), "true");
    assert_fails(round.accept("confirm", json!({})).send(&client).await, -32602, "did not fit");
}

#[tool]
async fn buy(cx: &Context, price: State<AtomicUsize>, drift: usize) -> Result<usize> {
    let price = price.fetch_add(drift, Relaxed);
    cx.ask::<Confirm>("pay", format!("Pay {price}?")).await?;
    cx.ask::<Confirm>("wrap", "Wrap it?").await?;
    Ok(price)
}

#[tokio::test]
async fn an_answer_counts_only_for_the_question_that_was_shown() {
    let [cheap, dear] =
        [5, 9].map(|price| with(buy::tool()).state(AtomicUsize::new(price)).state_keys([[1; 32]]));
    let (cheap, dear) = (newest(cheap).await, newest(dear).await);
    let paid = Round::call("buy", json!({ "drift": 0 })).next(&cheap).await.accept("pay", yes());
    let wrapped = paid.next(&cheap).await.accept("wrap", yes());
    // Neither a new answer nor one in the journal holds for another price.
    for round in [paid, wrapped] {
        let again = round.next(&dear).await;
        let [(key, Question::Form(form))] = again.questions() else { panic!("{again:?}") };
        assert_eq!((&**key, &*form.message), ("pay#2", "Pay 9?"));
        dear.accept("Wrap it?", yes());
        assert_eq!(again.accept(key, yes()).send(&dear).await.unwrap().text(), "9");
    }
}

#[tokio::test]
async fn a_question_that_always_changes_ends_the_call_and_names_the_fix() {
    for revision in WITH_FORMS {
        let client =
            TestClient::connect(with(buy::tool()).state(AtomicUsize::new(0)), revision).await;
        client.accept("Pay 0?", yes()).accept("Pay 1?", yes()).accept("Pay 2?", yes());
        let outcome = client.call("buy", json!({ "drift": 1 })).await;
        assert_fails(outcome, -32603, "put the changing value in a step");
    }
}

#[tokio::test]
async fn a_refusal_is_typed_and_left_unhandled_is_a_tool_error() {
    #[tool]
    async fn polite(cx: &Context) -> String {
        format!("{:?}", cx.ask::<Confirm>("confirm", "Sure?").await.err())
    }
    for revision in WITH_FORMS {
        let client =
            TestClient::connect(Probe::default().server().tool(polite::tool()), revision).await;
        for (answer, refusal) in
            [(Answer::decline(), Refusal::Declined), (Answer::cancel(), Refusal::Cancelled)]
        {
            client.answer("Sure?", answer.clone()).answer("Sure?", answer);
            assert_eq!(
                client.call("polite", ()).await.unwrap().text(),
                format!("Some({refusal:?})")
            );
            let unhandled = client.call("confirm", ()).await.unwrap();
            assert_eq!((unhandled.is_error, unhandled.text()), (true, refusal.to_string()));
        }
    }
}

#[tokio::test]
async fn consent_to_a_url_is_asked_again_until_the_handlers_own_check_holds() {
    #[tool]
    async fn link(cx: &Context, probe: State<Probe>) -> Result<&'static str> {
        probe.note("round");
        while probe.count("round") < 4 {
            cx.ask_url("link", "Link your account", "https://example.com/link").await?;
        }
        Ok("linked")
    }
    for revision in &WITH_FORMS[..2] {
        let client = TestClient::connect(with(link::tool()), *revision).await;
        for _ in 0..3 {
            client.accept("Link your account", Value::Null);
        }
        assert_eq!(client.call("link", ()).await.unwrap().text(), "linked");
        assert!(client.asked().iter().all(|question| matches!(question, Question::Url(_))));
    }
}

#[tokio::test]
async fn answers_with_no_state_finish_a_handler_that_only_asks() {
    let client = newest(with(twice::tool())).await;
    let stateless = Round::call("twice", ()).accept("sure", yes());
    assert_eq!(stateless.accept("sure#2", no()).send(&client).await.unwrap().text(), "true false");
    assert_eq!(keys(&stateless.next(&client).await), ["sure#2"]);
}

#[tokio::test]
async fn a_client_that_cannot_be_asked_fails_at_once() {
    let http = Http::start(Probe::default().server()).await;
    let meta =
        json!({ "io.modelcontextprotocol/clientCapabilities": { "elicitation": { "url": {} } } });
    let ask = modern(1, "tools/call", json!({ "name": "confirm", "_meta": meta }));
    let (status, response) = http.post(ask).outcome().await;
    assert_eq!((status, code(&response)), (400, -32021));
    let required = &response["error"]["data"]["requiredCapabilities"];
    assert_eq!(required, &json!({ "elicitation": { "form": {} } }));
    for revision in &Revision::ALL[3..] {
        let client = TestClient::connect(Probe::default().server(), *revision).await;
        let result = client.call("confirm", ()).await.unwrap();
        assert!(result.is_error && result.text().contains("elicitation"));
    }
}

#[tokio::test]
async fn a_missing_capability_is_a_400_even_after_progress() {
    let tool = Tool::new("busy", async |cx: Context, NoArgs {}| {
        cx.progress(1.0, None, "");
        cx.roots("roots").await.len()
    });
    let meta = json!({ "progressToken": 1, "io.modelcontextprotocol/clientCapabilities": {} });
    let ask = modern(1, "tools/call", json!({ "name": "busy", "_meta": meta }));
    let (status, response) = Http::start(with(tool)).await.post(ask).outcome().await;
    assert_eq!((status, code(&response)), (400, -32021));
}

#[tokio::test]
async fn a_page_with_no_whole_url_is_never_asked_for() {
    let pay = async |cx: Context, NoArgs {}| cx.ask_url("pay", "Pay", "/pay").await.is_ok();
    let client = newest(with(Tool::new("pay", pay))).await;
    assert_fails(client.call("pay", ()).await, -32603, "a URL starts with a scheme");
}

#[tokio::test]
async fn only_calls_prompts_and_reads_end_with_questions() {
    let server = Probe::default().server().middleware(async |cx, next| {
        cx.roots("roots").await;
        next.run().await
    });
    let response = Pipe::open(server).exchange(modern(1, "tools/list", json!({}))).await;
    assert_eq!(code(&response), -32603);
}

#[tokio::test]
async fn a_form_that_is_not_flat_is_refused_by_its_field() {
    #[derive(Deserialize, JsonSchema)]
    struct Nested {
        inner: Confirm,
    }
    #[tool]
    async fn nested(cx: &Context) -> bool {
        cx.ask::<Nested>("nested", "Deep?").await.is_ok_and(|form| form.inner.ok)
    }
    let client = newest(with(nested::tool())).await;
    assert_fails(client.call("nested", ()).await, -32603, "a form is flat, so its field `inner`");
}

#[tokio::test]
async fn a_direct_question_ends_with_its_call_its_client_or_an_error() {
    let mut pipe = Pipe::agreed(Probe::default().server(), "2025-11-25").await;
    let ask = legacy(1, "tools/call", json!({ "name": "confirm" }));
    let question = pipe.exchange(ask.clone()).await;
    let withdrawn =
        pipe.exchange(notification("notifications/cancelled", json!({ "requestId": 1 }))).await;
    assert_eq!(
        withdrawn,
        notification("notifications/cancelled", json!({ "requestId": question["id"] }))
    );

    let next = pipe.exchange(ask.clone()).await;
    assert_ne!(next["id"], question["id"]);
    let error = json!({ "code": -1, "message": "no screen" });
    let failed = pipe.exchange(json!({ "jsonrpc": "2.0", "id": next["id"], "error": error })).await;
    assert_eq!(text(&failed), "The question `confirm` failed: no screen");

    pipe.exchange(ask).await;
    assert!(text(&pipe.finish().await[0]).contains("the client has gone"));
}

#[tokio::test]
async fn a_direct_question_over_http_is_answered_by_its_own_session_alone() {
    let http = Http::start(Probe::default().server()).await;
    let (own, other) = (http.session("2025-06-18").await, http.session("2025-06-18").await);
    let ask = legacy(1, "tools/call", json!({ "name": "confirm" }));
    let mut stream = http.post(ask).session(&own).send().await;
    let id = stream.next().await.unwrap()["id"].take();
    for (session, content) in [(&other, no()), (&own, yes())] {
        let result = json!({ "action": "accept", "content": content });
        let answer = http.post(json!({ "jsonrpc": "2.0", "id": id, "result": result }));
        assert_eq!(answer.session(session).send().await.status, 202);
    }
    assert_eq!(text(&stream.next().await.unwrap()), "true");
}

#[tokio::test]
async fn a_resource_that_depends_on_an_answer_is_never_cached() {
    let hint = rondo_mcp::model::CacheHint::public(std::time::Duration::from_secs(60));
    let ask = async |cx: Context, NoArgs {}| cx.roots("roots").await.len().to_string();
    let resource = Resource::new("notes://roots", "roots", ask).cache(hint);
    let client = newest(Probe::default().bare().resource(resource)).await;
    let last = Round::read("notes://roots").next(&client).await.answer("roots", Roots::new([]));
    let result: Value = last.send(&client).raw().await.unwrap().decode().unwrap();
    assert_eq!((&result["ttlMs"], &result["cacheScope"]), (&json!(0), &json!("private")));
}

#[tool]
async fn by_hand(cx: &Context) -> Result<Reply> {
    let round: u32 = cx.request_state().unwrap_or(0);
    cx.log(LogLevel::Info, format!("round {round}"));
    let next = InputRequired::new().state(&(round + 1))?;
    Ok(match (round, cx.input_response::<Roots>("where")) {
        (0, _) => next.into(),
        (_, None) => next.question("where", Question::Roots).into(),
        (_, Some(Roots { roots, .. })) => {
            ToolResult::new([format!("{} in round {round}", roots[0].uri).into()]).into()
        }
    })
}

#[tokio::test]
async fn rounds_by_hand_work_in_all_five_revisions() {
    for revision in Revision::ALL {
        let client = TestClient::connect(with(by_hand::tool()), revision).await;
        client.answer("roots", Roots::new([Root::new("file:///src")]));
        assert_eq!(client.call("by_hand", ()).await.unwrap().text(), "file:///src in round 2");
    }
    let mut pipe = Pipe::open(with(by_hand::tool()));
    let mut forged = call(1, "by_hand", json!({}));
    forged["params"]["requestState"] = "1".into();
    assert_eq!(code(&pipe.exchange(forged).await), -32602);
}

#[tokio::test]
async fn rounds_by_hand_are_not_replay_so_each_has_its_log() {
    for revision in Revision::ALL {
        let client = TestClient::connect(with(by_hand::tool()), revision).await;
        client.answer("roots", Roots::new([Root::new("file:///src")]));
        client.call("by_hand", ()).await.unwrap();
        let logs: Vec<_> = client.logs().into_iter().map(|log| log.data).collect();
        assert_eq!(logs, ["round 0", "round 1", "round 2"]);
    }
}

#[tokio::test]
#[should_panic(expected = "With MCP 2025-06-18, no answer was scripted for \"Sure?\"")]
async fn the_kit_fails_a_test_with_a_question_that_has_no_answer() {
    let client = TestClient::connect(Probe::default().server(), Revision::V2025_06_18).await;
    client.call("confirm", ()).await.ok();
}

#[tokio::test]
#[should_panic(expected = "no question was about \"Sure?\"")]
async fn the_kit_fails_a_test_with_an_answer_that_has_no_question() {
    newest(Probe::default().server()).await.accept("Sure?", yes());
}
