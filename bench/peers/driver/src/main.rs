//! `driver WORKLOAD SCALE WARMUP_S SECONDS fixed|real COMMAND...`
//!
//! Starts one server on core 0, loads it from core 1, checks every answer and prints one line of
//! JSON. Any wrong answer ends the run with a panic. `fixed` is for a server that always answers
//! with the same bytes, and so with the same id.

mod calls;
mod exchange;
mod footprint;
mod http1;
mod http2;
mod listeners;
mod load;
mod server;
mod stdio;
mod sys;

use std::time::Duration;

use serde_json::Value;

use load::Load;

/// How long the driver waits for a server before it gives up.
const PATIENCE: Duration = Duration::from_secs(60);

/// What the command line says about a run.
struct Run {
    command: Vec<String>,
    warmup: Duration,
    length: Duration,
    fixed: bool,
}

/// `scale` multiplies the one number of each workload that says how big it is.
fn measure(run: &Run, workload: &str, scale: usize) -> Value {
    let add = || Load::of(calls::add()).connections(16 * scale);
    let list = |fillers| Load::of(calls::list(fillers)).flags(&format!("--tools {fillers}"));
    let relayed = |call: calls::Call| Load::of(call.legacy()).connections(4);
    match workload {
        "add" => add().run(run),
        "echo" => Load::of(calls::echo(calls::prose, 1024 * scale)).run(run),
        "rows" => Load::of(calls::rows(1000 * scale)).run(run),
        "list" => list(500 * scale).run(run),
        "confirm" => Load::of(calls::confirm()).connections(16 * scale).run(run),
        "stdio-seq" => stdio::measure(run, 1),
        "stdio-pipe" => stdio::measure(run, 64 * scale),
        "cold" => footprint::cold_start(run, ""),
        "idle" => footprint::idle_memory(run, calls::add()),
        "listen" => listeners::memory(run, 2000 * scale),

        "session" => {
            Load::of(calls::add().legacy()).connections(16 * scale).flags("--sessions").run(run)
        }
        "progress" => Load::of(calls::progress(10 * scale)).run(run),
        "threads" => add().flags("--threads 2").on_all_cores().run(run),
        "axum" => add().flags("--axum").run(run),
        "http2" => http2::measure(run, 16 * scale),
        "unicode" => Load::of(calls::echo(calls::non_ascii, 1024 * scale)).run(run),
        "escapes" => Load::of(calls::echo(calls::escapes, 1024 * scale)).run(run),
        "image" => Load::of(calls::image((3 << 20) * scale)).connections(2).run(run),
        "nested" => Load::of(calls::nested(10 * scale)).run(run),
        "templates" => {
            let count = 1000 * scale;
            Load::of(calls::read(count - 1)).flags(&format!("--templates {count}")).run(run)
        }
        "prompt" => Load::of(calls::prompt(16 * scale)).run(run),
        "list-large" => list(10_000 * scale).connections(2).run(run),
        "cold-large" => footprint::cold_start(run, &format!("--tools {}", 10_000 * scale)),
        "fanout" => listeners::fan_out(run, 10_000 * scale),
        "fanout-http2" => http2::fan_out(run, 10_000 * scale),
        "token" => add().token(std::env::var("BENCH_TOKEN").ok()).run(run),
        "rounds" => Load::of(calls::survey("survey", 10 * scale)).run(run),
        "rounds-by-hand" => Load::of(calls::survey("tally", 10 * scale)).run(run),

        "relay-add" => relayed(calls::add()).run(run),
        "relay-image" => relayed(calls::image((768 << 10) * scale)).run(run),
        "relay-rows" => relayed(calls::rows(4400 * scale)).run(run),
        "relay-idle" => footprint::idle_memory(run, calls::add().legacy()),
        _ => panic!("no workload is called {workload}"),
    }
}

fn main() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [workload, scale, warmup, length, kind, command @ ..] = &args[..] else {
        panic!("usage: driver WORKLOAD SCALE WARMUP_S SECONDS fixed|real COMMAND...")
    };
    let seconds = |text: &str| Duration::from_secs_f64(text.parse().expect("a number of seconds"));
    let run = Run {
        command: command.to_vec(),
        warmup: seconds(warmup),
        length: seconds(length),
        fixed: kind == "fixed",
    };
    sys::pin(1..2).expect("the benchmark needs two cores");
    println!("{}", measure(&run, workload, scale.parse().expect("a whole number as the scale")));
}
