//! The revisions before 2026-07-28: their own methods, and rounds played within one open request.

use std::{sync::Arc, time::Duration};

use rondo_wire::{
    Message, RequestId, RpcError, downgrade, encode,
    model::{Cancelled, Change, ClientCapabilities, Initialized, LogLevel, Question},
    names::{meta, method},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use tokio::sync::oneshot;

use super::{Handshake, Session};
use crate::{
    Context, Error, Kind, Reply, Result,
    dispatch::{discover, report},
    journal::{Answers, Pause, Played, Round, Source, play},
    outbox::Outbox,
    sync::Background,
    token,
};

/// A handshake is kept as long as its session, so it is held to less than other messages.
const LARGEST_HANDSHAKE: usize = 64 << 10;
/// The wait before a round that follows one with no questions.
const RETRY_DELAY: Duration = Duration::from_millis(250);

pub(super) async fn answer(cx: Context) -> Result<Reply, RpcError> {
    use method::*;
    match cx.params().method() {
        PING => return Ok(Reply::empty()),
        name @ (DISCOVER | LISTEN | GET_TASK | UPDATE_TASK | CANCEL_TASK) => {
            return Err(RpcError::method_not_found(name));
        }
        INITIALIZE | SET_LOG_LEVEL | SUBSCRIBE | UNSUBSCRIBE => {
            return Box::pin(change_session(&cx)).await.map_err(Error::into_rpc);
        }
        _ => {}
    }
    loop {
        let pause = match play(&cx).await {
            Ok(Played::Done(reply)) => return Ok(reply),
            Ok(Played::Paused(pause)) => pause,
            Err(error) if error.code == RpcError::MISSING_CAPABILITY => {
                return report(&cx, Error::new(error.message));
            }
            Err(error) => return Err(error),
        };
        match Box::pin(ask_directly(&cx, &pause)).await {
            Ok(answers) => cx.begin_round(Round::resume(pause.journal, answers, Source::Memory)),
            Err(error) => return report(&cx, error),
        }
    }
}

async fn change_session(cx: &Context) -> Result<Reply> {
    #[derive(Deserialize)]
    struct Level {
        level: LogLevel,
    }
    #[derive(Deserialize)]
    struct Uri {
        uri: String,
    }
    let name = cx.params().method();
    let Some(session) = &cx.0.origin.session else {
        return Err(RpcError::invalid_request(format!(
            "`{name}` needs a session: send `initialize` first"
        ))
        .into());
    };
    match name {
        method::INITIALIZE => return initialize(cx, session).await,
        method::SET_LOG_LEVEL => {
            let Level { level } = cx.params().decode()?;
            session.set_log_level(level);
            if let Some(shared) = session.shared.get() {
                shared.set_log_level(level).await?;
            }
        }
        _ if !cx.engine().offers(Kind::Resource) => {
            return Err(RpcError::method_not_found(name).into());
        }
        _ => {
            let Uri { uri } = cx.params().decode()?;
            let change = Change::Resource(uri.clone());
            match name {
                method::SUBSCRIBE => {
                    pass_middleware(cx, &uri).await?;
                    session.subscription.add(cx, change).await?;
                }
                _ => session.subscription.remove(&change),
            }
            if let Some(shared) = session.shared.get() {
                shared.set_subscribed(uri, name == method::SUBSCRIBE, cx.engine().limits()).await?;
            }
        }
    }
    Ok(Reply::empty())
}

/// Shows middleware the listen that asks for the same change, so that one check covers all clients.
async fn pass_middleware(cx: &Context, uri: &str) -> Result<(), RpcError> {
    let params = json!({ "notifications": { "resourceSubscriptions": [uri] }, "_meta": cx.meta() });
    let mut listen = Vec::new();
    encode::call(&mut listen, Some(cx.id()), method::LISTEN, &params);
    let Ok(Message::Request(listen)) = Message::parse(listen.into()) else {
        return Err(RpcError::invalid_params("Invalid params: `_meta` is unreadable"));
    };
    let listen = Context::new(cx.0.engine.clone(), listen, cx.0.origin.clone(), cx.revision());
    play(&listen).await.map(drop)
}

async fn initialize(cx: &Context, session: &Session) -> Result<Reply> {
    #[derive(Deserialize, Default)]
    #[serde(rename_all = "camelCase", default)]
    struct Offer {
        capabilities: ClientCapabilities,
        client_info: Value,
    }
    if cx.params().message().len() > LARGEST_HANDSHAKE {
        let message = format!("`initialize` is larger than the limit of {LARGEST_HANDSHAKE} bytes");
        return Err(RpcError::invalid_params(message).into());
    }
    let Offer { capabilities, client_info } = cx.params().decode()?;
    let info = serde_json::from_value(client_info).ok();
    session.agree(Handshake {
        revision: cx.revision(),
        capabilities,
        info,
        log_level: LogLevel::Info,
    });
    let mut found = discover(cx).await?;
    found.capabilities.remove_tasks();
    for change in [Change::Tools, Change::Prompts, Change::Resources] {
        // A list that is not offered has no changes to miss.
        session.subscription.add(cx, change).await.ok();
    }
    if let Some((shared, handshake)) = session.shared.get().zip(session.handshake()) {
        shared.begin(&handshake).await?;
    }
    let named = found.meta.as_mut().and_then(|members| members.shift_remove(meta::SERVER_INFO));
    let info = named.and_then(|info| serde_json::from_value(info).ok());
    let info = info.unwrap_or_else(|| cx.engine().server.info.clone());
    let mut result = Initialized::new(cx.revision().as_str(), found.capabilities, info);
    result.instructions = found.instructions;
    let mut members: rondo_wire::JsonObject = serde_json::from_value(json!(result))?;
    members.extend(found.extra.into_iter().chain([("_meta".into(), json!(found.meta))]));
    Ok(members.into())
}

/// Sends a round's questions as requests, and waits for all their answers.
async fn ask_directly(cx: &Context, Pause { questions, journal, .. }: &Pause) -> Result<Answers> {
    let gather = async {
        if questions.is_empty() {
            tokio::time::sleep(RETRY_DELAY).await;
        }
        let mut sent = Vec::new();
        for (_, question) in questions {
            sent.push(DirectQuestion::send(cx, question).await?);
        }
        let mut answers = Answers::new();
        for ((key, _), mut sent) in questions.iter().zip(sent) {
            let answer = sent
                .answer()
                .await
                .map_err(|cause| format!("The question `{key}` failed: {}", cause.message))?;
            answers.insert(key.clone(), answer.into());
        }
        Ok(answers)
    };
    let answers = tokio::time::timeout(journal.remaining(), gather).await;
    answers.map_err(|_| Error::new("The call expired while it waited for an answer"))?
}

/// A request to the client. Dropping it before its answer withdraws it.
pub(super) struct DirectQuestion<'a> {
    id: RequestId,
    session: &'a Session,
    outbox: &'a Arc<Outbox>,
    response: oneshot::Receiver<rondo_wire::Response>,
    /// Brings an answer that arrives at another process.
    _elsewhere: Option<Background>,
}

