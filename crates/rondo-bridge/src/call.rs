//! One request on its way to one server, whatever the era of either side.

use std::sync::Arc;

use rondo_mcp::{
    Context, Revision, RpcError,
    client::{Error, RawResult, Request, ServerInfo},
    model::{ClientCapabilities, TASKS},
    wire::{
        RawObject,
        names::{meta, method},
    },
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    board::Seat,
    introduce,
    link::{Link, Live},
    new_server, old_server, questions,
};

const MOST_ROUNDS: u32 = 100;
/// The member of a round or a task that holds its questions.
pub(crate) const QUESTIONS: &str = "inputRequests";

pub(crate) type Result<T, E = RpcError> = std::result::Result<T, E>;

pub(crate) enum Outcome {
    /// A result, and the revision that it was written for.
    Done(RawObject, Revision),
    /// The members of a round, and what the call must remember.
    Asks(RawObject, State),
    /// Why an old client gave no answer to a round.
    Unanswered(String),
}

/// What a call remembers between rounds. It is sealed, and bound to its user and arguments.
#[derive(Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) server: String,
    rounds: u32,
    /// The keys of the questions that were asked.
    pub(crate) keys: Vec<String>,
    pub(crate) waits: Waits,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Waits {
    /// An old server, whose call is held open under this id.
    Held(u64),
    /// An old server, which wants the call again once the user has been to some pages.
    Pages,
    /// A new server, with its own state.
    Round(Option<Box<RawValue>>),
    /// A task that is followed for the client.
    Task(String),
}

/// Whether a round of questions may answer the request.
pub(crate) fn can_ask(cx: &Context) -> bool {
    matches!(cx.params().method(), method::CALL_TOOL | method::GET_PROMPT | method::READ_RESOURCE)
}

/// Sends the request of `cx` with `params`, or goes on with it.
pub(crate) async fn relay(cx: &Context, link: &Arc<Link>, params: RawObject) -> Result<Outcome> {
    let state: Option<State> = cx.request_state();
    if let Some(State { waits: Waits::Held(id), .. }) = state {
        return Box::pin(old_server::resume(cx, link, id)).await;
    }
    let call = Call::new(cx, link).await?;
    match call.server.revision.is_modern() {
        true => new_server::relay(&call, params, state).await,
        false => old_server::relay(&call, params, state).await,
    }
}

/// Ends a round with the members of `round`, among them its questions.
pub(crate) fn pause(
    cx: &Context,
    link: &Link,
    mut round: RawObject,
    waits: Waits,
) -> Result<Outcome> {
    let mut asked: RawObject = round.get(QUESTIONS).unwrap_or_default();
    let keys = Vec::from_iter(asked.iter().map(|(key, _)| key.to_owned()));
    let mut rounds = cx.request_state().map_or(0, |state: State| state.rounds);
    if !keys.is_empty() {
        count_round(link, &mut rounds)?;
        questions::fit(cx, &link.backend, &mut asked)?;
        round.set(QUESTIONS, &asked);
    }
    Ok(Outcome::Asks(round, State { server: link.backend.name().into(), rounds, keys, waits }))
}

pub(crate) fn count_round(link: &Link, rounds: &mut u32) -> Result<()> {
    *rounds += 1;
    if *rounds > MOST_ROUNDS {
        let server = link.backend.name();
        let cause = format!("The server `{server}` still asks after {MOST_ROUNDS} rounds");
        return Err(RpcError::internal(cause));
    }
    Ok(())
}

pub(crate) struct Call<'a> {
    pub(crate) cx: &'a Context,
    pub(crate) link: &'a Arc<Link>,
    pub(crate) live: Arc<Live>,
    pub(crate) server: Arc<ServerInfo>,
}

impl<'a> Call<'a> {
    pub(crate) async fn new(cx: &'a Context, link: &'a Arc<Link>) -> Result<Self> {
        let live = link.live(Some(cx)).await.map_err(|error| link.backend.fail(cx, error))?;
        Ok(Self::on(cx, link, live))
    }

    /// The same, but one of several servers is not waited for at length.
    pub(crate) async fn soon(cx: &'a Context, link: &'a Arc<Link>) -> Result<Self, Error> {
        Ok(Self::on(cx, link, link.live_soon(cx).await?))
    }

    fn on(cx: &'a Context, link: &'a Arc<Link>, live: Arc<Live>) -> Self {
        Self { cx, link, server: live.client.server(), live }
    }

    /// Whether a task would be the bridge's to follow.
    pub(crate) fn follows_tasks(&self) -> bool {
        self.cx.params().method() == method::CALL_TOOL
            && !(self.cx.revision().is_modern() && self.cx.client_capabilities().tasks())
    }

    /// What a new server is told that the client can do.
    pub(crate) fn declared(&self) -> ClientCapabilities {
        let declared = introduce::declared(self.cx);
        match self.follows_tasks() && self.server.capabilities.extension(TASKS).is_some() {
            true => declared.with(&["extensions", TASKS]),
            false => declared,
        }
    }

    /// A request in the client's name. No header of the client's goes with it, and so no token.
    pub(crate) fn request(&self, method: &str, params: impl Serialize) -> Request<RawResult> {
        let request = self.live.client.request(method, params);
        if self.server.revision.is_modern() {
            request.capabilities(self.declared())
        } else {
            request
        }
    }

    /// The same, with its notifications passed to whoever is at `seat`.
    pub(crate) fn seated(&self, seat: &Seat, params: &RawObject) -> Request<RawResult> {
        let request = seat.board.attach(seat.id, self.request(self.cx.params().method(), params));
        match self.cx.log_level().filter(|_| self.server.revision.is_modern()) {
            Some(level) => request.meta(meta::LOG_LEVEL, rondo_mcp::json!(level)),
            None => request,
        }
    }

    pub(crate) fn fail(&self, error: Error) -> RpcError {
        self.link.backend.fail(self.cx, error)
    }
}

/// Sends a request once, and gives the members of its result.
pub(crate) async fn send(request: Request<RawResult>) -> Result<RawObject, Error> {
    request.send().await?.members()
}
