//! Rounds, and the direct requests of old servers.

use std::{assert_matches, sync::Arc, time::Duration};

use rondo_client::{Answer, Builder, Client, Error, InputRequired, QuestionKind, Step};
use rondo_wire::model::{ClientCapabilities, Question, Root, Roots};
use serde_json::{Value, json, value::to_raw_value};
use tokio::sync::{Barrier, mpsc};

use crate::peer::{Peer, spawn, text};

pub(crate) fn form() -> Value {
    let fields = json!({ "ok": { "type": "boolean" }, "n": { "type": "integer", "default": 3 } });
    let schema = json!({ "type": "object", "properties": fields, "required": ["ok"] });
    let params = json!({ "message": "Go?", "requestedSchema": schema, "_meta": { "ui": 1 } });
    json!({ "method": "elicitation/create", "params": params })
}

pub(crate) fn asking(questions: Value) -> Value {
    json!({ "resultType": "input_required", "inputRequests": questions })
}

fn direct(mut question: Value) -> Value {
    question["id"] = "q".into();
    question
}

/// A person who takes ten minutes to fill in `fields`.
fn answering(fields: Value) -> Builder {
    let builder = Client::builder().timeout(Duration::from_secs(5));
    builder.on_question([QuestionKind::Form], move |asked| {
        let fields = fields.clone();
        async move {
            assert_matches!(asked.question, Question::Form(form) if form.meta.is_some());
            tokio::time::sleep(Duration::from_secs(600)).await;
            Ok(Answer::accept(fields))
        }
    })
}

#[tokio::test(start_paused = true)]
async fn one_handler_serves_both_eras_and_its_time_does_not_count() {
    let expected = json!({ "action": "accept", "content": { "ok": true, "n": 3 } });
    let (mut peer, client) = Peer::modern(answering(json!({ "ok": true }))).await;
    let call = spawn(client.call("t", ()));
    peer.serve("tools/call", asking(json!({ "q": form() }))).await;
    let retry = peer.serve("tools/call", text("done")).await;
    assert_eq!(retry["params"]["inputResponses"]["q"], expected);
    assert_eq!(call.await.unwrap().unwrap().text(), "done");

    let (mut peer, client) = Peer::legacy(answering(json!({ "ok": true }))).await;
    let call = spawn(client.call("t", ()));
    let request = peer.expect("tools/call").await;
    peer.send(direct(form())).await;
    assert_eq!(peer.next().await.unwrap()["result"], expected);
    peer.reply(&request, text("done")).await;
    assert_eq!(call.await.unwrap().unwrap().text(), "done");
}

