//! `rondo bridge`

use std::{sync::Arc, time::Duration};

use rondo_bridge::{Bridge, Settings, Upstream};
use rondo_mcp::client::{Error, config::Config};

use crate::{
    failure::{Failure, Result},
    listen::ListenArgs,
    output::note,
    server::{ServerArgs, seconds},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Offer only the tools that match; `*` is any text
    #[arg(long, value_name = "PATTERN")]
    allow: Vec<String>,
    /// Withhold the tools that match
    #[arg(long, value_name = "PATTERN")]
    deny: Vec<String>,
    /// The most children of one server; each user gets one
    #[arg(long, value_name = "N", default_value_t = Settings::default().children)]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    max_children: usize,
    /// The most users at a time of one remote server
    #[arg(long, value_name = "N", default_value_t = Settings::default().sessions)]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    max_sessions: usize,
    /// Over HTTP, end a child or a session that has been unused for this long [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    idle_timeout: Option<Duration>,
    /// How long a question of an old server, or to an old client, waits [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    answer_timeout: Option<Duration>,
    #[command(flatten)]
    listen: ListenArgs,
    #[command(flatten)]
    server: ServerArgs,
}

impl Args {
    pub(super) async fn run(self) -> Result {
        let bridge = self.bridge()?;
        crate::platform::release_freed_memory();
        // Otherwise a child waits for its user, or for the capabilities of the one client.
        let starts_now = self.listen.http.is_some() && !self.listen.access.is_guarded();
        let is_command = !self.server.command.is_empty();
        let cannot_start = async {
            let failure = bridge.start().await.pop();
            failure.filter(|_| is_command).map(|_| Failure::other("the server did not start"))
        };
        let outcome = tokio::select! {
            biased;
            served = self.listen.run(bridge.server()) => served,
            Some(failure) = cannot_start, if starts_now => Err(failure),
        };
        bridge.close().await;
        outcome
    }

    fn bridge(&self) -> Result<Bridge> {
        let mut settings = Settings::default();
        settings.client = self.server.builder();
        settings.one_client = self.listen.http.is_none();
        settings.children = self.max_children;
        settings.sessions = self.max_sessions;
        settings.idle = self.idle_timeout.unwrap_or(settings.idle);
        settings.answer_timeout = self.answer_timeout.unwrap_or(settings.answer_timeout);
        settings.report = Arc::new(|line| note(&format!("warning: {line}")));
        let ServerArgs { server: name, config, command, .. } = &self.server;
        let config = match (config, name) {
            (Some(file), _) => Some(Config::read(file)?),
            (None, name) => name.as_deref().map(Config::find).transpose()?,
        };
        let upstream = match (&config, name) {
            (Some(_), None) if self.server.has_adjustments() => {
                let cause = "--header and --env are for one server: name it with --server, or put \
                             them in its entry of the file";
                return Err(Failure::usage(cause));
            }
            (Some(config), None) => {
                let all = config.names().map(|name| self.joined(config, name));
                return Ok(Bridge::join(all.collect::<Vec<_>>(), settings));
            }
            (Some(config), Some(name)) => {
                let target = self.server.target()?;
                Upstream::from_config(config, name).map_target(|_| Ok(target))
            }
            // A URL may hold a secret, so it is not used as a name.
            (None, _) => {
                let program =
                    command.first().and_then(|path| std::path::Path::new(path).file_name());
                let name = program.map_or("remote".into(), |name| name.to_string_lossy());
                Upstream::new(name, self.server.target()?)
            }
        };
        let upstream = self.with_lists(upstream);
        upstream.target().map_err(Error::clone)?;
        Ok(Bridge::single(upstream, settings))
    }

    fn joined(&self, config: &Config, name: &str) -> Upstream {
        let upstream = Upstream::from_config(config, name);
        self.with_lists(upstream.map_target(|target| Ok(crate::login::apply(target))))
    }

    fn with_lists(&self, upstream: Upstream) -> Upstream {
        let upstream = upstream.deny(&self.deny);
        if self.allow.is_empty() { upstream } else { upstream.allow(&self.allow) }
    }
}
