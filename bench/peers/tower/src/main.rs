//! The contract on tower-mcp.
use axum::serve::ListenerExt;
use common::*;
use serde_json::Value;
use std::{sync::Arc, time::Duration};
use tower_mcp::protocol::*;
use tower_mcp::transport::http::SubscriptionLimits;
use tower_mcp::{
    Error, HttpTransport, McpRouter, RequestContext, RequestStateCodec, StdioTransport, ToolBuilder,
};

fn confirm(
    codec: &RequestStateCodec,
    ctx: &RequestContext,
    item: &str,
) -> Result<RequestOutcome<CallToolResult>, Error> {
    let Some(state) = ctx.request_state() else {
        let ask = InputRequest::Elicit(ElicitRequestParams::Form(ElicitFormParams {
            mode: Some(ElicitMode::Form),
            message: format!("Confirm {item}?"),
            requested_schema: ElicitFormSchema::new().boolean_field("ok", None, true),
            meta: None,
        }));
        let state = codec.encode(&item).map_err(|e| Error::tool(e.to_string()))?;
        let result = InputRequiredResult::with_requests([("confirm".into(), ask)].into());
        return Ok(RequestOutcome::InputRequired(result.with_request_state(state)));
    };
    if !codec.decode::<String>(state).is_ok_and(|sealed| sealed == item) {
        return Err(Error::tool("bad requestState"));
    }
    let ok = match ctx.input_responses().and_then(|all| all.get("confirm")) {
        Some(InputResponse::Elicit(ElicitResult { content: Some(form), .. })) => {
            matches!(form.get("ok"), Some(ElicitFieldValue::Boolean(true)))
        }
        _ => false,
    };
    Ok(RequestOutcome::Complete(CallToolResult::text(verdict(ok, item))))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let codec = Arc::new(RequestStateCodec::new(KEY, Duration::from_secs(600))?);
    let tool = |name: &str, about: &str| ToolBuilder::new(name).description(about);
    let mut tools = vec![
        tool("add", "Add two numbers")
            .handler(|Add { a, b }| async move { Ok(CallToolResult::text((a + b).to_string())) })
            .build(),
        tool("echo", "Return the text")
            .handler(|Echo { text }| async move { Ok(CallToolResult::text(text)) })
            .build(),
        tool("rows", "Return n rows")
            .handler(|Count { n }| async move {
                // `CallToolResult::json` would pretty-print the text, which costs more.
                let rows = rows(n);
                let mut result = CallToolResult::text(serde_json::to_string(&rows)?);
                result.structured_content = Some(serde_json::to_value(rows)?);
                Ok(result)
            })
            .build(),
        tool("confirm", "Ask before acting")
            .mrtr_handler(move |ctx: RequestContext, Confirm { item }| {
                std::future::ready(confirm(&codec, &ctx, &item))
            })
            .build(),
    ];
    tools.extend(fillers().map(|(name, about, schema)| {
        tool(&name, &about)
            .input_schema(schema)
            .handler(|_: Value| async { Ok(CallToolResult::text("ok")) })
            .build()
    }));
    let router = McpRouter::new().server_info("bench", "1.0.0").tools(tools);

    let Some(addr) = flag("--http") else {
        return Ok(StdioTransport::new(router).run().await?);
    };
    let limits = SubscriptionLimits::default().max_active(100_000);
    let app = HttpTransport::new(router).subscription_limits(limits).into_router_at("/mcp");
    let listener = tokio::net::TcpListener::bind(addr)
        .await?
        .tap_io(|socket| socket.set_nodelay(true).unwrap());
    Ok(axum::serve(listener, app.into_make_service()).await?)
}
