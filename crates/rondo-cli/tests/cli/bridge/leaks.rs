//! What is left of the bridge's processes, descriptors and memory.

use std::{
    assert_matches, env, fs,
    time::{Duration, Instant},
};

use rondo_mcp::{
    Revision, Value,
    client::{Client, QuestionKind, Step},
    json,
};
use rondo_test_support::{HttpServer, PATIENCE};

use super::on_http;
use crate::support::{Server, script};

#[derive(Debug)]
struct Usage {
    children: usize,
    descriptors: usize,
    kib: usize,
}

fn usage(bridge: &HttpServer) -> Usage {
    let pid = bridge.process.id().to_string();
    let field =
        |status: &str, name| Some(status.split_once(name)?.1.split_whitespace().next()?.to_owned());
    let all = fs::read_dir("/proc").unwrap().flatten();
    let statuses = all.filter_map(|process| fs::read_to_string(process.path().join("status")).ok());
    let own = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    Usage {
        children: statuses.filter(|status| field(status, "PPid:").as_ref() == Some(&pid)).count(),
        descriptors: fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(),
        kib: field(&own, "RssAnon:").unwrap().parse().unwrap(),
    }
}

fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "it never came to hold");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Connects, is asked a question, and vanishes with no answer and no goodbye.
fn abandon(url: &str, revision: Revision) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let _client = runtime.block_on(async {
        let (asked, mut was_asked) = tokio::sync::mpsc::unbounded_channel();
        let builder =
            Client::builder().revision(revision).on_question([QuestionKind::Form], move |_| {
                asked.send(()).ok();
                std::future::pending()
            });
        let client = builder.connect(url).await.unwrap();
        let call = client.call("ask_blindly", ());
        let mut calling = tokio::spawn(async move { call.step().await });
        tokio::select! {
            _ = was_asked.recv() => {}
            step = &mut calling => assert_matches!(step, Ok(Ok(Step::Input(_)))),
        }
        client
    });
    runtime.shutdown_background();
}

/// `BRIDGE_CYCLES=1000` is the long form.
#[test]
fn abandoned_clients_leave_nothing_behind() {
    let cycles = env::var("BRIDGE_CYCLES").map_or(150, |cycles| cycles.parse().unwrap());
    let flags = ["--idle-timeout", "1", "--answer-timeout", "0.3"];
    let bridge = on_http(&flags, &Server::stdio(&script("old_server.py")));
    let run = |cycles| {
        for era in [Revision::LATEST, Revision::LATEST_HANDSHAKE] {
            (0..cycles).for_each(|_| abandon(&bridge.url, era));
        }
        eventually(|| usage(&bridge).children == 0);
        // Sessions expire within two seconds, and memory is given back within two more.
        std::thread::sleep(Duration::from_secs(4));
        usage(&bridge)
    };
    let idle = run(10);
    // The allocator's caches grow with the largest crowd, so any later round may be the flat one.
    // Half a KiB for each client would show in all of them.
    let mut before = run(cycles);
    let is_flat = (0..5).any(|_| {
        let after = run(cycles);
        println!(
            "{idle:?} when idle, and {before:?} then {after:?} with {cycles} more of each era"
        );
        after.kib <= std::mem::replace(&mut before, after).kib + 128
    });
    assert!(is_flat && before.kib <= idle.kib + 2048, "{idle:?}, then {before:?}");
    eventually(|| usage(&bridge).descriptors <= idle.descriptors);
}

#[test]
fn no_child_survives_the_bridge_however_it_ends() {
    for signal in ["-TERM", "-KILL"] {
        let bridge = on_http(&[], &Server::stdio(script("unruly_server.py").arg("plain")));
        let pids = tokio::runtime::Runtime::new().unwrap().block_on(async {
            let client = Client::connect(&*bridge.url).await.unwrap();
            let pid = async |method| client.request(method, json!({})).typed::<Value>().await;
            [pid("pid").await, pid("fork").await].map(|found| found.unwrap()["value"].clone())
        });
        let is_running = |pid| {
            fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z"))
        };
        assert!(pids.iter().all(is_running));
        let mut kill = std::process::Command::new("sh");
        kill.args(["-c", &format!("kill {signal} {}", bridge.process.id())]).status().unwrap();
        eventually(|| !pids.iter().any(is_running));
    }
}
