//! Steps that run side by side, or that their handler stops awaiting.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use rondo_mcp::{Context, Result, RpcError, State, json, testing::Round, tool};

use crate::{
    probe::{Confirm, Probe, newest},
    questions::{assert_fails, keys, yes},
    steps::abandon,
    unsteady::Unsteady,
};

/// Bob's branch overtakes Alice's, and so has the first step named `pay`.
#[tool]
async fn payroll(cx: &Context, probe: State<Probe>) -> Result<String> {
    cx.ask::<Confirm>("confirm", "Pay?").await?;
    let probe = &probe;
    let pay = async |who: &'static str, seconds| -> Result<String> {
        cx.step("look up", async |_| {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            Ok(())
        })
        .await?;
        cx.step("pay", async |_| {
            probe.note(who);
            probe.note("began");
            Ok(who.to_owned())
        })
        .await
    };
    // Beside them, one step is dropped, and one is reached only after other work.
    let aside = async {
        let hint = cx.step::<(), _>("hint", |_| std::future::pending());
        tokio::time::timeout(Duration::from_millis(50), hint).await.ok();
        tokio::time::sleep(Duration::from_millis(500)).await;
        cx.step("note", async |_| Ok(())).await
    };
    let (alice, bob, ()) = tokio::try_join!(pay("alice", 5), pay("bob", 1), aside)?;
    Ok(format!("{alice} {bob}"))
}

#[tokio::test(start_paused = true)]
async fn concurrent_steps_of_one_name_stay_with_their_branches_in_a_resent_round() {
    for first in ["finishes", "is cancelled", "is still running"] {
        let probe = Probe::default();
        let client = newest(probe.bare().tool(payroll::tool())).await;
        let round = Round::call("payroll", json!({})).next(&client).await.accept("confirm", yes());
        let send = async || assert_eq!(round.send(&client).await.unwrap().text(), "alice bob");
        match first {
            "finishes" => send().await,
            "is cancelled" => abandon(&probe, send()).await,
            _ => _ = tokio::join!(send(), send()),
        }
        send().await;
        assert_eq!((probe.count("alice"), probe.count("bob")), (1, 1), "{first}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_fails_if_steps_are_left_unpolled_and_waits_for_slow_ones() {
    #[tool]
    async fn scan(cx: &Context, leaves: bool) -> Result<()> {
        let mut slow = std::pin::pin!(cx.step("scan", async |_| {
            tokio::time::sleep(Duration::from_secs(100)).await;
            Ok(())
        }));
        tokio::time::timeout(Duration::from_secs(1), &mut slow).await.unwrap_err();
        let rest = async {
            if !leaves {
                slow.as_mut().await?;
                for _ in 0..100 {
                    cx.step("brief", async |_| {
                        tokio::time::sleep(Duration::from_millis(200)).await;
                        Ok(())
                    })
                    .await?;
                }
            }
            Ok(())
        };
        tokio::join!(cx.ask::<Confirm>("confirm", "Go on?"), rest).1
    }
    let client = newest(Probe::default().bare().tool(scan::tool())).await;
    let left = client.call("scan", json!({ "leaves": true })).await;
    assert_fails(left, RpcError::INTERNAL_ERROR, "collect them first");
    assert_eq!(
        keys(&Round::call("scan", json!({ "leaves": false })).next(&client).await),
        ["confirm"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_step_that_its_handler_dropped_has_failed_for_a_resent_round_too() {
    #[tool(resumable)]
    async fn hasty(cx: &Context, probe: State<Probe>) -> Result<()> {
        cx.ask::<Confirm>("confirm", "Go?").await?;
        let slow = cx.step("slow", async |_| {
            probe.note("began");
            std::future::pending().await
        });
        tokio::time::timeout(Duration::from_secs(1), slow).await.unwrap_or(Ok(()))
    }
    let probe = Probe::default();
    let client = newest(probe.bare().tool(hasty::tool())).await;
    let round = Round::call("hasty", json!({})).next(&client).await.accept("confirm", yes());
    assert!(!round.send(&client).await.unwrap().is_error);
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert!(round.send(&client).await.unwrap().text().contains("was dropped"));
    assert_eq!(probe.count("began"), 1);
}

#[tokio::test(start_paused = true)]
async fn steps_inside_a_loop_over_buffered_steps_run_once_in_a_resent_round() {
    #[tool]
    async fn copy(cx: &Context, probe: State<Probe>) -> Result<String> {
        cx.ask::<Confirm>("confirm", "Copy?").await?;
        let fetch = |item: u64| {
            cx.step("fetch", async move |_| {
                tokio::time::sleep(Duration::from_millis(item * 7 % 5)).await;
                Ok(item)
            })
        };
        let (mut fetched, mut saved) = (stream::iter(0..40).map(fetch).buffer_unordered(8), 0);
        while let Some(item) = fetched.next().await {
            let item = item?;
            let save = async |_| {
                probe.note("saved");
                Ok(item)
            };
            let index = cx.step("index", async |_| Ok(item));
            assert_eq!(tokio::try_join!(cx.step("save", save), index)?, (item, item));
            saved += 1;
        }
        Ok(format!("{saved} saved"))
    }
    let probe = Probe::default();
    let client = newest(probe.bare().tool(copy::tool())).await;
    let round = Round::call("copy", json!({})).next(&client).await.accept("confirm", yes());
    let began = tokio::time::Instant::now();
    for _ in 0..2 {
        assert_eq!(round.send(&client).await.unwrap().text(), "40 saved");
    }
    assert_eq!((probe.count("saved"), began.elapsed().as_secs()), (40, 0));
}

#[tokio::test(start_paused = true)]
async fn concurrent_steps_that_have_run_give_their_result_while_the_store_is_away() {
    #[tool]
    async fn both(cx: &Context, store: State<Unsteady>) -> Result<u8> {
        cx.ask::<Confirm>("confirm", "Go?").await?;
        let half = async |_| {
            tokio::time::sleep(Duration::from_secs(1)).await;
            store.set_down(true);
            Ok(1)
        };
        let (a, b): (u8, u8) = tokio::try_join!(cx.step("half", half), cx.step("half", half))?;
        Ok(a + b)
    }
    let store = Unsteady::default();
    let server = Probe::default().bare().state(store.clone()).store(store).tool(both::tool());
    let client = newest(server).await;
    let round = Round::call("both", json!({})).next(&client).await.accept("confirm", yes());
    assert_eq!(round.send(&client).await.unwrap().text(), "2");
}
