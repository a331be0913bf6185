use std::process::Command;

use rondo_test_support::{HttpServer, Postgres, conformance};

#[test]
fn one_endpoint_passes_both_requirement_sets_with_no_warnings() {
    passes(&[]);
}

#[test]
fn so_it_does_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    passes(&["--store", &format!("sqlite:{}", folder.path().join("store.db").display())]);
}

#[test]
fn so_it_does_on_postgres() {
    passes(&["--store", &Postgres::start().url()]);
}

fn passes(options: &[&str]) {
    let server =
        HttpServer::start(Command::new(env!("CARGO_BIN_EXE_conformance-server")).args(options));
    // Polling needs streams that can be resumed, which 2026-07-28 removed and Rondo does not serve.
    // The suite skips every check of `tasks-status-notifications`.
    let is_served =
        |name: &str| !["server-sse-polling", "tasks-status-notifications"].contains(&name);
    for (revision, runs) in [("2026-07-28", 49), ("2025-11-25", 32)] {
        conformance::assert_clean(&conformance::server(&server.url, revision, is_served), runs);
    }
}
