//! An MCP client for every revision and transport.
//!
//! [`Client::connect`] takes a URL, a [`Command`] or a pair of streams, and finds out which
//! revision the server speaks. Applications use this crate as `rondo_mcp::client`.

mod builder;
mod cache;
mod catalogue;
mod client;
#[cfg(feature = "config")]
pub mod config;
mod connection;
mod error;
mod handshake;
mod inbox;
#[cfg(feature = "oauth")]
pub mod oauth;
mod questions;
mod request;
mod result;
mod rounds;
#[cfg(feature = "skills")]
mod skills;
mod subscription;
mod target;
mod tasks;
mod trace;
mod transport;
mod watch;

pub use builder::{Builder, Wire};
pub use catalogue::{Listing, Reference};
pub use client::Client;
pub use error::{Error, Result};
pub use handshake::ServerInfo;
pub use questions::{Answer, Asked, QuestionKind};
pub use request::Request;
pub use result::RawResult;
pub use rounds::{InputRequired, Step};
pub use subscription::Subscription;
pub use target::{Command, Endpoint, Target};
pub use tasks::{CancelOnDrop, Detached, Polled, Polls, TaskHandle};
pub use transport::http::{Authorizer, Refusal};

/// A future that a trait object can return.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;
