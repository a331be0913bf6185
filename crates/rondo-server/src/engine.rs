//! A server that is running on one transport.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use rondo_wire::{Revision, model::ServerCapabilities, names::meta};
use serde_json::json;

use crate::{
    Kind, Limits, Server, SetupError,
    journal::Sealer,
    sync::{Background, Gauge, Signal},
    tasks::Scheduler,
    token,
};

/// How long the last events may take to reach the store at shutdown.
const LAST_EVENTS: Duration = Duration::from_secs(1);

pub(crate) struct Engine {
    pub(crate) server: Server,
    pub(crate) sealer: Sealer,
    /// The `_meta` that names the server, as JSON text.
    pub(crate) identity: String,
    /// Calls that did not finish at once.
    pub(crate) calls: Arc<Gauge>,
    pub(crate) streams: Arc<Gauge>,
    /// Blocking work, which outlives a call that is cancelled.
    pub(crate) threads: Arc<Gauge>,
    #[cfg(feature = "http")]
    pub(crate) connections: Arc<Gauge>,
    pub(crate) rates: crate::rate::Rates,
    pub(crate) tasks: Scheduler,
    relay: OnceLock<Background>,
    /// Keeps this server's records apart from those of servers with other names in the same store.
    scope: String,
    /// No new calls are taken, and subscriptions end.
    pub(crate) closing: Signal,
    /// The time for calls to finish is up.
    pub(crate) expired: Signal,
}

impl Engine {
    pub(crate) fn start(server: Server) -> Result<Arc<Self>, SetupError> {
        server.catalog.check_needs(|id| server.state.contains_key(id))?;
        server.catalog.check_views()?;
        Ok(Arc::new(Self {
            sealer: Sealer::new(&server)?,
            identity: json!({ meta::SERVER_INFO: server.info }).to_string(),
            tasks: Scheduler::new(&server.limits),
            relay: OnceLock::new(),
            scope: token::digest(&[server.info.name.as_bytes()]),
            server,
            calls: Arc::default(),
            streams: Arc::default(),
            threads: Arc::default(),
            #[cfg(feature = "http")]
            connections: Arc::default(),
            rates: Default::default(),
            closing: Signal::default(),
            expired: Signal::default(),
        }))
    }

    /// Starts what a durable store needs, where other processes may have left work.
    pub(crate) fn join_others(self: &Arc<Self>) {
        if self.is_durable() {
            Scheduler::start(self);
            self.relay.get_or_init(|| crate::relay::start(self));
        }
    }

    pub(crate) fn is_durable(&self) -> bool {
        self.server.store.state_key().is_some()
    }

    /// A key or an event of this server.
    pub(crate) fn scoped(&self, name: &str) -> String {
        format!("{}/{name}", self.scope)
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.server.limits
    }

    pub(crate) fn serves(&self, revision: Revision) -> bool {
        self.server.revisions.contains(&revision)
    }

    /// What a handshake gets unless it names another revision that is served.
    pub(crate) fn default_handshake(&self) -> Option<Revision> {
        self.server.revisions.iter().copied().find(|revision| !revision.is_modern())
    }

    pub(crate) fn offers(&self, kind: Kind) -> bool {
        self.server.catalog.is_declared(kind) || self.server.declared.has(&[kind.capability()])
    }

    pub(crate) fn offers_completions(&self) -> bool {
        self.server.catalog.has_completions() || self.server.declared.has(&["completions"])
    }

    pub(crate) fn capabilities(&self) -> ServerCapabilities {
        let mut all = ServerCapabilities::default().with(&["logging"]);
        for kind in [Kind::Tool, Kind::Prompt, Kind::Resource] {
            if self.offers(kind) {
                all.set(&[kind.capability(), "listChanged"], true.into());
            }
        }
        if self.offers(Kind::Resource) {
            all.set(&["resources", "subscribe"], true.into());
        }
        if self.offers_completions() {
            all = all.with(&["completions"]);
        }
        all.0.extend(self.server.declared.0.clone());
        if self.server.catalog.has_views() { all.with_question_views() } else { all }
    }

    /// Ends subscriptions, lets calls and tasks finish in their time, and then fails the rest.
    pub(crate) async fn close(&self) {
        let idle = async || {
            self.calls.below(1).await;
            self.streams.below(1).await;
            self.tasks.busy.below(1).await;
        };
        self.closing.raise();
        if tokio::time::timeout(self.limits().shutdown_grace, idle()).await.is_err() {
            self.expired.raise();
            idle().await;
        }
        tokio::time::timeout(LAST_EVENTS, self.server.store.flush()).await.ok();
    }
}