impl<'a> DirectQuestion<'a> {
    async fn send(cx: &'a Context, question: &Question) -> Result<Self> {
        let name = token::random();
        let params = downgrade::question(cx.revision(), question, &name)?;
        Self::send_raw(cx, name, question.method(), &params).await
    }

    pub(super) async fn send_raw(
        cx: &'a Context,
        id: String,
        method: &str,
        params: &impl Serialize,
    ) -> Result<Self> {
        let outbox = cx.0.origin.outbox().filter(|outbox| !outbox.is_closed());
        let (Some(session), Some(outbox)) = (&cx.0.origin.session, outbox) else {
            return Err(Error::new(
                "The client cannot be asked: that needs a session, and a response that is a stream",
            ));
        };
        let id = RequestId::Text(id.into());
        let _elsewhere = match session.shared.get() {
            Some(shared) => Some(
                shared.expect(session.clone(), &id, cx.engine().limits().state_lifetime).await?,
            ),
            None => None,
        };
        let response = session.expect(id.clone());
        outbox.push(|out| encode::call(out, Some(&id), method, params));
        Ok(Self { id, session, outbox, response, _elsewhere })
    }

    pub(super) async fn answer(&mut self) -> Result<Box<RawValue>, RpcError> {
        let gone = |_| RpcError::internal("the client has gone");
        let answer = (&mut self.response).await.map_err(gone)?.into_result()?;
        RawValue::from_string(answer.into()).map_err(|error| RpcError::internal(error.to_string()))
    }
}

impl Context {
    /// Whether a [`request`](Self::request) could reach the client now.
    pub fn takes_requests(&self) -> bool {
        let origin = &self.0.origin;
        !self.revision().is_modern()
            && origin.session.as_ref().is_some_and(|session| !session.ended.is_raised())
            && origin.outbox().is_some_and(|outbox| !outbox.is_closed())
    }

    /// Sends any request to a client of an earlier revision, and gives its raw response. Dropping
    /// the future withdraws the request.
    ///
    /// This is for relays. It has no time limit, and fails for a client of 2026-07-28, which takes
    /// no requests. [`ask`](Self::ask) works for all.
    pub async fn request(
        &self,
        method: &str,
        params: &RawValue,
    ) -> Result<Box<RawValue>, RpcError> {
        if self.revision().is_modern() {
            return Err(RpcError::method_not_found(method));
        }
        let sent = DirectQuestion::send_raw(self, token::random(), method, &params).await;
        sent.map_err(Error::into_rpc)?.answer().await
    }
}

impl Drop for DirectQuestion<'_> {
    fn drop(&mut self) {
        if self.session.stop_expecting(&self.id) {
            let params = Cancelled::new(self.id.clone());
            self.outbox.push(|out| encode::call(out, None, method::CANCELLED, &params));
        }
    }
}
