//! Measures tasks on each store: how many are made and finished in a second, how long a poll takes
//! as more are stored, and what each costs PostgreSQL.
//!
//! The server and its clients share this process, and talk over loopback HTTP.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

use clap::{Parser, ValueEnum};
use futures_util::future::try_join_all;
use rondo_mcp::{
    Context, Result, Server, Shutdown,
    client::{Answer, Client, Detached, QuestionKind, TaskHandle},
    json,
    model::TaskStatus,
    store, tool,
};
use rondo_test_support::Postgres;
use schemars::JsonSchema;
use serde::Deserialize;

const CALLERS: usize = 32;

#[derive(Parser)]
struct Options {
    /// The stores to measure
    #[arg(long, value_delimiter = ',', default_value = "memory,sqlite,postgres")]
    stores: Vec<Kind>,
    /// How many tasks the smaller store holds. The larger holds ten times as many
    #[arg(long, default_value_t = 10_000)]
    stored: usize,
    /// How many tasks, and how many polls, are timed on each
    #[arg(long, default_value_t = 2000)]
    samples: usize,
    /// Count PostgreSQL's statements and bytes for each task instead
    #[arg(long)]
    load: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Kind {
    Memory,
    Sqlite,
    Postgres,
}

/// Become a task and finish.
#[tool]
async fn plain(cx: &Context) -> Result<&'static str> {
    cx.detach().await?;
    Ok("done")
}

#[derive(Deserialize, JsonSchema)]
struct Consent {
    ok: bool,
}

/// Ask, become a task, and report on each of three steps.
#[tool(resumable)]
async fn deploy(cx: &Context) -> Result<bool> {
    let Consent { ok } = cx.ask("confirm", "Deploy?").await?;
    cx.detach().await?;
    for stage in 1..=3 {
        let work = |key| async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok(key)
        };
        cx.step("stage", work).await?;
        cx.progress(stage.into(), Some(3.0), "");
    }
    Ok(ok)
}

/// A server on a new store, and the tasks in it.
struct Rig {
    client: Client,
    tasks: Vec<String>,
    shutdown: Shutdown,
    postgres: Option<Postgres>,
    _folder: tempfile::TempDir,
}

impl Rig {
    async fn start(kind: Kind, postgres: impl FnOnce() -> Postgres) -> Result<Self> {
        let (folder, postgres) =
            (tempfile::tempdir()?, matches!(kind, Kind::Postgres).then(postgres));
        let file = format!("sqlite:{}", folder.path().join("store.db").display());
        let mut server = Server::new("bench", "1").tool(plain::tool()).tool(deploy::tool());
        if !matches!(kind, Kind::Memory) {
            server =
                server.store(store::open(&postgres.as_ref().map_or(file, Postgres::url)).await?);
        }
        let (shutdown, server) = (server.shutdown(), server.bind("0").await?);
        let url = server.url();
        tokio::spawn(server.serve());
        let consent = |_| async { Ok(Answer::accept(json!({ "ok": true }))) };
        let client =
            Client::builder().on_question([QuestionKind::Form], consent).connect(&*url).await?;
        Ok(Self { client, tasks: Vec::new(), shutdown, postgres, _folder: folder })
    }

    async fn detach(&self, tool: &str) -> Result<TaskHandle> {
        match self.client.call(tool, ()).detach().await? {
            Detached::Task(task) => Ok(task),
            Detached::Done(result) => Err(result.text().into()),
        }
    }

