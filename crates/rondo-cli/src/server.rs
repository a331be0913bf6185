//! SERVER: the arguments that name a server, and connecting to it.

use std::{env, ffi::OsString, path::PathBuf, sync::atomic::Ordering::Relaxed, time::Duration};

use clap::{ArgGroup, Args};
use rondo_mcp::{
    Params, Revision,
    client::{Builder, Client, Command, Endpoint, Target, Wire, config::Config},
    model::{LogLevel, LogMessage},
    wire::names::method,
};
use tokio::runtime;

use crate::{
    failure::{Failure, Result},
    output::{self, note, one_line},
    progress,
};

#[derive(Args, Clone)]
#[command(next_help_heading = "Server")]
#[command(group(ArgGroup::new("which").args(["url", "server", "command"])))]
pub(crate) struct ServerArgs {
    /// The server's URL
    #[arg(long)]
    pub(crate) url: Option<String>,
    /// A server from the files of Claude, Cursor or VS Code
    #[arg(long, value_name = "NAME")]
    pub(crate) server: Option<String>,
    /// The file that has the server
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "command"])]
    pub(crate) config: Option<PathBuf>,
    /// A header for every request
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// A variable for the command, which inherits only a few; NAME alone passes yours on
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Speak this revision of MCP, such as 2025-06-18, or fail
    #[arg(long, value_parser = revision)]
    pub(crate) revision: Option<Revision>,
    /// Give up on a request after this long [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Show the server's log and standard error
    #[arg(long, short)]
    verbose: bool,
    /// Show every message on standard error
    #[arg(long)]
    trace: bool,
    /// The command that starts the server
    #[arg(last = true)]
    pub(crate) command: Vec<OsString>,
}

impl ServerArgs {
    /// The one server that the arguments name.
    pub(crate) fn target(&self) -> Result<Target> {
        self.adjust(match (&self.url, &self.server, &self.config, self.command.split_first()) {
            (Some(url), ..) => Endpoint::new(url).into(),
            (_, Some(name), Some(file), _) => Config::read(file)?.target(name)?,
            (_, Some(name), None, _) => Config::find(name)?.target(name)?,
            (_, None, Some(file), _) => {
                let config = Config::read(file)?;
                match config.names().collect::<Vec<_>>()[..] {
                    [only] => config.target(only)?,
                    ref names => {
                        let names = names.join(", ");
                        return Err(Failure::usage(format!("choose with --server: {names}")));
                    }
                }
            }
            (.., Some((program, args))) => Command::new(program).args(args).into(),
            _ => {
                let how = "name a server: --url URL, --server NAME, or -- COMMAND [ARG...]";
                return Err(Failure::usage(how));
            }
        })
    }

    /// Whether `--header` or `--env` is given.
    pub(crate) fn has_adjustments(&self) -> bool {
        !(self.header.is_empty() && self.env.is_empty())
    }

    /// Applies `--header`, `--env` and the saved login.
    pub(crate) fn adjust(&self, mut target: Target) -> Result<Target> {
        for header in &self.header {
            // The argument may be a token, so it is not quoted.
            let (name, value) = header
                .split_once([':', '='])
                .ok_or_else(|| Failure::usage("--header takes 'NAME: VALUE'"))?;
            let endpoint = target.endpoint().cloned();
            let endpoint = endpoint.ok_or_else(|| Failure::usage("--header needs a URL"))?;
            target = endpoint.header(name.trim(), value).into();
        }
        for variable in &self.env {
            let unset = || Failure::usage(format!("the variable {variable} is not set"));
            let (name, value) = match variable.split_once('=') {
                Some((name, value)) => (name, value.into()),
                None => (variable.as_str(), env::var_os(variable).ok_or_else(unset)?),
            };
            let command = target.command().cloned();
            let command = command.ok_or_else(|| Failure::usage("--env needs a command"))?;
            target = command.env(name, value).into();
        }
        Ok(crate::login::apply(target))
    }

