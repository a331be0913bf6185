//! `rondo bridge`. The rules of relaying have their tests in the library.

mod conformance;
#[cfg(target_os = "linux")]
mod leaks;
mod matrix;

use std::{fs, process::Command};

use rondo_mcp::json;
use rondo_test_support::{HttpServer, npm_bin, peer_script, python};

use crate::support::{Server, rondo, run, script};

fn on_http(flags: &[&str], upstream: &Server) -> HttpServer {
    HttpServer::start_as_given(&mut upstream.command(&[&["bridge", "--http", "0"], flags].concat()))
}

fn on_stdio(upstream: &Server) -> Command {
    upstream.command(&["bridge"])
}

#[test]
fn a_file_joins_its_servers_and_a_broken_one_fails_by_name() {
    let remote = HttpServer::start(&mut script("asking-server.mjs"));
    let old =
        json!({"command": python().get_program().to_str(), "args": [peer_script("old_server.py")]});
    let servers =
        json!({"old": old, "kitchen": {"url": remote.url}, "broken": {"command": "false"}});
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json!({"mcpServers": servers}).to_string()).unwrap();
    run(rondo(&["bridge", "-e", "A=b", "--config"]).arg(file.path())).fails(2, "for one server");
    let mut bridge =
        rondo(&["bridge", "--allow", "*pid", "--allow", "kitchen__*", "--deny", "pay"]);
    let joined = Server::stdio(bridge.arg("--config").arg(file.path()));
    let ran = joined.run(&["list", "--json", "--verbose"]);
    assert!(ran.stderr.contains("warning: server `broken`"), "{ran:?}");
    let tools = ran.json();
    let names: Vec<_> = tools.as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["old__pid", "kitchen__order"]);
    let answer = r#"details={"size":"small","count":1}"#;
    let ordered = joined.run(&["call", "kitchen__order", "dish=tea", "--answer", answer]);
    assert_eq!(ordered.ok(), "1 small tea, note: none\n");
}

#[test]
fn a_command_that_cannot_start_ends_the_bridge() {
    run(&mut rondo(&["bridge", "--http", "0", "--", "no-such-program"])).fails(3, "not in PATH");
    run(&mut rondo(&["bridge"])).fails(2, "name a server");
    run(&mut rondo(&["bridge", "--deny", "[", "--", "true"])).fails(2, "glob");
}

#[test]
fn a_tool_that_runs_only_as_an_old_task_is_followed_to_its_end() {
    let bridge = Server::stdio(&on_stdio(&Server::stdio(&npm_bin("mcp-server-everything"))));
    let report = bridge.run(&["call", "simulate-research-query", "topic=otters"]).ok();
    assert!(report.contains("Research Report: otters"), "{report}");
}

#[test]
fn it_takes_the_flags_for_authorization() {
    let upstream = Server::stdio(script("unruly_server.py").arg("plain"));
    let token = "a-token-that-is-long-enough-to-be-taken";
    let mut guarded = upstream.command(&["bridge", "--http", "0"]);
    let bridge = HttpServer::start_as_given(guarded.env("RONDO_TOKEN", token));
    assert_eq!(run(&mut rondo(&["list", "--url", &bridge.url])).status, Some(3));
    let header = format!("Authorization: Bearer {token}");
    assert!(run(&mut rondo(&["list", "--url", &bridge.url, "-H", &header])).ok().contains("hang"));
}