    /// Makes `count` tasks, sees each completed, and gives how many that was in a second.
    async fn run(&mut self, count: usize) -> Result<f64> {
        let (started, began) = (AtomicUsize::new(0), Instant::now());
        let caller = async || -> Result<_> {
            let mut ids = Vec::new();
            while started.fetch_add(1, Relaxed) < count {
                let task = self.detach("plain").await?;
                loop {
                    match task.get().await?.status {
                        TaskStatus::Completed => break ids.push(task.id().to_owned()),
                        TaskStatus::Working => tokio::time::sleep(Duration::from_millis(5)).await,
                        status => return Err(format!("a task ended as {status:?}").into()),
                    }
                }
            }
            Ok(ids)
        };
        let ids = try_join_all((0..CALLERS).map(|_| caller())).await?;
        self.tasks.extend(ids.concat());
        Ok(count as f64 / began.elapsed().as_secs_f64())
    }

    /// Times a poll of the nth of `samples` tasks, which are spread over all that are stored.
    async fn poll(&self, nth: usize, samples: usize) -> Result<f64> {
        let task = self.client.task(&self.tasks[nth * self.tasks.len() / samples]);
        let began = Instant::now();
        task.get().await?;
        Ok(began.elapsed().as_secs_f64() * 1e6)
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.shutdown.begin();
    }
}

async fn speed(kind: Kind, Options { stored, samples, .. }: &Options) -> Result<()> {
    let mut rigs = Vec::new();
    for size in [*stored, stored * 10] {
        let mut rig = Rig::start(kind, Postgres::start).await?;
        rig.run(size).await?;
        rigs.push((size, rig, Vec::new()));
    }
    // In turns, so that both sizes meet the same noise.
    for nth in 0..*samples {
        for (_, rig, times) in &mut rigs {
            times.push(rig.poll(nth, *samples).await?);
        }
    }
    let mut first = None;
    for (size, rig, times) in &mut rigs {
        times.sort_by(f64::total_cmp);
        let (median, tail) = (times[samples / 2], times[samples * 99 / 100]);
        let (growth, rate) = (median / *first.get_or_insert(median), rig.run(*samples).await?);
        println!("| {kind:?} | {size} | {rate:.0} | {median:.0} | {tail:.0} | {growth:.2}x |");
    }
    Ok(())
}

/// Nothing polls here, and the search for due tasks is left out: neither depends on the tool.
async fn load(tool: &str, count: usize) -> Result<()> {
    let counting = || {
        let mut postgres = Postgres::start();
        postgres.query("ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements");
        postgres.stop();
        postgres.resume();
        postgres.query("CREATE EXTENSION pg_stat_statements");
        postgres
    };
    let rig = Rig::start(Kind::Postgres, counting).await?;
    let postgres = rig.postgres.as_ref().ok_or("there is no database")?;
    postgres.query("SELECT pg_stat_statements_reset()");
    let start = postgres.query("SELECT pg_current_wal_lsn()");
    for _ in 0..count {
        rig.detach(tool).await?;
    }
    while postgres.query("SELECT max(1) FROM rondo_records WHERE counted_under > ''") == "1" {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let each = |which: &str| {
        format!(
            "(SELECT round(sum(calls) / {count}, 1) FROM pg_stat_statements WHERE query ~ '{which}')"
        )
    };
    let row = postgres.query(&format!(
        "SELECT {}, {}, {}, round((pg_current_wal_lsn() - '{start}') / {count}),
         pg_total_relation_size('rondo_records') / {count}",
        each("^SELECT (data|count)"),
        each("^(INSERT|UPDATE|DELETE)"),
        each("^SELECT pg_notify"),
    ));
    println!("| {tool} | {} |", row.replace('|', " | "));
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    if options.stored == 0 || options.samples == 0 {
        return Err("--stored and --samples must be above 0".into());
    }
    if options.load {
        println!("| Tool | Reads | Writes | Notifications | Bytes of log | Bytes of table |");
        println!("|---|---|---|---|---|---|");
        load("plain", options.samples).await?;
        return load("deploy", options.samples).await;
    }
    println!("| Store | Stored tasks | Tasks/s | Poll, median µs | Poll, p99 µs | Median grows |");
    println!("|---|---|---|---|---|---|");
    for kind in &options.stores {
        speed(*kind, &options).await?;
    }
    Ok(())
}
