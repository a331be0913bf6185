//! Pages, and entries that cannot be used.

use rondo_client::{Client, Reference};
use serde_json::json;

use crate::peer::{Peer, spawn, tool};

#[tokio::test(start_paused = true)]
async fn every_page_is_followed_even_by_an_empty_cursor() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    let listing = spawn(async move { client.tools().await });
    let mut cursors = Vec::new();
    for (name, next) in [("a", json!("")), ("b", json!("2")), ("c", json!(null))] {
        let page = json!({ "tools": [tool(name)], "nextCursor": next });
        cursors.push(peer.serve("tools/list", page).await["params"]["cursor"].take());
    }
    assert_eq!(json!(cursors), json!([null, "", "2"]));
    let names: Vec<_> = listing.await.unwrap().unwrap().into_iter().map(|t| t.name).collect();
    assert_eq!(names, ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_cursor_that_repeats_is_an_error() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    let listing = spawn(async move { client.prompts().await });
    for next in ["a", "b", "a"] {
        peer.serve("prompts/list", json!({ "prompts": [], "nextCursor": next })).await;
    }
    assert!(listing.await.unwrap().unwrap_err().to_string().contains("repeats a cursor"));
}

#[tokio::test(start_paused = true)]
async fn a_malformed_tool_is_skipped_and_reported() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    let page = json!({ "tools": [tool("a"), { "name": "broken" }, 7, tool("b")] });
    let tools = tokio::join!(client.tools(), peer.serve("tools/list", page)).0.unwrap();
    assert_eq!((tools.len(), tools.skipped.len()), (2, 2));
    assert!(tools.skipped[0].contains("broken") && tools.skipped[0].contains("inputSchema"));
}

#[tokio::test(start_paused = true)]
async fn an_argument_is_completed() {
    let (mut peer, client) = Peer::modern(Client::builder()).await;
    let (completion, request) = tokio::join!(
        client.complete(Reference::Prompt("p"), "city", "Pa", json!({ "country": "FR" })),
        peer.serve("completion/complete", json!({ "completion": { "values": ["Paris"] } })),
    );
    assert_eq!(completion.unwrap().values, ["Paris"]);
    assert_eq!(request["params"]["ref"], json!({ "type": "ref/prompt", "name": "p" }));
    assert_eq!(request["params"]["context"], json!({ "arguments": { "country": "FR" } }));
}
