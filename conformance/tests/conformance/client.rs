//! The official suite's client scenarios.

use std::path::Path;

use rondo_test_support::conformance;

fn program() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_conformance-client"))
}

fn passes(revision: &str, runs: usize) {
    let wanted = |name: &str| !name.starts_with("auth/");
    conformance::assert_clean(&conformance::client(program(), revision, wanted), runs);
}

#[test]
fn the_client_meets_2025_11_25() {
    passes("2025-11-25", 5);
}

#[test]
fn the_client_meets_2026_07_28() {
    passes("2026-07-28", 8);
}

fn authorizes(revision: &str, runs: usize) {
    let wanted = |name: &str| name.starts_with("auth/");
    conformance::assert_clean(&conformance::client(program(), revision, wanted), runs);
}

#[test]
fn the_client_authorizes_as_2025_11_25_says() {
    authorizes("2025-11-25", 20);
}

#[test]
fn the_client_authorizes_as_2026_07_28_says() {
    authorizes("2026-07-28", 31);
}

#[test]
fn the_client_authorizes_as_2025_03_26_says() {
    let runs = ["oauth-metadata-backcompat", "oauth-endpoint-fallback"].map(|name| {
        let name = format!("auth/2025-03-26-{name}");
        let (run, output) = conformance::client_scenario(program(), "2025-03-26", &name);
        assert!(output.status.success(), "{name}: {output:?}");
        run
    });
    conformance::assert_clean(&runs, 2);
}
