//! rmcp's client under the same load as Rondo's.

#[path = "../../../src/bin/bench-client/load.rs"]
mod load;

use load::{Plan, Rows};
use rmcp::{
    model::{CallToolRequestParams, ProtocolVersion},
    service::{ClientLifecycleMode, ClientServiceExt},
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::{Value, json};

fn request(tool: &'static str, arguments: Value) -> CallToolRequestParams {
    let mut request = CallToolRequestParams::new(tool);
    if let Value::Object(arguments) = arguments {
        request.arguments = Some(arguments);
    }
    request
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let plan = Plan::from_arguments();
    let modern =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    let client = if plan.server.starts_with("http:") {
        // rmcp's own HTTP client opens a connection for each call. This one keeps them.
        let http = reqwest::Client::builder().no_proxy().build().expect("an HTTP client");
        let config = StreamableHttpClientTransportConfig::with_uri(plan.server.as_str());
        ().serve_with_lifecycle(StreamableHttpClientTransport::with_client(http, config), modern)
            .await
    } else {
        let child = TokioChildProcess::new(tokio::process::Command::new(&plan.server));
        ().serve_with_lifecycle(child.expect("a child"), modern).await
    };
    let client = client.expect("a connection");
    let (shared, count) = (client.peer().clone(), plan.rows);
    plan.measure(move |n| {
        let peer = shared.clone();
        async move {
            if count > 0 {
                let result = peer.call_tool(request("rows", json!({ "n": count }))).await;
                let rows = result.expect("a result").structured_content.expect("structured output");
                serde_json::from_value::<Rows>(rows).expect("rows").check(count);
            } else {
                let result = peer.call_tool(request("add", json!({ "a": n, "b": 0.5 }))).await;
                let sum =
                    result.expect("a result").content[0].as_text().expect("text").text.parse();
                assert_eq!(sum, Ok(f64::from(n) + 0.5));
            }
        }
    })
    .await;
    client.cancel().await.expect("a clean end");
}
