//! Any MCP server for any MCP client, across revisions and transports: a server whose handlers
//! are clients. This is the library behind `rondo bridge`.
//!
//! ```no_run
//! use rondo_bridge::{Bridge, Settings, Upstream};
//! use rondo_mcp::client::Command;
//!
//! # async fn run() -> rondo_mcp::Result<()> {
//! let upstream = Upstream::new("notes", Command::new("notes-server"));
//! let bridge = Bridge::single(upstream, Settings::default());
//! bridge.server().run_on(Some("8080")).await?;
//! bridge.close().await;
//! # Ok(())
//! # }
//! ```

mod board;
mod bridge;
mod call;
mod changes;
mod feed;
mod indexes;
mod introduce;
mod keys;
mod link;
mod listen;
mod lists;
mod names;
mod new_server;
mod objects;
mod old_server;
mod questions;
mod route;
mod settings;
mod templates;
mod upstream;
mod uris;
mod user;

pub use bridge::Bridge;
pub use settings::Settings;
pub use upstream::Upstream;
