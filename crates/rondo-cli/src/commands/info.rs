//! `rondo info`

use rondo_mcp::{Value, client::ServerInfo};

use crate::{
    failure::Result,
    output::{self, one_line},
    server::ServerArgs,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print the result of `server/discover` or `initialize`
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerArgs,
}

impl Args {
    pub(super) async fn run(self) -> Result {
        let work = async |client: &rondo_mcp::client::Client| match client.server() {
            server if self.json => output::raw_json(server.raw.json()),
            server => show(&server),
        };
        self.server.run(self.server.builder(), work).await
    }
}

fn show(server: &ServerInfo) -> Result {
    let identity = server.identity.as_ref();
    let capabilities: Vec<_> = server.capabilities.0.iter().map(capability).collect();
    let rows = [
        ("Name", identity.map(|identity| identity.name.clone())),
        ("Title", identity.and_then(|identity| identity.title.clone())),
        ("Version", identity.map(|identity| identity.version.clone())),
        ("Description", identity.and_then(|identity| identity.description.clone())),
        ("Revision", Some(server.revision.to_string())),
        ("Supports", server.revision.is_modern().then(|| server.supported_versions.join(", "))),
        ("Capabilities", Some(capabilities.join(", "))),
    ];
    for (label, value) in rows {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            output::line(&format!("{label:<14}{}", one_line(&value)))?;
        }
    }
    server.instructions.iter().try_for_each(|text| output::line(&format!("\n{text}")))
}

fn capability((name, settings): (&String, &Value)) -> String {
    let settings = settings.as_object().into_iter().flatten().filter(|(_, on)| **on != false);
    match settings.map(|(setting, _)| setting.as_str()).collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => name.clone(),
        settings => format!("{name} ({settings})"),
    }
}
