//! One life of a transport: one child process, one session, or one pair of streams.

use std::{
    collections::HashMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use rondo_wire::{
    RequestId, Revision,
    encode::{self, Object},
    headers::ParamHeader,
    model::Cancelled,
    names::method,
};
use tokio::sync::oneshot;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Builder, Error, RawResult, Result, ServerInfo, cache::Cache, subscription::Subscribers,
    transport::Transport, watch::Watch,
};

/// What all connections of one client have in common.
pub(crate) struct Context {
    pub(crate) settings: Builder,
    /// Work that closing the client waits for.
    pub(crate) tasks: TaskTracker,
    /// Cancellations of tasks at the server, which go out before the client closes.
    pub(crate) farewells: TaskTracker,
    pub(crate) closed: CancellationToken,
    pub(crate) runtime: tokio::runtime::Handle,
}

impl Context {
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn_on(work, &self.runtime);
    }
}

pub(crate) struct Connection {
    pub(crate) context: Arc<Context>,
    pub(crate) transport: Transport,
    /// Set by the handshake.
    pub(crate) server: OnceLock<Arc<ServerInfo>>,
    /// The `_meta` that each request of 2026-07-28 carries, as JSON text.
    pub(crate) meta: Vec<u8>,
    pub(crate) cache: Cache,
    pub(crate) subscribers: Subscribers,
    pub(crate) in_flight: Mutex<HashMap<i64, Pending>>,
    /// The server's own requests that are being answered.
    pub(crate) serving: Mutex<HashMap<RequestId, CancellationToken>>,
    next_id: AtomicI64,
    cause: OnceLock<Error>,
    ended: CancellationToken,
}

pub(crate) struct Pending {
    pub(crate) watch: Arc<Watch>,
    pub(crate) is_listen: bool,
    reply: oneshot::Sender<Result<RawResult>>,
}

/// A request on its way out.
pub(crate) struct Outgoing<'a> {
    pub(crate) id: i64,
    pub(crate) method: &'a str,
    pub(crate) is_modern: bool,
    /// The tool that is called, and its arguments that go into headers.
    pub(crate) tool: Option<&'a str>,
    pub(crate) mirrored: &'a [ParamHeader],
    pub(crate) watch: &'a Arc<Watch>,
}

/// Ends a connection when its last user is gone. Its own tasks hold the connection itself.
pub(crate) struct Session(pub(crate) Arc<Connection>);

impl std::ops::Deref for Session {
    type Target = Arc<Connection>;

    fn deref(&self) -> &Arc<Connection> {
        &self.0
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.0.end(Error::Closed);
    }
}

