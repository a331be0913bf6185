//! The server side of Rondo: catalogue, dispatch, journal, tasks, subscriptions and transports.
//!
//! Applications use it through `rondo-mcp`.

mod apps;
mod arguments;
#[cfg(feature = "auth")]
mod auth;
mod caller;
mod catalog;
mod context;
mod derive;
mod dispatch;
mod edge;
mod engine;
mod error;
#[cfg(feature = "files")]
pub mod folders;
#[cfg(feature = "http")]
mod http;
mod journal;
mod limits;
mod outbox;
mod output;
mod rate;
mod relay;
mod reply;
mod run;
mod server;
mod signals;
#[cfg(feature = "skills")]
mod skills;
mod stdio;
pub mod store;
mod subscriptions;
mod sync;
mod tasks;
mod telemetry;
mod token;

pub use apps::{Permission, View};
pub use arguments::NoArgs;
#[cfg(feature = "auth")]
pub use auth::{Auth, Rejection, Verifier};
pub use caller::Caller;
pub use catalog::{Catalog, Completing, Kind, Listing, Prompt, Resource, Tool};
pub use context::{Context, State};
pub use dispatch::Next;
pub use error::{Error, Result, SetupError};
#[cfg(feature = "http")]
pub use http::{HttpBody, HttpServer, HttpService};
pub use journal::{Ask, InputRequired, Refusal};
pub use limits::Limits;
pub use output::{Json, PromptOutput, ResourceOutput, ToolOutput};
pub use reply::Reply;
pub use server::{IntoEntry, Server, Shutdown};
#[cfg(feature = "skills")]
pub use skills::Skills;
pub use subscriptions::Subscriber;

/// A future on the heap, as traits and stored handlers need them.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;
