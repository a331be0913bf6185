//! What MCP clients and servers share: messages, errors, headers, framing, schema validation and
//! every way in which the protocol's revisions differ.
//!
//! Nothing here touches a socket, a clock or a runtime. Applications use these types through
//! `rondo-mcp`.

mod base64;
pub mod downgrade;
pub mod encode;
mod envelope;
mod error;
mod flat;
pub mod headers;
mod id;
pub mod lines;
mod message;
pub mod model;
pub mod names;
pub mod oauth;
mod object;
mod raw;
mod revision;
mod scan;
mod schema;
#[cfg(feature = "skills")]
pub mod skills;
pub mod sse;
mod strings;
mod template;
#[cfg(feature = "tls")]
#[doc(hidden)]
pub mod tls;

pub use self::base64::Base64;
pub use error::RpcError;
pub use flat::decode_flat;
pub use id::RequestId;
pub use message::{Malformed, Message, Notification, Params, Request, Response, split_batch};
pub use object::RawObject;
pub use raw::RawJson;
pub use revision::Revision;
pub use scan::{MAX_DEPTH, for_each_member};
pub use schema::{Schema, SchemaError, Violation};
pub use template::{TemplateError, UriTemplate};

/// A JSON object that keeps its members in order.
pub type JsonObject = serde_json::Map<String, serde_json::Value>;
