//! The client, through its public API, against scripted servers.

mod cache;
mod calls;
#[cfg(unix)]
mod children;
#[path = "../../../../tests/support/clock.rs"]
mod clock;
mod eras;
mod http;
mod launchers;
mod limits;
mod lists;
mod mock;
mod oauth;
mod peer;
mod questions;
mod streams;
mod subscriptions;
mod waits;
