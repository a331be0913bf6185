//! A tool that asks before it acts, and whose side effects happen once for every client.
//!
//! Each side effect appends a line to the ledger, so you can see that none is repeated.

use std::{path::PathBuf, time::Duration};

use clap::Parser;
use rondo_mcp::{Auth, Context, Result, Server, State, View, tool};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncWriteExt;

const STAGES: u32 = 3;
const CONFIRM_VIEW: &str = "ui://deploy/confirm";

#[derive(Deserialize, JsonSchema)]
struct Plan {
    /// Go ahead with the deployment
    ok: bool,
    /// A canary gets part of the traffic first
    strategy: Strategy,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Strategy {
    Canary,
    All,
}

#[derive(Deserialize, JsonSchema)]
struct Share {
    /// The canary's share of the traffic
    #[schemars(range(min = 1, max = 100))]
    percent: u8,
}

/// Deploy a service.
#[tool(destructive, resumable, scope = "deploy")]
async fn deploy(
    cx: &Context,
    ledger: State<Ledger>,
    /// The service to deploy
    service: String,
) -> Result<String> {
    if service.is_empty() || service.contains(char::is_control) {
        return Err("`service` must be a name on one line".into());
    }
    cx.step("reserve", |_| ledger.append(format!("reserve {service}"))).await?;

    let plan: Plan = cx.ask("confirm", format!("Deploy {service}?")).view(CONFIRM_VIEW).await?;
    if !plan.ok {
        return Ok(format!("{service} was not deployed"));
    }
    let Share { percent } = match plan.strategy {
        Strategy::Canary => cx.ask("percent", "How much traffic goes to the canary?").await?,
        Strategy::All => Share { percent: 100 },
    };

    cx.detach().await?;
    for stage in 1..=STAGES {
        cx.step("stage", |_| async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            ledger.append(format!("stage {service} {stage}")).await
        })
        .await?;
        cx.progress(
            stage.into(),
            Some(STAGES.into()),
            &format!("Stage {stage} of {STAGES} is done"),
        );
    }
    Ok(format!("{service} is live for {percent}% of traffic"))
}

struct Ledger(Option<PathBuf>);

impl Ledger {
    async fn append(&self, line: String) -> Result<()> {
        let Some(path) = &self.0 else {
            eprintln!("{line}");
            return Ok(());
        };
        let mut file = tokio::fs::File::options().create(true).append(true).open(path).await?;
        file.write_all(format!("{line}\n").as_bytes()).await?;
        Ok(file.flush().await?)
    }
}

#[derive(Parser)]
struct Options {
    /// Append a line for each side effect to this file, instead of standard error
    #[arg(long, value_name = "FILE")]
    ledger: Option<PathBuf>,
    /// Serve HTTP on this port or address, instead of stdio
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Keep tasks and steps in sqlite:PATH or postgres://..., instead of memory
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// Take only tokens from this OAuth issuer; deploying then needs the scope `deploy`
    #[arg(long, value_name = "URL", requires_all = ["resource", "http"])]
    issuer: Option<String>,
    /// The URL at which clients reach this server, which tokens must be issued for
    #[arg(long, value_name = "URL", requires = "issuer")]
    resource: Option<String>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let mut server = Server::new("deploy", env!("CARGO_PKG_VERSION"))
        .state(Ledger(options.ledger))
        .view(View::new(CONFIRM_VIEW, "confirm", include_str!("confirm.html")))
        .tool(deploy::tool());
    if let Some(url) = options.store {
        server = server.store(rondo_mcp::store::open(&url).await?);
    }
    if let Some((issuer, resource)) = options.issuer.zip(options.resource) {
        server = server.auth(Auth::oauth(&issuer, &resource)?);
    }
    server.run_on(options.http.as_deref()).await
}
