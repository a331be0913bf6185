//! The official SDKs' clients finish the `deploy` example, and each side effect happens once.

use std::process::Command;
use std::{fs, thread};

use rondo_test_support::{HttpServer, example, node, peer_script, python, run};
use serde_json::{Value, json};

fn typescript(major: &str, era: &str) -> Command {
    let mut command = node();
    command.arg(peer_script("deploy-client.mjs")).args([major, era]);
    command
}

fn python_2(era: &str) -> Command {
    let mut command = python();
    command.arg(peer_script("deploy_client.py")).arg(era);
    command
}

fn deploys_on_both_transports(client: impl Fn() -> Command + Sync, revision: &str) {
    thread::scope(|scope| {
        scope.spawn(|| deploys(client(), revision, true));
        deploys(client(), revision, false);
    });
}

fn deploys(mut client: Command, revision: &str, over_http: bool) {
    let folder = tempfile::tempdir().unwrap();
    let ledger = folder.path().join("ledger");
    let mut server = Command::new(example("deploy"));
    server.arg("--ledger").arg(&ledger);
    let http = over_http.then(|| HttpServer::start(&mut server));
    match &http {
        Some(http) => client.args(["shop", &http.url]),
        None => client.arg("shop").arg(server.get_program()).args(server.get_args()),
    };

    let output = run(&mut client);
    let context = format!("over HTTP: {over_http}\n{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{context}");
    let outcome: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(outcome["revision"], revision, "{context}");
    assert_eq!(outcome["asked"], json!([["ok", "strategy"], ["percent"]]), "{context}");
    // The TypeScript clients drop a report that they read together with the result.
    let progress = &outcome["progress"];
    assert!(*progress == json!([1, 2, 3]) || *progress == json!([1, 2]), "{progress} {context}");
    assert_eq!(outcome["text"], "shop is live for 25% of traffic", "{context}");
    let lines = fs::read_to_string(ledger).unwrap();
    assert_eq!(lines, "reserve shop\nstage shop 1\nstage shop 2\nstage shop 3\n", "{context}");
}

#[test]
fn typescript_2_in_rounds() {
    deploys_on_both_transports(|| typescript("2", "modern"), "2026-07-28");
}

#[test]
fn typescript_2_after_a_handshake() {
    deploys_on_both_transports(|| typescript("2", "legacy"), "2025-11-25");
}

#[test]
fn typescript_1_after_a_handshake() {
    deploys_on_both_transports(|| typescript("1", "legacy"), "2025-11-25");
}

#[test]
fn python_2_in_rounds() {
    deploys_on_both_transports(|| python_2("modern"), "2026-07-28");
}

#[test]
fn python_2_after_a_handshake() {
    deploys_on_both_transports(|| python_2("legacy"), "2025-11-25");
}
