//! Calls from both eras, while replicas are killed and stalled and the database crashes.
//!
//! `RONDO_FAULTS=full` makes it 300 calls with the default lease, and `RONDO_FAULT_SEED` changes
//! which replica is hit when.

mod fleet;

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;
use std::{env, thread};

use fleet::Fleet;
use rondo_mcp::client::{Answer, Client, QuestionKind, Step};
use rondo_mcp::{Limits, Revision, json};
use rondo_test_support::PATIENCE;

#[derive(Clone, Copy, Debug, Hash)]
enum Fault {
    Kill,
    Stall,
    DatabaseCrash,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Task,
    Rounds,
    Session,
}

#[test]
fn every_task_ends_no_recorded_step_runs_again_and_no_call_hangs() {
    let (calls, kills, lease) = match env::var("RONDO_FAULTS").is_ok_and(|form| form == "full") {
        true => (300, 10, Limits::default().lease),
        false => (32, 2, Duration::from_secs(2)),
    };
    let seed = env::var("RONDO_FAULT_SEED").unwrap_or_default();
    let random = |what: &str, index: usize| {
        let mut hasher = DefaultHasher::new();
        (&seed, what, index).hash(&mut hasher);
        hasher.finish()
    };
    let mut faults = [vec![Fault::Kill; kills], vec![Fault::Stall, Fault::DatabaseCrash]].concat();
    for index in 1..faults.len() {
        faults.swap(index, random("order", index) as usize % (index + 1));
    }

    let mut fleet = Fleet::start(lease);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut running = Vec::new();
    // Each fault hits a wave of calls that are at different points of their way.
    for (wave, fault) in faults.iter().enumerate() {
        for _ in 0..calls / faults.len() {
            let number = running.len();
            let kind = [Kind::Task, Kind::Session, Kind::Task, Kind::Rounds][number % 4];
            let call = deploy(fleet.url.clone(), format!("service-{number}"), kind);
            running
                .push((kind, runtime.spawn(async { tokio::time::timeout(PATIENCE, call).await })));
            thread::sleep(Duration::from_millis(random("gap", number) % 100));
        }
        thread::sleep(Duration::from_millis(random("delay", wave) % 400));
        let victim = random("victim", wave) as usize % fleet.replicas.len();
        match fault {
            Fault::Kill => fleet.replace(victim),
            Fault::Stall => {
                fleet.replicas[victim].process.signal("STOP");
                thread::sleep(lease * 3 / 2);
                fleet.replicas[victim].process.signal("CONT");
            }
            Fault::DatabaseCrash => {
                fleet.database.stop();
                thread::sleep(lease / 2);
                fleet.database.resume();
            }
        }
    }

    let mut totals = BTreeMap::<Kind, (u32, u32)>::new();
    for (kind, call) in running {
        let errors = runtime.block_on(call).unwrap().unwrap_or_else(|_| panic!("{kind:?} hangs"));
        let total = totals.entry(kind).or_default();
        *total = (total.0 + 1, total.1 + errors);
    }
    let unfinished = "SELECT count(*) FROM rondo_records WHERE counted_under IS NOT NULL";
    assert_eq!(fleet.database.query(unfinished), "0");
    let (steps, cut_off) = check_ledger(&fleet.ledger());
    assert!(steps >= calls * 5, "only {steps} steps were recorded");
    println!("{faults:?}\n(calls, errors that were retried): {totals:?}");
    println!("{steps} steps were recorded, and {cut_off} runs were cut off before that");
}

/// Sees one deployment through, and gives how many errors it met. A round is sent again, and a
/// call in a session is made anew. A task must complete with no help.
async fn deploy(url: String, service: String, kind: Kind) -> u32 {
    let consent = || Answer::accept(json!({ "ok": true }));
    let builder = Client::builder()
        .tasks(kind == Kind::Task)
        .revision(if kind == Kind::Session { Revision::V2025_11_25 } else { Revision::LATEST })
        .on_question([QuestionKind::Form], move |_| async move { Ok(consent()) });
    let mut errors = 0;
    let mut pause = async |error| {
        eprintln!("{service} ({kind:?}): {error}");
        errors += 1;
        tokio::time::sleep(Duration::from_millis(200)).await;
    };
    let client = loop {
        match builder.clone().connect(&*url).await {
            Ok(client) => break client,
            Err(error) => pause(error.to_string()).await,
        }
    };
    let mut call = client.call("deploy", json!({ "service": service }));
    let result = loop {
        match call.step().await {
            Ok(Step::Input(round)) => {
                let answers =
                    round.questions().unwrap().into_iter().map(|(key, _)| (key, consent()));
                call = call.resume(&round, answers);
            }
            Ok(Step::Task(task)) => break task.wait().await.unwrap(),
            Ok(Step::Done(result)) => {
                assert_ne!(kind, Kind::Task);
                break result;
            }
            Ok(other) => panic!("{other:?}"),
            Err(error) => pause(error.to_string()).await,
        }
    };
    assert_eq!(result.text(), format!("{service} is live"));
    errors
}

/// Gives how many steps were recorded, and how many runs never were.
fn check_ledger(ledger: &str) -> (usize, usize) {
    let (mut recorded, mut runs) = (HashMap::new(), 0);
    for line in ledger.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["began", key, _] => {
                assert!(!recorded.contains_key(key), "a recorded step ran again: {line}");
                runs += 1;
            }
            ["recorded", key, run] => {
                assert_eq!(*recorded.entry(key).or_insert(run), run, "{key} has two outcomes");
            }
            _ => panic!("the ledger is damaged: {line}"),
        }
    }
    (recorded.len(), runs - recorded.len())
}
