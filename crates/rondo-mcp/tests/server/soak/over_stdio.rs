//! Both eras on one pipe, a wave of calls at a time.

use std::{
    collections::HashSet,
    ops::Range,
    process::{Command, Stdio},
    time::Duration,
};

use rondo_mcp::{Value, json};
use rondo_test_support::Process;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::unix::pipe::{Receiver, Sender},
};

use super::plan::{Call, Kind, cancellation};
use crate::wire::{call, initialize, soon, text};

/// Added to a call's number, it gives the id of the call's second round.
const RETRY: usize = 1 << 40;

pub(super) struct Connection {
    pub(super) process: Process,
    input: Option<Sender>,
    output: Lines<BufReader<Receiver>>,
    /// The ids that may still get a reply.
    unanswered: HashSet<usize>,
}

impl Connection {
    pub(super) async fn start(mut server: Command) -> Self {
        let mut process = Process::spawn(server.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let input = Sender::from_owned_fd(process.stdin.take().unwrap().into()).ok();
        let output = Receiver::from_owned_fd(process.stdout.take().unwrap().into()).unwrap();
        let output = BufReader::new(output).lines();
        let mut connection = Self { process, input, output, unanswered: HashSet::new() };
        connection.send(initialize("2025-11-25")).await;
        connection.next().await;
        connection
    }

    /// Sends all the calls before it reads anything.
    pub(super) async fn wave(&mut self, numbers: Range<usize>) {
        let mut open = HashSet::new();
        for call in numbers.map(Call::numbered) {
            self.unanswered.insert(call.number);
            self.send(call.request(call.number)).await;
            if call.kind == Kind::Raced {
                self.send(cancellation(call.number)).await;
            } else {
                open.insert(call.number);
            }
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
        while !open.is_empty() {
            let message = self.next().await.unwrap();
            if let Some(ended) = self.take(&message).await {
                open.remove(&ended.number);
            }
        }
    }

    /// Gives the call that the message ends, if it ends one.
    async fn take(&mut self, message: &Value) -> Option<Call> {
        let call = match message["method"].as_str() {
            None => return self.take_reply(message).await,
            // The server withdraws the question of a call that was cancelled.
            Some("notifications/cancelled") => return None,
            Some(_) => Call::tagged_in(message),
        };
        assert!(self.unanswered.contains(&call.number), "too late: {message}");
        match (message["method"].as_str(), call.kind) {
            (_, Kind::GivenUp | Kind::Abandoned) => {
                self.unanswered.remove(&call.number);
                self.send(cancellation(call.number)).await;
                return Some(call);
            }
            (Some("elicitation/create"), _) => self.send(call.response_to(message)).await,
            _ => assert_eq!(message["params"]["progressToken"], call.number),
        }
        None
    }

    async fn take_reply(&mut self, reply: &Value) -> Option<Call> {
        let id = reply["id"].as_u64().unwrap() as usize;
        assert!(self.unanswered.remove(&id), "one reply too many: {reply}");
        let call = Call::numbered(id % RETRY);
        match call.retry(id + RETRY, reply) {
            Some(_) if call.kind == Kind::Abandoned => {}
            Some(retry) => {
                self.unanswered.insert(id + RETRY);
                self.send(retry).await;
                return None;
            }
            None => call.check(reply),
        }
        Some(call)
    }

    /// Waits until no handler is left waiting.
    pub(super) async fn settle(&mut self) {
        let ask = call("count", "count_waiting", json!({}));
        soon(async {
            self.send(ask.clone()).await;
            loop {
                match self.next().await.unwrap() {
                    other if other["id"] != "count" => drop(self.take(&other).await),
                    count if text(&count) == "0" => break,
                    _ => self.send(ask.clone()).await,
                }
            }
        })
        .await;
    }

    /// Checks what is left of the output, and that the server then ends well.
    pub(super) async fn finish(mut self) {
        self.input = None;
        while let Some(message) = self.next().await {
            self.take(&message).await;
        }
        assert!(self.process.exit_status().success());
    }

    async fn send(&mut self, message: Value) {
        soon(self.input.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()))
            .await
            .unwrap();
    }

    async fn next(&mut self) -> Option<Value> {
        Some(serde_json::from_str(&soon(self.output.next_line()).await.unwrap()?).unwrap())
    }
}
