//! What holds for all servers behind one bridge.

use std::{sync::Arc, time::Duration};

use rondo_mcp::client::{Builder, Client};

/// The settings of a [`Bridge`](crate::Bridge).
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// How servers are connected to. The bridge sets the capabilities, the cache and the callbacks
    /// for notifications and requests itself.
    pub client: Builder,
    /// The bridge serves one client, as on stdio. An old server is then told of that client's own
    /// capabilities, and is never stopped for being idle.
    pub one_client: bool,
    /// The most children of one server, and so its most users at a time. 64.
    pub children: usize,
    /// The most users at a time of one remote server. 10,000.
    pub sessions: usize,
    /// How long an unused child, remote session or session of an old client is kept. 10 minutes.
    pub idle: Duration,
    /// How long a question of an old server, or to an old client, waits for its answer. 10 minutes.
    pub answer_timeout: Duration,
    /// How long one of several servers may hold up the others. 10 seconds.
    pub patience: Duration,
    /// Gets a line for the operator when a server fails. It may quote the server.
    pub report: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            client: Client::builder(),
            one_client: false,
            children: 64,
            sessions: 10_000,
            idle: Duration::from_secs(10 * 60),
            answer_timeout: Duration::from_secs(10 * 60),
            patience: Duration::from_secs(10),
            report: Arc::new(|_| {}),
        }
    }
}
