//! An authorization server on loopback that a test gives orders to.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Stdio};
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::{Process, node, peer_script};

/// A script in `tests/peers` that prints its issuer URL, and then answers each line of JSON.
#[derive(Debug)]
pub struct Issuer {
    /// Its identifier.
    pub url: String,
    pipes: Mutex<(ChildStdin, BufReader<ChildStdout>)>,
    _process: Process,
}

impl Issuer {
    /// The issuer of `issuer.mjs`, which approves every login at once.
    pub fn start() -> Self {
        Self::start_script("issuer.mjs")
    }

    /// Another script that speaks the same way.
    pub fn start_script(name: &str) -> Self {
        let mut process = Process::spawn(
            node().arg(peer_script(name)).stdin(Stdio::piped()).stdout(Stdio::piped()),
        );
        let input = process.stdin.take().expect("a pipe");
        let mut output = BufReader::new(process.stdout.take().expect("a pipe"));
        let url = read(&mut output).as_str().expect("the issuer's URL").to_owned();
        Self { url, pipes: Mutex::new((input, output)), _process: process }
    }

    /// Calls one of the script's orders.
    pub fn order(&self, name: &str, argument: Value) -> Value {
        let (input, output) = &mut *self.pipes.lock().expect("no earlier order failed");
        writeln!(input, "{}", json!([name, argument])).expect("the issuer is running");
        read(output)
    }

    /// A signed access token with these claims, besides `iss`, `sub` and `exp`.
    pub fn token(&self, claims: Value) -> String {
        self.order("sign", json!({ "claims": claims })).as_str().expect("a token").to_owned()
    }

    /// The parameters of each request of one kind so far, such as `authorize` or `refresh_token`.
    pub fn seen(&self, kind: &str) -> Vec<Value> {
        serde_json::from_value(self.order("seen", kind.into())).expect("a list")
    }
}

fn read(output: &mut impl BufRead) -> Value {
    let mut line = String::new();
    output.read_line(&mut line).expect("the issuer's output");
    serde_json::from_str(&line).unwrap_or_else(|_| panic!("the issuer said {line:?}"))
}
