//! One server behind the bridge, and which of its tools are offered.

use std::sync::Arc;

use globset::{Glob, GlobSet};
use rondo_mcp::{
    Context, RpcError, Value,
    client::{Error, Target, config::Config},
};
use tokio::sync::Semaphore;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{Settings, call::State, names::Prefix};

/// A server to put behind a bridge.
#[derive(Clone, Debug)]
#[must_use]
pub struct Upstream {
    name: String,
    target: Result<Target, Error>,
    /// A tool must be on each of these lists.
    allowed: Vec<GlobSet>,
    denied: Vec<GlobSet>,
}

impl Upstream {
    /// `name` is what errors call it and, among several, what its tools and prompts begin with.
    pub fn new(name: impl Into<String>, target: impl Into<Target>) -> Self {
        Self::of(name.into(), Ok(target.into()))
    }

    /// An entry of a file, with its `allowTools` and `denyTools`. A bad entry makes a server that
    /// fails by name whenever it is used.
    pub fn from_config(config: &Config, name: &str) -> Self {
        let mut upstream = Self::of(name.into(), config.target(name));
        // The other names are those of hosts that have such lists.
        let allowing = ["allowTools", "includeTools"];
        for key in allowing.into_iter().chain(["denyTools", "excludeTools", "disabledTools"]) {
            let given = config.entry(name).map_or(Value::Null, |entry| entry[key].clone());
            match serde_json::from_value::<Option<Vec<String>>>(given) {
                Ok(None) => {}
                Ok(Some(list)) if allowing.contains(&key) => upstream = upstream.allow(list),
                Ok(Some(list)) => upstream = upstream.deny(list),
                Err(_) => {
                    let cause = format!("`{key}` must be an array of tool names");
                    upstream.target = Err(Error::Invalid(cause));
                }
            }
        }
        upstream
    }

    /// Offers only the tools that match one of these patterns, in which `*` is any text. A pattern
    /// may name a tool with or without its prefix.
    pub fn allow(mut self, patterns: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let list = self.compile(patterns);
        self.allowed.push(list);
        self
    }

    /// Withholds the tools that match one of these patterns, whatever is allowed.
    pub fn deny(mut self, patterns: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let list = self.compile(patterns);
        self.denied.extend((!list.is_empty()).then_some(list));
        self
    }

    /// Changes how the server is reached, as to add credentials.
    pub fn map_target(mut self, change: impl FnOnce(Target) -> Result<Target, Error>) -> Self {
        self.target = self.target.and_then(change);
        self
    }

    /// How the server is reached, or what is wrong with its entry.
    pub fn target(&self) -> Result<&Target, &Error> {
        self.target.as_ref()
    }

    fn of(name: String, target: Result<Target, Error>) -> Self {
        Self { name, target, allowed: Vec::new(), denied: Vec::new() }
    }

    /// A list that cannot be read takes the server out of service, so that nothing slips past it.
    fn compile(&mut self, patterns: impl IntoIterator<Item: AsRef<str>>) -> GlobSet {
        let globs = patterns.into_iter().map(|pattern| Glob::new(pattern.as_ref().trim()));
        globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new).unwrap_or_else(|error| {
            self.target = Err(Error::Invalid(error.to_string()));
            GlobSet::empty()
        })
    }
}

/// What all parts of one bridge share.
pub(crate) struct Shared {
    pub(crate) settings: Settings,
    /// Work that closing the bridge waits for.
    pub(crate) work: TaskTracker,
    pub(crate) closed: CancellationToken,
}

/// An upstream that is in service.
pub(crate) struct Backend {
    upstream: Upstream,
    /// Set if it is one of several.
    pub(crate) prefix: Option<Prefix>,
    pub(crate) places: Arc<Semaphore>,
    pub(crate) shared: Arc<Shared>,
}

impl Backend {
    pub(crate) fn new(upstream: Upstream, is_joined: bool, shared: Arc<Shared>) -> Self {
        let prefix = is_joined.then(|| Prefix::new(&upstream.name));
        let mut backend = Self { upstream, prefix, places: Semaphore::new(0).into(), shared };
        backend.places = Semaphore::new(backend.most_users()).into();
        backend.upstream.target().inspect_err(|error| backend.report(error)).ok();
        backend
    }

    pub(crate) fn name(&self) -> &str {
        &self.upstream.name
    }

    pub(crate) fn target(&self) -> Result<Target, Error> {
        self.upstream.target.clone()
    }

    pub(crate) fn is_child(&self) -> bool {
        self.upstream.target().is_ok_and(|target| target.command().is_some())
    }

    pub(crate) fn most_users(&self) -> usize {
        let Settings { children, sessions, .. } = self.shared.settings;
        (if self.is_child() { children } else { sessions }).min(Semaphore::MAX_PERMITS)
    }

    /// What its tools, prompts and tasks begin with.
    pub(crate) fn name_prefix(&self) -> &str {
        self.prefix.as_ref().map_or("", Prefix::as_str)
    }

    /// What clients call a tool or a prompt of this server.
    pub(crate) fn expose(&self, name: &str) -> String {
        self.prefix.as_ref().map_or_else(|| name.into(), |prefix| prefix.expose(name))
    }

    pub(crate) fn has_tool_lists(&self) -> bool {
        !(self.upstream.allowed.is_empty() && self.upstream.denied.is_empty())
    }

    pub(crate) fn offers_tool(&self, name: &str) -> bool {
        let is_on = |list: &GlobSet| list.is_match(name) || list.is_match(self.expose(name));
        self.upstream.allowed.iter().all(is_on) && !self.upstream.denied.iter().any(is_on)
    }

    pub(crate) fn report(&self, error: &Error) {
        (self.shared.settings.report)(&format!("server `{}`: {error}", self.name()));
    }

    /// What the client is told of a failure. The server's own errors cross as they are.
    pub(crate) fn fail(&self, cx: &Context, error: Error) -> RpcError {
        let about_this_hop = [RpcError::HEADER_MISMATCH, RpcError::UNSUPPORTED_VERSION];
        let is_retry = cx.request_state::<State>().is_some();
        let error = match if is_retry { after_start(error) } else { error } {
            Error::Rpc(error) if !about_this_hop.contains(&error.code) => return error,
            error => error,
        };
        self.report(&error);
        let name = self.name();
        let outcome = match error.may_have_run() {
            true => "failed. The request may have run, and was not sent again",
            // Its client may show this as the outcome of the call that began the task.
            false if cx.params().method().starts_with("tasks/") => {
                "is unavailable. The task may have run, or still be running"
            }
            false => "is unavailable. The request did not run",
        };
        // The cause may quote a child's standard error, which is the operator's to read.
        RpcError::internal(match cx.caller() {
            Some(_) => format!("The server `{name}` {outcome}"),
            None => format!("The server `{name}` {outcome}: {error}"),
        })
    }
}

/// Once a call has a task or has had a round, no later request shows that it did not run. That
/// holds for a server's error too, whose code would tell the client to send the call again.
pub(crate) fn after_start(error: Error) -> Error {
    match error.may_have_run() {
        true => error,
        false => Error::Disconnected(format!("after the call had begun: {error}")),
    }
}
