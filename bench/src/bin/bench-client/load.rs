//! The load and the measurement. Rondo's client and its peer both compile this very file.

use std::time::{Duration, Instant};

use serde::Deserialize;

const WARM_UP: Duration = Duration::from_millis(300);

/// `ROWS IN_FLIGHT SECONDS SERVER`, where the server is a URL or a program.
pub(crate) struct Plan {
    /// With none, the tool is `add`.
    pub(crate) rows: usize,
    in_flight: usize,
    length: Duration,
    pub(crate) server: String,
}

#[derive(Deserialize)]
pub(crate) struct Rows {
    rows: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    id: usize,
    name: String,
    email: String,
    score: f64,
    active: bool,
    tags: Vec<String>,
}

impl Rows {
    pub(crate) fn check(&self, count: usize) {
        let Row { id, name, email, score, active, tags } = &self.rows[count - 1];
        assert_eq!((*id + 1, self.rows.len(), tags.len()), (count, count, 2));
        assert_eq!([name, email], [&format!("row-{id}"), &format!("user{id}@example.com")]);
        assert_eq!((*score, *active), (*id as f64 + 0.25, id % 2 == 0));
    }
}

impl Plan {
    pub(crate) fn from_arguments() -> Self {
        let arguments: Vec<_> = std::env::args().skip(1).collect();
        let [rows, in_flight, seconds, server] = &arguments[..] else {
            panic!("the arguments are: ROWS IN_FLIGHT SECONDS URL|PROGRAM");
        };
        Self {
            rows: rows.parse().expect("a count"),
            in_flight: in_flight.parse().expect("a count"),
            length: Duration::from_secs_f64(seconds.parse().expect("seconds")),
            server: server.clone(),
        }
    }

    /// Prints this process's CPU time for each `call`, which must check its answer.
    pub(crate) async fn measure<F>(&self, call: impl Fn(u32) -> F + Clone + Send + 'static)
    where
        F: Future<Output = ()> + Send,
    {
        self.run(WARM_UP, call.clone()).await;
        let (before, began) = (cpu_us(), Instant::now());
        let calls = f64::from(self.run(self.length, call).await);
        let (cpu_us, per_s) = ((cpu_us() - before) / calls, calls / began.elapsed().as_secs_f64());
        println!(r#"{{"cpu_us": {cpu_us}, "per_s": {per_s}}}"#);
    }

    async fn run<F>(
        &self,
        length: Duration,
        call: impl Fn(u32) -> F + Clone + Send + 'static,
    ) -> u32
    where
        F: Future<Output = ()> + Send,
    {
        let (end, mut callers) = (Instant::now() + length, tokio::task::JoinSet::new());
        for call in vec![call; self.in_flight] {
            callers.spawn(async move {
                let mut calls = 0;
                while Instant::now() < end {
                    call(calls).await;
                    calls += 1;
                }
                calls
            });
        }
        callers.join_all().await.into_iter().sum()
    }
}

/// User and system time of all threads, and of no child. Linux counts it in hundredths of a second.
fn cpu_us() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").expect("Linux");
    let fields = stat.rsplit_once(')').expect("a name in brackets").1.split_whitespace();
    fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().expect("a number") * 1e4).sum()
}
