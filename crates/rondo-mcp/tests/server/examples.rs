//! The examples for axum and for a blocking driver, as processes.

use http::Method;
use rondo_mcp::{
    Value,
    client::{Answer, Client, Command, QuestionKind},
    json,
};
use rondo_test_support::{HttpServer, example};

use crate::wire::{Http, call, soon, text};

#[tokio::test]
async fn the_axum_app_and_its_tool_share_a_counter() {
    let app = HttpServer::start(&mut std::process::Command::new(example("axum")));
    let http = Http { address: app.address().parse().unwrap(), serving: tokio::spawn(async {}) };
    assert_eq!(text(&http.post(call(1, "count", json!({ "by": 3 }))).outcome().await.1), "3");
    assert_eq!(http.request(Method::GET).path("/count").outcome().await, (200, json!(3)));
}

#[tokio::test]
async fn the_instrument_is_switched_off_after_a_cancelled_sweep() {
    let confirm = async |_| Ok(Answer::accept(json!({ "clear": true })));
    let client = Client::builder().on_question([QuestionKind::Form], confirm);
    let client = client.connect(Command::new(example("instrument"))).await.unwrap();
    let pulse = client.call("pulse", json!({ "volts": 50 })).await.unwrap();
    assert_eq!(pulse.decode::<Value>().unwrap(), json!({ "volts": 50.0, "amps": 0.5 }));

    let (report, mut reports) = tokio::sync::mpsc::unbounded_channel();
    let sweep = client.call("sweep", json!({ "to_volts": 5, "points": 1000 }));
    let sweep = tokio::spawn(sweep.on_progress(move |done| drop(report.send(done))).into_future());
    soon(reports.recv()).await.unwrap();
    assert!(client.call("measure", ()).await.unwrap().text().contains("busy"));
    sweep.abort();
    let reading = soon(async {
        loop {
            if let Ok(Value::Object(reading)) = client.call("measure", ()).await.unwrap().decode() {
                break reading;
            }
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    });
    assert_eq!(reading.await["volts"], 0.0);
    client.close().await;
}
