//! `rondo read`

use std::io::{self, IsTerminal};

use rondo_mcp::{client::Client, model::ReadResult};

use crate::{
    content::OutputArgs, failure::Result, output, progress, questions::AnswerArgs,
    server::ServerArgs,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The resource's URI
    uri: String,
    #[command(flatten)]
    answers: AnswerArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    server: ServerArgs,
}

impl Args {
    pub(super) async fn run(self) -> Result {
        let work = async |client: &Client| self.read(client).await;
        self.answers.run(&self.server, self.server.builder(), work).await
    }

    async fn read(&self, client: &Client) -> Result {
        let raw = client.read(&self.uri).on_progress(progress::show).raw().await?;
        progress::clear();
        let contents = raw.decode::<ReadResult>()?.contents;
        let (parts, saved) = self.output.gather(contents.iter().map(|it| self.output.resource(it)));
        if self.output.json {
            return saved.and(output::raw_json(raw.json()));
        }
        output::warn_if_altered(&parts, "--save DIR");
        saved.and(match (&contents[..], &parts[..]) {
            // A program gets the text as it is, with no line end added.
            ([only], [text]) if only.text.as_ref() == Some(text) && !io::stdout().is_terminal() => {
                output::text(text)
            }
            _ => parts.iter().try_for_each(|part| output::line(part)),
        })
    }
}
