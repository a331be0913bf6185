//! Mixed calls of both eras, with all that goes wrong on the way, against two server processes: one
//! on stdio and one on HTTP.
//!
//! `SOAK_CALLS` sets their number, and `SOAK_SERVER` another build of the example `soaked`.
#![cfg(target_os = "linux")]

mod over_http;
mod over_stdio;
mod plan;

use std::{env, fs, ops::Range, process::Command, time::Instant};

use futures_util::future::join_all;
use over_http::Callers;
use over_stdio::Connection;
use rondo_test_support::example;

use crate::wire::until;

/// The calls that each transport gets in one wave.
const WAVE: usize = 400;
const HTTP_CALLERS: usize = 4;
/// Over a million calls, this is a leak of 16 bytes a call.
const MOST_GROWTH_KIB: usize = 8 << 10;

#[derive(Debug)]
struct Usage {
    memory_kib: usize,
    descriptors: usize,
}

impl Usage {
    fn of(process: u32) -> Self {
        let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        let memory = status.split_whitespace().skip_while(|word| *word != "RssAnon:").nth(1);
        let descriptors = fs::read_dir(format!("/proc/{process}/fd")).unwrap().count();
        Self { memory_kib: memory.unwrap().parse().unwrap(), descriptors }
    }
}

fn server() -> Command {
    let mut command =
        Command::new(env::var_os("SOAK_SERVER").map_or_else(|| example("soaked"), Into::into));
    // Otherwise glibc keeps some large buffers after they are freed, and which ones is chance.
    command.env("MALLOC_MMAP_THRESHOLD_", "131072");
    command
}

/// Ends once no handler is left waiting in either server.
async fn run(waves: Range<usize>, stdio: &mut Connection, http: &Callers) {
    for wave in waves {
        let (first, share) = (wave * 2 * WAVE, WAVE / HTTP_CALLERS);
        let callers = (0..HTTP_CALLERS).map(|caller| first + WAVE + caller * share);
        let callers = callers.map(|first| http.visit(first..first + share));
        tokio::join!(stdio.wave(first..first + WAVE), join_all(callers));
    }
    tokio::join!(stdio.settle(), http.settle());
}

#[tokio::test]
async fn mixed_calls_get_their_own_reply_once_and_leave_nothing_behind() {
    let calls = env::var("SOAK_CALLS").map_or(3200, |count| count.parse::<usize>().unwrap());
    let (waves, started) = (calls.div_ceil(2 * WAVE), Instant::now());
    let (mut stdio, http) = (Connection::start(server()).await, Callers::start(server()));
    let processes = [stdio.process.id(), http.server.process.id()];
    let at_start = processes.map(Usage::of);

    let warm_up = waves.div_ceil(10);
    run(0..warm_up, &mut stdio, &http).await;
    let warm = processes.map(Usage::of);
    run(warm_up..waves, &mut stdio, &http).await;

    for (process, at_start) in processes.into_iter().zip(&at_start) {
        until(|| Usage::of(process).descriptors <= at_start.descriptors).await;
    }
    let at_end = processes.map(Usage::of);
    println!("{} calls in {:.1?}; on stdio, then on HTTP:", waves * 2 * WAVE, started.elapsed());
    println!("at the start: {at_start:?}\nwarmed up: {warm:?}\nat the end: {at_end:?}");
    for (warm, at_end) in warm.iter().zip(at_end) {
        assert!(at_end.memory_kib <= warm.memory_kib + MOST_GROWTH_KIB);
    }
    stdio.finish().await;
}
