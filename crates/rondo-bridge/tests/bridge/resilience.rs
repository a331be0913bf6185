//! Servers that crash, restart or sit idle.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use rondo_bridge::Upstream;
use rondo_mcp::{
    NoArgs, Resource, Server, Tool,
    client::Command,
    json,
    model::{Change, SubscriptionFilter},
};
use rondo_test_support::PATIENCE;
use tokio::time::timeout;

use crate::support::*;

#[tokio::test]
async fn a_crash_fails_the_open_calls_and_the_next_one_gets_a_new_child() {
    let front = front().await;
    let client = front.connect(answering(ERAS[0])).await;
    let first = pid(&client).await;
    let round = Round::of(client.call("ask_blindly", ())).await;
    let crashed = client.call("crash", ()).await.unwrap_err().to_string();
    assert!(crashed.contains("may have run") && crashed.contains("out of cheese"), "{crashed}");
    assert!(round.answered("Ada").await.unwrap_err().to_string().contains("may have run"));
    assert_ne!(pid(&client).await, first);
    assert!(seen(&client, "crash").await.is_empty() && seen(&client, "ask_").await.is_empty());
}

#[tokio::test]
async fn a_child_that_never_starts_is_tried_less_and_less_often() {
    let starts = tempfile::NamedTempFile::new().unwrap();
    let command = Command::new("sh").args(["-c", "echo >> \"$0\"; exit 1"]).arg(starts.path());
    let once = setup(|settings| settings.client = plain(ERAS[1]));
    let front = once.single(Upstream::new("broken", command)).await;
    let began = std::time::Instant::now();
    for _ in 0..4 {
        let failure = plain(ERAS[1]).connect(&*front.url).await.unwrap_err().to_string();
        assert!(failure.contains("`broken` is unavailable"), "{failure}");
    }
    assert!(began.elapsed() >= Duration::from_millis(250 + 500 + 1000));
    assert_eq!(std::fs::read(starts.path()).unwrap().len(), 4);
}

#[tokio::test]
async fn subscriptions_outlast_a_crash_and_an_idle_stop() {
    let brief = setup(|settings| settings.idle = Duration::from_millis(200));
    let front = brief.single(old_server("old")).await;
    let client = front.connect(plain(ERAS[0])).await;
    let mut lists = client.subscribe(SubscriptionFilter::lists()).await.unwrap();
    let first = pid(&client).await;
    eventually(async || !is_alive(first)).await;
    assert_ne!(pid(&client).await, first);
    lists.next().await.unwrap().unwrap();

    let mut filter = SubscriptionFilter::default();
    filter.resource_subscriptions.push("old://pid".into());
    let mut resource = client.subscribe(filter).await.unwrap();
    let watched = pid(&client).await;
    tokio::time::sleep(Duration::from_millis(800)).await;
    assert_eq!(pid(&client).await, watched);
    client.call("crash", ()).await.unwrap_err();
    assert_eq!(resource.next().await.unwrap().unwrap(), Change::Resource("old://pid".into()));
    assert_eq!(seen(&client, "resources/subscribe").await.len(), 1);
}

#[tokio::test]
async fn a_remote_server_that_restarts_is_connected_to_again() {
    for era in ERAS {
        let start = async |address: &str, life: u32| {
            let tool = Tool::new("life", move |_, _: NoArgs| async move { life });
            let server = Server::new("remote", "1").revisions(&[era]).tool(tool);
            let (stop, bound) = (server.shutdown(), server.bind(address).await.unwrap());
            (bound.address().to_string(), bound.url(), stop, tokio::spawn(bound.serve()))
        };
        let (address, url, stop, serving) = start("0", 1).await;
        let front = setup(|_| {}).single(Upstream::new("remote", url)).await;
        let client = front.connect(plain(ERAS[1])).await;
        assert_eq!(call(&client, "life", json!({})).await, 1);
        stop.begin();
        serving.await.unwrap();
        assert!(client.call("life", ()).await.unwrap_err().to_string().contains("`remote`"));
        start(&address, 2).await;
        eventually(async || client.call("life", ()).await.is_ok_and(|it| value(&it) == 2)).await;
    }
}

#[tokio::test]
async fn a_subscription_that_a_restarted_server_first_refuses_is_made_later() {
    let start = async |address: &str, refusals: u32| {
        let refusals = AtomicU32::new(refusals);
        let server = remote("remote").revisions(&[ERAS[0]]).middleware(move |cx, next| {
            let is_loading = cx.params().method() == "subscriptions/listen"
                && refusals.try_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
            async move { if is_loading { Err("loading".into()) } else { next.run().await } }
        });
        let (stop, catalog) = (server.shutdown(), server.catalog());
        let bound = server.bind(address).await.unwrap();
        (bound.address().to_string(), bound.url(), catalog, stop, tokio::spawn(bound.serve()))
    };
    let (address, url, _, stop, serving) = start("0", 0).await;
    let front = setup(|_| {}).single(Upstream::new("remote", url)).await;
    let mut filter = SubscriptionFilter::default();
    filter.resource_subscriptions.push(NOTES.into());
    let mut changes = front.connect(plain(ERAS[0])).await.subscribe(filter).await.unwrap();
    stop.begin();
    serving.await.unwrap();
    let (_, _, catalog, ..) = start(&address, 2).await;
    let change = Change::Resource(NOTES.into());
    // Once when it is lost, once when it is back, and then for a real change.
    for told in 0..3 {
        if told == 2 {
            catalog.announce(&change);
        }
        assert_eq!(timeout(PATIENCE, changes.next()).await.unwrap().unwrap().unwrap(), change);
    }
    assert_eq!(front.reports.lock().iter().filter(|line| line.contains("loading")).count(), 2);
}

