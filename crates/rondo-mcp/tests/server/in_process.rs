//! A client and a server in one process.

use rondo_mcp::{
    Revision, Server, State,
    client::{Client, in_process},
    json, tool,
};

/// Add two numbers.
#[tool]
fn add(a: i64, b: i64) -> i64 {
    a + b
}

#[tokio::test]
async fn one_call_connects_in_every_revision() {
    for revision in Revision::ALL {
        let server = in_process(Server::new("sums", "1").tool(add::tool()));
        let client = Client::builder().revision(revision).connect(server).await.unwrap();
        assert_eq!(client.call("add", json!({ "a": 2, "b": 3 })).await.unwrap().text(), "5");
    }
}

struct Ledger;

/// Needs state that the server is not given.
#[tool]
async fn book(_ledger: State<Ledger>) {}

#[tokio::test]
async fn a_server_that_cannot_start_says_why() {
    let server = Server::new("sums", "1").tool(book::tool());
    let error = Client::connect(in_process(server)).await.unwrap_err();
    assert!(error.to_string().contains("Ledger"), "{error}");
}
