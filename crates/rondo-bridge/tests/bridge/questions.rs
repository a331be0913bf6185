//! The direct requests of an old server on stdio.

use std::{assert_matches, time::Duration};

use futures_util::future::join_all;
use rondo_bridge::Upstream;
use rondo_mcp::{
    Revision, RpcError,
    client::{Answer, Error, QuestionKind},
    json,
    model::{ClientCapabilities, Root, Roots},
};

use crate::support::*;

const NEW: Revision = Revision::LATEST;

fn refusal(error: Error) -> RpcError {
    match error {
        Error::Rpc(error) => error,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn reach_clients_of_every_revision_that_has_forms() {
    let front = front().await;
    for revision in [NEW, Revision::V2025_11_25, Revision::V2025_06_18] {
        let client = front.connect(answering(revision)).await;
        assert_eq!(call(&client, "ask", json!({"about": "Ada"})).await, "Who is Ada?");
        for tool in ["ask_in_turn", "ask_together"] {
            assert_eq!(call(&client, tool, json!({})).await, json!(["First?", "Second?"]));
        }
    }
}

#[tokio::test]
async fn a_retry_that_is_sent_again_gets_the_same_result_and_runs_nothing() {
    let front = front().await;
    let client = front.connect(answering(NEW)).await;
    let round = Round::of(client.call("ask_blindly", ())).await;
    let twins = join_all([(); 2].map(|()| round.answered("Ada").into_future())).await;
    let late = round.answered("Ada").await;
    for result in twins.into_iter().chain([late]) {
        assert_eq!(value(&result.unwrap()), "Ada");
    }
    let changed = refusal(round.answered("Eve").await.unwrap_err());
    assert_eq!(changed.code, RpcError::INVALID_PARAMS, "{changed}");
    assert_eq!(seen(&client, "ask_blindly").await.len(), 1);
    assert_eq!(seen(&client, "accept").await.len(), 1);
}

#[tokio::test]
async fn a_retry_with_no_answer_is_asked_again_and_an_early_one_gets_the_open_question() {
    let front = front().await;
    let client = front.connect(answering(NEW)).await;
    let first = Round::of(client.call("ask_in_turn", ())).await;
    let again = Round::of(first.request.clone().resume(&first.asked, [])).await;
    assert_eq!(again.asked.input_requests, first.asked.input_requests);
    let second = Round::of(first.answered("a")).await;
    let resent = Round::of(first.answered("a")).await;
    assert_eq!(second.messages(), ["Second?"]);
    assert_eq!(resent.asked.input_requests, second.asked.input_requests);
    assert_eq!(value(&resent.answered("b").await.unwrap()), json!(["a", "b"]));
}

#[tokio::test]
async fn an_open_question_holds_up_no_other_call_and_goes_to_the_call_that_asks() {
    let front = front().await;
    let client = front.connect(answering(NEW)).await;
    let slow = client.call("wait", ());
    let slow = tokio::spawn(async move { slow.step().await });
    eventually(async || !seen(&client, "\"wait\"").await.is_empty()).await;
    let (one, two) = (client.call("ask_blindly", ()), client.call("ask_blindly", ()));
    let (one, two) = (Round::of(one).await, Round::of(two).await);
    call(&client, "release", json!({})).await;
    assert_matches!(slow.await.unwrap(), Ok(rondo_mcp::client::Step::Done(_)));
    assert_eq!(value(&two.answered("two").await.unwrap()), "two");
    assert_eq!(value(&one.answered("one").await.unwrap()), "one");
}

#[tokio::test]
async fn an_abandoned_call_does_not_keep_a_question_from_being_refused() {
    let front = front().await;
    Round::of(front.connect(answering(NEW)).await.call("ask_blindly", ())).await;
    let unable = front.connect(plain(NEW)).await.call("ask_blindly", ()).await;
    assert_eq!(refusal(unable.unwrap_err()).code, RpcError::MISSING_CAPABILITY);
}

#[tokio::test]
async fn a_call_that_has_had_its_answer_does_not_take_the_question_of_a_later_one() {
    let front = front().await;
    let client = front.connect(answering(NEW)).await;
    let first = Round::of(client.call("ask_then_wait", ())).await.answered("Ada");
    let first = tokio::spawn(async move { first.step().await });
    eventually(async || !seen(&client, "accept").await.is_empty()).await;
    let second = Round::of(client.call("ask_then_wait", ())).await;
    call(&client, "release", json!({})).await;
    assert_matches!(first.await.unwrap(), Ok(rondo_mcp::client::Step::Done(_)));
    assert_eq!(value(&second.answered("Bo").await.unwrap()), json!(["Bo", true]));
}

#[tokio::test]
async fn a_burst_of_calls_each_gets_the_question_that_names_it() {
    let front = front().await;
    let client = front.connect(answering(NEW)).await;
    let each = async |n| {
        let round = Round::of(client.call("ask", json!({"about": format!("guest {n}")}))).await;
        assert_eq!(round.messages(), [format!("Who is guest {n}?")]);
        assert_eq!(value(&round.answered(&format!("no. {n}")).await.unwrap()), format!("no. {n}"));
    };
    join_all((0..30).map(each)).await;
}

#[tokio::test]
async fn calls_that_cannot_be_told_apart_all_finish() {
    let front = front().await;
    let clients = join_all(ERAS.map(|era| front.connect(answering(era)))).await;
    let calls = (0..20).map(|n| call(&clients[n % 2], "ask_together", json!({})));
    assert_eq!(join_all(calls).await, vec![json!(["First?", "Second?"]); 20]);
}

#[tokio::test]
async fn a_call_that_nobody_returns_to_expires() {
    let brief = setup(|settings| settings.answer_timeout = Duration::from_millis(100));
    let front = brief.single(old_server("old")).await;
    let client = front.connect(answering(NEW)).await;
    let round = Round::of(client.call("ask_blindly", ())).await;
    eventually(async || !seen(&client, "expired before").await.is_empty()).await;
    assert_eq!(seen(&client, "notifications/cancelled").await.len(), 1);
    let late = refusal(round.answered("Ada").await.unwrap_err());
    assert!(late.code == RpcError::INVALID_PARAMS && late.message.contains("expired"), "{late}");
    assert_eq!(seen(&client, "ask_blindly").await.len(), 1);

    let silent = plain(ERAS[1]).on_question([QuestionKind::Form], |_| std::future::pending());
    assert!(front.connect(silent).await.call("ask_blindly", ()).await.unwrap().is_error);
}

#[tokio::test]
async fn a_retry_whose_stream_breaks_can_come_back_and_else_cancels_the_call() {
    let front = front().await;
    let client = front.connect(answering(NEW)).await;
    let break_retry = async |answers| {
        let round = Round::of(client.call("ask_then_wait", ())).await;
        tokio::select! {
            _ = round.answered("Ada").into_future() => panic!("it waits"),
            () = eventually(async || seen(&client, "accept").await.len() == answers) => round,
        }
    };
    break_retry(1).await;
    eventually(async || seen(&client, "notifications/cancelled").await.len() == 1).await;
    let round = break_retry(2).await;
    let release = call(&client, "release", json!({}));
    let (result, _) = tokio::join!(round.answered("Ada").into_future(), release);
    assert_eq!(value(&result.unwrap()), json!(["Ada", true]));
}

#[tokio::test]
async fn a_client_that_cannot_answer_fails_at_once() {
    let front = front().await;
    let new = front.connect(plain(NEW)).await.call("ask_blindly", ()).await;
    assert_eq!(refusal(new.unwrap_err()).code, RpcError::MISSING_CAPABILITY);
    let old = front.connect(plain(Revision::V2024_11_05)).await.call("ask_blindly", ()).await;
    assert!(old.unwrap().is_error);
}

#[tokio::test]
async fn between_old_peers_unknown_requests_and_errors_cross() {
    let front = front().await;
    let refusing = plain(ERAS[1]).on_request(|request| async move {
        Err(RpcError::new(7, request.method()).with_data(request.decode()?))
    });
    let client = front.connect(refusing).await;
    let response = call(&client, "request", json!({"method": "x/y", "params": {"a": 1}})).await;
    assert_eq!(response["error"], json!({"code": 7, "message": "x/y", "data": {"a": 1}}));
}

#[tokio::test]
async fn a_clients_progress_reaches_only_the_server_whose_request_it_is_about() {
    let front = setup(|_| {}).join([old_server("a"), old_server("b")]).await;
    let (asked, mut was_asked) = tokio::sync::mpsc::unbounded_channel();
    let slow = plain(ERAS[1]).on_request(move |_| {
        asked.send(()).ok();
        std::future::pending()
    });
    let client = front.connect(slow).await;
    let request = json!({"method": "x/y", "params": {"_meta": {"progressToken": 7}}});
    tokio::spawn(client.call("a__request", request).into_future());
    was_asked.recv().await;
    for token in [7, 8] {
        let report = json!({"progressToken": token, "progress": 1});
        client.notify("notifications/progress", report).await.unwrap();
    }
    for (tool, count) in [("a__seen", 1), ("b__seen", 0)] {
        let seen = client.call(tool, ()).await.unwrap().text();
        assert_eq!(seen.matches("notifications/progress").count(), count, "{seen}");
    }
}

#[tokio::test]
async fn an_unknown_request_that_a_new_client_cannot_take_is_refused_while_its_call_is_open() {
    let front = front().await;
    let client = front.connect(answering(NEW)).await;
    let response = call(&client, "request", json!({"method": "x/y", "params": {}})).await;
    assert_eq!(response["error"]["code"], RpcError::METHOD_NOT_FOUND);
    assert!(response["error"]["message"].as_str().unwrap().contains("2026-07-28 takes only"));
}

#[tokio::test]
async fn a_hint_of_a_view_reaches_only_clients_that_have_views() {
    let front = front().await;
    let hint = json!({"ui": {"resourceUri": "ui://old/form"}});
    let form =
        json!({"message": "?", "requestedSchema": {"type": "object"}, "_meta": hint, "x": 1});
    let forms = ClientCapabilities::default().with(&["elicitation", "form"]);
    for era in ERAS {
        for (declared, view) in
            [(forms.clone(), ""), (forms.clone().with_question_views(), "ui://old/form")]
        {
            let builder = plain(era).on_question([], |asked| async move {
                let rondo_mcp::model::Question::Form(form) = asked.question else { panic!() };
                assert_eq!(form.extra["x"], 1);
                Ok(name(form.view().unwrap_or_default()))
            });
            let client = front.connect(builder.capabilities(declared)).await;
            let arguments = json!({"method": "elicitation/create", "params": form});
            let response = call(&client, "request", arguments).await;
            assert_eq!(response["result"]["content"]["name"], view, "{era}: {response}");
        }
    }
}

#[tokio::test]
async fn roots_that_were_asked_for_outside_any_call_arrive_before_the_next_one() {
    for era in ERAS {
        let front = setup(|_| {}).single(Upstream::new("old", old_command().arg("roots"))).await;
        let onlooker = front.connect(plain(era)).await;
        eventually(async || !seen(&onlooker, "No client").await.is_empty()).await;
        let rooted = plain(era).on_question([QuestionKind::Roots], |_| async {
            Ok(Answer::Roots(Roots::new([Root::new("file:///work")])))
        });
        let client = front.connect(rooted).await;
        client.call("roots", ()).await.unwrap();
        let read = seen(&onlooker, "").await;
        let at = |text| read.iter().position(|line| line.contains(text)).unwrap();
        assert!(at("file:///work") < at("\"name\":\"roots\""), "{read:#?}");
    }
}

#[tokio::test]
async fn an_error_that_asks_for_pages_becomes_a_round() {
    let front = front().await;
    let pages = plain(NEW).on_question([QuestionKind::Url], |_| async { Ok(Answer::decline()) });
    let page =
        json!({"mode": "url", "url": "https://example.com", "message": "Go", "elicitationId": "1"});
    let error = json!({"code": -32042, "message": "Go", "data": {"elicitations": [page]}});
    let client = front.connect(pages).await;
    let declined = client.call("verbatim", json!({"json": format!("\"error\":{error}")})).await;
    assert!(refusal(declined.unwrap_err()).message.contains("did not open"));
    assert_eq!(seen(&client, "verbatim").await.len(), 1);
}
