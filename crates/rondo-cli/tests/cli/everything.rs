//! Every command against the reference server, on each of its transports.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
};

use rondo_mcp::{Value, json};
use rondo_test_support::{Process, npm_bin};

use crate::support::{Server, script};

fn every_command(server: &Server) {
    assert!(server.run(&["info"]).ok().contains("Revision      2025-11-25\n"));
    assert!(server.run(&["list"]).ok().contains("get-sum\ta b\t"));
    let resources = server.run(&["list", "resources", "--json"]).json();
    let uri = resources[0]["uri"].as_str().unwrap();
    let read = server.run(&["read", uri, "--json"]).json();
    assert_eq!(server.run(&["read", uri]).ok(), read["contents"][0]["text"]);
    assert_eq!(server.run(&["call", "get-sum", "a=2", "b=3"]).ok(), "The sum of 2 and 3 is 5.\n");
    let prompt = server.run(&["prompt", "args-prompt", "city=007"]).ok();
    assert!(prompt.starts_with("user: ") && prompt.contains("007"), "{prompt}");
    let asking = ["call", "trigger-elicitation-request", "--answer", r#"1={"name":"Ada"}"#];
    assert!(server.run(&asking).ok().contains("Ada"));
}

#[test]
fn over_stdio() {
    every_command(&Server::stdio(&npm_bin("mcp-server-everything")));
}

#[test]
fn over_streamable_http() {
    every_command(&Server::http(script("everything-on-loopback.mjs").arg("streamableHttp")));
}

#[test]
fn over_http_and_sse() {
    every_command(&Server::http(script("everything-on-loopback.mjs").arg("sse")));
}

#[test]
fn revisions_can_be_forced_the_wire_traced_and_images_saved() {
    let server = Server::http(script("everything-on-loopback.mjs").arg("streamableHttp"));
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18"] {
        let ran = server.run(&["info", "--json", "--trace", "--revision", revision]);
        assert!(ran.stderr.starts_with(r#"> {"jsonrpc":"2.0","id":1,"method":"initialize""#));
        assert!(ran.stderr.contains("* POST 200\n< {"), "{ran:?}");
        assert_eq!(ran.json()["protocolVersion"], revision);
    }
    server.run(&["info", "--revision", "2026-07-28"]).fails(3, "does not speak MCP 2026-07-28");
    server.run(&["prompt", "simple-promt"]).fails(2, "Did you mean `simple-prompt`?");
    assert!(server.run(&["list", "templates"]).ok().contains("{resourceId}"));

    let dir = tempfile::tempdir().unwrap();
    assert!(server.run(&["call", "get-tiny-image"]).ok().contains("[image/png, "));
    server.run(&["call", "get-tiny-image", "--save", dir.path().to_str().unwrap()]).ok();
    assert!(fs::read(dir.path().join("image.png")).unwrap().starts_with(b"\x89PNG"));
}

#[test]
fn watch_prints_each_change() {
    let server = Server::stdio(&script("asking-server.mjs"));
    server.run(&["watch", "a:"]).fails(3, "does not report changes to a:");
    for revision in ["2026-07-28", "2025-11-25"] {
        let server = Server::stdio(script("asking-server.mjs").arg("--changing"));
        let mut command = server.command(&["watch", "--json", "--revision", revision]);
        let mut watch = Process::spawn(command.stdout(Stdio::piped()));
        let line = BufReader::new(watch.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let expected = json!({ "method": "notifications/tools/list_changed" });
        assert_eq!(line.parse::<Value>().unwrap(), expected);
        // Nobody reads any more, which ends it quietly.
        assert!(watch.exit_status().success());
    }
}
