//! `rondo serve`

use std::path::PathBuf;

use rondo_files::{FileServer, Writing};
use rondo_mcp::folders::Folders;

use crate::{
    failure::{Failure, Result},
    listen::ListenArgs,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folders to serve
    #[arg(value_name = "DIR", default_value = ".")]
    folders: Vec<PathBuf>,
    /// Offer the tools that write
    #[arg(long, value_name = "WHEN", num_args = 0..=1, require_equals = true)]
    #[arg(value_enum, default_missing_value = "ask")]
    write: Option<Write>,
    /// Also serve files and directories whose names start with a dot
    #[arg(long)]
    hidden: bool,
    /// Also serve what git ignores
    #[arg(long)]
    ignored: bool,
    /// Do not narrow the folders to a client's roots
    #[arg(long)]
    no_roots: bool,
    /// Cut the text of a tool's result at this size
    #[arg(long, value_name = "BYTES", default_value_t = FileServer::RESULT_BYTES)]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1024..=1 << 30))]
    result_bytes: usize,
    #[command(flatten)]
    listen: ListenArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Write {
    /// Show the user each change to existing content, and ask
    Ask,
    /// Never ask
    Always,
}

impl Args {
    pub(super) async fn run(self) -> Result {
        let folders = Folders::open(&self.folders)
            .map_err(Failure::usage)?
            .with_hidden(self.hidden)
            .with_ignored(self.ignored)
            .with_roots(!self.no_roots);
        let writing = match self.write {
            None => Writing::Never,
            Some(Write::Ask) => Writing::Ask,
            Some(Write::Always) => Writing::Always,
        };
        let server = FileServer::new(folders).writing(writing).result_bytes(self.result_bytes);
        self.listen.run(server.into_server()).await
    }
}