impl Connection {
    pub(crate) fn new(context: &Arc<Context>, transport: Transport) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            transport,
            server: OnceLock::new(),
            meta: crate::request::context_meta(&context.settings, &context.settings.capabilities),
            cache: Cache::default(),
            subscribers: Subscribers::default(),
            in_flight: Mutex::default(),
            serving: Mutex::default(),
            next_id: AtomicI64::new(1),
            cause: OnceLock::new(),
            ended: CancellationToken::new(),
        })
    }

    pub(crate) fn settings(&self) -> &Builder {
        &self.context.settings
    }

    pub(crate) fn revision(&self) -> Option<Revision> {
        self.server.get().map(|server| server.revision)
    }

    pub(crate) fn is_modern(&self) -> bool {
        self.revision().is_some_and(Revision::is_modern)
    }

    pub(crate) fn next_id(&self) -> i64 {
        self.next_id.fetch_add(1, Relaxed)
    }

    /// Sends a request and waits for its answer. Dropping the future cancels the request.
    pub(crate) async fn exchange(
        self: &Arc<Self>,
        request: Outgoing<'_>,
        params: impl FnOnce(&mut Object<'_>),
    ) -> Result<RawResult> {
        let Outgoing { id, method, watch, .. } = request;
        let message = encode_call(Some(id), method, params);
        let (reply, mut answer) = oneshot::channel();
        let pending = Pending { watch: watch.clone(), is_listen: method == method::LISTEN, reply };
        let is_alone = {
            let mut in_flight = self.in_flight.lock();
            match self.cause.get() {
                Some(Error::Disconnected(cause)) => return Err(Error::Unreachable(cause.clone())),
                Some(cause) => return Err(cause.clone()),
                None => in_flight.insert(id, pending),
            };
            in_flight.len() == 1
        };
        let is_handshake = matches!(method, method::INITIALIZE | method::DISCOVER);
        let mut open = Open { connection: self, id, cancels: !is_handshake };
        let answer = match &self.transport {
            Transport::Pipe(pipe) => {
                pipe.write(self.settings(), message, is_alone)
                    .inspect_err(|_| open.cancels = false)?;
                answer.await
            }
            Transport::Http(http) => {
                // Closing its stream cancels a request of 2026-07-28.
                open.cancels &= !request.is_modern;
                tokio::select! {
                    biased;
                    answer = &mut answer => answer,
                    // Boxed, so that a call over a pipe does not carry room for it.
                    outcome = Box::pin(http.request(self, &request, message.into())) => {
                        open.cancels &= matches!(outcome, Err(Error::Disconnected(_)));
                        Ok(outcome)
                    }
                }
            }
        };
        answer.unwrap_or(Err(Error::Closed))
    }

    /// Sends a request of the client's own to an old server.
    pub(crate) async fn call_legacy(
        self: &Arc<Self>,
        method: &str,
        params: &serde_json::Value,
        limit: Duration,
    ) -> Result<RawResult> {
        let (id, watch) = (self.next_id(), &Watch::plain());
        let request = Outgoing { id, method, is_modern: false, tool: None, mirrored: &[], watch };
        let params = params.to_string();
        watch.within(limit, self.exchange(request, |out| out.splice(params.as_bytes()))).await
    }

    /// Sends a notification or a response.
    pub(crate) async fn post(self: &Arc<Self>, message: Vec<u8>) -> Result<()> {
        match &self.transport {
            Transport::Pipe(pipe) => pipe.write(self.settings(), message, false),
            Transport::Http(http) => http.post(self, message.into()).await,
        }
    }

    /// Gives a request its answer, unless it has been cancelled.
    pub(crate) fn settle(&self, id: i64, outcome: Result<RawResult>) {
        let pending = self.in_flight.lock().remove(&id);
        if let Some(pending) = pending {
            pending.reply.send(outcome).ok();
        }
    }

    /// Takes no more requests, but lets those in flight get their own answers.
    pub(crate) fn retire(&self, cause: Error) {
        self.cause.get_or_init(|| cause);
        self.ended.cancel();
    }

    /// Fails every request in flight, and has the transport shut down.
    pub(crate) fn end(self: &Arc<Self>, cause: Error) {
        let failed = {
            let mut in_flight = self.in_flight.lock();
            self.cause.get_or_init(|| cause.clone());
            std::mem::take(&mut *in_flight)
        };
        for pending in failed.into_values() {
            pending.reply.send(Err(cause.clone())).ok();
        }
        if let Transport::Http(http) = &self.transport {
            http.close(self);
        }
        self.ended.cancel();
    }

    pub(crate) fn cause(&self) -> Option<&Error> {
        self.cause.get()
    }

    pub(crate) async fn ended(&self) -> Error {
        self.ended.cancelled().await;
        self.cause().cloned().unwrap_or(Error::Closed)
    }

    fn cancel(self: &Arc<Self>, id: i64) {
        let mut message = Vec::new();
        encode::call(&mut message, None, method::CANCELLED, &Cancelled::new(id));
        match &self.transport {
            Transport::Pipe(pipe) => drop(pipe.write(self.settings(), message, false)),
            Transport::Http(http) => http.post_later(self, message.into()),
        }
    }
}

/// Forgets a request whose caller is gone, and tells the server if it is still running.
struct Open<'a> {
    connection: &'a Arc<Connection>,
    id: i64,
    cancels: bool,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let unanswered = self.connection.in_flight.lock().remove(&self.id);
        if unanswered.is_some() && self.cancels {
            self.connection.cancel(self.id);
        }
    }
}

pub(crate) fn encode_call(
    id: Option<i64>,
    method: &str,
    write_params: impl FnOnce(&mut Object<'_>),
) -> Vec<u8> {
    let mut out = Vec::with_capacity(512);
    let mut message = encode::message(&mut out, id.map(RequestId::from).as_ref());
    message.string("method", method);
    let mut params = Object::begin(message.key("params"));
    write_params(&mut params);
    params.end();
    message.end();
    out
}
