//! How handlers and set-up fail.

use std::fmt;

use rondo_wire::RpcError;
use serde::{Deserialize, Serialize};

/// The result of a handler, a step or `main`.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a handler failed. Any error converts into it with `?`, and so does a string.
///
/// The client sees the message. A tool reports it as a result with `isError`, which the model can
/// act on; anything else reports -32603. An [`RpcError`] is sent as it is.
#[derive(Clone)]
pub struct Error(pub(crate) Failure);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Failure {
    Message(String),
    Protocol(RpcError),
}

impl Error {
    /// A failure with this message.
    pub fn new(message: impl fmt::Display) -> Self {
        Self(Failure::Message(message.to_string()))
    }

    pub(crate) fn into_rpc(self) -> RpcError {
        match self.0 {
            Failure::Message(message) => RpcError::internal(message),
            Failure::Protocol(error) => error,
        }
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Error {
    fn from(error: E) -> Self {
        match error.into().downcast::<RpcError>() {
            Ok(error) => Self(Failure::Protocol(*error)),
            Err(error) => {
                let mut message = error.to_string();
                for cause in std::iter::successors(error.source(), |cause| cause.source()) {
                    let cause = cause.to_string();
                    if !message.contains(&cause) {
                        message = format!("{message}: {cause}");
                    }
                }
                Self(Failure::Message(message))
            }
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Failure::Message(message) => f.write_str(message),
            Failure::Protocol(error) => error.fmt(f),
        }
    }
}

/// The same as `Display`, because this is what a failing `main` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Why an entry cannot be added, or a server cannot start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetupError(pub(crate) String);

impl fmt::Display for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for SetupError {}
