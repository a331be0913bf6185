//! How a command fails, and with which exit status.

use std::{fmt::Display, process::ExitCode};

use rondo_mcp::{RpcError, client};

use crate::output;

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub(crate) struct Failure {
    status: u8,
    message: Option<String>,
}

impl Failure {
    /// The tool reported an error, which has been printed.
    pub(crate) const TOOL: Self = Self { status: 1, message: None };
    /// Whoever read the output has had enough.
    pub(crate) const CLOSED_PIPE: Self = Self { status: 0, message: None };
    pub(crate) const INTERRUPTED: Self = Self { status: 130, message: None };

    pub(crate) fn usage(message: impl Display) -> Self {
        Self { status: 2, message: Some(message.to_string()) }
    }

    pub(crate) fn other(message: impl Display) -> Self {
        Self { status: 3, message: Some(message.to_string()) }
    }

    /// The server has no `kind` of thing called `name`.
    pub(crate) fn unknown<'a>(
        kind: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        Self::usage(match closest(name, known) {
            Some(meant) => format!("there is no {kind} `{name}`. Did you mean `{meant}`?"),
            None => format!("there is no {kind} `{name}`. `rondo list {kind}s` shows them all."),
        })
    }

    /// Says what the failure concerns.
    pub(crate) fn about(self, subject: &str) -> Self {
        Self { message: self.message.map(|message| format!("{subject}: {message}")), ..self }
    }

    pub(crate) fn report(self) -> ExitCode {
        if let Some(message) = self.message {
            output::note(&format!("error: {message}"));
        }
        self.status.into()
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.message.as_deref().unwrap_or_default())
    }
}

impl From<client::Error> for Failure {
    fn from(error: client::Error) -> Self {
        match error {
            client::Error::Invalid(_) | client::Error::Unanswered(_) => Self::usage(error),
            client::Error::Rpc(RpcError { data: Some(ref data), .. }) => {
                Self::other(format!("{error}\n{data}"))
            }
            client::Error::Unauthorized(cause) if cause.contains(" answered 401 ") => {
                Self::other(format!("{cause}\nIf the server uses OAuth, run `rondo login` for it."))
            }
            _ => Self::other(error),
        }
    }
}

/// The one of `known` that `typed` is most likely a slip for.
pub(crate) fn closest<'a>(
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let scored = known.into_iter().map(|name| (strsim::jaro(&typed, &name.to_lowercase()), name));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}
