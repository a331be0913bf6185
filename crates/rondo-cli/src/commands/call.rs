//! `rondo call`

use rondo_mcp::client::{Client, Detached};

use crate::{
    arguments::{self, Arguments},
    content::OutputArgs,
    failure::{Failure, Result},
    progress,
    questions::AnswerArgs,
    server::ServerArgs,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The tool's name
    tool: String,
    #[arg(value_name = "KEY=VALUE", help = arguments::HELP)]
    arguments: Vec<String>,
    /// If the call becomes a task, print its id instead of waiting for it
    #[arg(long)]
    detach: bool,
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
        let work = async |client: &Client| self.call(client, arguments).await;
        self.answers.run(&self.server, self.server.builder(), work).await
    }

    async fn call(&self, client: &Client, arguments: Arguments) -> Result {
        let tools = client.tools().await?;
        let Some(tool) = tools.iter().find(|tool| tool.name == self.tool) else {
            let quoted = format!("{:?}", self.tool);
            return Err(match tools.skipped.iter().find(|report| report.starts_with(&quoted)) {
                Some(report) => Failure::other(report),
                None => Failure::unknown("tool", &self.tool, tools.iter().map(|tool| &*tool.name)),
            });
        };
        let call = client.call(&tool.name, arguments.typed(&tool.input_schema)?);
        let call = call.on_progress(progress::show).raw();
        let outcome = if self.detach { call.detach().await? } else { Detached::Done(call.await?) };
        progress::clear();
        match outcome {
            Detached::Done(result) => self.output.tool_result(&result),
            Detached::Task(task) => super::task::announce(&task, self.output.json, &self.server),
        }
    }
}
