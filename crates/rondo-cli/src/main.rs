//! The `rondo` command. Data goes to standard output, and all else to standard error.

mod access;
mod arguments;
mod commands;
mod content;
mod failure;
mod listen;
mod login;
mod output;
mod platform;
mod progress;
mod questions;
mod server;
mod telemetry;

use std::process::ExitCode;

use clap::Parser;

use crate::{commands::Command, failure::Failure, telemetry::Telemetry};

/// Talk to any MCP server from a terminal.
///
/// Name the server with `--url URL`, with `--server NAME`, or with `-- COMMAND [ARG...]`.
///
/// Exit status: 0 done, 1 the tool reported an error, 2 wrong usage, 3 connection or protocol
/// failure.
#[derive(Parser)]
#[command(name = "rondo", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let _telemetry =
        Telemetry::start(matches!(cli.command, Command::Serve(_) | Command::Bridge(_)));
    let runtime = cli.command.runtime().enable_all().build().map_err(Failure::other);
    let outcome = runtime.and_then(|runtime| {
        let outcome = runtime.block_on(cli.command.run());
        // A read of standard input cannot be cancelled, and must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
