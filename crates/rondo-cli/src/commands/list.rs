//! `rondo list`

use rondo_mcp::{
    RpcError,
    client::{self, Client, Listing, QuestionKind},
    model::{PromptInfo, ToolInfo},
    serde::Serialize,
};

use crate::{failure::Result, output, server::ServerArgs};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to list
    #[arg(value_enum, default_value = "tools")]
    kind: Kind,
    /// Print one array with the entries of all pages
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Tools,
    Resources,
    Templates,
    Prompts,
    Skills,
}

impl Args {
    pub(super) async fn run(self) -> Result {
        // Servers list some tools only for a client that can be asked, as `rondo call` can.
        let builder =
            self.server.builder().on_question([QuestionKind::Form, QuestionKind::Url], |_| async {
                Ok(client::Answer::cancel())
            });
        self.server.run(builder, async |client| self.list(client).await).await
    }

    async fn list(&self, client: &Client) -> Result {
        let text = |text: Option<String>| text.unwrap_or_default();
        let callable = ["NAME", "ARGUMENTS", "DESCRIPTION"];
        let readable = ["URI", "NAME", "TYPE", "DESCRIPTION"];
        match self.kind {
            Kind::Tools => self.show(client.tools().await, callable, |tool| {
                [tool.name.clone(), tool_arguments(&tool), text(tool.description.or(tool.title))]
            }),
            Kind::Prompts => self.show(client.prompts().await, callable, |it| {
                [it.name.clone(), prompt_arguments(&it), text(it.description.or(it.title))]
            }),
            Kind::Resources => self.show(client.resources().await, readable, |it| {
                [it.uri, it.name, text(it.mime_type), text(it.description)]
            }),
            Kind::Skills => {
                self.show(client.skills().await, ["URI", "NAME", "FILES", "DESCRIPTION"], |it| {
                    let files = it.files().map_or("dynamic".into(), |all| all.len().to_string());
                    [it.uri(), it.name(), &files, it.description()].map(String::from)
                })
            }
            Kind::Templates => self.show(client.templates().await, readable, |it| {
                [it.uri_template, it.name, text(it.mime_type), text(it.description)]
            }),
        }
    }

    fn show<T: Serialize, const N: usize>(
        &self,
        listing: client::Result<Listing<T>>,
        heading: [&str; N],
        row: impl Fn(T) -> [String; N],
    ) -> Result {
        let (items, skipped) = match listing {
            Err(client::Error::Rpc(error)) if error.code == RpcError::METHOD_NOT_FOUND => {
                (Vec::new(), vec!["the server has no such list".into()])
            }
            listing => listing.map(|listing| (listing.items, listing.skipped))?,
        };
        skipped.iter().for_each(|report| output::note(&format!("warning: {report}")));
        if self.json {
            return output::json(&items);
        }
        output::table(heading, items.into_iter().map(row).collect())
    }
}

fn tool_arguments(tool: &ToolInfo) -> String {
    let schema = tool.input_schema.as_value();
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let names = schema["properties"].as_object().into_iter().flat_map(|all| all.keys());
    signature(names.map(|name| (name, required.iter().any(|one| one == name))))
}

fn prompt_arguments(prompt: &PromptInfo) -> String {
    signature(prompt.arguments.iter().flatten().map(|one| (&one.name, one.required == Some(true))))
}

/// The names, with the optional ones in brackets.
fn signature<'a>(arguments: impl Iterator<Item = (&'a String, bool)>) -> String {
    let show =
        |(name, required): (&String, _)| if required { name.clone() } else { format!("[{name}]") };
    arguments.map(show).collect::<Vec<_>>().join(" ")
}
