//! `rondo task`

use rondo_mcp::{
    client::{Client, TaskHandle},
    json,
    model::Task,
};

use crate::{
    content::OutputArgs,
    failure::Result,
    output::{self, one_line},
    progress,
    questions::AnswerArgs,
    server::ServerArgs,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show where a task stands
    Get(Show),
    /// Answer a task's questions, and print its result. Ctrl-C leaves it running
    Wait(Wait),
    /// Cancel a task, and show where it stands
    Cancel(Show),
}

#[derive(clap::Args)]
struct Show {
    /// The id that `rondo call --detach` printed
    id: String,
    /// Print the task as the protocol has it
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Args)]
struct Wait {
    /// The id that `rondo call --detach` printed
    id: String,
    #[command(flatten)]
    answers: AnswerArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    server: ServerArgs,
}

impl Args {
    pub(super) async fn run(self) -> Result {
        match self.action {
            Action::Get(show) => show.run(false).await,
            Action::Cancel(show) => show.run(true).await,
            Action::Wait(Wait { id, answers, output, server }) => {
                let work = async |client: &Client| {
                    let result =
                        client.task(id.trim()).on_progress(progress::show).wait_raw().await?;
                    progress::clear();
                    output.tool_result(&result)
                };
                answers.run(&server, server.builder(), work).await
            }
        }
    }
}

impl Show {
    async fn run(self, cancel: bool) -> Result {
        let work = async |client: &Client| {
            let task = client.task(self.id.trim());
            if cancel {
                task.cancel().await?;
            }
            let raw = task.get_raw().await?;
            if self.json { output::raw_json(raw.json()) } else { show(&raw.decode()?) }
        };
        self.server.run(self.server.builder(), work).await
    }
}

fn show(task: &Task) -> Result {
    let status = json!(task.status);
    let status = status.as_str().unwrap_or_default();
    output::line(&match &task.status_message {
        Some(message) => format!("{status}: {}", one_line(message)),
        None => status.into(),
    })?;
    task.input_requests.iter().flatten().try_for_each(|(key, question)| {
        let message = question["params"]["message"].as_str().or(question["method"].as_str());
        output::line(&format!("  {}: {}", one_line(key), one_line(message.unwrap_or_default())))
    })
}

/// Prints the task that a call has become.
pub(super) fn announce(task: &TaskHandle, as_json: bool, server: &ServerArgs) -> Result {
    if server.target()?.command().is_some() {
        output::note(
            "The server ends with this command. Its task goes on under `rondo task wait` only if \
             it has a store, and the tool is resumable.",
        );
    }
    match task.creation().filter(|_| as_json) {
        Some(created) => output::raw_json(created.json()),
        None => output::line(&one_line(task.id())),
    }
}
