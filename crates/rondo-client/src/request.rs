//! One request: its options, and one trip to the server.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc, time::Duration};

use rondo_wire::{
    JsonObject, Params, RawObject, Revision, RpcError,
    encode::{self, Object},
    model::{ClientCapabilities, Progress},
    names::{meta, method},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use crate::{
    Builder, Client, Error, RawResult, Result,
    connection::{Connection, Outgoing},
    trace::Traced,
    watch::{Listeners, Watch},
};

/// A request that is sent when it is awaited, and cancelled when that future is dropped.
///
/// Awaiting it answers every round of questions through the client's handler, and follows a
/// task to its end. [`detach`](Self::detach) gives the task's handle instead, [`step`](Self::step)
/// leaves the rounds to the caller, and [`send`](Self::send) does not look at the result at all.
#[must_use = "a request does nothing until it is awaited"]
pub struct Request<T> {
    pub(crate) call: Call,
    pub(crate) decode: fn(RawResult) -> Result<T>,
}

/// A request, whatever its result is decoded into.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) client: Client,
    pub(crate) method: Cow<'static, str>,
    /// The tool that is called.
    pub(crate) tool: Option<String>,
    /// A JSON object with no `_meta`, or why the caller's value is not one.
    pub(crate) params: Result<Vec<u8>>,
    /// A JSON object with the answers and the state of the last round.
    pub(crate) resumed: Vec<u8>,
    pub(crate) meta: JsonObject,
    /// `_meta` as raw params had it, whose text is kept where it has not changed.
    meta_text: Option<Box<RawObject>>,
    pub(crate) capabilities: Option<ClientCapabilities>,
    pub(crate) listeners: Listeners,
    pub(crate) wants_progress: bool,
    pub(crate) timeout: Duration,
    pub(crate) task_timeout: Duration,
    pub(crate) idle_timeout: Duration,
    pub(crate) fresh: bool,
}

impl<T: DeserializeOwned> Request<T> {
    pub(crate) fn named(
        client: &Client,
        method: &'static str,
        name: &str,
        arguments: &impl Serialize,
    ) -> Self {
        let mut out = Vec::with_capacity(128);
        let mut params = Object::begin(&mut out);
        params.string("name", name);
        let written = write_object(params.key("arguments"), "arguments", arguments);
        params.end();
        let mut call = Call::new(client, method.into(), written.map(|()| out));
        call.tool = (method == method::CALL_TOOL).then(|| name.into());
        Self { call, decode: |result| result.decode() }
    }
}

impl<T> Request<T> {
    /// Has `callback` see the server's progress reports.
    pub fn on_progress(mut self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.call.listeners.on_progress = Some(Arc::new(callback));
        self.call.wants_progress = true;
        self
    }

    /// Has `callback` see the notifications of this request, raw and before its result: those that
    /// name it, and over Streamable HTTP the others on its stream, such as log messages.
    pub fn on_notification(mut self, callback: impl Fn(&Params) + Send + Sync + 'static) -> Self {
        self.call.listeners.on_notification = Some(Arc::new(callback));
        self
    }

    /// Has `callback` see the `error` of a response as the server wrote it, before the request
    /// fails with it. Its numbers are exact there, and it has its unknown members.
    pub fn on_error(mut self, callback: impl Fn(RawObject) + Send + Sync + 'static) -> Self {
        self.call.listeners.on_error = Some(Arc::new(callback));
        self
    }

    /// Like [`Builder::on_request`], for what an old server asks on this request's own stream.
    /// Only Streamable HTTP has such streams.
    pub fn on_request<F>(mut self, handler: impl Fn(Params) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Box<RawValue>, RpcError>> + Send + 'static,
    {
        self.call.listeners.on_request = Some(Arc::new(move |params| Box::pin(handler(params))));
        self
    }

    /// Replaces the client's [`timeout`](Builder::timeout). `Duration::MAX` means none.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        (self.call.timeout, self.call.task_timeout) = (timeout, timeout);
        self
    }

