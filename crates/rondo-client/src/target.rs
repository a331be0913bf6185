//! What a client connects to.

use std::{ffi::OsString, fmt, path::PathBuf, pin::Pin, sync::Arc};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::Authorizer;

pub(crate) type Reader = Pin<Box<dyn AsyncRead + Send>>;
pub(crate) type Writer = Pin<Box<dyn AsyncWrite + Send>>;

/// A server. Make one from a URL, an [`Endpoint`] or a [`Command`], or with [`Target::io`].
#[derive(Clone)]
pub struct Target(pub(crate) Kind);

#[derive(Clone)]
pub(crate) enum Kind {
    Http(Endpoint),
    Command(Command),
    Io(Arc<Mutex<Option<(Reader, Writer)>>>),
}

impl Target {
    /// A server that speaks one message a line over these streams. It cannot be reconnected.
    pub fn io(
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Send + 'static,
    ) -> Self {
        Self(Kind::Io(Arc::new(Mutex::new(Some((Box::pin(reader), Box::pin(writer)))))))
    }

    /// The endpoint, if the server is reached over HTTP.
    pub fn endpoint(&self) -> Option<&Endpoint> {
        match &self.0 {
            Kind::Http(endpoint) => Some(endpoint),
            _ => None,
        }
    }

    /// The command, if the client starts the server.
    pub fn command(&self) -> Option<&Command> {
        match &self.0 {
            Kind::Command(command) => Some(command),
            _ => None,
        }
    }

    pub(crate) fn can_reopen(&self) -> bool {
        !matches!(self.0, Kind::Io(_))
    }
}

/// A server at a URL.
#[derive(Clone)]
#[must_use]
pub struct Endpoint {
    pub(crate) url: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) authorizer: Option<Arc<dyn Authorizer>>,
}

impl Endpoint {
    /// An `http:` or `https:` URL, of Streamable HTTP or of the older HTTP+SSE.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), headers: Vec::new(), authorizer: None }
    }

    /// Sends a header with every request. It replaces an earlier one of that name.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Has `authorizer` add credentials to every request.
    pub fn authorizer(mut self, authorizer: Arc<dyn Authorizer>) -> Self {
        self.authorizer = Some(authorizer);
        self
    }

    /// The URL, as it was given.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Whether a header of this name is sent with every request.
    pub fn has_header(&self, name: &str) -> bool {
        self.headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(name))
    }
}

/// A server that the client starts, and talks to over standard input and output.
///
/// It inherits only a few variables, such as `PATH` and `HOME`. It ends with the client, and so
/// does every process of its group.
#[derive(Clone)]
#[must_use]
pub struct Command {
    pub(crate) program: OsString,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) dir: Option<PathBuf>,
}

impl Command {
    /// A program's path, or a name to look up in `PATH`.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self { program: program.into(), args: Vec::new(), env: Vec::new(), dir: None }
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl Into<OsString>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Sets the working directory.
    pub fn current_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.dir = Some(dir.into());
        self
    }
}

impl From<Endpoint> for Target {
    fn from(endpoint: Endpoint) -> Self {
        Self(Kind::Http(endpoint))
    }
}

impl From<Command> for Target {
    fn from(command: Command) -> Self {
        Self(Kind::Command(command))
    }
}

impl From<&str> for Target {
    fn from(url: &str) -> Self {
        Endpoint::new(url).into()
    }
}

impl From<String> for Target {
    fn from(url: String) -> Self {
        Endpoint::new(url).into()
    }
}

// URLs, headers, arguments and variables may all hold secrets, so none is shown.
impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Http(endpoint) => endpoint.fmt(f),
            Kind::Command(command) => command.fmt(f),
            Kind::Io(_) => f.write_str("Io"),
        }
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").finish_non_exhaustive()
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command").field("program", &self.program).finish_non_exhaustive()
    }
}
