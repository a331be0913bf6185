//! Servers that crash, restart or sit idle.

use std::time::Duration;

use rondo_bridge::Upstream;
use rondo_mcp::{
    NoArgs, Server, Tool,
    client::Command,
    json,
    model::{Change, SubscriptionFilter},
};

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
