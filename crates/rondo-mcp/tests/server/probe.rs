//! A small server whose handlers say what they did, and wait where a test tells them to.

use std::sync::{Arc, Mutex};

use rondo_mcp::{
    Context, Result, Revision, Server, State, model::LogLevel, testing::TestClient, tool,
};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::watch;

use crate::wire::until;

/// A client of the newest revision.
pub(crate) async fn newest(server: Server) -> TestClient {
    TestClient::connect(server, Revision::LATEST).await
}

/// Shared by a test and its handlers.
#[derive(Clone, Default)]
pub(crate) struct Probe {
    events: Arc<Mutex<Vec<String>>>,
    released: watch::Sender<bool>,
}

impl Probe {
    pub(crate) fn note(&self, event: impl Into<String>) {
        self.events.lock().unwrap().push(event.into());
    }

    /// Notes an event, as the work of a step.
    pub(crate) async fn effect(&self, event: impl Into<String>) -> Result<()> {
        self.note(event);
        Ok(())
    }

    /// Notes an event when the guard is dropped.
    pub(crate) fn on_drop(&self, event: &'static str) -> Guard {
        Guard(self.clone(), event)
    }

    pub(crate) fn events(&self) -> Vec<String> {
        self.events.lock().unwrap().clone()
    }

    pub(crate) fn count(&self, event: &str) -> usize {
        self.events.lock().unwrap().iter().filter(|noted| *noted == event).count()
    }

    pub(crate) async fn reaches(&self, event: &str, count: usize) {
        until(|| self.count(event) >= count).await;
    }

    /// Waits for [`release`](Self::release).
    pub(crate) async fn held(&self) {
        self.released.subscribe().wait_for(|released| *released).await.unwrap();
    }

    pub(crate) fn release(&self) {
        self.released.send_replace(true);
    }

    /// A server with this as its state, and nothing to offer.
    pub(crate) fn bare(&self) -> Server {
        Server::new("probe", "1").state(self.clone())
    }

    pub(crate) fn server(&self) -> Server {
        let tools = [echo::tool(), hold::tool(), fill::tool(), confirm::tool(), chatter::tool()];
        tools.into_iter().fold(self.bare(), Server::tool)
    }
}

pub(crate) struct Guard(Probe, &'static str);

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.note(self.1);
    }
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Confirm {
    pub(crate) ok: bool,
}

#[tool]
async fn echo(text: Option<String>) -> String {
    text.unwrap_or_default()
}

/// Reports progress, and waits to be released.
#[tool]
async fn hold(cx: &Context, probe: State<Probe>, text: Option<String>) -> String {
    let _ended = probe.on_drop("ended");
    let text = text.unwrap_or_default();
    cx.progress(1.0, None, &text);
    probe.note("held");
    probe.held().await;
    probe.note("released");
    text
}

#[tool]
async fn fill(probe: State<Probe>, bytes: usize) -> String {
    probe.note("filled");
    "x".repeat(bytes)
}

#[tool]
async fn confirm(cx: &Context) -> Result<bool> {
    Ok(cx.ask::<Confirm>("confirm", "Sure?").await?.ok)
}

#[tool]
async fn chatter(cx: &Context) {
    cx.log(LogLevel::Debug, "detail");
    cx.log(LogLevel::Warning, "careful");
}