#[tokio::test(start_paused = true)]
async fn the_questions_of_a_round_are_handled_together_and_state_is_echoed() {
    let both = Arc::new(Barrier::new(2));
    let kinds = [QuestionKind::Form, QuestionKind::Roots];
    let builder = Client::builder().on_question(kinds, move |asked| {
        let both = both.clone();
        async move {
            both.wait().await;
            Ok(if asked.question == Question::Roots {
                Roots::new([]).into()
            } else {
                Answer::decline()
            })
        }
    });
    let (mut peer, client) = Peer::modern(builder).await;
    let call = spawn(client.call("t", json!({ "a": 1 })));
    let mut round = asking(json!({ "a": form(), "b": { "method": "roots/list" } }));
    round["requestState"] = " {\"é\"}\n".into();
    let first = peer.serve("tools/call", round.clone()).await;
    let second = peer.serve("tools/call", json!({ "resultType": "input_required" })).await;
    let third = peer.serve("tools/call", text("done")).await;
    assert_ne!(first["id"], second["id"]);
    assert_eq!(second["params"]["requestState"], round["requestState"]);
    let answers = json!({ "a": { "action": "decline" }, "b": { "roots": [] } });
    assert_eq!(second["params"]["inputResponses"], answers);
    assert_eq!(third["params"], first["params"]);
    let declared = &first["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"];
    let tasks = json!({ "io.modelcontextprotocol/tasks": {} });
    assert_eq!(
        *declared,
        json!({ "extensions": tasks, "elicitation": { "form": {} }, "roots": {} })
    );
    call.await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn rounds_are_capped() {
    let (mut peer, client) = Peer::modern(answering(json!({ "ok": true })).max_rounds(2)).await;
    let call = spawn(client.call("t", ()));
    for _ in 0..3 {
        peer.serve("tools/call", asking(json!({ "q": form() }))).await;
    }
    assert!(call.await.unwrap().unwrap_err().to_string().contains("after 2 rounds"));
}

#[tokio::test(start_paused = true)]
async fn what_has_no_handler_is_neither_declared_nor_answered() {
    let (mut peer, client) = Peer::modern(Client::builder().tasks(false)).await;
    let call = spawn(client.call("t", ()));
    let request = peer.serve("tools/call", asking(json!({ "q": form() }))).await;
    assert_eq!(request["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"], json!({}));
    assert_matches!(call.await.unwrap(), Err(Error::Unanswered(_)));

    let (mut peer, _client) = Peer::legacy(answering(json!({}))).await;
    peer.send(direct(json!({ "method": "roots/list" }))).await;
    assert_eq!(peer.next().await.unwrap()["error"]["code"], -32601);
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_breaks_the_form_is_not_sent() {
    let (mut peer, client) = Peer::modern(answering(json!({ "ok": "yes" }))).await;
    let call = spawn(client.call("t", ()));
    peer.serve("tools/call", asking(json!({ "q": form() }))).await;
    assert!(call.await.unwrap().unwrap_err().to_string().contains("`ok`"));
}

#[tokio::test(start_paused = true)]
async fn a_call_can_be_parked_as_text_and_resumed_by_another_client() {
    let builder =
        || Client::builder().capabilities(ClientCapabilities::default().with(&["elicitation"]));
    let (mut peer, client) = Peer::modern(builder()).await;
    let mut round = asking(json!({ "q": form() }));
    round["requestState"] = "s".into();
    let call = client.call("t", ());
    let (step, _) = tokio::join!(call.step(), peer.serve("tools/call", round));
    let Ok(Step::Input(round)) = step else { panic!("{step:?}") };
    let parked = serde_json::to_string(&round).unwrap();

    let (mut peer, client) = Peer::modern(builder()).await;
    let round: InputRequired = serde_json::from_str(&parked).unwrap();
    let answers = round.questions().unwrap().into_iter().map(|(key, _)| (key, Answer::cancel()));
    let call = client.call("t", ()).resume(&round, answers);
    let (step, retry) = tokio::join!(call.step(), peer.serve("tools/call", text("done")));
    assert_matches!(step, Ok(Step::Done(result)) if result.text() == "done");
    assert_eq!(retry["params"]["requestState"], "s");
    assert_eq!(retry["params"]["inputResponses"], json!({ "q": { "action": "cancel" } }));
}

#[tokio::test(start_paused = true)]
async fn direct_requests_can_be_taken_raw_and_withdrawn() {
    let (alive, mut dropped) = mpsc::unbounded_channel();
    let builder = Client::builder().on_request(move |request| {
        let (held, on_drop) = tokio::sync::oneshot::channel::<()>();
        alive.send(on_drop).unwrap();
        async move {
            let _held = held;
            if request.method() == "x/slow" {
                std::future::pending::<()>().await;
            }
            Ok(to_raw_value(&json!({ "got": request.raw() })).unwrap())
        }
    });
    let (mut peer, client) = Peer::legacy(builder).await;
    peer.send(direct(json!({ "method": "x/slow" }))).await;
    let on_drop = dropped.recv().await.unwrap();
    peer.notify("notifications/cancelled", json!({ "requestId": "q" })).await;
    on_drop.await.unwrap_err();
    peer.send(json!({ "id": 1, "method": "x/y", "params": { "a": 1 } })).await;
    assert_eq!(peer.next().await.unwrap()["result"], json!({ "got": r#"{"a":1}"# }));
    peer.sync(&client).await;
}

#[tokio::test(start_paused = true)]
async fn a_root_that_is_no_file_uri_is_not_sent() {
    let roots = async |_| Ok(Roots::new([Root::new("/work")]).into());
    let (mut peer, client) =
        Peer::modern(Client::builder().on_question([QuestionKind::Roots], roots)).await;
    let call = spawn(client.call("t", ()));
    peer.serve("tools/call", asking(json!({ "q": { "method": "roots/list" } }))).await;
    assert_matches!(call.await.unwrap(), Err(Error::Unanswered(cause)) if cause.contains("/work"));
}

#[tokio::test(start_paused = true)]
async fn a_new_server_is_never_sent_a_response() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    peer.send(json!({ "id": "q", "method": "ping" })).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let _call = spawn(client.call("t", ()));
    peer.expect("tools/call").await;
}

#[tokio::test(start_paused = true)]
async fn a_task_is_no_answer_to_a_read() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    let read = spawn(client.read("notes://a"));
    peer.serve("resources/read", json!({ "resultType": "task", "contents": [] })).await;
    assert_matches!(read.await.unwrap(), Err(Error::Protocol(cause)) if cause.contains("task"));
}

fn task(status: &str) -> Value {
    let time = "2026-07-28T00:00:00Z";
    json!({ "taskId": "k", "status": status, "createdAt": time, "lastUpdatedAt": time, "ttlMs": null })
}

fn new_task() -> Value {
    let mut created = task("working");
    created["resultType"] = "task".into();
    created
}

#[tokio::test(start_paused = true)]
async fn a_task_is_no_answer_to_a_client_that_takes_none() {
    let (mut peer, client) = Peer::modern(Client::builder().tasks(false)).await;
    let outcome =
        tokio::join!(client.call("t", ()).detach(), peer.serve("tools/call", new_task())).0;
    assert_matches!(outcome, Err(Error::Protocol(cause)) if cause.contains("task"));
}

#[tokio::test(start_paused = true)]
async fn a_lost_answer_to_a_task_is_sent_again_and_the_user_is_asked_once() {
    let asked = std::sync::Mutex::new(0..);
    let builder = Client::builder().on_question([QuestionKind::Form], move |_| {
        let n = asked.lock().unwrap().next();
        async move { Ok(Answer::accept(json!({ "ok": true, "n": n }))) }
    });
    let (mut peer, client) = Peer::modern(builder).await;
    let call = spawn(client.call("t", ()));
    peer.serve("tools/call", new_task()).await;
    let (mut waiting, mut done) = (task("input_required"), task("completed"));
    (waiting["inputRequests"], done["result"]) = (json!({ "q": form() }), text("done"));
    peer.serve("tasks/get", waiting.clone()).await;
    let unanswered = peer.expect("tasks/update").await;
    peer.expect("notifications/cancelled").await;
    peer.refuse("tasks/update", json!({ "code": -32603, "message": "away" })).await;
    let last = peer.serve("tasks/update", json!({})).await;
    assert_eq!(last["params"], unanswered["params"]);
    assert_eq!(last["params"]["inputResponses"]["q"]["content"]["n"], 0);
    // A replica may show the question for a while longer.
    peer.serve("tasks/get", waiting).await;
    peer.serve("tasks/get", done).await;
    assert_eq!(call.await.unwrap().unwrap().text(), "done");
}

#[tokio::test(start_paused = true)]
async fn sampling_with_tools_is_refused_unless_it_is_declared() {
    let sampled = json!({ "role": "assistant", "model": "m", "content": [] });
    for (key, value) in [("tools", json!([])), ("toolChoice", json!({ "mode": "auto" }))] {
        for (kind, declared) in [
            (QuestionKind::Sampling, json!({})),
            (QuestionKind::SamplingWithTools, json!({ "tools": {} })),
        ] {
            let answer = Answer::Raw(sampled.clone());
            let builder = Client::builder()
                .on_question([kind], move |_| std::future::ready(Ok(answer.clone())));
            let (mut peer, client) = Peer::modern(builder).await;
            let params = json!({ "messages": [], "maxTokens": 9, key: value });
            let question = json!({ "method": "sampling/createMessage", "params": params });
            let call = spawn(client.call("t", ()));
            let sent = peer.serve("tools/call", asking(json!({ "q": question }))).await;
            let meta = &sent["params"]["_meta"];
            assert_eq!(meta["io.modelcontextprotocol/clientCapabilities"]["sampling"], declared);
            if kind == QuestionKind::Sampling {
                assert_matches!(call.await.unwrap(), Err(Error::Unanswered(_)));
            } else {
                assert_eq!(
                    peer.expect("tools/call").await["params"]["inputResponses"]["q"],
                    sampled
                );
            }
        }
    }
}
