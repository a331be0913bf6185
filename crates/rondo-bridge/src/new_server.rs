//! Calls to a server of 2026-07-28. Its rounds and tasks need nothing kept in the bridge.

use std::{collections::BTreeMap, time::Duration};

use rondo_mcp::{
    Context, RpcError,
    client::Error,
    json,
    model::Question,
    wire::{RawObject, names::method},
};
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};

use crate::call::{Call, Following, Outcome, Result, State, Waits, can_ask, pause, send};

const USUAL_POLL: Duration = Duration::from_millis(500);
const SHORTEST_POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(60);
/// How long a task may go on showing a question that was answered, before it is asked again.
const UPDATE_LAG: Duration = Duration::from_secs(5);
/// How long a task's server may be out of reach.
const LONGEST_OUTAGE: Duration = Duration::from_secs(60);

pub(crate) async fn relay(
    call: &Call<'_>,
    mut params: RawObject,
    state: Option<State>,
) -> Result<Outcome> {
    if can_ask(call.cx) {
        params.remove("requestState");
    }
    match state {
        Some(State { waits: Waits::Task(id), keys, .. }) => {
            return Box::pin(follow(call, id, answers(call.cx, &keys))).await;
        }
        Some(State { waits: Waits::Round(own), keys, .. }) => {
            own.inspect(|own| params.set("requestState", own));
            if !call.cx.revision().is_modern() && !keys.is_empty() {
                params.set("inputResponses", &answers(call.cx, &keys));
            }
        }
        _ => {}
    }
    let seat = call.link.board.seat(call.cx);
    let result = send(call.seated(&seat, &params)).await.map_err(|error| call.fail(error))?;
    match (result.get("resultType"), result.get("taskId")) {
        (Some("input_required"), _) if can_ask(call.cx) => pause(
            call.cx,
            call.link,
            questions(call, &result)?,
            Waits::Round(result.get("requestState")),
        ),
        (Some("task"), Some(id)) if call.follows_tasks() => {
            Box::pin(follow(call, id, RawObject::default())).await
        }
        _ => Ok(Outcome::Done(result, call.server.revision)),
    }
}

fn answers(cx: &Context, keys: &[String]) -> RawObject {
    let mut all = RawObject::default();
    for key in keys {
        cx.input_response::<Box<RawValue>>(key).inspect(|answer| all.set(key, answer));
    }
    all
}

fn questions(call: &Call<'_>, result: &RawObject) -> Result<Vec<(String, Question)>> {
    let read = serde_json::from_str::<Option<BTreeMap<_, _>>>(
        result.json("inputRequests").unwrap_or("null"),
    );
    let unreadable = |error| Error::Protocol(format!("its questions are unreadable: {error}"));
    Ok(read.map_err(|error| call.fail(unreadable(error)))?.into_iter().flatten().collect())
}

/// Gives a task `answers`, and waits for its end or its next questions.
async fn follow(call: &Call<'_>, id: String, answers: RawObject) -> Result<Outcome> {
    let mut named = RawObject::default();
    named.set("taskId", &id);
    let mut following = Following(Some(call.request(method::CANCEL_TASK, &named)));
    if answers.iter().next().is_some() {
        let mut update = named.clone();
        update.set("inputResponses", &answers);
        send(call.request(method::UPDATE_TASK, update)).await.map_err(|error| call.fail(error))?;
    }
    let (began, mut said) = (Instant::now(), None);
    let ended = loop {
        let task = look(call, &id).await?;
        match task.get("status") {
            Some("completed") => {
                let lost = || RpcError::internal("The server's task ended with no result");
                let result = task.get("result").ok_or_else(lost);
                break result.map(|result| Outcome::Done(result, call.server.revision));
            }
            Some("failed") => {
                let unexplained = || RpcError::internal("The server's task failed");
                break Err(task.get("error").unwrap_or_else(unexplained));
            }
            Some("cancelled") => break Err(RpcError::internal("The server's task was cancelled")),
            Some("input_required") => {
                let mut open = questions(call, &task)?;
                open.retain(|(key, _)| answers.json(key).is_none() || began.elapsed() > UPDATE_LAG);
                if !open.is_empty() {
                    break Ok(pause(call.cx, call.link, open, Waits::Task(id))?);
                }
            }
            _ => {}
        }
        let message: Option<String> = task.get("statusMessage");
        if let Some(new) = message.as_ref().filter(|_| message != said) {
            // A task has no progress of its own, and its age only grows.
            call.cx.progress(began.elapsed().as_secs_f64(), None, new);
        }
        said = message;
        let asked = task.get("pollIntervalMs").map_or(USUAL_POLL, Duration::from_millis);
        sleep(asked.clamp(SHORTEST_POLL, LONGEST_POLL)).await;
    };
    following.0 = None;
    ended
}

/// Looking at a task changes nothing, so it is safe to try again while its server restarts.
async fn look(call: &Call<'_>, id: &str) -> Result<RawObject> {
    let began = Instant::now();
    loop {
        match send(call.request(method::GET_TASK, json!({ "taskId": id }))).await {
            Err(
                Error::Unreachable(_) | Error::Disconnected(_) | Error::Http { status: 500.., .. },
            ) if began.elapsed() < LONGEST_OUTAGE => {
                sleep(USUAL_POLL + began.elapsed() / 2).await;
            }
            task => return task.map_err(|error| call.fail(error)),
        }
    }
}
