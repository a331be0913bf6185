//! Calls to a server of 2026-07-28. Its rounds and tasks need nothing kept in the bridge.

use std::{
    ops::ControlFlow::{self, Break, Continue},
    time::Duration,
};

use rondo_mcp::{
    Context, RpcError,
    client::{Error, Polled, Polls, TaskHandle},
    wire::RawObject,
};
use serde_json::value::RawValue;
use tokio::time::Instant;

use crate::{
    call::{Call, Outcome, QUESTIONS, Result, State, Waits, can_ask, count_round, pause, send},
    objects::object,
    questions::put_all,
    upstream::after_start,
};

/// How long a task may go on showing a question that was answered, before it is asked again.
const UPDATE_LAG: Duration = Duration::from_secs(5);

pub(crate) async fn relay(
    call: &Call<'_>,
    mut params: RawObject,
    state: Option<State>,
) -> Result<Outcome> {
    let Call { cx, link, .. } = *call;
    if can_ask(cx) {
        params.remove("requestState");
    }
    match state {
        Some(State { waits: Waits::Task(id), keys, .. }) => {
            return Box::pin(follow(call, id, answers(cx, &keys))).await;
        }
        Some(State { waits: Waits::Round(Some(own)), .. }) => params.set("requestState", &own),
        _ => {}
    }
    let mut rounds = 0;
    loop {
        let seat = link.board.seat(cx);
        let fail = |error| call.fail(if rounds > 0 { after_start(error) } else { error });
        let result = send(call.seated(&seat, &params)).await.map_err(fail)?;
        drop(seat);
        match (result.get("resultType"), result.get("taskId")) {
            (Some("input_required"), _) if can_ask(cx) => {}
            (Some("task"), Some(id)) if call.follows_tasks() => {
                return Box::pin(follow(call, id, RawObject::default())).await;
            }
            _ => return Ok(Outcome::Done(result, call.server.revision)),
        }
        let own: Option<Box<RawValue>> = result.get("requestState");
        let questions = questions_of(&result, own.is_some()).map_err(|error| call.fail(error))?;
        if cx.revision().is_modern() || questions.is_empty() {
            return pause(cx, link, result, Waits::Round(own));
        }
        count_round(link, &mut rounds)?;
        match Box::pin(put_all(cx, &link.backend, &questions)).await? {
            Ok(answers) => params.set("inputResponses", &answers),
            Err(cause) => return Ok(Outcome::Unanswered(cause)),
        }
        params.remove("requestState");
        own.inspect(|own| params.set("requestState", own));
    }
}

/// A round that is not understood would be taken for one that only says to call again.
fn questions_of(round: &RawObject, has_state: bool) -> Result<RawObject, Error> {
    let json = round.json(QUESTIONS).filter(|json| *json != "null").unwrap_or("{}");
    let cause = match RawObject::parse(json) {
        Ok(questions) if has_state || !questions.is_empty() => return Ok(questions),
        Ok(_) => "it needs input, but has neither questions nor state".into(),
        Err(error) => format!("its questions are unreadable: {error}"),
    };
    Err(Error::Protocol(cause))
}

fn answers(cx: &Context, keys: &[String]) -> RawObject {
    object(keys.iter().filter_map(|key| Some((key, cx.input_response::<Box<RawValue>>(key)?))))
}

/// Gives a task `answers`, and waits for its end or, for a new client, its next questions. If the
/// call is given up or fails, the task is cancelled.
async fn follow(call: &Call<'_>, id: String, answers: RawObject) -> Result<Outcome> {
    let task = call.live.client.task(id).capabilities(call.declared());
    let unfinished = task.cancel_on_drop();
    let outcome = poll(call, &task, answers).await?;
    if !matches!(outcome, Ok(Outcome::Unanswered(_))) {
        unfinished.disarm();
    }
    outcome
}

/// The inner error is the task's own.
async fn poll(
    call: &Call<'_>,
    task: &TaskHandle,
    mut answers: RawObject,
) -> Result<Result<Outcome>> {
    let Call { cx, link, .. } = *call;
    let fail = |error| call.fail(after_start(error));
    let (mut polls, began, mut rounds) = (task.polls(), Instant::now(), 0);
    loop {
        if !answers.is_empty() {
            task.answer(&answers).await.map_err(fail)?;
        }
        let answered = Instant::now();
        let questions = loop {
            let mut questions = match look(call, &mut polls, began).await.map_err(fail)? {
                Continue(questions) => questions,
                Break(outcome) => return Ok(outcome),
            };
            if answered.elapsed() <= UPDATE_LAG {
                answers.iter().for_each(|(key, _)| drop(questions.remove(key)));
            }
            if !questions.is_empty() {
                break questions;
            }
        };
        if cx.revision().is_modern() {
            let waits = Waits::Task(task.id().into());
            return pause(cx, link, object([(QUESTIONS, questions)]), waits).map(Ok);
        }
        count_round(link, &mut rounds)?;
        // A task may end without its answers. A poll that fails need not end the question.
        let ended = async {
            loop {
                if let Break(outcome) = look(call, &mut polls, began).await.ok()? {
                    return Some(outcome);
                }
            }
        };
        answers = tokio::select! {
            asked = put_all(cx, &link.backend, &questions) => match asked? {
                Ok(answers) => answers,
                Err(cause) => return Ok(Ok(Outcome::Unanswered(cause))),
            },
            Some(outcome) = ended => return Ok(outcome),
        };
    }
}

/// One poll: how the task ended, or else its questions.
async fn look(
    call: &Call<'_>,
    polls: &mut Polls,
    began: Instant,
) -> Result<ControlFlow<Result<Outcome>, RawObject>, Error> {
    let Polled { raw, message, questions, outcome, .. } = polls.next().await?;
    let Some(outcome) = outcome else {
        // A task has no progress of its own, and its age only grows.
        message.inspect(|new| call.cx.progress(began.elapsed().as_secs_f64(), None, new));
        return Ok(Continue(questions));
    };
    Ok(Break(match outcome.and_then(|result| result.members()) {
        Ok(result) => Ok(Outcome::Done(result, call.server.revision)),
        Err(Error::TaskCancelled) => Err(RpcError::internal("The server's task was cancelled")),
        Err(error) => {
            let text = raw.members().ok().and_then(|task| task.get("error"));
            text.into_iter().for_each(|text| call.cx.relay_error(text));
            Err(call.fail(after_start(error)))
        }
    }))
}
