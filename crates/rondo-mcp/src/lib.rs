//! Rondo is an SDK for the Model Context Protocol. A tool is written once, as a plain function,
//! even if it asks the user questions. It then works for every client of every revision.
//!
//! ```no_run
#![doc = include_str!("../examples/hello.rs")]
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | none | Servers on stdio |
//! | `http` | Streamable HTTP for servers |
//! | `auth` | Streamable HTTP for servers, and checking tokens |
//! | `client` | The client, as `rondo_mcp::client` |
//! | `oauth` | The client, and getting tokens by OAuth |
//! | `keychain` | The same, and keeping logins in the system's keychain |
//! | `config` | The client, and reading the server lists of Claude, Cursor and VS Code |
//! | `files` | Confined folders, as `rondo_mcp::folders`, and `Server::files` |
//! | `skills` | The Skills extension: `Server::skills` and, with `client`, `Client::skills` |
//! | `metrics` | Streamable HTTP for servers, and their Prometheus metrics |
//! | `otel` | Spans that join across processes, by the OpenTelemetry context in `_meta` |
//! | `sqlite`, `postgres` | Stores that outlive a process, in `rondo_mcp::store` |
//! | `testing` | The test kit for servers, as `rondo_mcp::testing` |

#[cfg(feature = "client")]
pub mod client;
#[cfg(doctest)]
mod manual;
pub mod store;
#[cfg(feature = "testing")]
pub mod testing;

pub use rondo_macros::{prompt, resource, tool};
pub use rondo_server::*;
#[cfg(feature = "skills")]
pub use rondo_wire::skills::{Skill, SkillFile};
pub use rondo_wire::{
    JsonObject, Notification, Params, RequestId, Revision, RpcError, Schema, model,
};
pub use schemars;
pub use serde;
pub use serde_json::{self, Value, json};

/// Messages, framing and revision rules, for relays and tools that work on the wire itself.
pub use rondo_wire as wire;
