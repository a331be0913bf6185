//! `rondo prompt`

use rondo_mcp::{
    Schema, Value,
    client::Client,
    json,
    model::{PromptResult, Role},
};

use crate::{
    arguments::{self, Arguments},
    content::OutputArgs,
    failure::{Failure, Result},
    output, progress,
    questions::AnswerArgs,
    server::ServerArgs,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The prompt's name
    name: String,
    #[arg(value_name = "KEY=VALUE", help = arguments::HELP)]
    arguments: Vec<String>,
    #[command(flatten)]
    answers: AnswerArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    server: ServerArgs,
}

impl Args {
    pub(super) async fn run(self) -> Result {
        let arguments = Arguments::parse(&self.arguments)?;
        let work = async |client: &Client| self.get(client, arguments).await;
        self.answers.run(&self.server, self.server.builder(), work).await
    }

    async fn get(&self, client: &Client, arguments: Arguments) -> Result {
        let prompts = client.prompts().await?;
        let unknown = || Failure::unknown("prompt", &self.name, prompts.iter().map(|p| &*p.name));
        let prompt = prompts.iter().find(|prompt| prompt.name == self.name).ok_or_else(unknown)?;
        let names = prompt.arguments.iter().flatten().map(|argument| argument.name.as_str());
        let strings: Value = names.map(|name| (name, json!({ "type": "string" }))).collect();
        let arguments = arguments.typed(&Schema::new(json!({ "properties": strings })))?;
        let raw = client.prompt(&self.name, arguments).on_progress(progress::show).raw().await?;
        progress::clear();
        let messages = raw.decode::<PromptResult>()?.messages.into_iter().map(|message| {
            let role = if message.role == Role::User { "user" } else { "assistant" };
            Ok(format!("{role}: {}", self.output.render(&message.content)?))
        });
        let (messages, saved) = self.output.gather(messages);
        saved.and(if self.output.json {
            output::raw_json(raw.json())
        } else {
            output::warn_if_altered(&messages, "--json");
            output::line(&messages.join("\n\n"))
        })
    }
}
