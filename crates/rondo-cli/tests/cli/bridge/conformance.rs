//! The official suite, run against `conformance-server` behind the bridge.

use std::process::Command;

use rondo_test_support::{binary, conformance};

use super::on_http;
use crate::support::Server;

fn upstream() -> Server {
    Server::stdio(&Command::new(binary("conformance-server")))
}

/// None is scored. The first two are left out for the server alone too. The last wants a client
/// without tasks refused, where the bridge follows the task for it.
fn is_served(name: &str) -> bool {
    !["server-sse-polling", "tasks-status-notifications", "tasks-required-task-error"]
        .contains(&name)
}

#[test]
fn both_requirement_sets_pass_with_no_warnings() {
    let bridge = on_http(&[], &upstream());
    for (revision, runs) in [("2026-07-28", 48), ("2025-11-25", 32)] {
        conformance::assert_clean(&conformance::server(&bridge.url, revision, is_served), runs);
    }
}

#[test]
fn the_old_set_passes_when_the_server_is_old_too() {
    let bridge = on_http(&["--revision", "2025-11-25"], &upstream());
    conformance::assert_clean(&conformance::server(&bridge.url, "2025-11-25", is_served), 32);
}