    /// Arguments that name the same server. Of headers and variables they have only the names.
    pub(crate) fn without_secrets(&self) -> Vec<String> {
        let name = |given: &str| given.split([':', '=']).next().unwrap_or_default().to_owned();
        let flags = (self.url.iter().map(|url| ("--url", url.clone())))
            .chain(self.server.iter().map(|server| ("--server", server.clone())))
            .chain(self.config.iter().map(|file| ("--config", file.display().to_string())))
            .chain(self.header.iter().map(|header| ("--header", name(header) + ": VALUE")))
            .chain(self.env.iter().map(|variable| ("--env", name(variable))));
        let command = self.command.iter().map(|word| word.to_string_lossy().into_owned());
        let dashes = self.command.first().map(|_| "--".into());
        flags.flat_map(|(flag, value)| [flag.into(), value]).chain(dashes).chain(command).collect()
    }

    /// The client's settings, as far as these arguments decide them.
    pub(crate) fn builder(&self) -> Builder {
        let mut builder = Client::builder();
        if let Some(revision) = self.revision {
            builder = builder.revision(revision);
        }
        if let Some(timeout) = self.timeout {
            builder = builder.timeout(timeout).connect_timeout(timeout);
        }
        if self.trace {
            builder = builder.on_wire(trace);
        }
        if self.trace || self.verbose {
            builder = builder.on_stderr(|line| note(&format!("[stderr] {line}")));
        }
        if self.verbose {
            builder = builder.log_level(LogLevel::Debug).on_notification(log);
        }
        builder
    }

    /// Connects with `builder`, which comes from [`builder`](Self::builder).
    pub(crate) async fn connect(&self, builder: Builder) -> Result<Client> {
        builder.connect(self.target()?).await.map_err(|error| match &self.server {
            Some(name) => Failure::from(error).about(&format!("server {name:?}")),
            None => error.into(),
        })
    }

    /// Connects, does `work` unless it is interrupted, and closes the client.
    pub(crate) async fn run(
        &self,
        builder: Builder,
        work: impl AsyncFnOnce(&Client) -> Result,
    ) -> Result {
        let client = self.connect(builder).await?;
        // On a runtime of its own, since every thread of this one may be waiting for a reader.
        let watcher = runtime::Builder::new_current_thread().enable_io().build();
        let watcher = watcher.map_err(Failure::other)?;
        let flag = output::interruptible();
        let interrupted = tokio::task::spawn_blocking(move || {
            watcher.block_on(interruption());
            flag.store(true, Relaxed);
        });
        let outcome = tokio::select! {
            outcome = work(&client) => outcome,
            _ = interrupted => Err(Failure::INTERRUPTED),
        };
        progress::clear();
        let outcome = output::check_interruption().and(outcome);
        client.close().await;
        outcome
    }
}

/// Ends on Ctrl-C or `SIGTERM`.
pub(crate) async fn interruption() {
    #[cfg(unix)]
    let terminated = async {
        use tokio::signal::unix::{SignalKind, signal};
        signal(SignalKind::terminate()).ok()?.recv().await
    };
    #[cfg(not(unix))]
    let terminated = async { None };
    tokio::select! {
        Ok(()) = tokio::signal::ctrl_c() => {}
        Some(()) = terminated => {}
        else => std::future::pending().await,
    }
}

fn trace(event: Wire<'_>) {
    match event {
        Wire::Sent(message) => note(&format!("> {}", message.replace('\n', " "))),
        Wire::Received(message) => note(&format!("< {}", message.replace('\n', " "))),
        Wire::Http { method, status } => note(&format!("* {method} {status}")),
        _ => {}
    }
}

fn log(notification: &Params) {
    if notification.method() == method::LOG
        && let Ok(LogMessage { level, data, .. }) = notification.decode()
    {
        let text = data.as_str().map_or_else(|| data.to_string(), String::from);
        note(&format!("[{}] {}", format!("{level:?}").to_lowercase(), one_line(&text)));
    }
}

fn revision(name: &str) -> std::result::Result<Revision, String> {
    let known = || Revision::ALL.map(Revision::as_str).join(", ");
    Revision::named(name).ok_or_else(|| format!("it must be one of {}", known()))
}

pub(crate) fn seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("it must be a number above 0")
}
