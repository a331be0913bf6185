//! A bare client on stdio that checks every message it reads against the schema.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use rondo_mcp::Revision;
use rondo_test_support::{PATIENCE, Process};
use serde_json::{Value, json};

use super::spec::Spec;

pub(super) struct Client {
    pub(super) spec: Spec,
    /// The methods of all requests, questions and notifications so far, in either direction.
    pub(super) seen: BTreeSet<String>,
    revision: Revision,
    server: Process,
    lines: Receiver<String>,
    last_id: u32,
}

impl Client {
    pub(super) fn start(revision: Revision) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_conformance-server"));
        let mut server = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let output = BufReader::new(server.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self {
            spec: Spec::of(revision),
            seen: BTreeSet::new(),
            revision,
            server,
            lines,
            last_id: 0,
        }
    }

    pub(super) fn capabilities() -> Value {
        json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}})
    }

    pub(super) fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    pub(super) fn send(&mut self, method: &str, mut params: Value) {
        params["_meta"]["progressToken"] = "token".into();
        if self.revision.is_modern() {
            for (key, value) in [
                ("protocolVersion", json!(self.revision)),
                ("clientCapabilities", Self::capabilities()),
                ("logLevel", json!("debug")),
            ] {
                params["_meta"][format!("io.modelcontextprotocol/{key}")] = value;
            }
        }
        self.last_id += 1;
        self.seen.insert(method.into());
        self.write(json!({"id": self.last_id, "method": method, "params": params}));
    }

    /// Goes through all rounds of a request. Its result must be a `definition`.
    pub(super) fn request(
        &mut self,
        method: &str,
        mut params: Value,
        definition: &str,
    ) -> Result<Value, Value> {
        loop {
            self.send(method, params.clone());
            let mut response = self.response();
            assert_eq!(response["id"], self.last_id);
            let Some(result) = response.get_mut("result").map(Value::take) else {
                return Err(response["error"].take());
            };
            if result["resultType"] != "input_required" {
                self.spec.check(definition, &result);
                return Ok(result);
            }
            self.spec.check("InputRequiredResult", &result);
            let questions = result["inputRequests"].as_object().unwrap();
            params["inputResponses"] =
                questions.iter().map(|(key, asked)| (key, self.answer(asked))).collect();
            params["requestState"] = result["requestState"].clone();
        }
    }

    /// Reads until a notification of `method` has been seen.
    pub(super) fn expect(&mut self, method: &str) {
        while !self.seen.contains(method) {
            assert_eq!(self.read(), None, "a response to nothing");
        }
    }

    /// Cancels a call of `tool`, so that the server withdraws its question.
    pub(super) fn cancel_while_asked(&mut self, tool: &str) {
        self.send("tools/call", json!({"name": tool}));
        while self.message().get("id").is_none() {}
        self.write(
            json!({"method": "notifications/cancelled", "params": {"requestId": self.last_id}}),
        );
    }

    /// Ends the input, and returns the response to the request that was still open.
    pub(super) fn close(&mut self) -> Value {
        drop(self.server.stdin.take());
        self.response()
    }

    fn response(&mut self) -> Value {
        loop {
            if let Some(response) = self.read() {
                return response;
            }
        }
    }

    /// Reads one message. It answers a question, and returns a response.
    fn read(&mut self) -> Option<Value> {
        let message = self.message();
        if message.get("method").is_none() {
            return Some(message);
        }
        if let Some(id) = message.get("id") {
            let result = self.answer(&message);
            self.write(json!({"id": id, "result": result}));
        }
        None
    }

    fn message(&mut self) -> Value {
        let line = self.lines.recv_timeout(PATIENCE).expect("a message");
        let message: Value = serde_json::from_str(&line).unwrap();
        self.spec.check("JSONRPCMessage", &message);
        if let Some(method) = message["method"].as_str() {
            let kind =
                if message.get("id").is_some() { "ServerRequest" } else { "ServerNotification" };
            self.spec.check(kind, &message);
            self.seen.insert(method.into());
        }
        message
    }

    fn answer(&mut self, question: &Value) -> Value {
        let method = question["method"].as_str().unwrap();
        self.seen.insert(method.into());
        match method {
            "roots/list" => json!({"roots": [{"uri": "file:///project"}]}),
            "sampling/createMessage" => {
                json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "Paris"}})
            }
            _ if question["params"]["mode"] == "url" => json!({"action": "accept"}),
            _ => {
                let form = &question["params"]["requestedSchema"];
                let required =
                    form["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
                let fill = |name| match form["properties"][name]["type"].as_str() {
                    Some("boolean") => (name, json!(true)),
                    _ => (name, json!("text")),
                };
                json!({"action": "accept", "content": Value::from_iter(required.map(fill))})
            }
        }
    }
}
