//! Calls to a server of an earlier revision, which asks its questions as direct requests.

mod held;

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use rondo_mcp::{
    Context, JsonObject, Revision, RpcError, Value,
    client::{Error, RawResult, Request},
    json,
    model::{Action, Elicited},
    wire::{RawObject, names::method},
};

pub(crate) use self::held::{HeldCalls, resume};
use crate::{
    board::{Asked, Board, Seat},
    call::{Call, Outcome, QUESTIONS, Result, State, Waits, can_ask, pause, send},
    link::{Link, Live},
    objects::object,
    questions::put,
    upstream::after_start,
};

/// The error with which 2025-11-25 sends the user to some pages before a call can run.
const PAGES_REQUIRED: i32 = -32042;

/// What the server's answer came to.
type Sent = Result<RawObject, Error>;

pub(crate) async fn relay(
    call: &Call<'_>,
    mut params: RawObject,
    state: Option<State>,
) -> Result<Outcome> {
    let Call { cx, link, live, server } = call;
    if let Some(State { waits: Waits::Pages, keys, .. }) = state {
        let is_refused = |answer: Elicited| answer.action != Action::Accept;
        if keys.iter().any(|key| cx.input_response(key).is_some_and(is_refused)) {
            return Err(RpcError::internal("The user did not open the page that the call needs"));
        }
    }
    if can_ask(cx) {
        for key in ["inputResponses", "requestState", "task"] {
            params.remove(key);
        }
    }
    let as_task = cx.params().method() == method::CALL_TOOL
        && server.capabilities.has(&["tasks"])
        && Box::pin(call.needs_task(&params)).await;
    if as_task {
        params.set("task", &JsonObject::new());
    }
    if cx.log_level().is_some() {
        live.enable_logs(server).await;
    }
    let seat = link.board.seat(cx);
    let request = listening(call.seated(&seat, &params), &seat.board, seat.id);
    let has_roots = can_ask(cx) && cx.client_capabilities().roots();
    let (live, board, id) = (live.clone(), seat.board.clone(), seat.id);
    let sending = Box::pin(async move {
        if has_roots {
            board.refresh_roots(&live.client).await;
        }
        let result = send(request).await?;
        match result.get::<Value>("task").filter(|_| as_task) {
            Some(task) => Box::pin(follow(&live, &task, &board, id)).await,
            None => Ok(result),
        }
    });
    if cx.revision().is_modern() {
        return held::begin(call, seat, sending).await;
    }
    let sent = ask_directly(call, &seat, sending).await;
    seat.hand_back();
    sent.map(|result| Outcome::Done(result, server.revision)).map_err(|error| call.fail(error))
}

/// Over HTTP a question comes on the stream of its own call, so nothing is left to guess.
fn listening(request: Request<RawResult>, board: &Arc<Board>, seat: u64) -> Request<RawResult> {
    let board = board.clone();
    request.on_request(move |asked| board.clone().ask(asked, Some(seat)))
}

/// Waits for the end of one of 2025-11-25's experimental tasks.
async fn follow(live: &Live, task: &Value, board: &Arc<Board>, seat: u64) -> Sent {
    let id = task["taskId"].as_str().unwrap_or_default();
    let unfinished = live.client.task(id).cancel_on_drop();
    let request = live.client.request("tasks/result", json!({ "taskId": id }));
    let result =
        send(listening(board.attach(seat, request), board, seat).timeout(Duration::MAX)).await;
    unfinished.disarm();
    result.map_err(after_start)
}

/// Waits for the result, and meanwhile puts the questions that `seat` is given to its old client.
async fn ask_directly(call: &Call<'_>, seat: &Seat, sending: impl Future<Output = Sent>) -> Sent {
    let mut sending = pin!(sending);
    tokio::select! {
        biased;
        sent = &mut sending => return sent,
        () = seat.woken() => {}
    }
    let ask = async |asked: Asked| {
        if !call.cx.takes_requests() {
            seat.pass_on(asked.id);
            return asked.id;
        }
        let params = asked.request.decode().unwrap_or_default();
        let asking = put(call.cx, &call.link.backend, asked.request.method(), params);
        if let Some(answer) = asked.withdrawn.run_until_cancelled(asking).await {
            seat.answer(asked.id, answer);
        }
        asked.id
    };
    let (mut asking, mut shown) = (FuturesUnordered::new(), Vec::new());
    loop {
        for asked in seat.carried() {
            if !shown.contains(&asked.id) {
                shown.push(asked.id);
                asking.push(ask(asked));
            }
        }
        tokio::select! {
            biased;
            sent = &mut sending => return sent,
            () = seat.woken() => {}
            Some(done) = asking.next() => shown.retain(|id| *id != done),
        }
    }
}

/// A direct request, as a question of a round.
fn question(method: &str, params: &RawObject) -> RawObject {
    let mut question = object([("method", method)]);
    question.set("params", params);
    question
}

/// What a client of 2026-07-28 gets for a server's last word.
fn conclude(cx: &Context, link: &Link, sent: Sent, revision: Revision) -> Result<Outcome> {
    let error = match sent {
        Ok(result) => return Ok(Outcome::Done(result, revision)),
        Err(error) => link.backend.fail(cx, error),
    };
    let listed = error.data.as_ref().filter(|_| error.code == PAGES_REQUIRED && can_ask(cx));
    let pages = listed.and_then(|data| data["elicitations"].as_array()).into_iter().flatten();
    let pages = pages.filter_map(Value::as_object).enumerate();
    let pages =
        object(pages.map(|(at, it)| (format!("page-{at}"), question(method::ELICIT, &object(it)))));
    if pages.is_empty() {
        return Err(error);
    }
    pause(cx, link, object([(QUESTIONS, pages)]), Waits::Pages)
}