    /// Also gives up when the server reports no progress for this long.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.call.idle_timeout = timeout;
        self.call.wants_progress = true;
        self
    }

    /// Adds a member to `_meta`, such as `traceparent`.
    pub fn meta(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.call.add_meta(key.into(), value.into());
        self
    }

    /// Declares these capabilities in place of the client's. An old server knows only the latter.
    pub fn capabilities(mut self, capabilities: ClientCapabilities) -> Self {
        self.call.capabilities = Some(capabilities);
        self
    }

    /// Asks the server even if the cache holds a fresh result.
    pub fn fresh(mut self) -> Self {
        self.call.fresh = true;
        self
    }

    /// Gives the final result as the server sent it.
    pub fn raw(self) -> Request<RawResult> {
        Request { call: self.call, decode: Ok }
    }

    /// Sends the request once and gives whatever comes back. No round is followed, nothing is
    /// checked, and the cache is not used.
    pub async fn send(&self) -> Result<RawResult> {
        self.call.send().await
    }
}

impl Request<RawResult> {
    pub(crate) fn new(client: &Client, method: &str, params: &impl Serialize) -> Self {
        let mut call = Call::new(client, method.to_owned().into(), Ok(Vec::new()));
        call.params = object("params", params).and_then(|params| call.take_apart(params));
        Self { call, decode: Ok }
    }

    /// Decodes the final result into any type.
    pub fn typed<T: DeserializeOwned>(self) -> Request<T> {
        Request { call: self.call, decode: |result| result.decode() }
    }
}

impl<T> Clone for Request<T> {
    fn clone(&self) -> Self {
        Self { call: self.call.clone(), decode: self.decode }
    }
}

impl Call {
    pub(crate) fn new(client: &Client, method: Cow<'static, str>, params: Result<Vec<u8>>) -> Self {
        Self {
            client: client.clone(),
            method,
            tool: None,
            params,
            resumed: Vec::new(),
            meta: JsonObject::new(),
            meta_text: None,
            capabilities: None,
            listeners: Listeners::default(),
            wants_progress: false,
            timeout: client.settings().timeout,
            task_timeout: client.settings().task_timeout,
            idle_timeout: Duration::MAX,
            fresh: false,
        }
    }

    /// Takes out of raw `params` what the client writes itself, and gives the rest.
    fn take_apart(&mut self, params: Vec<u8>) -> Result<Vec<u8>> {
        let invalid = |error| Error::Invalid(format!("the params are invalid: {error}"));
        let mut members: BTreeMap<String, &RawValue> =
            serde_json::from_slice(&params).map_err(invalid)?;
        if let Some(text) = members.remove("_meta") {
            let given: Option<JsonObject> = serde_json::from_str(text.get()).map_err(invalid)?;
            given.into_iter().flatten().for_each(|(key, value)| self.add_meta(key, value));
            if !self.meta.values().all(Value::is_string) {
                self.meta_text = RawObject::parse(text.get()).ok().map(Box::new);
            }
        }
        if self.method == method::CALL_TOOL {
            self.tool = members.get("name").and_then(|name| serde_json::from_str(name.get()).ok());
        }
        let resumed: BTreeMap<_, _> = ["inputResponses", "requestState"]
            .into_iter()
            .filter_map(|key| members.remove_entry(key))
            .collect();
        if !resumed.is_empty() {
            encode::value(&mut self.resumed, &resumed);
        }
        serde_json::to_vec(&members).map_err(invalid)
    }

    pub(crate) fn declared(&self) -> &ClientCapabilities {
        self.capabilities.as_ref().unwrap_or(&self.client.settings().capabilities)
    }

    fn add_meta(&mut self, key: String, value: Value) {
        match key.as_str() {
            meta::PROGRESS_TOKEN => self.wants_progress = true,
            meta::PROTOCOL_VERSION | meta::CLIENT_INFO | meta::CLIENT_CAPABILITIES => {}
            _ => drop(self.meta.insert(key, value)),
        }
    }

