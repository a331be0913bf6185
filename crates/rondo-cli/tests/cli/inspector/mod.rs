//! `rondo inspect`, in Chromium. Each script here has its own tests, and one browser for them all.

use std::sync::Mutex;

use rondo_test_support::{example, node};

fn browse(script: &str) {
    // Several browsers at once would starve a small machine.
    static BROWSER: Mutex<()> = Mutex::new(());
    let _alone = BROWSER.lock();
    let script = format!("{}/tests/cli/inspector/{script}", env!("CARGO_MANIFEST_DIR"));
    let mut command = node();
    command.env("RONDO", env!("CARGO_BIN_EXE_rondo")).env("DEPLOY", example("deploy"));
    // Every test in the script has its own time limit.
    let output = command.arg(script).output().unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{stdout}\n{stderr}");
}

#[test]
fn questions_are_answered_in_views_and_in_forms() {
    browse("questions.test.mjs");
}

#[test]
fn tool_views_run_in_their_sandboxes() {
    browse("views.test.mjs");
}

#[test]
fn each_limit_holds() {
    browse("limits.test.mjs");
}

#[test]
fn the_page_shows_servers_of_any_era_and_only_to_its_user() {
    browse("page.test.mjs");
}

#[test]
fn the_view_of_deploy_answers_in_the_official_inspector() {
    browse("official.test.mjs");
}

#[test]
fn edits_are_reviewed_in_the_diff_view_and_skills_are_verified() {
    browse("files.test.mjs");
}
