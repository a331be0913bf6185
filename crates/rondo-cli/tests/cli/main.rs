//! The real binary, against real servers.

mod arguments;
mod bridge;
mod config;
mod everything;
mod inspector;
#[cfg(unix)]
mod login;
mod operation;
mod output;
mod questions;
#[cfg(unix)]
mod serve;
mod support;
mod tasks;
#[cfg(unix)]
mod terminal;
