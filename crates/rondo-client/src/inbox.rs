//! Takes each message from the server to whoever waits for it.

use std::{panic::AssertUnwindSafe, sync::Arc};

use bytes::Bytes;
use futures_util::FutureExt;
use rondo_wire::{
    Malformed, Message, Params, Request, RequestId, RpcError, encode,
    model::{Cancelled, Change},
    names::{meta, method},
    split_batch,
};
use serde_json::{Value, json, value::RawValue};
use tokio_util::sync::CancellationToken;

use crate::{
    Error, RawResult, Result, connection::Connection, error::excerpt, questions, watch::Watch,
};

const MOST_IN_A_BATCH: usize = 10_000;
/// The most direct requests of an old server that are answered at once.
const MOST_SERVED: usize = 1024;

impl Connection {
    /// Handles what arrived. If it came on the stream of the request `stream` and ends that
    /// request, its outcome is given back.
    pub(crate) fn receive(
        self: &Arc<Self>,
        bytes: Bytes,
        stream: Option<i64>,
    ) -> Option<Result<RawResult>> {
        self.settings().tap_received(&bytes);
        match split_batch(&bytes, MOST_IN_A_BATCH) {
            Some(Ok(batch)) => {
                batch.into_iter().fold(None, |outcome, one| outcome.or(self.route(one, stream)))
            }
            _ => self.route(bytes, stream),
        }
    }

    fn route(self: &Arc<Self>, bytes: Bytes, stream: Option<i64>) -> Option<Result<RawResult>> {
        match Message::parse(bytes.clone()) {
            Ok(Message::Response(response)) => {
                let id = response.id.clone();
                let noted = response.noted_members();
                let outcome =
                    response.into_result().map(|json| RawResult(json, noted)).map_err(Error::Rpc);
                // An error that a stream carries is about its request, whatever id it names.
                let id = id.filter(|id| number(id).is_some() || stream.is_none());
                if outcome.is_err()
                    && let Some(watch) = self.watch(id.as_ref().map_or(stream, number))
                {
                    watch.show_error(&bytes, |_| {});
                }
                if id.is_some() || outcome.is_err() {
                    return self.answer(id.as_ref(), outcome, stream);
                }
            }
            Ok(Message::Notification(notification)) => self.notice(&notification.params, stream),
            Ok(Message::Request(request)) => self.serve(request, stream),
            Err(malformed) => return self.reject(&bytes, malformed, stream),
        }
        None
    }

    /// Fails the request that unreadable bytes were meant to answer. Anything else is skipped: it
    /// may be a banner or a log, and a reply to that could loop for ever.
    fn reject(
        &self,
        bytes: &[u8],
        malformed: Malformed,
        stream: Option<i64>,
    ) -> Option<Result<RawResult>> {
        let ends = Malformed::oversized(bytes, bytes, 0);
        let has = |key: &str| memchr::memmem::find(bytes, key.as_bytes()).is_some();
        let has_outcome = !ends.expects_reply;
        let is_addressed = ends.id.is_some() && has("\"jsonrpc\"");
        let is_answer = match has_outcome {
            true => is_addressed || stream.is_some(),
            false => is_addressed && !has("\"method\""),
        };
        if !is_answer {
            let text = excerpt(&String::from_utf8_lossy(bytes));
            tracing::debug!(text, "skipped output that is not an MCP message");
            return None;
        }
        let error = Error::unreadable("the server's answer", malformed.error.message);
        self.answer(ends.id.as_ref().filter(|_| stream.is_none()), Err(error), stream)
    }

    pub(crate) fn reject_oversized(&self, line: Malformed) {
        if !line.expects_reply {
            let error = Error::unreadable("the server's answer", line.error.message);
            self.answer(line.id.as_ref(), Err(error), None);
        }
    }

    fn answer(
        &self,
        id: Option<&RequestId>,
        mut outcome: Result<RawResult>,
        stream: Option<i64>,
    ) -> Option<Result<RawResult>> {
        let guess = || {
            if let Err(error @ Error::Rpc(_)) = &outcome
                && self.server.get().is_some()
            {
                // Only a notification has a method and no id.
                if error.has_code(RpcError::METHOD_NOT_FOUND) {
                    return None;
                }
                // Its code must not say that the request did not run.
                outcome = Err(Error::Protocol(format!("an error names no request: {error}")));
            }
            self.only_call()
        };
        match id.map_or_else(|| stream.or_else(guess), number) {
            Some(id) if stream == Some(id) => return Some(outcome),
            Some(id) => self.settle(id, outcome),
            None => tracing::warn!(error = ?outcome.err(), "skipped an answer to no known request"),
        }
        None
    }

    /// The request that an error with no id must be about.
    fn only_call(&self) -> Option<i64> {
        let in_flight = self.in_flight.lock();
        let mut calls = in_flight.iter().filter(|(_, pending)| !pending.is_listen);
        calls.next().filter(|_| calls.next().is_none()).map(|(id, _)| *id)
    }

