//! `rondo completions`

use clap::CommandFactory;

use crate::{Cli, failure::Result, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "rondo", &mut script);
        output::text(&String::from_utf8_lossy(&script))
    }
}
