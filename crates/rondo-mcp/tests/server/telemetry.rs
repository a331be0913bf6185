//! Spans, health and metrics.

use std::{
    io,
    sync::{Arc, Mutex},
};

use http::Method;
use rondo_mcp::{Auth, Context, Next, Reply, Result, RpcError, json, model::ToolResult, tool};
use tracing::{Dispatch, dispatcher, subscriber::NoSubscriber};
use tracing_subscriber::fmt::format::FmtSpan;

use crate::{
    overload::Named,
    probe::{Probe, newest},
    wire::{Http, Outgoing, Pipe, call, modern, notification, until},
};

/// What this thread logs while the guard lives, with a line for each span that ends.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    fn start() -> (Self, impl Sized) {
        let log = Self::default();
        let writer = log.clone();
        // With one subscriber only, `tracing` lets another thread's lack of it disable a span.
        let second = Dispatch::new(NoSubscriber::new());
        let lines = tracing_subscriber::fmt().with_span_events(FmtSpan::CLOSE);
        let lines = lines.with_writer(move || writer.clone()).finish();
        (log, (dispatcher::set_default(&lines.into()), second))
    }

    fn text(&self) -> String {
        String::from_utf8(self.0.lock().unwrap().clone()).unwrap()
    }

    async fn has_line_with(&self, parts: &[&str]) {
        until(|| self.text().lines().any(|line| parts.iter().all(|part| line.contains(part))))
            .await;
    }
}

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tool]
async fn fail(text: String) -> Result<String> {
    tokio::task::yield_now().await;
    tracing::info!("about to fail");
    Err(text.into())
}

#[tool]
async fn later(cx: &Context) -> Result<()> {
    cx.detach().await?;
    tracing::info!("detached");
    Ok(())
}

