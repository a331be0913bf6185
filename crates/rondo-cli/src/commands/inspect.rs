//! `rondo inspect`

use rondo_inspector::Inspector;

use crate::{
    failure::{Failure, Result},
    output,
    server::{ServerArgs, interruption},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The port on loopback [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Print the page's URL, and open no browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    server: ServerArgs,
}

impl Args {
    pub(super) async fn run(self) -> Result {
        let Self { port, no_open, mut server } = self;
        // A slip on the command line belongs in the terminal, not in the page.
        server.target()?;
        // The page has a switch for the revision, which the argument only sets.
        let revision = server.revision.take();
        let (settings, arguments) = (server.builder(), server.without_secrets());
        let inspector = Inspector::new(settings, move |settings| {
            let server = server.clone();
            async move { server.connect(settings).await }
        });
        let listening = inspector.revision(revision).server_arguments(arguments).bind(port).await;
        let listening = listening
            .map_err(|error| Failure::usage(format!("cannot listen on port {port}: {error}")))?;

        output::note(&format!("Listening on {}", listening.url()));
        output::note("If your browser cannot find that host, put 127.0.0.1 in its place.");
        if !no_open {
            let url = listening.single_use_url();
            // Some browsers do not return until they are closed.
            std::thread::spawn(move || {
                if let Err(error) = webbrowser::open(&url) {
                    output::note(&format!("Open that URL yourself: {error}"));
                }
            });
        }
        listening.serve(interruption()).await.map_err(Failure::other)
    }
}
