//! The table of commands. Each has a file with its `Args`, and their `run`.

mod bridge;
mod call;
mod completions;
mod info;
mod inspect;
mod list;
mod login;
mod prompt;
mod read;
mod serve;
mod task;
mod watch;

use crate::failure::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Serve the files in folders
    Serve(serve::Args),
    /// Show a server's identity, revisions and capabilities
    Info(info::Args),
    /// List a server's tools, resources, templates, prompts or skills
    List(list::Args),
    /// Call a tool, and answer its questions
    Call(call::Args),
    /// Show, wait for or cancel a task
    Task(task::Args),
    /// Read a resource
    Read(read::Args),
    /// Get a prompt
    Prompt(prompt::Args),
    /// Print each change to a server's lists, or to resources
    Watch(watch::Args),
    /// Open a page that shows a server, its views and its traffic
    Inspect(inspect::Args),
    /// Offer any server to any client, or with --config alone several servers as one
    Bridge(bridge::Args),
    /// Log in to a server, for all other commands
    Login(login::Args),
    /// Forget the login for a server
    Logout(login::LogoutArgs),
    /// Print a script that completes `rondo` in a shell
    Completions(completions::Args),
}

impl Command {
    pub(crate) fn runtime(&self) -> tokio::runtime::Builder {
        match self {
            // File work has threads of its own, so on a pipe more would only pass each call along.
            Self::Serve(args) if args.listen.http.is_none() => {
                tokio::runtime::Builder::new_current_thread()
            }
            _ => tokio::runtime::Builder::new_multi_thread(),
        }
    }

    pub(crate) async fn run(self) -> Result {
        match self {
            Self::Serve(args) => args.run().await,
            Self::Info(args) => args.run().await,
            Self::List(args) => args.run().await,
            Self::Call(args) => args.run().await,
            Self::Task(args) => args.run().await,
            Self::Read(args) => args.run().await,
            Self::Prompt(args) => args.run().await,
            Self::Watch(args) => args.run().await,
            Self::Inspect(args) => args.run().await,
            Self::Bridge(args) => args.run().await,
            Self::Login(args) => args.run().await,
            Self::Logout(args) => args.run().await,
            Self::Completions(args) => args.run(),
        }
    }
}
