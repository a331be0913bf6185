//! The binary in production: logs, traces, health, metrics and overload.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
};

use axum::{body::Bytes, http::HeaderMap, routing::post};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{KeyValue, any_value},
    trace::v1::{Span, span::SpanKind, status::StatusCode},
};
use prost::Message;
use rondo_mcp::{Value, json};
use rondo_test_support::{HttpServer, Process};

use crate::support::{rondo, run};

const RONDO: &str = env!("CARGO_BIN_EXE_rondo");
const SCHEDULE: &str = "OTEL_BSP_SCHEDULE_DELAY";
const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "b7ad6b7169203331";

/// Takes OTLP over HTTP on loopback, from senders that have its key.
struct Collector {
    url: String,
    /// Each with the name of its service.
    spans: Arc<Mutex<Vec<(String, Span)>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Collector {
    fn start() -> Self {
        let spans = Arc::<Mutex<Vec<_>>>::default();
        let kept = spans.clone();
        let take = async move |headers: HeaderMap, body: Bytes| {
            assert_eq!(headers["x-key"], "open");
            for sent in ExportTraceServiceRequest::decode(body).unwrap().resource_spans {
                let service = attribute(&sent.resource.unwrap().attributes, "service.name");
                let spans = sent.scope_spans.into_iter().flat_map(|scope| scope.spans);
                kept.lock().unwrap().extend(spans.map(|span| (service.clone(), span)));
            }
        };
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let app = axum::Router::new().route("/v1/traces", post(take));
        runtime.spawn(axum::serve(listener, app).into_future());
        Self { url, spans, _runtime: runtime }
    }

    fn watch<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url);
        command.env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=open")
    }

    /// Waits for a span of a tool call.
    fn call(&self, service: &str, kind: SpanKind) -> Span {
        let deadline = std::time::Instant::now() + rondo_test_support::PATIENCE;
        loop {
            let spans = self.spans.lock().unwrap().clone();
            let is_it = |(from, span): &&(String, Span)| {
                from == service && span.kind() == kind && span.name.starts_with("tools/call")
            };
            if let Some((_, span)) = spans.iter().find(is_it) {
                return span.clone();
            }
            assert!(std::time::Instant::now() < deadline, "none from {service} in {spans:?}");
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}

fn attribute(all: &[KeyValue], key: &str) -> String {
    match all.iter().find(|one| one.key == key).and_then(|one| one.value.clone()?.value) {
        Some(any_value::Value::StringValue(text)) => text,
        other => panic!("{key} is {other:?}"),
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Gives a server on stdio one request, and gives its only output and its log.
fn exchange(command: &mut Command, params: Value) -> (Value, String) {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut server = Process::spawn(piped);
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    writeln!(server.stdin.as_mut().unwrap(), "{request}").unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let response = lines.next().unwrap().unwrap().parse().unwrap();
    drop(server.stdin.take());
    assert!(server.exit_status().success());
    assert!(lines.next().is_none());
    (response, std::io::read_to_string(server.stderr.take().unwrap()).unwrap())
}

fn read_secret(traceparent: &str) -> Value {
    let meta = json!({ "traceparent": traceparent, "tracestate": "vendor=1" });
    json!({ "name": "read_text_file", "arguments": { "path": "hunter2" }, "_meta": meta })
}

fn get(server: &HttpServer, path: &str) -> String {
    let mut socket = TcpStream::connect(server.address()).unwrap();
    write!(socket, "GET {path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n").unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn a_server_exports_its_span_under_the_one_in_meta_before_it_exits() {
    let collector = Collector::start();
    let sampled = read_secret(&format!("00-{TRACE}-{PARENT}-01"));
    let (response, log) = exchange(collector.watch(&mut rondo(&["serve"])), sampled);
    assert!(response.to_string().contains("hunter2"));
    assert_eq!(log, "");
    let span = collector.call("rondo", SpanKind::Server);
    assert_eq!(span.name, "tools/call read_text_file");
    assert_eq!([hex(&span.trace_id), hex(&span.parent_span_id)], [TRACE, PARENT]);
    assert_eq!(span.trace_state, "vendor=1");
    assert_eq!(span.status.as_ref().unwrap().code(), StatusCode::Error);
    for (key, value) in [
        ("mcp.method.name", "tools/call"),
        ("mcp.protocol.version", "2025-11-25"),
        ("jsonrpc.request.id", "1"),
        ("gen_ai.operation.name", "execute_tool"),
        ("gen_ai.tool.name", "read_text_file"),
        ("network.transport", "pipe"),
        ("error.type", "tool_error"),
    ] {
        assert_eq!(attribute(&span.attributes, key), value);
    }
    assert!(!format!("{span:?}").contains("hunter2"));
}

#[test]
fn a_broken_context_starts_a_new_trace() {
    let collector = Collector::start();
    exchange(collector.watch(&mut rondo(&["serve"])), read_secret("00-broken"));
    assert!(collector.call("rondo", SpanKind::Server).parent_span_id.is_empty());
}

#[test]
fn nothing_is_exported_if_it_is_turned_off_or_cannot_be() {
    let collector = Collector::start();
    for (name, value, warning) in [
        ("OTEL_SDK_DISABLED", "true", ""),
        ("OTEL_TRACES_EXPORTER", "none", ""),
        ("OTEL_TRACES_SAMPLER", "always_off", ""),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "must be http/protobuf"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &format!("{}/wrong", collector.url), "404"),
    ] {
        let mut serve = rondo(&["serve"]);
        let (_, log) = exchange(collector.watch(&mut serve).env(name, value), read_secret(""));
        assert!(log.contains(warning) && log.is_empty() == warning.is_empty(), "{name}: {log}");
    }
    assert_eq!(*collector.spans.lock().unwrap(), []);
}

#[test]
fn logs_go_to_standard_error_with_one_line_for_a_request() {
    let call = json!({ "name": "a\nb\u{1b}[2J", "arguments": { "path": "hunter2" } });
    let (_, log) = exchange(rondo(&["serve"]).env("RONDO_LOG", "info"), call);
    assert_eq!(log.lines().count(), 1, "{log}");
    assert!(log.contains(r#"error.type="-32602""#), "{log}");
    assert!(!log.contains('\u{1b}') && !log.contains("hunter2"), "{log}");
}

#[test]
fn a_server_on_http_has_health_metrics_and_a_rate_limit() {
    let server = HttpServer::start(&mut rondo(&["serve", "--rate-limit", "1"]));
    let info = || run(&mut rondo(&["info", "--url", &server.url]));
    info().ok();
    info().fails(3, "The rate limit of 1 requests a minute is reached");
    assert!(get(&server, "/health").starts_with("HTTP/1.1 200"));
    let metrics = get(&server, "/metrics");
    for labels in [r#""server/discover"} 1"#, r#""server/discover",error_type="-31000"} 1"#] {
        assert!(metrics.contains(&format!("_count{{mcp_method_name={labels}")), "{metrics}");
    }
    run(&mut rondo(&["serve", "--rate-limit", "0"])).fails(2, "--rate-limit");
}

#[cfg(target_os = "linux")]
#[test]
fn a_line_of_512_mib_gets_one_error_in_under_128_mib() {
    let mut server = Process::spawn(rondo(&["serve"]).stdin(Stdio::piped()).stdout(Stdio::piped()));
    let (mut input, mebibyte) = (server.stdin.take().unwrap(), vec![b'x'; 1 << 20]);
    write!(input, r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":{{"a":""#).unwrap();
    (0..512).for_each(|_| input.write_all(&mebibyte).unwrap());
    writeln!(input, "\"}}}}\n{}", json!({ "jsonrpc": "2.0", "id": 2, "method": "ping" })).unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let [first, second]: [Value; 2] =
        [(); 2].map(|()| lines.next().unwrap().unwrap().parse().unwrap());
    assert_eq!((&first["id"], &first["error"]["code"]), (&json!(1), &json!(-32600)));
    assert_eq!(second, json!({ "jsonrpc": "2.0", "id": 2, "result": {} }));
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let peak: u64 = peak.unwrap().trim().parse().unwrap();
    println!("peak: {peak} KiB");
    assert!(peak < 128 << 10);
}

#[test]
fn one_trace_runs_through_client_bridge_and_server() {
    let collector = Collector::start();
    let mut bridge = rondo(&["bridge", "--http", "0", "-e", "OTEL_SERVICE_NAME=files"]);
    for name in ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_HEADERS", SCHEDULE] {
        bridge.args(["-e", name]);
    }
    bridge.args(["--", RONDO, "serve"]).env("OTEL_SERVICE_NAME", "bridge").env(SCHEDULE, "10");
    let bridge = HttpServer::start_as_given(collector.watch(&mut bridge));
    let mut call = rondo(&["call", "list_allowed_directories", "--url", &bridge.url]);
    run(collector.watch(&mut call)).ok();
    let chain = [
        collector.call("rondo", SpanKind::Client),
        collector.call("bridge", SpanKind::Server),
        collector.call("bridge", SpanKind::Client),
        collector.call("files", SpanKind::Server),
    ];
    for [parent, child] in chain.array_windows() {
        assert_eq!((&child.trace_id, &child.parent_span_id), (&parent.trace_id, &parent.span_id));
        assert_eq!(child.name, "tools/call list_allowed_directories");
    }
    assert!(get(&bridge, "/metrics").contains(r#"gen_ai_tool_name="list_allowed_directories"} 1"#));
}

#[test]
fn a_bridge_that_exports_nothing_passes_the_context_on() {
    let collector = Collector::start();
    let endpoint = format!("OTEL_EXPORTER_OTLP_ENDPOINT={}", collector.url);
    let mut bridge =
        rondo(&["bridge", "-e", &endpoint, "-e", "OTEL_EXPORTER_OTLP_HEADERS=x-key=open"]);
    bridge.args(["-e", &format!("{SCHEDULE}=1"), "--", RONDO, "serve"]).env("RONDO_LOG", "info");
    exchange(&mut bridge, read_secret(&format!("00-{TRACE}-{PARENT}-01")));
    let span = collector.call("rondo", SpanKind::Server);
    assert_eq!([hex(&span.trace_id), hex(&span.parent_span_id)], [TRACE, PARENT]);
    assert_eq!(span.trace_state, "vendor=1");
}
