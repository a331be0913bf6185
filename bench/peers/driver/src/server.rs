//! The server's process, and what it costs.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value, json};

use crate::{PATIENCE, Run, sys};

/// Where a server runs, unless the workload is about threads.
pub const ONE_CORE: Range<usize> = 0..1;

/// A running server. It is killed on drop.
pub struct Server(Child);

impl Server {
    fn start(run: &Run, flags: &str, cores: Range<usize>) -> Self {
        let mut command = Command::new(&run.command[0]);
        command.args(&run.command[1..]).args(flags.split_whitespace());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        sys::confine(&mut command, cores);
        Self(command.spawn().expect("cannot start the server"))
    }

    pub fn on_stdio(run: &Run, flags: &str) -> (Self, ChildStdin, ChildStdout) {
        let mut server = Self::start(run, flags, ONE_CORE);
        let (input, output) = (server.0.stdin.take().unwrap(), server.0.stdout.take().unwrap());
        (server, input, output)
    }

    /// Starts the server on a free loopback port, and waits until it listens.
    pub fn on_http(run: &Run, flags: &str, cores: Range<usize>) -> (Self, SocketAddr) {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut server = Self::start(run, &format!("--http {address} {flags}"), cores);
        let began = Instant::now();
        while TcpStream::connect(address).is_err() {
            let alive = server.0.try_wait().unwrap().is_none();
            assert!(alive && began.elapsed() < PATIENCE, "the server did not listen");
            thread::sleep(Duration::from_millis(10));
        }
        (server, address)
    }

    /// User and system microseconds, over all of the server's threads.
    fn cpu(&self) -> [f64; 2] {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0.id())).unwrap();
        let fields: Vec<_> = stat.rsplit_once(") ").unwrap().1.split(' ').collect();
        [11, 12].map(|at| fields[at].parse::<f64>().unwrap() * sys::tick_us())
    }

    pub fn rss_kib(&self) -> f64 {
        let maps = fs::read_to_string(format!("/proc/{}/smaps_rollup", self.0.id())).unwrap();
        maps.split_whitespace().skip_while(|word| *word != "Rss:").nth(1).unwrap().parse().unwrap()
    }

    /// Runs `drive` twice, to warm up and to measure. It is given the time to stop at, returns the
    /// latency of each answer and leaves nothing in flight, so that the CPU time counted belongs
    /// to exactly those answers.
    pub fn measure(&self, run: &Run, mut drive: impl FnMut(Instant) -> Vec<Duration>) -> Value {
        drive(Instant::now() + run.warmup);
        let (before, began) = (self.cpu(), Instant::now());
        let mut latencies = drive(began + run.length);
        let (wall, after) = (began.elapsed().as_secs_f64(), self.cpu());
        let (user, system) = (after[0] - before[0], after[1] - before[1]);
        latencies.sort();
        let answers = latencies.len() as f64;
        let quantile = |share: f64| latencies[(answers * share) as usize].as_secs_f64() * 1e6;
        json!({
            "cpu_us": (user + system) / answers,
            "sys_us": system / answers,
            "busy": (user + system) / wall / 1e6,
            "per_s": answers / wall,
            "p50_us": quantile(0.5),
            "p99_us": quantile(0.99),
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