#[tokio::test]
async fn spans_tell_how_a_call_ended_but_not_what_was_said() {
    let (log, _guard) = Log::start();
    let client = newest(Probe::default().server().tool(fail::tool())).await;
    let secret = json!({ "text": "hunter2" });
    for tool in ["echo", "fail", "absent"] {
        client.call(tool, &secret).await.ok();
    }
    for kind in [r#"otel.kind="client""#, r#"otel.kind="server""#] {
        let echo = [r#"otel.name="tools/call echo""#, r#"gen_ai.tool.name="echo""#, kind];
        log.has_line_with(&echo).await;
        log.has_line_with(&["tools/call fail", r#"error.type="tool_error""#, kind]).await;
        log.has_line_with(&["tools/call absent", r#"rpc.response.status_code="-32602""#, kind])
            .await;
    }
    log.has_line_with(&["tools/call fail", "about to fail"]).await;
    assert!(!log.text().contains("hunter2"), "{}", log.text());
    assert!(!log.text().lines().any(|line| line.contains("echo") && line.contains("error")));
}

#[tokio::test]
async fn cancelled_and_refused_calls_and_tasks_have_spans() {
    let (log, _guard) = Log::start();
    let server = Probe::default().server().tool(later::tool());
    let mut pipe = Pipe::open(server.clone().limits(|limits| limits.calls = 1));
    pipe.send(call("first", "hold", json!({}))).await;
    pipe.exchange(call(2, "echo", json!({}))).await;
    pipe.send(notification("notifications/cancelled", json!({ "requestId": "first" }))).await;
    log.has_line_with(&["tools/call echo", r#"error.type="-31000""#]).await;
    log.has_line_with(&[r#"jsonrpc.request.id="first""#, r#"error.type="cancelled""#]).await;

    let mut task = call(1, "later", json!({}));
    task["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
        json!({ "extensions": { rondo_mcp::model::TASKS: {} } });
    let mut pipe = Pipe::open(server);
    pipe.exchange(task).await;
    log.has_line_with(&[r#"otel.name="task later""#, "detached"]).await;
}

async fn read(request: Outgoing) -> (u16, String) {
    let mut response = request.send().await;
    (response.status.as_u16(), response.event().await.unwrap_or_default())
}

/// The labels and the value of each series that counts requests.
async fn counts(http: &Http) -> Vec<String> {
    let (_, metrics) = read(http.request(Method::GET).path("/metrics")).await;
    let name = "mcp_server_operation_duration_seconds_count";
    let mut counts: Vec<_> =
        metrics.lines().filter_map(|line| Some(line.strip_prefix(name)?.to_owned())).collect();
    counts.sort();
    counts
}

#[tokio::test]
async fn metrics_count_requests_under_names_that_exist() {
    let http = Http::start(Probe::default().server().tool(fail::tool()).metrics()).await;
    for tool in ["echo", "echo", "fail", "absent", "missing"] {
        http.post(call(1, tool, json!({ "text": "x" }))).outcome().await;
    }
    http.post(modern(1, "made/up", json!({}))).outcome().await;
    let expected = [
        r#"{mcp_method_name="_OTHER",error_type="-32601"} 1"#,
        r#"{mcp_method_name="tools/call",gen_ai_tool_name="_OTHER",error_type="-32602"} 2"#,
        r#"{mcp_method_name="tools/call",gen_ai_tool_name="echo"} 2"#,
        r#"{mcp_method_name="tools/call",gen_ai_tool_name="fail",error_type="tool_error"} 1"#,
    ];
    assert_eq!(counts(&http).await, expected);
    let hold = json!({ "name": "hold", "_meta": { "progressToken": 1 } });
    let _held = http.post(modern(1, "tools/call", hold)).send().await;
    assert!(read(http.request(Method::GET).path("/metrics")).await.1.contains("\nrondo_calls 1\n"));
}

#[tokio::test]
async fn labels_are_bounded_where_any_name_or_code_comes_back() {
    let server = Probe::default().server().metrics().middleware(async |cx: Context, _: Next| {
        match cx.target().unwrap().parse() {
            Ok(code) => Err(RpcError::new(code, "no").into()),
            Err(_) => Ok(Reply::from(ToolResult::default())),
        }
    });
    let (mut pipe, http) = (Pipe::open(server.clone()), Http::start(server).await);
    for name in (0..514).map(|n| format!("tool\"{n}")).chain(["1".into(), "2".into()]) {
        pipe.exchange(call(1, &name, json!({}))).await;
    }
    let counts = counts(&http).await;
    let other = [
        r#"{mcp_method_name="tools/call",gen_ai_tool_name="_OTHER",error_type="_OTHER"} 2"#,
        r#"{mcp_method_name="tools/call",gen_ai_tool_name="_OTHER"} 2"#,
        r#"{mcp_method_name="tools/call",gen_ai_tool_name="tool\"0"} 1"#,
    ];
    assert_eq!(counts[..3], other);
    assert_eq!(counts.len(), 512 + 2);
}

#[tokio::test]
async fn anyone_reads_health_but_metrics_need_their_scope() {
    let http = Http::start(Probe::default().server().metrics().auth(Auth::custom(Named))).await;
    let get = |path| http.request(Method::GET).path(path);
    assert_eq!(read(get("/health").header("host", "pod.example")).await, (200, "ok\n".into()));
    assert_eq!(read(get("/metrics")).await.0, 401);
    let user = get("/metrics").header("authorization", "Bearer user").send().await;
    assert_eq!(user.status, 403);
    assert!(user.header("www-authenticate").contains(r#"scope="metrics""#));
    let scraper = || get("/metrics").header("authorization", "Bearer scraper+metrics");
    assert!(read(scraper()).await.1.ends_with("# EOF\n"));
    assert_eq!(read(scraper().header("host", "rebound.example")).await.0, 403);

    let unmeasured = Http::start(Probe::default().server()).await;
    assert_eq!(read(unmeasured.request(Method::GET).path("/metrics")).await.0, 404);
}

#[tokio::test]
async fn an_app_serves_the_metrics_itself() {
    let service = Probe::default().server().metrics().into_service().unwrap();
    let http = Http::mount(axum::Router::new().nest_service("/mcp", service.clone())).await;
    http.post(call(1, "echo", json!({}))).outcome().await;
    assert!(service.metrics().unwrap().contains(r#"gen_ai_tool_name="echo"} 1"#));
}
