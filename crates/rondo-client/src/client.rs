//! The client's handle, and the connection behind it.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use rondo_wire::{
    model::{PromptResult, ReadResult, ToolResult},
    names::method,
};
use serde::Serialize;

use crate::{
    Builder, Error, RawResult, Request, Result, ServerInfo, Target,
    connection::{Context, Session, encode_call},
    handshake,
};

/// A connection to one server. Clones share it, and it closes when the last one is dropped.
///
/// If a child process dies or a session is lost, the next request connects again. A tool call that
/// may have run is never sent twice.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    context: Arc<Context>,
    target: Target,
    session: Mutex<Arc<Session>>,
    /// Held while connecting again. It says whether the last attempt failed.
    reconnecting: tokio::sync::Mutex<bool>,
}

impl Client {
    /// Connects with the default settings, which answer no questions.
    pub async fn connect(target: impl Into<Target>) -> Result<Self> {
        Self::builder().connect(target).await
    }

    /// The default settings, to change before connecting.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) async fn open(settings: Builder, target: Target) -> Result<Self> {
        let context = Arc::new(Context {
            settings,
            tasks: Default::default(),
            farewells: Default::default(),
            closed: Default::default(),
            runtime: tokio::runtime::Handle::current(),
        });
        context.tasks.close();
        context.farewells.close();
        match Box::pin(handshake::connect(&context, &target, None)).await {
            Ok(session) => {
                let session = Mutex::new(Arc::new(session));
                Ok(Self(Arc::new(Shared { context, target, session, reconnecting: false.into() })))
            }
            Err(error) => {
                context.tasks.wait().await;
                Err(error)
            }
        }
    }

    /// What the server said about itself when it was last connected to.
    pub fn server(&self) -> Arc<ServerInfo> {
        self.current().server.get().expect("the handshake has set it").clone()
    }

    /// Calls a tool. `arguments` must serialize to an object, or be `()`.
    ///
    /// The first call lists the tools, to learn which arguments go into headers and which schema
    /// the output must fit.
    pub fn call(&self, tool: &str, arguments: impl Serialize) -> Request<ToolResult> {
        let request = Request::<ToolResult>::named(self, method::CALL_TOOL, tool, &arguments);
        Request { decode: RawResult::into_tool_result, ..request }
    }

    /// Gets a prompt. `arguments` must serialize to an object of strings, or be `()`.
    pub fn prompt(&self, name: &str, arguments: impl Serialize) -> Request<PromptResult> {
        Request::named(self, method::GET_PROMPT, name, &arguments)
    }

    /// Reads a resource, from the cache while it is fresh.
    pub fn read(&self, uri: &str) -> Request<ReadResult> {
        self.request(method::READ_RESOURCE, serde_json::json!({ "uri": uri })).typed()
    }

    /// Any request. Pass a `&RawValue` to send `params` as they are.
    ///
    /// Their `_meta` is kept, but for the revision, identity, capabilities and progress token,
    /// which the client sets. If there was a token, progress is asked for under a new one.
    pub fn request(&self, method: &str, params: impl Serialize) -> Request<RawResult> {
        Request::new(self, method, &params)
    }

    /// Sends any notification.
    pub async fn notify(&self, method: &str, params: impl Serialize) -> Result<()> {
        let params = crate::request::object("params", &params)?;
        let message = encode_call(None, method, |out| out.splice(&params));
        let session = self.session().await?;
        crate::watch::Watch::plain().within(self.settings().timeout, session.post(message)).await
    }

    /// Waits until the present connection ends, and says why. A server of 2026-07-28 over HTTP has
    /// no connection to lose, so there it waits for [`close`](Self::close).
    pub fn disconnected(&self) -> impl Future<Output = Error> + Send + use<> {
        let connection = self.current().0.clone();
        async move { connection.ended().await }
    }

    /// Connects again now if the connection has ended, as the next request would.
    pub async fn ready(&self) -> Result<()> {
        self.session().await.map(drop)
    }

    /// Fails the requests in flight, ends the session, and waits until a child process is gone.
    /// Dropping the client does the same in the background.
    pub async fn close(&self) {
        self.0.context.farewells.wait().await;
        self.0.context.closed.cancel();
        drop(self.0.reconnecting.lock().await);
        self.current().end(Error::Closed);
        self.0.context.tasks.wait().await;
        if let Some(authorizer) = self.current().http().and_then(|http| http.authorizer.clone()) {
            authorizer.settle().await;
        }
    }

    pub(crate) fn settings(&self) -> &Builder {
        &self.0.context.settings
    }

    pub(crate) fn context(&self) -> &Context {
        &self.0.context
    }

    /// Whether the connection is alive, or can be made again.
    pub(crate) fn is_usable(&self) -> bool {
        let has_connection = self.0.target.can_reopen() || self.current().cause().is_none();
        has_connection && !self.0.context.closed.is_cancelled()
    }

    fn current(&self) -> Arc<Session> {
        self.0.session.lock().clone()
    }

    /// A live connection.
    pub(crate) async fn session(&self) -> Result<Arc<Session>> {
        let session = self.current();
        match session.cause() {
            None => Ok(session),
            Some(_) => Box::pin(self.reconnect()).await,
        }
    }

    /// Connects again, once for all callers.
    async fn reconnect(&self) -> Result<Arc<Session>> {
        let Shared { context, target, session, reconnecting } = &*self.0;
        let mut failed_before = reconnecting.lock().await;
        let old = self.current();
        match old.cause() {
            None => return Ok(old),
            Some(_) if context.closed.is_cancelled() => return Err(Error::Closed),
            Some(cause) if !target.can_reopen() => {
                return Err(Error::Unreachable(cause.to_string()));
            }
            Some(_) => {}
        }
        let last = old.revision().filter(|_| !*failed_before);
        let connecting = handshake::connect(context, target, last);
        let new = context.closed.run_until_cancelled(connecting).await.ok_or(Error::Closed)?;
        *failed_before = new.is_err();
        let new = Arc::new(new.map_err(|error| match error {
            Error::Unauthorized(_) => error,
            // However the handshake failed, the caller's own request was not sent.
            error => Error::Unreachable(error.to_string()),
        })?);
        *session.lock() = new.clone();
        Ok(new)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.0.target).finish()
    }
}
