//! Child processes that never outlive their test.

use std::io::{BufRead, BufReader, Read, Seek};
use std::ops::{Deref, DerefMut};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// How long a test waits for something that must happen. It allows for a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A child process that is killed when this is dropped.
#[derive(Debug)]
pub struct Process(Child);

impl Process {
    /// Starts `command`.
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")))
    }

    /// Waits for the process to end by itself, for at most [`PATIENCE`].
    pub fn exit_status(&mut self) -> ExitStatus {
        self.wait_patiently().expect("the process did not exit in time")
    }

    /// Sends it a signal, such as `TERM`.
    pub fn signal(&self, name: &str) {
        run(Command::new("sh").arg("-c").arg(format!("kill -s {name} {}", self.0.id())));
    }

    /// Reads stderr, which must be piped, until `pick` accepts a line. All of it, then and later,
    /// goes to the test's output.
    pub fn wait_for_stderr<T>(&mut self, pick: impl Fn(&str) -> Option<T>) -> T {
        let stderr = BufReader::new(self.0.stderr.take().expect("stderr is piped and unread"));
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            for line in stderr.split(b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line).into_owned();
                eprintln!("{line}");
                // The pipe is drained even when nobody waits any more.
                let _ = sender.send(line);
            }
        });
        let deadline = Instant::now() + PATIENCE;
        loop {
            let line = lines.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            if let Some(found) = pick(&line.expect("the awaited line never came on stderr")) {
                return found;
            }
        }
    }

    fn wait_patiently(&mut self) -> Option<ExitStatus> {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            if let Some(status) = self.0.try_wait().expect("the state of a child process") {
                return Some(status);
            }
            thread::sleep(Duration::from_millis(10));
        }
        None
    }
}

impl Deref for Process {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for Process {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Like [`Command::output`] with an empty stdin, but gives up after [`PATIENCE`].
pub fn run(command: &mut Command) -> Output {
    // Files, unlike pipes, never fill up and are not held open by a grandchild.
    let files = [(); 2].map(|()| tempfile::tempfile().expect("a temporary file"));
    let [stdout, stderr] = files.each_ref().map(|file| file.try_clone().expect("a file handle"));
    let status =
        Process::spawn(command.stdin(Stdio::null()).stdout(stdout).stderr(stderr)).wait_patiently();
    let [stdout, stderr] = files.map(|mut file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).expect("the child's output");
        bytes
    });
    let Some(status) = status else {
        panic!("{command:?} did not exit in time:\n{}", String::from_utf8_lossy(&stderr));
    };
    Output { status, stdout, stderr }
}

/// A server process that listens on a free loopback port.
#[derive(Debug)]
pub struct HttpServer {
    /// The MCP endpoint, such as `http://127.0.0.1:40123/mcp`.
    pub url: String,
    /// The process, which is killed on drop.
    pub process: Process,
}

impl HttpServer {
    /// Starts `command` with `--http 127.0.0.1:0` as its last arguments.
    pub fn start(command: &mut Command) -> Self {
        Self::start_as_given(command.args(["--http", "127.0.0.1:0"]))
    }

    /// Starts `command` and waits until it prints `Listening on URL` on stderr.
    pub fn start_as_given(command: &mut Command) -> Self {
        let mut process = Process::spawn(command.stdin(Stdio::null()).stderr(Stdio::piped()));
        let url = process.wait_for_stderr(|line| {
            Some(line.split_once("Listening on ")?.1.split_whitespace().next()?.to_owned())
        });
        Self { url, process }
    }

    /// The `HOST:PORT` part of the URL.
    pub fn address(&self) -> &str {
        self.url.split('/').nth(2).expect("a URL with a host")
    }
}
