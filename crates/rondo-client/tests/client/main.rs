//! The client, through its public API, against scripted servers.

mod cache;
mod calls;
#[cfg(unix)]
mod children;
mod eras;
mod http;
mod limits;
mod lists;
mod mock;
mod peer;
mod questions;
mod streams;
mod subscriptions;
