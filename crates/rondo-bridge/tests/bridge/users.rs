//! Each user has a child of their own.

use std::{collections::HashSet, time::Duration};

use futures_util::future::join_all;
use rondo_mcp::{RpcError, client::Error, json};

use crate::support::*;

#[tokio::test]
async fn fifty_users_who_are_all_asked_at_once_each_get_their_own_question() {
    let front = setup(|_| {}).with_users().single(old_server("old")).await;
    let clients = join_all((0..50).map(async |n| front.user(&format!("token-{n}")).await)).await;
    let ask = |(n, client): (_, &rondo_mcp::client::Client)| {
        Round::of(client.call("ask", json!({"about": format!("guest {n}.")})))
    };
    let rounds = join_all(clients.iter().enumerate().map(ask)).await;
    let finish = async |(n, (round, client)): (usize, (&Round, _))| {
        assert_eq!(round.messages(), [format!("Who is guest {n}.?")]);
        assert_eq!(
            value(&round.answered(&format!("name {n}")).await.unwrap()),
            format!("name {n}")
        );
        assert_eq!(seen(client, "guest").await.len(), 1);
        assert_eq!(seen(client, "accept").await.len(), 1);
        assert!(seen(client, "token-").await.is_empty());
        pid(client).await
    };
    let pids = join_all(rounds.iter().zip(&clients).enumerate().map(finish)).await;
    assert_eq!(HashSet::<_>::from_iter(&pids).len(), 50);
    front.bridge.close().await;
    assert!(!pids.into_iter().any(is_alive));
}

#[tokio::test]
async fn a_held_call_and_a_child_are_one_users_in_both_eras() {
    let front = setup(|_| {}).with_users().single(old_server("old")).await;
    let (ada, eve) = (front.user("ada").await, front.user("eve").await);
    let old_ada = plain(ERAS[1]).connect(front.endpoint_of("ada")).await.unwrap();
    assert_eq!(pid(&ada).await, pid(&old_ada).await);
    let round = Round::of(ada.call("ask_blindly", ())).await;
    let stolen = Round { request: eve.call("ask_blindly", ()), asked: round.asked.clone() };
    assert!(stolen.answered("Eve").await.unwrap_err().to_string().contains("another user"));
    assert_eq!(value(&round.answered("Ada").await.unwrap()), "Ada");

    let crashed = eve.call("crash", ()).await.unwrap_err().to_string();
    assert!(crashed.contains("may have run") && !crashed.contains("cheese"), "{crashed}");
    assert!(front.reports.lock()[0].contains("out of cheese"));
    assert_eq!(seen(&ada, "ask_blindly").await.len(), 1);
}

#[tokio::test]
async fn past_the_cap_a_user_is_refused_until_an_idle_child_is_stopped() {
    let tight =
        setup(|settings| (settings.children, settings.idle) = (1, Duration::from_millis(300)));
    let front = tight.with_users().single(old_server("old")).await;
    let ada = front.user("ada").await;
    let round = Round::of(ada.call("ask_blindly", ())).await;
    let child = pid(&ada).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let connect = || plain(ERAS[1]).connect(front.endpoint_of("eve"));
    let refused = connect().await.unwrap_err();
    let is_overloaded = matches!(&refused, Error::Rpc(error) if error.code == RpcError::OVERLOADED);
    assert!(is_overloaded || matches!(refused, Error::Http { status: 503, .. }), "{refused:?}");
    assert!(refused.to_string().contains("limit of 1 users"), "{refused}");
    assert_eq!(value(&round.answered("Ada").await.unwrap()), "Ada");
    eventually(async || connect().await.is_ok()).await;
    assert!(!is_alive(child));
}

#[tokio::test]
async fn the_child_that_is_started_ahead_goes_to_the_first_user_alone() {
    let front =
        setup(|settings| settings.children = 2).with_users().single(old_server("old")).await;
    assert_eq!(front.bridge.start().await, []);
    let (ada, eve) = (front.user("ada").await, front.user("eve").await);
    assert_ne!(pid(&ada).await, pid(&eve).await);
}
