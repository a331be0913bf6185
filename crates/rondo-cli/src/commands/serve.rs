//! `rondo serve`

use std::path::PathBuf;

use rondo_files::{FileServer, Writing};
use rondo_mcp::{Skills, folders::Folders};

use crate::{
    failure::{Failure, Result},
    listen::ListenArgs,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folders to serve [default: those of --skills, or else the current one]
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Offer the tools that write
    #[arg(long, value_name = "WHEN", num_args = 0..=1, require_equals = true)]
    #[arg(value_enum, default_missing_value = "ask")]
    write: Option<Write>,
    /// Publish the skills in this folder
    #[arg(long, value_name = "DIR")]
    skills: Vec<PathBuf>,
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
    pub(super) listen: ListenArgs,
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
        let named = [&self.folders, &self.skills].into_iter().find(|paths| !paths.is_empty());
        let folders = Folders::open(named.unwrap_or(&vec![".".into()]))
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
        let mut server = server.into_server();
        if !self.skills.is_empty() {
            server = server.skills(Skills::open(&self.skills).map_err(Failure::usage)?);
        }
        self.listen.run(server).await
    }
}
