//! A database of format 1, with the tasks of format 1 in it, opens in this release.

use std::time::Duration;

use rondo_server::{Context, NoArgs, Result, Server, Tool, store::Store};
use rondo_test_support::{PATIENCE, Postgres};
use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

const DUMP: &str = include_str!("format_1.sql");
const FINISHED: &str = "baf448026e11236d3d7090019ad232f1";
const ASKING: &str = "59952ed94dcbaed73558d91f0a1325f4";
const INTERRUPTED: &str = "1f7c426a342105acaa8e3df8c6d16b99";

/// When the dump was made, both steps gave "old".
async fn survey(cx: Context, _: NoArgs) -> Result<String> {
    let step = |name| cx.step(name, |_| async { Ok(String::from("new")) });
    let before = step("before").await?;
    let first = cx.roots("first").await.len();
    cx.detach().await?;
    let inside = step("inside").await?;
    let second = cx.roots("second").await.len();
    Ok(format!("{before} {first} {inside} {second}"))
}

#[tokio::test]
async fn on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}", folder.path().join("store.db").display());
    let mut connection = SqliteConnection::connect(&format!("{url}?mode=rwc")).await.unwrap();
    sqlx::raw_sql(DUMP).execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();
    tokio::time::timeout(PATIENCE, its_tasks_go_on(&url)).await.unwrap();
}

#[tokio::test]
async fn on_postgres() {
    let server = Postgres::start();
    server.query(DUMP);
    tokio::time::timeout(PATIENCE, its_tasks_go_on(&server.url())).await.unwrap();
}

async fn its_tasks_go_on(url: &str) {
    let store = rondo_store::open(url).await.unwrap();
    assert_eq!(store.state_key(), Some([0x11; 32]));
    let server = Server::new("survey", "1").tool(Tool::new("survey", survey).resumable());
    let [(mut input, reader), (writer, output)] = [(); 2].map(|()| tokio::io::duplex(1 << 16));
    tokio::spawn(server.store(store).serve_io(reader, writer));
    let mut output = BufReader::new(output).lines();
    let mut send = async |method: &str, id: &str| {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {
                "extensions": { "io.modelcontextprotocol/tasks": {} },
            },
        });
        let answers = json!({ "second": { "roots": [] } });
        let params = json!({ "taskId": id, "inputResponses": answers, "_meta": meta });
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        input.write_all(format!("{request}\n").as_bytes()).await.unwrap();
        output.next_line().await.unwrap().unwrap().parse::<Value>().unwrap()
    };
    for id in [FINISHED, ASKING, INTERRUPTED] {
        let task = loop {
            let response = send("tasks/get", id).await;
            match response["result"]["status"].as_str() {
                Some("working") => tokio::time::sleep(Duration::from_millis(10)).await,
                Some("input_required") => drop(send("tasks/update", id).await),
                _ => break response,
            }
        };
        assert_eq!(task["result"]["result"]["content"][0]["text"], "old 1 old 0", "{task}");
    }
}
