//! The official suite's scenarios for the Skills extension, which are in no requirement set.

use std::{path::Path, process::Command};

use rondo_test_support::{HttpServer, conformance};

const REVISION: &str = "2026-07-28";

#[test]
fn the_server_publishes_skills() {
    let server = HttpServer::start(&mut Command::new(env!("CARGO_BIN_EXE_conformance-server")));
    let runs = ["enumeration", "manifest", "directory"].map(|name| {
        conformance::server_scenario(&server.url, REVISION, &format!("sep-2640-skills-{name}"))
    });
    conformance::assert_clean(&runs, 3);
}

#[test]
fn the_client_fetches_late_and_verifies() {
    let program = Path::new(env!("CARGO_BIN_EXE_conformance-client"));
    let runs = ["no-prefetch", "verify-digest", "verify-size", "verify-frontmatter"].map(|name| {
        conformance::client_scenario(program, REVISION, &format!("sep-2640-client-{name}")).0
    });
    conformance::assert_clean(&runs, 4);
}
