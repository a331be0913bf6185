//! Runs the official conformance suite.
//!
//! Each function takes a revision that has a requirement set (`2025-11-25` or `2026-07-28`), and
//! reports on those of the set's scenarios, scored or not, whose name `wanted` accepts.

use std::fs;
use std::path::Path;
use std::process::Output;

use serde::Deserialize;

use crate::programs::installed;
use crate::{npm_bin, run};

/// The outcome of one scenario.
#[derive(Debug)]
pub struct Run {
    /// The scenario's name.
    pub scenario: String,
    /// How many of its checks passed.
    pub passed: usize,
    /// The checks that failed, with their reasons.
    pub failures: Vec<String>,
    /// The checks that warned, with their reasons.
    pub warnings: Vec<String>,
}

/// Tests the server at `url`.
pub fn server(url: &str, revision: &str, wanted: impl Fn(&str) -> bool) -> Vec<Run> {
    let results = tempfile::tempdir().expect("a temporary folder");
    let output = run(npm_bin("conformance")
        .args(["server", "--url", url, "--requirements", revision, "--output-dir"])
        .arg(results.path()));
    scenarios(revision, "server", wanted)
        .into_iter()
        .map(|name| read_run(&results.path().join(format!("server-{name}")), name, &output))
        .collect()
}

/// Tests the client `program`. The suite gives it a server's URL as its argument, and the scenario
/// in `MCP_CONFORMANCE_SCENARIO`.
pub fn client(program: &Path, revision: &str, wanted: impl Fn(&str) -> bool) -> Vec<Run> {
    // Given a whole set, the suite would start all its scenarios at once, and some measure time.
    let run_alone = |name: String| {
        let (mut run, output) = client_scenario(program, revision, &name);
        if !output.status.success() {
            run.failures.push(String::from_utf8_lossy(&output.stderr).into_owned());
        }
        run
    };
    scenarios(revision, "client", wanted).into_iter().map(run_alone).collect()
}

/// Runs one client scenario, which need not be in a set, and also gives the suite's output.
pub fn client_scenario(program: &Path, revision: &str, name: &str) -> (Run, Output) {
    let results = tempfile::tempdir().expect("a temporary folder");
    let output = run(npm_bin("conformance")
        .args(["client", "--scenario", name, "--spec-version", revision, "--force"])
        .args(["--command", &format!("\"{}\"", program.display()), "--output-dir"])
        .arg(results.path()));
    (read_run(&results.path().join(name), name.into(), &output), output)
}

/// Runs one server scenario, which need not be in a set.
pub fn server_scenario(url: &str, revision: &str, name: &str) -> Run {
    let results = tempfile::tempdir().expect("a temporary folder");
    let output = run(npm_bin("conformance")
        .args(["server", "--url", url, "--scenario", name, "--spec-version", revision, "--force"])
        .arg("--output-dir")
        .arg(results.path()));
    read_run(&results.path().join(format!("server-{name}")), name.into(), &output)
}

/// Asserts that there are exactly `count` runs, and that each passed some check and neither failed
/// nor warned on any.
#[track_caller]
pub fn assert_clean(runs: &[Run], count: usize) {
    let mut report = String::new();
    for run in runs {
        for problem in run.failures.iter().chain(&run.warnings) {
            report += &format!("{}: {problem}\n", run.scenario);
        }
        if run.passed == 0 {
            report += &format!("{}: no check passed\n", run.scenario);
        }
    }
    assert!(report.is_empty(), "the conformance suite found problems:\n{report}");
    assert_eq!(runs.len(), count, "the number of scenarios run");
}

/// The scenarios of one side, from the suite's requirement file.
fn scenarios(revision: &str, side: &str, wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let file =
        format!("node_modules/@modelcontextprotocol/conformance/requirements/{revision}.yaml");
    let text = fs::read_to_string(installed(&file)).expect("the requirement file");
    let (mut names, mut section, mut unscored) = (Vec::new(), "", "");
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        if let Some(name) = line.strip_prefix("  - scenario: ") {
            unscored = name;
        } else if line.strip_prefix("    leg: ") == Some(side) {
            names.push(unscored);
        } else if let Some(name) = line.strip_prefix("  - ") {
            names.extend((section == side).then_some(name));
        } else if let Some(heading) = line.strip_suffix(':') {
            section = heading;
        }
    }
    names.into_iter().filter(|name| wanted(name)).map(str::to_owned).collect()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Check {
    id: String,
    status: String,
    description: Option<String>,
    error_message: Option<String>,
}

/// Reads the checks in the folder whose path is `stem` and a time stamp.
fn read_run(stem: &Path, scenario: String, output: &Output) -> Run {
    const STAMP: &str = "-2026-07-28T00-00-00-000Z";
    let entries = stem.parent().and_then(|parent| fs::read_dir(parent).ok());
    let folder = entries.into_iter().flatten().flatten().map(|entry| entry.path()).find(|path| {
        let suffix = path.to_str().and_then(|path| path.strip_prefix(stem.to_str()?));
        suffix.is_some_and(|suffix| suffix.len() == STAMP.len())
    });
    let mut run = Run { scenario, passed: 0, failures: Vec::new(), warnings: Vec::new() };
    let Some(json) = folder.and_then(|folder| fs::read(folder.join("checks.json")).ok()) else {
        run.failures.push(format!("did not run: {}", String::from_utf8_lossy(&output.stderr)));
        return run;
    };
    for check in serde_json::from_slice::<Vec<Check>>(&json).expect("a list of checks") {
        let reason = check.error_message.or(check.description).unwrap_or_default();
        match check.status.as_str() {
            "SUCCESS" => run.passed += 1,
            "FAILURE" => run.failures.push(format!("{} failed: {reason}", check.id)),
            "WARNING" => run.warnings.push(format!("{} warned: {reason}", check.id)),
            _ => {}
        }
    }
    run
}
