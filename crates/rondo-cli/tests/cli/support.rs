//! Running `rondo`, and naming its servers.

use std::{ffi::OsString, process::Command};

use rondo_mcp::Value;
use rondo_test_support::{HttpServer, node, peer_script, python};

/// The arguments that name a server, and the server itself if it listens.
pub(crate) struct Server {
    pub(crate) args: Vec<OsString>,
    _listening: Option<HttpServer>,
}

impl Server {
    pub(crate) fn stdio(command: &Command) -> Self {
        let words = ["--".as_ref(), command.get_program()].into_iter().chain(command.get_args());
        Self { args: words.map(Into::into).collect(), _listening: None }
    }

    pub(crate) fn http(command: &mut Command) -> Self {
        let server = HttpServer::start(command);
        Self { args: vec!["--url".into(), server.url.clone().into()], _listening: Some(server) }
    }

    pub(crate) fn unruly() -> Self {
        Self::stdio(script("unruly_server.py").arg("plain"))
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = rondo(args);
        command.args(&self.args);
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Ran {
        run(&mut self.command(args))
    }
}

pub(crate) fn script(name: &str) -> Command {
    let mut command = if name.ends_with(".py") { python() } else { node() };
    command.arg(peer_script(name));
    command
}

pub(crate) fn rondo(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rondo"));
    command.args(args);
    command
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

pub(crate) fn run(command: &mut Command) -> Ran {
    let output = rondo_test_support::run(command);
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Ran { status: output.status.code(), stdout, stderr }
}

impl Ran {
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        self.ok().parse().unwrap()
    }

    #[track_caller]
    pub(crate) fn fails(self, status: i32, cause: &str) -> String {
        assert!(self.status == Some(status) && self.stderr.contains(cause), "{cause}: {self:?}");
        assert_eq!(self.stdout, "");
        self.stderr
    }
}