    fn watch(&self, id: Option<i64>) -> Option<Arc<Watch>> {
        self.in_flight.lock().get(&id?).map(|pending| pending.watch.clone())
    }

    fn notice(&self, notification: &Params, stream: Option<i64>) {
        let params: Value = notification.decode().unwrap_or_default();
        let named = match notification.method() {
            method::PROGRESS => params.get(meta::PROGRESS_TOKEN),
            _ => params["_meta"].get(meta::SUBSCRIPTION_ID),
        };
        let change = change(notification);
        if let Some(change) = &change {
            self.cache.invalidate(change);
            self.subscribers.announce(change, notification);
        }
        if notification.method() == method::CANCELLED
            && let Ok(cancelled) = notification.decode::<Cancelled>()
        {
            return self.withdraw(&cancelled.request_id);
        }
        // An old server may announce a change on any stream, and it concerns everyone.
        let owner = named.map_or(stream.filter(|_| change.is_none()), Value::as_i64);
        let taken = match self.watch(owner) {
            Some(watch) => watch.notify(notification),
            None => named.is_some(),
        };
        if !taken && let Some(callback) = &self.settings().on_notification {
            callback(notification);
        }
    }

    /// An old server withdraws its own request. A new one has none, and ends a subscription.
    fn withdraw(&self, id: &RequestId) {
        if let Some(serving) = self.serving.lock().get(id) {
            serving.cancel();
        }
        if let Some(id) = number(id).filter(|_| self.is_modern()) {
            self.settle(id, Err(Error::Disconnected("the server ended the request".into())));
        }
    }

    fn serve(self: &Arc<Self>, Request { id, params }: Request, stream: Option<i64>) {
        let withdrawn = CancellationToken::new();
        {
            let mut serving = self.serving.lock();
            if self.is_modern() || serving.len() >= MOST_SERVED || serving.contains_key(&id) {
                return tracing::warn!(%id, "skipped a request of the server");
            }
            serving.insert(id.clone(), withdrawn.clone());
        }
        let owner = self.watch(stream);
        // With no stream to tell, any call may be the one that waits for the answer.
        let pauses: Vec<_> = match &owner {
            _ if params.method() == method::PING => Vec::new(),
            Some(watch) => vec![watch.pause()],
            None => self.in_flight.lock().values().map(|pending| pending.watch.pause()).collect(),
        };
        let this = self.clone();
        self.context.spawn(async move {
            let reply = async {
                let mut message = Vec::new();
                let replying = AssertUnwindSafe(this.reply_to(params, owner.as_deref()));
                let panicked = |_| Err(RpcError::internal("The client could not answer"));
                match replying.catch_unwind().await.unwrap_or_else(panicked) {
                    Ok(result) => encode::result(&mut message, &id, &result),
                    Err(error) => encode::error(&mut message, Some(&id), &error),
                }
                drop(pauses);
                if let Err(error) = this.post_answer(message).await {
                    tracing::warn!(%error, "could not answer a request of the server");
                    // The call that asked would wait for an answer that never comes.
                    if let Some(call) = stream {
                        let cause = format!("an answer did not reach the server: {error}");
                        this.settle(call, Err(Error::Disconnected(cause)));
                    }
                }
            };
            tokio::select! {
                () = reply => {}
                () = withdrawn.cancelled() => {}
                _ = this.ended() => {}
            }
            this.serving.lock().remove(&id);
        });
    }

    /// A server ignores an answer that it has had, so one that may be lost is sent again.
    async fn post_answer(self: &Arc<Self>, message: Vec<u8>) -> Result<()> {
        for delay in [100, 500, 2000].map(std::time::Duration::from_millis) {
            match self.post(message.clone()).await {
                Err(error) if crate::tasks::is_passing(&error) => tokio::time::sleep(delay).await,
                outcome => return outcome,
            }
        }
        self.post(message).await
    }

    async fn reply_to(
        &self,
        request: Params,
        owner: Option<&Watch>,
    ) -> Result<Box<RawValue>, RpcError> {
        let raw = owner.and_then(|watch| watch.listeners.on_request.as_ref());
        let result = match (request.method(), raw.or(self.settings().on_request.as_ref())) {
            (method::PING, _) => json!({}),
            (_, Some(handler)) => return handler(request).await,
            (_, None) => questions::answer_request(self, &request).await?,
        };
        serde_json::value::to_raw_value(&result).map_err(|e| RpcError::internal(e.to_string()))
    }
}

/// The change that a notification announces.
pub(crate) fn change(notification: &Params) -> Option<Change> {
    Some(match notification.method() {
        method::TOOLS_CHANGED => Change::Tools,
        method::PROMPTS_CHANGED => Change::Prompts,
        method::RESOURCES_CHANGED => Change::Resources,
        method::RESOURCE_UPDATED => {
            Change::Resource(notification.decode::<Value>().ok()?["uri"].as_str()?.into())
        }
        _ => return None,
    })
}

fn number(id: &RequestId) -> Option<i64> {
    match id {
        RequestId::Number(number) => (*number).try_into().ok(),
        RequestId::Text(_) => None,
    }
}
