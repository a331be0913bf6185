//! A page on loopback that shows any MCP server, and hosts its views.
//!
//! Each open page has a connection of its own. The page says what to request, and keeps what it
//! has seen. This side speaks MCP, checks answers and serves the sandboxes.
//!
//! ```no_run
//! use rondo_inspector::Inspector;
//! use rondo_mcp::client::Client;
//!
//! # async fn inspect() -> std::io::Result<()> {
//! let inspector = Inspector::new(Client::builder(), |client| client.connect("http://[::1]/mcp"));
//! let listening = inspector.bind(0).await?;
//! println!("{}", listening.url());
//! listening.serve(std::future::pending()).await
//! # }
//! ```

mod assets;
mod calls;
mod events;
mod http;
mod questions;
mod sandbox;
mod session;
mod skills;
mod table;

use std::{fmt, io, sync::Arc};

use parking_lot::Mutex;
use rondo_mcp::{
    Revision,
    client::{BoxFuture, Builder, Client},
};
use tokio::net::TcpListener;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::table::{Table, random_name};

type Connect = Box<dyn Fn(Builder) -> BoxFuture<'static, Result<Client, String>> + Send + Sync>;

/// The server to inspect. A page can choose only the revision and the capabilities.
#[must_use = "an inspector does nothing until it is bound and served"]
pub struct Inspector {
    settings: Builder,
    connect: Connect,
    revision: Option<Revision>,
    server_arguments: Vec<String>,
}

impl Inspector {
    /// `connect` is called for each page, with `settings` as that page has changed them.
    pub fn new<F, E>(
        settings: Builder,
        connect: impl Fn(Builder) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Client, E>> + Send + 'static,
        E: fmt::Display,
    {
        let connect: Connect = Box::new(move |settings| {
            let connecting = connect(settings);
            Box::pin(async { connecting.await.map_err(|error| error.to_string()) })
        });
        Self { settings, connect, revision: None, server_arguments: Vec::new() }
    }

    /// The revision that a page starts with. By default it finds out what the server speaks.
    pub fn revision(mut self, revision: Option<Revision>) -> Self {
        self.revision = revision;
        self
    }

    /// The arguments that name the server in a copied `rondo call`. The page sees them, so leave
    /// secrets out.
    pub fn server_arguments(mut self, arguments: Vec<String>) -> Self {
        self.server_arguments = arguments;
        self
    }

    /// Listens on a port of loopback, or on a free one for 0.
    pub async fn bind(self, port: u16) -> io::Result<Listening> {
        let (listeners, port) = http::bind(port).await?;
        let token = random_name();
        let url = format!("http://{}:{port}/#{token}", http::SITE);
        let (ticket, sessions, sandboxes, stopping, running) = Default::default();
        let app = Arc::new(App {
            inspector: self,
            token,
            ticket,
            sessions,
            sandboxes,
            stopping,
            running,
        });
        Ok(Listening { listeners, url, app })
    }
}

/// An inspector that has its port.
#[must_use = "it answers nothing until it is served"]
pub struct Listening {
    listeners: Vec<TcpListener>,
    url: String,
    app: Arc<App>,
}

impl Listening {
    /// The page. It holds this launch's token: whoever has it can call the server.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// A URL that leads to the page once. Give this one to a browser, whose command line other
    /// users of the machine can read.
    pub fn single_use_url(&self) -> String {
        let ticket = random_name();
        *self.app.ticket.lock() = Some(ticket.clone());
        self.url.replace(&format!("#{}", self.app.token), &format!("enter/{ticket}"))
    }

    /// Serves until `stop` ends, and then closes every connection to the server.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> io::Result<()> {
        let Self { listeners, app, .. } = self;
        let stop_sessions = app.stopping.clone().drop_guard();
        let outcome = tokio::select! {
            outcome = http::serve(listeners, app.clone()) => outcome,
            () = stop => Ok(()),
        };
        drop(stop_sessions);
        app.running.close();
        app.running.wait().await;
        outcome
    }
}

struct App {
    inspector: Inspector,
    token: String,
    /// What can be exchanged for the token, once.
    ticket: Mutex<Option<String>>,
    sessions: Table<Arc<session::Session>>,
    sandboxes: Table<sandbox::Sandbox>,
    stopping: CancellationToken,
    running: TaskTracker,
}
