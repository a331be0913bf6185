//! The flags of every command that is a server.

use rondo_mcp::{Server, store};

use crate::{
    access::AccessArgs,
    failure::{Failure, Result},
};

#[derive(clap::Args)]
#[command(next_help_heading = "HTTP")]
pub(crate) struct ListenArgs {
    /// Serve HTTP at /mcp instead of stdio. A port alone means loopback
    #[arg(long, value_name = "ADDR")]
    pub(crate) http: Option<String>,
    /// Also accept requests for this host name, such as the one that a proxy passes on
    #[arg(long, value_name = "HOST", requires = "http")]
    allow_host: Vec<String>,
    /// Let web pages of this origin call the server
    #[arg(long, value_name = "ORIGIN", requires = "http")]
    allow_origin: Vec<String>,
    /// Take at most this many requests a minute from each user or, with no token, each address
    #[arg(long, value_name = "N")]
    rate_limit: Option<std::num::NonZeroU32>,
    /// Keep tasks, steps and sessions in sqlite:PATH, or in postgres://... for replicas
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    #[command(flatten)]
    pub(crate) access: AccessArgs,
}

impl ListenArgs {
    /// Runs `server` until its input ends or a signal comes.
    pub(crate) async fn run(self, server: Server) -> Result {
        let server = self.allow_host.into_iter().fold(server, Server::allow_host);
        let server = self.allow_origin.into_iter().fold(server, Server::allow_origin);
        let server = server.limits(|limits| limits.requests_per_minute = self.rate_limit);
        let server = match &self.http {
            Some(address) => self.access.apply(server.metrics(), address).await?,
            None => server,
        };
        let server = match self.store {
            Some(url) => server.store(store::open(&url).await.map_err(Failure::usage)?),
            None => server,
        };
        server.run_on(self.http.as_deref()).await.map_err(Failure::other)
    }
}
