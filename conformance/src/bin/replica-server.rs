//! One replica for the fault test. Its ledger shows whether a step ran again once it was recorded.

use std::{
    fs::File,
    io::Write,
    path::PathBuf,
    process,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use clap::Parser;
use rondo_mcp::{Context, Result, Server, State, store, tool};
use schemars::JsonSchema;
use serde::Deserialize;

struct Ledger {
    file: File,
    runs: AtomicU64,
}

impl Ledger {
    /// Notes each run of a step under its idempotency key, and then which run the handler was given.
    async fn step(&self, cx: &Context, name: &str, takes: Duration) -> Result<()> {
        let note = |line: String| (&self.file).write_all(line.as_bytes());
        let step = cx.step(name, |key| async move {
            let run = format!("{key} {}-{}", process::id(), self.runs.fetch_add(1, Relaxed));
            note(format!("began {run}\n"))?;
            tokio::time::sleep(takes).await;
            Ok(run)
        });
        Ok(note(format!("recorded {}\n", step.await?))?)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Consent {
    ok: bool,
}

/// Deploy a service, with a question before its task and one inside.
#[tool(resumable)]
async fn deploy(cx: &Context, ledger: State<Ledger>, service: String) -> Result<String> {
    const STAGE: Duration = Duration::from_millis(300);
    ledger.step(cx, "reserve", Duration::ZERO).await?;
    let start: Consent = cx.ask("start", format!("Deploy {service}?")).await?;
    cx.detach().await?;
    for stage in 1..=3 {
        ledger.step(cx, "stage", STAGE).await?;
        cx.progress(stage.into(), Some(3.0), "");
    }
    let promote: Consent = cx.ask("promote", format!("Promote {service}?")).await?;
    ledger.step(cx, "promote", STAGE).await?;
    Ok(format!("{service} is {}", if start.ok && promote.ok { "live" } else { "held" }))
}

#[derive(Parser)]
struct Options {
    #[arg(long)]
    http: String,
    #[arg(long)]
    store: String,
    #[arg(long)]
    ledger: PathBuf,
    #[arg(long)]
    lease_seconds: u64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    let file = File::options().create(true).append(true).open(options.ledger)?;
    Server::new("replica", env!("CARGO_PKG_VERSION"))
        .limits(|limits| limits.lease = Duration::from_secs(options.lease_seconds))
        .store(store::open(&options.store).await?)
        .state(Ledger { file, runs: AtomicU64::new(0) })
        .tool(deploy::tool())
        .run_on(Some(&options.http))
        .await
}
