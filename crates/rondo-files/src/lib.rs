//! The file server behind `rondo serve`.
//!
//! It has the tools of `@modelcontextprotocol/server-filesystem`, and `grep`. All access goes
//! through [`Folders`], which confines it.
//!
//! ```no_run
//! # use rondo_files::{FileServer, Writing};
//! # use rondo_mcp::folders::Folders;
//! # async fn run() -> rondo_mcp::Result<()> {
//! FileServer::new(Folders::open(["."])?).writing(Writing::Ask).into_server().run().await
//! # }
//! ```

mod call;
mod globs;
mod grep;
mod list;
mod output;
mod read;
mod search;
mod tree;
mod write;

use rondo_mcp::{Server, folders::Folders};

/// Whether a server changes files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Writing {
    /// It has no tools that write.
    Never,
    /// Before existing content is replaced or moved, the user sees the change and is asked.
    Ask,
    /// Nobody is asked.
    Always,
}

/// The settings of a file server.
#[derive(Clone, Debug)]
#[must_use]
pub struct FileServer {
    folders: Folders,
    writing: Writing,
    result_bytes: usize,
}

impl FileServer {
    /// The default of [`result_bytes`](Self::result_bytes): 1 MiB.
    pub const RESULT_BYTES: usize = 1 << 20;

    /// A server that only reads.
    pub fn new(folders: Folders) -> Self {
        Self { folders, writing: Writing::Never, result_bytes: Self::RESULT_BYTES }
    }

    /// Sets whether it changes files.
    pub fn writing(self, writing: Writing) -> Self {
        Self { writing, ..self }
    }

    /// Sets the size at which the text of a tool's result is cut.
    pub fn result_bytes(self, result_bytes: usize) -> Self {
        Self { result_bytes, ..self }
    }

    /// The server, to run or to add to.
    pub fn into_server(self) -> Server {
        let reading = [
            read::text_tool(),
            read::media_tool(),
            read::multiple_tool(),
            list::directory_tool(),
            list::sizes_tool(),
            tree::tool(),
            search::tool(),
            grep::tool(),
            list::info_tool(),
            list::allowed_tool(),
        ];
        let server = Server::new("rondo-files", env!("CARGO_PKG_VERSION"))
            .title("Files")
            .files(self.folders.clone())
            .on_subscribe(|cx, change, _| call::check_subscription(cx, change));
        let server = reading.into_iter().fold(server, Server::tool);
        match self.writing {
            Writing::Never => server.state(self),
            _ => write::add_to(server).state(self),
        }
    }
}