#[tokio::test]
async fn a_session_gets_the_changes_of_a_server_that_was_not_ready_when_it_began() {
    let is_ready = Arc::new(AtomicBool::new(false));
    let ready = is_ready.clone();
    let server = remote("late").revisions(&[ERAS[0]]).middleware(move |cx, next| {
        let is_loading = cx.params().method() == "subscriptions/listen" && !ready.load(SeqCst);
        async move { if is_loading { Err("loading".into()) } else { next.run().await } }
    });
    let front = setup(|_| {}).single(Upstream::new("late", serve(server).await)).await;
    let old = front.connect(plain(ERAS[1])).await;
    let mut changes = old.subscribe(SubscriptionFilter::lists()).await.unwrap();
    let new = front.connect(plain(ERAS[0])).await;
    let refused = new.subscribe(SubscriptionFilter::lists()).await;
    assert!(refused.is_err() || refused.unwrap().accepted().changes().next().is_none());
    is_ready.store(true, SeqCst);
    let change = timeout(PATIENCE, changes.next()).await.unwrap();
    assert_eq!(change.unwrap().unwrap(), Change::Resources);
}

const NOTES: &str = "mem://notes";

fn remote(name: &'static str) -> Server {
    let text = move |_, _: NoArgs| async move { name };
    Server::new(name, "1").resource(Resource::new(NOTES, "notes", text))
}

#[tokio::test]
async fn the_uri_of_a_server_that_fails_never_leads_to_another() {
    let is_failing = Arc::new(AtomicBool::new(false));
    let fails = is_failing.clone();
    let first = remote("a").middleware(move |cx, next| {
        let fails = cx.params().method() == "resources/list" && fails.load(SeqCst);
        async move { if fails { Err("busy".into()) } else { next.run().await } }
    });
    let (stop, catalog) = (first.shutdown(), first.catalog());
    let (a, b) = (serve(first).await, serve(remote("b")).await);
    let front = setup(|_| {}).join([Upstream::new("a", a), Upstream::new("b", b)]).await;
    let client = front.connect(plain(ERAS[0])).await;
    let listed =
        async || Vec::from_iter(client.resources().await.unwrap().into_iter().map(|it| it.uri));
    let read = async |uri| client.read(uri).await.map(|mut it| it.contents.remove(0).text.unwrap());
    assert_eq!(listed().await, [NOTES, "bridge://b/mem://notes"]);

    let mut changes = client.subscribe(SubscriptionFilter::lists()).await.unwrap();
    is_failing.store(true, SeqCst);
    catalog.announce(&Change::Resources);
    changes.next().await.unwrap().unwrap();
    assert_eq!(read(NOTES).await.unwrap(), "a");
    assert_eq!(listed().await, ["bridge://b/mem://notes"]);

    stop.begin();
    eventually(async || read(NOTES).await != Ok("a".into())).await;
    assert!(read(NOTES).await.unwrap_err().to_string().contains("`a`"));
    assert_eq!(read("bridge://b/mem://notes").await.unwrap(), "b");
}

#[tokio::test]
async fn a_list_that_hangs_is_waited_for_once_by_a_burst_of_reads() {
    let (heard, hearing) = std::sync::mpsc::channel();
    let hanging = remote("h").middleware(move |cx, next| {
        let hangs = cx.params().method() == "resources/list" && heard.send(()).is_ok();
        async move { if hangs { std::future::pending().await } else { next.run().await } }
    });
    let hasty = setup(|settings| settings.patience = Duration::from_secs(2));
    let front = hasty.join([Upstream::new("h", serve(hanging).await)]).await;
    let client = front.connect(plain(ERAS[0])).await;
    let reads = [(); 3].map(|()| client.read(NOTES).into_future());
    futures_util::future::try_join_all(reads).await.unwrap();
    assert_eq!(hearing.try_iter().count(), 1);
}

#[tokio::test]
async fn what_a_server_listed_before_a_failure_is_asked_again() {
    let failures = Arc::new(AtomicU32::new(0));
    let left = failures.clone();
    let first = remote("a").middleware(move |cx, next| {
        let fails = cx.params().method() == "resources/list" && left.swap(0, SeqCst) > 0;
        async move { if fails { Err("busy".into()) } else { next.run().await } }
    });
    let catalog = first.catalog();
    let (a, b) = (serve(first).await, serve(remote("b")).await);
    let front = setup(|_| {}).join([Upstream::new("a", a), Upstream::new("b", b)]).await;
    let client = front.connect(plain(ERAS[0])).await;
    let mut changes = client.subscribe(SubscriptionFilter::lists()).await.unwrap();
    client.read(NOTES).await.unwrap();
    failures.store(1, SeqCst);
    catalog.remove(rondo_mcp::Kind::Resource, NOTES);
    changes.next().await.unwrap().unwrap();
    client.read(NOTES).await.unwrap_err();
    eventually(async || client.read(NOTES).await.is_ok()).await;
}