    /// One round. It goes out again only after a refusal that shows that it did not run.
    pub(crate) async fn send(&self) -> Result<RawResult> {
        let (mut new_session, mut new_headers) = (true, true);
        loop {
            let session = self.client.session().await?;
            let tool = match &self.tool {
                Some(name) if session.is_modern_http() => self.known_tool(&session, name).await?,
                _ => None,
            };
            let mirrored = tool.as_ref().map_or(&[][..], |tool| &tool.mirrored);
            match self.send_on(&session, mirrored).await {
                Err(Error::SessionLost) if new_session => new_session = false,
                Err(error)
                    if error.has_code(RpcError::HEADER_MISMATCH)
                        && new_headers
                        && session.is_modern_http() =>
                {
                    new_headers = false;
                    session.cache.invalidate(&rondo_wire::model::Change::Tools);
                }
                outcome => return outcome,
            }
        }
    }

    pub(crate) async fn send_on(
        &self,
        connection: &Arc<Connection>,
        mirrored: &[rondo_wire::headers::ParamHeader],
    ) -> Result<RawResult> {
        let params = self.params.as_ref().map_err(Clone::clone)?;
        let watch = &Watch::new(self.listeners.clone());
        let (id, is_modern) = (connection.next_id(), connection.is_modern());
        let tool = self.tool.as_deref();
        let request = Outgoing { id, method: &self.method, is_modern, tool, mirrored, watch };
        let traced = Traced::begin(self, connection, id);
        let exchange = connection.exchange(request, |out| {
            out.splice(params);
            out.splice(&self.resumed);
            self.write_meta(out, connection, id, &traced.meta(&self.meta));
        });
        let outcome = tokio::select! {
            biased;
            outcome = exchange => outcome,
            error = watch.expiry(self.timeout, self.idle_timeout) => Err(error),
        };
        traced.end(&outcome);
        outcome.map_err(|error| if is_modern { error } else { error.of_old_server() })
    }

    fn write_meta(
        &self,
        params: &mut Object<'_>,
        connection: &Connection,
        id: i64,
        given: &JsonObject,
    ) {
        let is_modern = connection.is_modern();
        if !is_modern && !self.wants_progress && given.is_empty() {
            return;
        }
        let mut out = Object::begin(params.key("_meta"));
        if is_modern {
            match &self.capabilities {
                None => out.splice(&connection.meta),
                Some(declared) => out.splice(&context_meta(connection.settings(), declared)),
            }
            if let Some(level) = connection.settings().log_level
                && !given.contains_key(meta::LOG_LEVEL)
            {
                out.value(meta::LOG_LEVEL, &level);
            }
        }
        if self.wants_progress {
            out.value(meta::PROGRESS_TOKEN, &id);
        }
        if !given.is_empty() {
            let mut given = given.clone();
            given.retain(|key, _| is_modern || key != meta::LOG_LEVEL);
            let mut members = self.meta_text.as_deref().cloned().unwrap_or_default();
            members.edit(|members| *members = given.into());
            members.write(&mut out);
        }
        out.end();
    }
}

/// The `_meta` that stands in for a handshake since 2026-07-28.
pub(crate) fn context_meta(settings: &Builder, capabilities: &ClientCapabilities) -> Vec<u8> {
    let mut out = Vec::new();
    let mut members = Object::begin(&mut out);
    members.string(meta::PROTOCOL_VERSION, Revision::LATEST.as_str());
    members.value(meta::CLIENT_INFO, &settings.info);
    members.value(meta::CLIENT_CAPABILITIES, capabilities);
    members.end();
    out
}

/// The JSON of a caller's value, which must be an object. `null` is an empty one.
pub(crate) fn object(what: &str, value: &impl Serialize) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    write_object(&mut out, what, value).map(|()| out)
}

fn write_object(out: &mut Vec<u8>, what: &str, value: &impl Serialize) -> Result<()> {
    let start = out.len();
    serde_json::to_writer(&mut *out, value)
        .map_err(|error| Error::Invalid(format!("the {what} are not JSON: {error}")))?;
    match &out[start..] {
        b"null" => drop(out.splice(start.., *b"{}")),
        [b'{', ..] => {}
        _ => return Err(Error::Invalid(format!("the {what} must be a JSON object"))),
    }
    Ok(())
}
