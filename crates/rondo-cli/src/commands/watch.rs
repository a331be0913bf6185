//! `rondo watch`

use rondo_mcp::{
    client::Client,
    json,
    model::{Change, SubscriptionFilter},
};

use crate::{
    failure::{Failure, Result},
    output::{self, one_line},
    server::ServerArgs,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Resources to watch, beside the lists
    #[arg(value_name = "URI")]
    uris: Vec<String>,
    /// Print each change as its notification, one to a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerArgs,
}

impl Args {
    pub(super) async fn run(self) -> Result {
        self.server.run(self.server.builder(), async |client| self.watch(client).await).await
    }

    async fn watch(&self, client: &Client) -> Result {
        let mut filter = SubscriptionFilter::lists();
        filter.resource_subscriptions.clone_from(&self.uris);
        let mut changes = client.subscribe(filter).await?;
        let accepted = changes.accepted();
        if let Some(uri) = self.uris.iter().find(|u| !accepted.resource_subscriptions.contains(u)) {
            return Err(Failure::other(format!("the server does not report changes to {uri}")));
        }
        let watched: Vec<_> = accepted.changes().map(|change| subject(&change)).collect();
        if watched.is_empty() {
            return Err(Failure::other("the server does not report changes to its lists"));
        }
        output::note(&format!("Watching {}", watched.join(", ")));
        while let Some(change) = changes.next().await.transpose()? {
            match &change {
                _ if !self.json => output::line(&format!("{} changed", subject(&change))),
                Change::Resource(uri) => {
                    output::json(&json!({ "method": change.method(), "params": { "uri": uri } }))
                }
                _ => output::json(&json!({ "method": change.method() })),
            }?;
        }
        Ok(())
    }
}

fn subject(change: &Change) -> String {
    match change {
        Change::Resource(uri) => one_line(uri),
        list => format!("{list:?}").to_lowercase(),
    }
}
