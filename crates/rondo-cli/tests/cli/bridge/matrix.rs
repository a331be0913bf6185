//! Each official client, in each era and on each transport, with each kind of server.

use std::{process::Command, thread};

use rondo_mcp::{Revision, Value, json};
use rondo_test_support::{binary, npm_bin};

use super::{on_http, on_stdio};
use crate::support::{Server, run, script};

fn speaking(revision: &str, mut server: Server) -> Server {
    server.args.splice(..0, ["--revision".into(), revision.into()]);
    server
}

fn words(command: Command) -> Value {
    let all = [command.get_program()].into_iter().chain(command.get_args());
    json!(Vec::from_iter(all.map(|word| word.to_str())))
}

/// Every client calls `tool` through a bridge to each server, and must get `text`.
fn every_client(servers: &[Server], call: &Value, text: &str) {
    let listening: Vec<_> = servers.iter().map(|server| on_http(&[], server)).collect();
    let (remote, local): (Vec<_>, Vec<_>) =
        servers.iter().partition(|server| server.args.contains(&"--url".into()));
    let fronts = listening.iter().map(|bridge| json!([bridge.url]));
    let fronts = fronts.chain(remote.iter().chain(&local).copied().map(on_stdio).map(words));
    let cases: Vec<_> = fronts.map(|server| json!({"server": server, "call": call})).collect();
    let check = |name, arguments: &[&str]| {
        // From stdio to stdio each case starts a server, so one client of each era does those.
        let does_all = matches!(arguments, ["1", "legacy"] | ["2", "modern"]);
        let cases = &cases[..cases.len() - if does_all { 0 } else { local.len() }];
        let outcomes = run(script(name).args(arguments).arg(json!(cases).to_string())).json();
        assert_eq!(outcomes.as_array().unwrap().len(), cases.len());
        for (outcome, case) in outcomes.as_array().unwrap().iter().zip(cases) {
            let is_right = outcome["tools"].as_array().unwrap().contains(&call["name"])
                && outcome["text"].as_str().unwrap().contains(text);
            assert!(is_right, "{name} {arguments:?} {case}: {outcome}");
        }
    };
    // They share the bridges on HTTP, and so each one's child, at the same time.
    thread::scope(|scope| {
        for arguments in [["1", "legacy"], ["2", "legacy"], ["2", "modern"]] {
            scope.spawn(move || check("matrix-client.mjs", &arguments));
        }
        for era in ["legacy", "modern"] {
            scope.spawn(move || check("matrix_client.py", &[era]));
        }
    });
}

#[test]
fn the_reference_server() {
    let remote = |transport| Server::http(script("everything-on-loopback.mjs").arg(transport));
    let servers =
        [Server::stdio(&npm_bin("mcp-server-everything")), remote("streamableHttp"), remote("sse")];
    every_client(&servers, &json!({"name": "trigger-elicitation-request", "arguments": {}}), "Ada");
}

/// The first two revisions have no forms, so this asks nothing.
#[test]
fn each_revision_in_front_of_each_revision() {
    let servers = Revision::ALL.map(|revision| {
        let (command, call) = match revision.is_modern() {
            true => {
                (Command::new(binary("conformance-server")), json!({"name": "test_simple_text"}))
            }
            false => {
                let echo = json!({"name": "echo", "arguments": {"message": "simple text"}});
                (npm_bin("mcp-server-everything"), echo)
            }
        };
        let server = speaking(revision.as_str(), Server::stdio(&command));
        (on_http(&[], &server), server, call)
    });
    let cases = servers.iter().flat_map(|(bridge, server, call)| {
        [json!([bridge.url]), words(on_stdio(server))].map(|it| json!({"server": it, "call": call}))
    });
    let cases = Value::from_iter(cases).to_string();
    for revision in Revision::ALL {
        let client = if revision.is_modern() { ["2", "modern"] } else { ["1", revision.as_str()] };
        let outcomes = run(script("matrix-client.mjs").args(client).arg(&cases)).json();
        for at in 0..2 * servers.len() {
            let outcome = &outcomes[at];
            assert!(outcome["text"].as_str().unwrap().contains("simple text"), "{outcome}");
            assert!(revision.is_modern() || outcome["revision"] == revision.as_str(), "{outcome}");
        }
    }
}

fn every_client_orders(servers: &[Server]) {
    every_client(servers, &json!({"name": "order", "arguments": {"dish": "soup"}}), "2 large soup");
}

/// Over HTTP it keeps no sessions, and so cannot ask in the old era.
#[test]
fn the_typescript_server() {
    let server = || script("asking-server.mjs");
    every_client_orders(&[
        speaking("2026-07-28", Server::stdio(&server())),
        speaking("2025-11-25", Server::stdio(&server())),
        speaking("2026-07-28", Server::http(&mut server())),
    ]);
}

#[test]
fn the_python_server() {
    let server = || script("asking_server.py");
    let eras = |revision| {
        [Server::stdio(&server()), Server::http(&mut server())].map(|it| speaking(revision, it))
    };
    every_client_orders(&Vec::from_iter(["2026-07-28", "2025-11-25"].into_iter().flat_map(eras)));
}
