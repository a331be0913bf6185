//! The official suite's client scenarios.

use std::path::Path;

use rondo_test_support::conformance;

fn passes(revision: &str, runs: usize) {
    let program = Path::new(env!("CARGO_BIN_EXE_conformance-client"));
    let wanted = |name: &str| !name.starts_with("auth/");
    conformance::assert_clean(&conformance::client(program, revision, wanted), runs);
}

#[test]
fn the_client_meets_2025_11_25() {
    passes("2025-11-25", 5);
}

#[test]
fn the_client_meets_2026_07_28() {
    passes("2026-07-28", 8);
}
