//! A server as a whole process: its standard streams, signals and environment.
#![cfg(unix)]

use std::{
    io::{BufRead, BufReader, Read, Write},
    process::{Command, Stdio},
};

use rondo_mcp::{Value, json};
use rondo_test_support::{Process, example, run};

use crate::wire::{call, code, text};

fn start(state_key: &str) -> Process {
    let mut command = Command::new(example("unruly"));
    command.env("RONDO_STATE_KEY", state_key);
    Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))
}

fn send(server: &mut Process, message: &Value) {
    writeln!(server.stdin.as_mut().unwrap(), "{message}").unwrap();
}

fn exchange(server: &mut Process, message: &Value) -> Value {
    send(server, message);
    let mut line = String::new();
    BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    serde_json::from_str(&line).unwrap_or_else(|_| panic!("not MCP: {line:?}"))
}

fn terminate(server: &Process) {
    let kill = format!("kill -TERM {}", server.id());
    assert!(run(Command::new("sh").args(["-c", &kill])).status.success());
}

fn stuck_in(tool: &str) -> Process {
    let mut server = start("");
    send(&mut server, &call(1, tool, json!({})));
    server.wait_for_stderr(|line| (line == "stuck").then_some(()));
    server
}

#[test]
fn only_the_protocol_uses_standard_input_and_output() {
    let mut server = start("");
    assert_eq!(text(&exchange(&mut server, &call(1, "print", json!({})))), "true");
    drop(server.stdin.take());
    assert!(server.exit_status().success());
    let (mut output, mut errors) = (String::new(), String::new());
    server.stdout.take().unwrap().read_to_string(&mut output).unwrap();
    server.stderr.take().unwrap().read_to_string(&mut errors).unwrap();
    assert_eq!((&*output, &*errors), ("", "printed by the handler\nprinted by the child\n"));
}

#[test]
fn sigterm_ends_it_while_its_input_is_open() {
    let mut server = start("");
    exchange(&mut server, &call(1, "roots", json!({})));
    terminate(&server);
    assert!(server.exit_status().success());
}

#[test]
fn it_ends_when_nobody_reads_its_output() {
    let mut server = start("");
    drop(server.stdout.take());
    send(&mut server, &call(1, "roots", json!({})));
    assert!(server.exit_status().success());
}

#[test]
fn a_stuck_handler_does_not_keep_it_alive() {
    let mut servers = ["block", "block", "freeze"].map(stuck_in);
    drop(servers[0].stdin.take());
    servers[1..].iter().for_each(terminate);
    for server in &mut servers {
        assert!(server.exit_status().success());
    }
}

#[test]
fn sigterm_after_the_end_of_input_leaves_calls_their_grace() {
    let mut server = stuck_in("block");
    drop(server.stdin.take());
    // As a host does, which waits a moment for the server to end by itself.
    std::thread::sleep(std::time::Duration::from_millis(500));
    terminate(&server);
    assert!(server.exit_status().success());
}

#[test]
fn the_state_key_variable_lets_another_process_go_on() {
    let (old, new) = ("01".repeat(32), "Ab".repeat(32));
    let mut retry = call(1, "roots", json!({}));
    let first = exchange(&mut start(&old), &retry);
    retry["params"]["requestState"] = first["result"]["requestState"].clone();
    retry["params"]["inputResponses"] = json!({ "roots": { "roots": [{ "uri": "file:///a" }] } });

    assert_eq!(text(&exchange(&mut start(&format!("{new}, {old}")), &retry)), "1");
    for other in [&*new, ""] {
        let refused = exchange(&mut start(other), &retry);
        assert_eq!(code(&refused), -32602);
        assert!(refused.to_string().contains("RONDO_STATE_KEY"), "{refused}");
    }
}

#[test]
fn a_bad_state_key_fails_at_start_and_is_not_shown() {
    let keys = format!("{},hunter2", "01".repeat(32));
    let output = run(Command::new(example("unruly")).env("RONDO_STATE_KEY", keys));
    let errors = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && !errors.contains("hunter2"));
    assert!(errors.contains("key 2 of RONDO_STATE_KEY is not 64 hex digits"), "{errors}");
}
