//! A client's settings.

use std::{sync::Arc, time::Duration};

use rondo_wire::{
    Params, Revision, RpcError,
    model::{ClientCapabilities, Implementation, LogLevel, TASKS},
};
use serde_json::{Value, value::RawValue};

use crate::{Answer, Asked, BoxFuture, Client, QuestionKind, Result, Target};

pub(crate) type OnQuestion = Arc<dyn Fn(Asked) -> BoxFuture<'static, Result<Answer>> + Send + Sync>;
pub(crate) type OnRequest =
    Arc<dyn Fn(Params) -> BoxFuture<'static, Result<Box<RawValue>, RpcError>> + Send + Sync>;
pub(crate) type OnNotification = Arc<dyn Fn(&Params) + Send + Sync>;
type OnWire = Arc<dyn Fn(Wire<'_>) + Send + Sync>;
type OnLine = Arc<dyn Fn(&str) + Send + Sync>;

/// Something that passed between client and server.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Wire<'a> {
    /// A message to the server.
    Sent(&'a str),
    /// A message from the server, or whatever came in place of one.
    Received(&'a str),
    /// The head of an HTTP response.
    Http {
        /// The request's method.
        method: &'a str,
        /// The response's status code.
        status: u16,
    },
}

/// The settings of a client. Callbacks that are not `async` run on the task that reads the
/// connection, so they must not block.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    pub(crate) info: Implementation,
    pub(crate) capabilities: ClientCapabilities,
    pub(crate) revision: Option<Revision>,
    pub(crate) log_level: Option<LogLevel>,
    pub(crate) timeout: Duration,
    pub(crate) task_timeout: Duration,
    pub(crate) connect_timeout: Duration,
    pub(crate) max_rounds: usize,
    pub(crate) max_message_size: usize,
    pub(crate) cache: bool,
    pub(crate) on_question: Option<OnQuestion>,
    pub(crate) on_request: Option<OnRequest>,
    pub(crate) on_notification: Option<OnNotification>,
    pub(crate) on_stderr: Option<OnLine>,
    on_wire: Option<OnWire>,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            info: Implementation::new("rondo", env!("CARGO_PKG_VERSION")),
            capabilities: ClientCapabilities::default().with(&["extensions", TASKS]),
            revision: None,
            log_level: None,
            timeout: Duration::from_secs(10 * 60),
            task_timeout: Duration::MAX,
            connect_timeout: Duration::from_secs(60),
            max_rounds: 100,
            max_message_size: 64 << 20,
            cache: true,
            on_question: None,
            on_request: None,
            on_notification: None,
            on_stderr: None,
            on_wire: None,
        }
    }
}

impl Builder {
    /// Names the application to the server.
    pub fn info(mut self, info: Implementation) -> Self {
        self.info = info;
        self
    }

    /// Answers the server's questions, whether they come in rounds or as direct requests. Only
    /// these `kinds` are declared. The questions of one round are handled at the same time.
    pub fn on_question<F>(
        mut self,
        kinds: impl IntoIterator<Item = QuestionKind>,
        handler: impl Fn(Asked) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Answer>> + Send + 'static,
    {
        for kind in kinds {
            self.capabilities = self.capabilities.with(kind.capability());
        }
        self.on_question = Some(Arc::new(move |asked| Box::pin(handler(asked))));
        self
    }

    /// Declares exactly these capabilities, in place of all that were declared so far. This is for
    /// callers that drive rounds by hand or take raw requests.
    pub fn capabilities(mut self, capabilities: ClientCapabilities) -> Self {
        self.capabilities = capabilities;
        self
    }

    /// Declares an extension with its settings.
    ///
    /// # Panics
    ///
    /// If `id` is not a prefix and a name, as `com.example/search` is.
    #[track_caller]
    pub fn extension(mut self, id: &str, settings: Value) -> Self {
        assert!(rondo_wire::names::is_extension_id(id), "`{id}` cannot name an extension");
        self.capabilities.set(&["extensions", id], settings);
        self
    }

    /// Whether a server may make a task of a call. It may.
    pub fn tasks(mut self, tasks: bool) -> Self {
        if tasks {
            self.capabilities = self.capabilities.with(&["extensions", TASKS]);
        } else {
            self.capabilities.remove_tasks();
        }
        self
    }

    /// Speaks this revision or fails, instead of finding out what the server speaks.
    pub fn revision(mut self, revision: Revision) -> Self {
        self.revision = Some(revision);
        self
    }

    /// Asks for log messages of this level and above. They arrive as notifications.
    pub fn log_level(mut self, level: LogLevel) -> Self {
        self.log_level = Some(level);
        self
    }

    /// The longest wait for the answer to one request: 10 minutes. Progress does not extend it.
    /// The time that a question or a login takes does not count.
    ///
    /// A call that has become a task is followed for as long as it takes, unless this is set.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        (self.timeout, self.task_timeout) = (timeout, timeout);
        self
    }

    /// The longest wait for each answer while connecting: 60 seconds.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// The most rounds of questions in one call: 100.
    pub fn max_rounds(mut self, rounds: usize) -> Self {
        self.max_rounds = rounds;
        self
    }

    /// The largest message that is read, in bytes: 64 MiB.
    pub fn max_message_size(mut self, bytes: usize) -> Self {
        self.max_message_size = bytes;
        self
    }

    /// Whether lists and resources are reused for as long as the server allows. They are.
    pub fn cache(mut self, cache: bool) -> Self {
        self.cache = cache;
        self
    }

    /// Sees each notification that no [`Request`](crate::Request) takes for itself.
    pub fn on_notification(mut self, callback: impl Fn(&Params) + Send + Sync + 'static) -> Self {
        self.on_notification = Some(Arc::new(callback));
        self
    }

    /// Takes an old server's direct requests raw, all but `ping`, in place of the handler for
    /// questions. The future is dropped if the server withdraws its request.
    pub fn on_request<F>(mut self, handler: impl Fn(Params) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Box<RawValue>, RpcError>> + Send + 'static,
    {
        self.on_request = Some(Arc::new(move |request| Box::pin(handler(request))));
        self
    }

    /// Sees every message in both directions. Headers, and so credentials, are never shown.
    pub fn on_wire(mut self, callback: impl Fn(Wire<'_>) + Send + Sync + 'static) -> Self {
        self.on_wire = Some(Arc::new(callback));
        self
    }

    /// Sees each line that a child process writes to standard error.
    pub fn on_stderr(mut self, callback: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_stderr = Some(Arc::new(callback));
        self
    }

    /// Connects, and finds out which revision the server speaks.
    pub async fn connect(self, target: impl Into<Target>) -> Result<Client> {
        Client::open(self, target.into()).await
    }

    pub(crate) fn tap(&self, event: Wire<'_>) {
        if let Some(tap) = &self.on_wire {
            tap(event);
        }
    }

    pub(crate) fn tap_sent(&self, message: &[u8]) {
        if let Some(tap) = &self.on_wire {
            tap(Wire::Sent(&String::from_utf8_lossy(message)));
        }
    }

    pub(crate) fn tap_received(&self, message: &[u8]) {
        if let Some(tap) = &self.on_wire {
            tap(Wire::Received(&String::from_utf8_lossy(message)));
        }
    }
}
