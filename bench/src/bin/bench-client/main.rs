//! Rondo's client under load, with its default settings.

mod load;

use load::{Plan, Rows};
use rondo_mcp::{
    Revision,
    client::{Client, Command, Target},
    json,
};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let plan = Plan::from_arguments();
    let target: Target = match plan.server.as_str() {
        url if url.starts_with("http:") => url.into(),
        program => Command::new(program).into(),
    };
    let client = Client::connect(target).await.expect("a connection");
    assert_eq!(client.server().revision, Revision::LATEST);
    let (shared, count) = (client.clone(), plan.rows);
    plan.measure(move |n| {
        let client = shared.clone();
        async move {
            if count > 0 {
                let result = client.call("rows", json!({ "n": count })).await.expect("a result");
                result.decode::<Rows>().expect("rows").check(count);
            } else {
                let result = client.call("add", json!({ "a": n, "b": 0.5 })).await;
                let sum = result.expect("a result").content[0].as_text().expect("text").parse();
                assert_eq!(sum, Ok(f64::from(n) + 0.5));
            }
        }
    })
    .await;
    client.close().await;
}
