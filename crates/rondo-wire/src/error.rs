//! JSON-RPC errors, and the codes that each revision allows.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Revision, model::ClientCapabilities, names::method};

/// The `error` member of a JSON-RPC response.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RpcError {
    /// What kind of error it is. Applications choose codes outside -32768 to -32000.
    pub code: i32,
    /// One sentence that names the cause.
    #[serde(default)]
    pub message: String,
    /// Details for programs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<Value>>,
}

impl RpcError {
    /// The message is not JSON.
    pub const PARSE_ERROR: i32 = -32700;
    /// The message is not a JSON-RPC request.
    pub const INVALID_REQUEST: i32 = -32600;
    /// The method is unknown.
    pub const METHOD_NOT_FOUND: i32 = -32601;
    /// The parameters are wrong, or name something unknown.
    pub const INVALID_PARAMS: i32 = -32602;
    /// The receiver failed.
    pub const INTERNAL_ERROR: i32 = -32603;
    /// The resource is unknown, before 2026-07-28.
    pub const RESOURCE_NOT_FOUND: i32 = -32002;
    /// An HTTP header is missing or disagrees with the body.
    pub const HEADER_MISMATCH: i32 = -32020;
    /// The request needs a capability that the client did not declare.
    pub const MISSING_CAPABILITY: i32 = -32021;
    /// The revision is not served.
    pub const UNSUPPORTED_VERSION: i32 = -32022;
    /// Rondo's own code: a limit was reached and the request did not run. Try again later.
    pub const OVERLOADED: i32 = -31000;
    /// Rondo's own code: the caller lacks one of the scopes in `data.scope`. On HTTP it is a 403.
    pub const INSUFFICIENT_SCOPE: i32 = -31403;

    const URL_ELICITATION_REQUIRED: i32 = -32042;

    /// An error with any code.
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    /// Attaches details.
    #[must_use]
    pub fn with_data(mut self, data: Value) -> Self {
        self.data = Some(Box::new(data));
        self
    }

    /// Code -32600.
    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(Self::INVALID_REQUEST, message)
    }

    /// Code -32601.
    pub fn method_not_found(method: &str) -> Self {
        Self::new(Self::METHOD_NOT_FOUND, format!("Method not found: {}", excerpt(method)))
    }

    /// Code -32602.
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(Self::INVALID_PARAMS, message)
    }

    /// Code -32602, for a tool, prompt or other `kind` of thing that does not exist.
    pub fn unknown(kind: &str, name: &str) -> Self {
        Self::invalid_params(format!("Unknown {kind}: {}", excerpt(name)))
    }

    /// Code -32603.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(Self::INTERNAL_ERROR, message)
    }

    /// No resource has this URI. [`fit`](Self::fit) gives it each revision's code.
    pub fn resource_not_found(uri: &str) -> Self {
        Self::invalid_params(format!("Resource not found: {}", excerpt(uri)))
            .with_data(json!({ "uri": uri }))
    }

    /// Code -32020.
    pub fn header_mismatch(cause: impl fmt::Display) -> Self {
        Self::new(Self::HEADER_MISMATCH, format!("Header mismatch: {cause}"))
    }

    /// Code -32021, naming what the client would have to declare.
    pub fn missing_capability(required: &ClientCapabilities) -> Self {
        let required = json!(required);
        Self::new(
            Self::MISSING_CAPABILITY,
            format!("This call needs the client capability {required}"),
        )
        .with_data(json!({ "requiredCapabilities": required }))
    }

    /// Code -32022, naming what is served.
    pub fn unsupported_version(requested: &str, supported: &[Revision]) -> Self {
        let names: Vec<_> = supported.iter().map(|revision| revision.as_str()).collect();
        let message = format!(
            "Unsupported protocol version {}; supported: {}",
            excerpt(requested),
            names.join(", ")
        );
        Self::new(Self::UNSUPPORTED_VERSION, message)
            .with_data(json!({ "supported": names, "requested": requested }))
    }

    /// Code [`OVERLOADED`](Self::OVERLOADED).
    pub fn overloaded(message: impl Into<String>) -> Self {
        Self::new(Self::OVERLOADED, message)
    }

    /// Whether this says, in any revision's way, that a resource does not exist.
    pub fn is_resource_not_found(&self) -> bool {
        let names_uri = || self.data.as_ref().is_some_and(|data| data.get("uri").is_some());
        self.code == Self::RESOURCE_NOT_FOUND || (self.code == Self::INVALID_PARAMS && names_uri())
    }

    /// Gives the error a code that `revision` allows in an answer to `method`.
    #[must_use]
    pub fn fit(mut self, revision: Revision, method: &str) -> Self {
        let on_resource = matches!(method, method::READ_RESOURCE | method::SUBSCRIBE);
        self.code = match self.code {
            Self::RESOURCE_NOT_FOUND if revision.is_modern() => Self::INVALID_PARAMS,
            _ if !revision.is_modern() && on_resource && self.is_resource_not_found() => {
                Self::RESOURCE_NOT_FOUND
            }
            Self::MISSING_CAPABILITY if !revision.is_modern() => Self::INTERNAL_ERROR,
            Self::URL_ELICITATION_REQUIRED if revision == Revision::V2025_11_25 => self.code,
            -32099..=-32023 => Self::INTERNAL_ERROR,
            code => code,
        };
        self
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.code)
    }
}

impl std::error::Error for RpcError {}

/// The start of a peer's text, so that an error never grows with its input.
pub(crate) fn excerpt(text: &str) -> String {
    const LONGEST: usize = 200;
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
