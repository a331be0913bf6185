//! One request on its way to one server, whatever the era of either side.

use std::sync::Arc;

use rondo_mcp::{
    Context, InputRequired, Revision, RpcError,
    client::{Error, RawResult, Request, ServerInfo},
    model::{Question, TASKS},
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
    new_server, old_server,
};

const MOST_ROUNDS: u32 = 100;

pub(crate) type Result<T> = std::result::Result<T, RpcError>;

pub(crate) enum Outcome {
    /// A result, and the revision that it was written for.
    Done(RawObject, Revision),
    Asks(InputRequired),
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

/// Ends a round with `questions`.
pub(crate) fn pause(
    cx: &Context,
    link: &Link,
    questions: Vec<(String, Question)>,
    waits: Waits,
) -> Result<Outcome> {
    let server = link.backend.name().to_owned();
    let is_counted = !questions.is_empty();
    let rounds = cx.request_state().map_or(0, |state: State| state.rounds) + u32::from(is_counted);
    if rounds > MOST_ROUNDS {
        let cause = format!("The server `{server}` still asks after {MOST_ROUNDS} rounds");
        return Err(RpcError::internal(cause));
    }
    let keys = questions.iter().map(|(key, _)| key.clone()).collect();
    let required = InputRequired::new().state(&State { server, rounds, keys, waits });
    let required = required.map_err(|error| RpcError::internal(error.to_string()))?;
    let add = |required: InputRequired, (key, question)| required.question(key, question);
    Ok(Outcome::Asks(questions.into_iter().fold(required, add)))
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

    pub(crate) fn on(cx: &'a Context, link: &'a Arc<Link>, live: Arc<Live>) -> Self {
        Self { cx, link, server: live.client.server(), live }
    }

    /// Whether a task would be the bridge's to follow.
    pub(crate) fn follows_tasks(&self) -> bool {
        self.cx.params().method() == method::CALL_TOOL
            && !(self.cx.revision().is_modern() && self.cx.client_capabilities().tasks())
    }

    /// A request in the client's name. No header of the client's goes with it, and so no token.
    pub(crate) fn request(&self, method: &str, params: impl Serialize) -> Request<RawResult> {
        let request = self.live.client.request(method, params);
        if !self.server.revision.is_modern() {
            return request;
        }
        let mut declared = introduce::declared(self.cx);
        if self.follows_tasks() && self.server.capabilities.extension(TASKS).is_some() {
            declared = declared.with(&["extensions", TASKS]);
        }
        request.capabilities(declared)
    }

    /// The same, with its notifications passed to whoever is at `seat`.
    pub(crate) fn seated(&self, seat: &Seat, params: &RawObject) -> Request<RawResult> {
        let (board, id) = (seat.board.clone(), seat.id);
        let request = self
            .request(self.cx.params().method(), params)
            .on_notification(move |notification| _ = board.notify(Some(id), notification));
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
pub(crate) async fn send(request: Request<RawResult>) -> std::result::Result<RawObject, Error> {
    request.send().await?.members()
}

/// Cancels a task that is followed for a client, if the client gives up on the call.
pub(crate) struct Following(pub(crate) Option<Request<RawResult>>);

impl Drop for Following {
    fn drop(&mut self) {
        if let (Some(cancel), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(send(cancel));
        }
    }
}
