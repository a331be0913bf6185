//! What a handler knows of its call, and can do in it.

use std::{
    any::{TypeId, type_name},
    borrow::Cow,
    cell::RefCell,
    fmt,
    ops::Deref,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rondo_wire::{
    JsonObject, Params, RawJson, Request, RequestId, Revision, downgrade, encode,
    model::{ClientCapabilities, Implementation, LogLevel, LogMessage, Progress},
    names::method,
};
use serde::Serialize;
use serde_json::Value;

use crate::{
    Caller, Catalog,
    edge::{Handshake, Origin},
    engine::Engine,
    journal::Round,
    outbox::CONGESTED,
    sync::Signal,
};

/// One call: who makes it, and the way to report to them, ask them and run steps.
///
/// It is cheap to clone.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Call>);

pub(crate) struct Call {
    pub(crate) engine: Arc<Engine>,
    pub(crate) request: Request,
    pub(crate) origin: Origin,
    pub(crate) revision: Revision,
    pub(crate) cancel: Signal,
    /// Whether the entry that handles the call is.
    pub(crate) resumable: AtomicBool,
    answered: AtomicBool,
    capabilities: OnceLock<Arc<ClientCapabilities>>,
    round: Mutex<Option<Box<Round>>>,
}

/// A value that was given to [`Server::state`](crate::Server::state), shared by all calls.
#[derive(Debug)]
pub struct State<T>(Arc<T>);

impl<T> State<T> {
    /// Wraps a value, so that a test can call a handler directly.
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Clone for State<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl Context {
    pub(crate) fn new(
        engine: Arc<Engine>,
        request: Request,
        origin: Origin,
        revision: Revision,
    ) -> Self {
        Self(Arc::new(Call {
            engine,
            request,
            origin,
            revision,
            cancel: Signal::default(),
            resumable: AtomicBool::new(false),
            answered: AtomicBool::new(false),
            capabilities: OnceLock::new(),
            round: Mutex::new(None),
        }))
    }

    /// The request's method and raw parameters.
    pub fn params(&self) -> &Params {
        &self.0.request.params
    }

    /// The request's id.
    pub fn id(&self) -> &RequestId {
        &self.0.request.id
    }

    /// The name of the tool or prompt that is called, or the URI that is read.
    pub fn target(&self) -> Option<Cow<'_, str>> {
        self.params().target()?.1
    }

    /// The request's `_meta`.
    pub fn meta(&self) -> JsonObject {
        serde_json::from_str(self.params().meta()).unwrap_or_default()
    }

    /// The revision that the client speaks. A handler need not care: its output is made to fit.
    pub fn revision(&self) -> Revision {
        self.0.revision
    }

    /// The verified identity behind the request, if there is one.
    pub fn caller(&self) -> Option<&Caller> {
        self.0.origin.caller.as_deref()
    }

    /// An HTTP header of the request.
    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.0.origin.header(name).ok()??).ok()
    }

    /// What the client calls itself.
    pub fn client_info(&self) -> Option<Implementation> {
        match self.params().client_info() {
            Some(info) => serde_json::from_str(info).ok(),
            None => self.handshake()?.info.clone(),
        }
    }

    /// What the client can do. Check it before a question that the call can do without.
    pub fn client_capabilities(&self) -> &ClientCapabilities {
        self.0.capabilities.get_or_init(|| {
            let declared = match self.params().client_capabilities() {
                Some(declared) if self.revision().is_modern() => {
                    return read_capabilities(declared);
                }
                Some(declared) => serde_json::from_str(declared).ok(),
                None => self.handshake().map(|handshake| handshake.capabilities.clone()),
            };
            Arc::new(downgrade::client_capabilities(self.revision(), declared.unwrap_or_default()))
        })
    }

    /// The server's shared value of type `T`.
    ///
    /// # Panics
    ///
    /// If the server has none. An entry that [`needs`](crate::Tool::needs) it fails at start-up.
    #[track_caller]
    pub fn state<T: Send + Sync + 'static>(&self) -> State<T> {
        let state = self.engine().server.state.get(&TypeId::of::<T>()).cloned();
        match state.and_then(|state| state.downcast().ok()) {
            Some(state) => State(state),
            None => panic!("no state of type `{}`: give one to `Server::state`", type_name::<T>()),
        }
    }

    /// The server's tools, prompts and resources, to change or to announce a change.
    pub fn catalog(&self) -> &Catalog {
        &self.engine().server.catalog
    }

    /// Reports progress, if the client asked for it. An empty `message` is left out. In a task
    /// it becomes the status message.
    ///
    /// A report that is no further than the last one, in any round, is dropped.
    pub fn progress(&self, done: f64, total: Option<f64>, message: &str) {
        if let Some(status) = &self.0.origin.task {
            let mut round = self.round();
            if round.advance(done) {
                status.report(done, total, message);
            }
            return;
        }
        let Some(token) = self.params().progress_token() else { return };
        // The lock is held until the report is queued, so that reports from threads stay in order.
        let mut round = self.round();
        if !round.advance(done) {
            return;
        }
        let mut report = Progress::new(done);
        report.total = total.filter(|total| total.is_finite());
        report.message = (!message.is_empty()).then(|| message.into());
        report.progress_token = Some(token);
        if self.revision() >= Revision::LATEST_HANDSHAKE {
            return self.notify(method::PROGRESS, &report);
        }
        let mut report = serde_json::json!(report);
        downgrade::notification(self.revision(), method::PROGRESS, &mut report);
        self.notify(method::PROGRESS, &report);
    }

    /// Sends a log message, if the client asked for this level. Replay does not repeat it.
    pub fn log(&self, level: LogLevel, data: impl Into<Value>) {
        if self.log_level().is_some_and(|wanted| level >= wanted) && self.is_new_log() {
            self.notify(method::LOG, &LogMessage::new(level, data));
        }
    }

    /// The least level of log messages that the client wants, if it wants any.
    pub fn log_level(&self) -> Option<LogLevel> {
        match self.params().log_level() {
            // A subscription's stream carries only what it asked for.
            _ if self.params().method() == method::LISTEN => None,
            Some(level) => serde_json::from_str(level).ok(),
            None => self.handshake().map(|handshake| handshake.log_level),
        }
    }

    /// Sends any notification about this call. It is dropped if the call is over, or if the client
    /// takes no stream or has stopped reading it.
    pub fn notify(&self, method: &str, params: &impl Serialize) {
        let Some(outbox) = self.0.origin.outbox().filter(|outbox| outbox.unread() < CONGESTED)
        else {
            return;
        };
        let Ok(params) = RawJson::new(params) else { return };
        outbox.push(|out| {
            if !self.is_cancelled() && !self.0.answered.load(SeqCst) {
                let mut message = encode::message(out, None);
                message.string("method", method);
                message.raw("params", params.get());
                message.end();
            }
        });
    }

    /// Whether the client has given up on the call.
    ///
    /// An async handler need not ask: it is dropped at its next `await` outside a step.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancel.is_raised()
    }

    /// Waits until the call is cancelled, for a step or a spawned task that can stop early.
    pub async fn cancelled(&self) {
        self.0.cancel.raised().await;
    }

    /// Runs blocking work on a thread where it holds up no other call.
    pub async fn blocking<R: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> R + Send + 'static,
    ) -> R {
        let (cx, counted) = (self.clone(), self.engine().threads.enter());
        let span = tracing::Span::current();
        let thread = tokio::task::spawn_blocking(Self::carry_place(move || {
            let _counted = counted;
            span.in_scope(|| work(&cx))
        }));
        match thread.await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this call.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// The state of the journal in this round. A call that never needs it never makes it.
    pub(crate) fn round(&self) -> MappedMutexGuard<'_, Round> {
        MutexGuard::map(self.0.round.lock(), |round| &mut **round.get_or_insert_default())
    }

    pub(crate) fn begin_round(&self, round: Round) {
        *self.0.round.lock() = Some(Box::new(round));
    }

    pub(crate) fn round_if_begun(&self) -> Option<MappedMutexGuard<'_, Round>> {
        MutexGuard::try_map(self.0.round.lock(), |round| round.as_deref_mut()).ok()
    }

    /// The call, for code whose result its session keeps. That must not hold the session in turn,
    /// or neither would ever end.
    pub(crate) fn outside_session(&self) -> Self {
        if self.revision().is_modern() {
            return self.clone();
        }
        let origin = Origin { session: None, ..self.0.origin.clone() };
        let cx = Self::new(self.0.engine.clone(), self.0.request.clone(), origin, self.revision());
        cx.0.capabilities.get_or_init(|| Arc::new(self.client_capabilities().clone()));
        cx.mark_answered();
        cx
    }

    /// From here on, nothing more is sent about the call.
    pub(crate) fn mark_answered(&self) {
        self.0.answered.store(true, SeqCst);
    }

    /// What was agreed earlier. A request of 2026-07-28 inherits nothing.
    fn handshake(&self) -> Option<Arc<Handshake>> {
        self.0.origin.handshake().filter(|_| !self.revision().is_modern())
    }
}

/// A client declares the same in every request, so each thread keeps the last that it read.
fn read_capabilities(json: &str) -> Arc<ClientCapabilities> {
    const LONGEST_KEPT: usize = 4 << 10;
    thread_local!(static LAST: RefCell<(String, Arc<ClientCapabilities>)> = RefCell::default());
    LAST.with_borrow_mut(|last| {
        if last.0 == json {
            return last.1.clone();
        }
        let read: Arc<_> = serde_json::from_str(json).unwrap_or_default();
        if json.len() <= LONGEST_KEPT {
            *last = (json.into(), Arc::clone(&read));
        }
        read
    })
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("request", &self.0.request).finish_non_exhaustive()
    }
}
