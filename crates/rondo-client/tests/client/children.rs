//! Servers in child processes.

use std::{fs, time::Duration};

use rondo_client::{Client, Command, Error};
use rondo_test_support::{PATIENCE, peer_script, python};
use rondo_wire::{
    Revision,
    model::{Change, SubscriptionFilter},
};
use serde_json::Value;

use crate::{mock::until, peer::discovery};

fn unruly(mode: &str) -> Command {
    Command::new(python().get_program()).arg(peer_script("unruly_server.py")).arg(mode)
}

async fn ask(client: &Client, method: &str) -> Value {
    client.request(method, ()).await.unwrap().decode::<Value>().unwrap()["value"].take()
}

/// A process that has ended may stay a zombie for as long as `init` takes to reap it.
fn state(pid: &Value) -> Option<char> {
    let ps =
        std::process::Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output();
    String::from_utf8(ps.unwrap().stdout).unwrap().trim().chars().next()
}

#[tokio::test]
async fn a_child_that_the_probe_kills_is_started_again() {
    let client = Client::connect(unruly("dies-on-probe")).await.unwrap();
    assert_eq!(client.server().revision, Revision::V2024_11_05);
}

#[tokio::test]
async fn a_child_that_the_probe_hangs_is_started_again() {
    let builder = Client::builder().connect_timeout(Duration::from_secs(10));
    let client = builder.connect(unruly("hangs-on-probe")).await.unwrap();
    assert_eq!(client.server().revision, Revision::V2024_11_05);
}

#[tokio::test]
async fn standard_error_is_drained_and_its_end_explains_a_death() {
    let client = Client::connect(unruly("plain")).await.unwrap();
    let first = ask(&client, "pid").await;
    assert_eq!(ask(&client, "shout").await, "still here");
    let error = client.request("crash", ()).await.unwrap_err();
    let text = error.to_string();
    assert!(error.may_have_run() && text.len() < 4000, "{text}");
    assert!(text.contains("exit status: 7") && text.ends_with("out of cheese"), "{text}");
    assert_ne!(ask(&client, "pid").await, first);
}

#[tokio::test]
async fn a_child_that_exits_at_once_is_explained() {
    let command = Command::new("sh").args(["-c", "sleep 600 & echo no API key >&2; exit 3"]);
    let error = Client::connect(command).await.unwrap_err().to_string();
    assert!(error.contains("exit status: 3") && error.contains("no API key"), "{error}");
}

#[tokio::test]
async fn a_missing_command_shows_the_path_that_was_tried() {
    let error = Client::connect(Command::new("nope").env("PATH", "/a:/b")).await.unwrap_err();
    assert_eq!(error, Error::Unreachable("cannot start `nope`: it is not in PATH (/a:/b)".into()));
}

#[tokio::test]
async fn a_child_gets_a_small_environment() {
    assert!(std::env::var_os("CARGO_PKG_NAME").is_some());
    let client = Client::connect(unruly("plain").env("GIVEN", "yes")).await.unwrap();
    let env = ask(&client, "env").await;
    assert_eq!((&env["GIVEN"], env["PATH"].is_string()), (&"yes".into(), true));
    assert!(env["CARGO_PKG_NAME"].is_null() && env.as_object().unwrap().len() < 15);
}

#[tokio::test]
async fn closing_or_dropping_ends_the_whole_group_step_by_step() {
    for closes in [true, false] {
        let log = tempfile::NamedTempFile::new().unwrap();
        let client = Client::connect(unruly("stubborn").env("LOG", log.path())).await.unwrap();
        let (child, grandchild) = (ask(&client, "pid").await, ask(&client, "fork").await);
        if closes {
            client.close().await;
            assert_eq!(state(&child), None);
        }
        drop(client);
        until(|| state(&child).is_none() && matches!(state(&grandchild), None | Some('Z'))).await;
        assert_eq!(fs::read_to_string(log.path()).unwrap(), "EOF\nTERM\n");
    }
}

#[tokio::test]
async fn a_child_that_is_started_again_is_subscribed_to_again() {
    let script = r#"
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    if asked["method"] == "subscriptions/listen":
        meta = {"io.modelcontextprotocol/subscriptionId": asked["id"]}
        params = {**asked["params"], "_meta": meta}
        said = {"method": "notifications/subscriptions/acknowledged", "params": params}
    elif asked["method"] == "server/discover":
        said = {"id": asked["id"], "result": json.loads(sys.argv[1])}
    else:
        break
    print(json.dumps({"jsonrpc": "2.0", **said}), flush=True)
"#;
    let command =
        Command::new(python().get_program()).args(["-c", script, &discovery().to_string()]);
    let client = Client::builder().revision(Revision::LATEST).connect(command).await.unwrap();
    let mut changes = client.subscribe(SubscriptionFilter::lists()).await.unwrap();
    client.request("exit", ()).await.unwrap_err();
    // The gap is reported only once the new child has acknowledged.
    let change = tokio::time::timeout(PATIENCE, changes.next()).await.unwrap();
    assert_eq!(change, Some(Ok(Change::Tools)));
}
