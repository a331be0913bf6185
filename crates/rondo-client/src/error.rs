//! Why a request failed, and whether the server may have run it.

use std::{fmt, time::Duration};

use rondo_wire::RpcError;

/// The result of talking to a server.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a request failed. A tool that reports an error is not one: see `ToolResult::is_error`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Error {
    /// The server answered with an error.
    Rpc(RpcError),
    /// The caller's URL, header, arguments or configuration are wrong. Nothing was sent.
    Invalid(String),
    /// The server could not be started or reached. Nothing was sent.
    Unreachable(String),
    /// The connection ended before the answer came.
    Disconnected(String),
    /// The server wants other credentials.
    Unauthorized(String),
    /// The HTTP response holds no MCP message.
    Http {
        /// Its status code.
        status: u16,
        /// The start of its body.
        body: String,
    },
    /// The server no longer knows the session, and did not run the request.
    SessionLost,
    /// No answer came in this time, and the request was cancelled.
    Timeout(Duration),
    /// What the server sent breaks the protocol or a limit.
    Protocol(String),
    /// The server asked a question that got no answer.
    Unanswered(String),
    /// A file is not what its skill lists. The skill may have changed since.
    Unverified(String),
    /// The call became a task, which was cancelled at the server.
    TaskCancelled,
    /// The client was closed.
    Closed,
}

impl Error {
    /// False only if the server certainly did not start on the request, which is then safe to
    /// send again. In a call of several rounds, this speaks of the last one.
    pub fn may_have_run(&self) -> bool {
        match self {
            Self::Invalid(_) | Self::Unreachable(_) | Self::Unauthorized(_) | Self::SessionLost => {
                false
            }
            Self::Http { status, .. } => !(400..500).contains(status),
            Self::Rpc(error) => !matches!(
                error.code,
                RpcError::PARSE_ERROR
                    | RpcError::INVALID_REQUEST
                    | RpcError::METHOD_NOT_FOUND
                    | RpcError::HEADER_MISMATCH
                    | RpcError::UNSUPPORTED_VERSION
                    | RpcError::OVERLOADED
            ),
            _ => true,
        }
    }

    /// Before 2026-07-28 these codes were a server's own, so they must not say that it did not run.
    pub(crate) fn of_old_server(self) -> Self {
        if self.has_code(RpcError::HEADER_MISMATCH) || self.has_code(RpcError::UNSUPPORTED_VERSION)
        {
            return Self::Protocol(format!("the server failed: {}", excerpt(&self.to_string())));
        }
        self
    }

    pub(crate) fn unreadable(what: &str, cause: impl fmt::Display) -> Self {
        Self::Protocol(format!("{what} is unreadable: {}", excerpt(&cause.to_string())))
    }

    pub(crate) fn has_code(&self, code: i32) -> bool {
        matches!(self, Self::Rpc(error) if error.code == code)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rpc(error) => error.fmt(f),
            Self::Invalid(cause)
            | Self::Unreachable(cause)
            | Self::Disconnected(cause)
            | Self::Unauthorized(cause)
            | Self::Protocol(cause)
            | Self::Unverified(cause)
            | Self::Unanswered(cause) => f.write_str(cause),
            Self::Http { status, body } => {
                let colon = if body.is_empty() { "" } else { ": " };
                write!(f, "the server answered with HTTP status {status}{colon}{body}")
            }
            Self::SessionLost => f.write_str("the server no longer knows the session"),
            Self::Timeout(limit) => write!(f, "the server did not answer within {limit:?}"),
            Self::TaskCancelled => f.write_str("the task was cancelled"),
            Self::Closed => f.write_str("the client is closed"),
        }
    }
}

impl std::error::Error for Error {}

impl From<RpcError> for Error {
    fn from(error: RpcError) -> Self {
        Self::Rpc(error)
    }
}

/// The start of a peer's text on one line, so that an error never grows with its input.
pub(crate) fn excerpt(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(300)];
    let more = (start.len() < text.len()).then_some("...");
    start.split_whitespace().chain(more).collect::<Vec<_>>().join(" ")
}

/// An error with all of its causes.
pub(crate) fn explain(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
