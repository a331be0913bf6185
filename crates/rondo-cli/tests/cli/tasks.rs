//! `call --detach` and `task`, against the `deploy` example.

use std::{fs, process::Command};

use rondo_test_support::example;

use crate::support::Server;

const CALL: [&str; 5] =
    ["call", "deploy", "service=shop", "--answer", r#"confirm={"ok":true,"strategy":"all"}"#];
const LEDGER: &str = "reserve shop\nstage shop 1\nstage shop 2\nstage shop 3\n";

fn detach(server: &Server) -> String {
    server.run(&[&CALL[..], &["--detach"]].concat()).ok().trim().into()
}

#[test]
fn a_task_is_shown_waited_for_and_cancelled() {
    let server = Server::http(&mut Command::new(example("deploy")));
    let id = detach(&server);
    assert_eq!(server.run(&["task", "get", &id, "--json"]).json()["taskId"], *id);
    assert_eq!(server.run(&["task", "wait", &id]).ok(), "shop is live for 100% of traffic\n");
    assert_eq!(server.run(&["task", "cancel", &id]).ok(), "completed\n");
    server.run(&["task", "get", "nothing"]).fails(3, "Unknown task: nothing");

    // On a slow machine a deployment may finish first.
    let cancelled = |id: &String| server.run(&["task", "cancel", id]).ok() == "cancelled\n";
    let id = (0..10).map(|_| detach(&server)).find(cancelled).unwrap();
    server.run(&["task", "wait", &id]).fails(3, "the task was cancelled");
}

#[test]
fn a_task_goes_on_in_the_next_process_with_the_same_file() {
    let folder = tempfile::tempdir().unwrap();
    let mut deploy = Command::new(example("deploy"));
    deploy.arg("--ledger").arg(folder.path().join("ledger"));
    deploy.arg("--store").arg(format!("sqlite:{}", folder.path().join("store.db").display()));
    let server = Server::stdio(&deploy);
    let id = detach(&server);
    assert_eq!(server.run(&["task", "wait", &id]).ok(), "shop is live for 100% of traffic\n");
    assert_eq!(fs::read_to_string(folder.path().join("ledger")).unwrap(), LEDGER);
}
