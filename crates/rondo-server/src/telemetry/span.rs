//! Spans as OpenTelemetry's conventions for MCP name them.

use rondo_wire::{Params, Request, names::method};
use tracing::{Span, field::Empty};

use super::Failure;
use crate::{Context, edge::Origin};

pub(super) fn of_request(request: &Request, origin: &Origin) -> Span {
    let Request { id, params } = request;
    let span = tracing::info_span!(
        target: "rondo",
        "mcp.server",
        otel.name = name(params.method(), params),
        otel.kind = "server",
        otel.status_code = Empty,
        "mcp.method.name" = cut(params.method()),
        "mcp.protocol.version" = Empty,
        "jsonrpc.request.id" = cut(id.to_string().trim_matches('"')),
        "gen_ai.operation.name" = (params.method() == method::CALL_TOOL).then_some("execute_tool"),
        "gen_ai.tool.name" = target(params, method::CALL_TOOL),
        "gen_ai.prompt.name" = target(params, method::GET_PROMPT),
        "network.transport" = if origin.is_http() { "tcp" } else { "pipe" },
        "network.protocol.name" = origin.is_http().then_some("http"),
        "error.type" = Empty,
        "rpc.response.status_code" = Empty,
        // Only the application records these.
        "gen_ai.tool.call.arguments" = Empty,
        "gen_ai.tool.call.result" = Empty,
        "mcp.resource.uri" = Empty,
    );
    #[cfg(feature = "otel")]
    join_trace(&span, params);
    span
}

/// One run of a task's handler, which stays in the trace of the call that began the task.
pub(crate) fn of_task(cx: &Context) -> Span {
    let span = tracing::info_span!(
        target: "rondo",
        parent: None,
        "mcp.task",
        otel.name = name("task", cx.params()),
        "gen_ai.tool.name" = target(cx.params(), method::CALL_TOOL),
    );
    #[cfg(feature = "otel")]
    join_trace(&span, cx.params());
    span
}

pub(super) fn fail(span: &Span, failure: Failure) {
    if span.is_disabled() {
        return;
    }
    span.record("otel.status_code", "error").record("error.type", &*failure.kind());
    if let Failure::Code(_) = failure {
        span.record("rpc.response.status_code", &*failure.kind());
    }
}

fn name(what: &str, params: &Params) -> String {
    match target(params, method::CALL_TOOL).or_else(|| target(params, method::GET_PROMPT)) {
        Some(target) => format!("{what} {target}"),
        None => cut(what).into(),
    }
}

/// The name that a request is aimed at, if it has this method.
pub(super) fn target(params: &Params, method: &str) -> Option<String> {
    let (_, name) = params.target().filter(|_| params.method() == method)?;
    Some(cut(&name?).into())
}

/// Keeps a peer's text to the length that a tool's name may have.
fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(128)]
}

/// Makes the context in `_meta` the parent, and links the transport's span if there is one.
#[cfg(feature = "otel")]
fn join_trace(span: &Span, params: &Params) {
    use std::collections::HashMap;

    use opentelemetry::{global, trace::TraceContextExt};
    use tracing_opentelemetry::OpenTelemetrySpanExt;

    /// The size of baggage that W3C requires to be carried.
    const LONGEST: usize = 8192;

    if span.is_disabled() {
        return;
    }
    let Ok(meta) = rondo_wire::RawObject::parse(params.meta()) else { return };
    let remote = global::get_text_map_propagator(|propagator| {
        let text = |key| meta.get::<String>(key).filter(|text| text.len() <= LONGEST);
        let fields = propagator.fields().filter_map(|key| Some((key.to_owned(), text(key)?)));
        let fields: HashMap<_, _> = fields.collect();
        propagator.extract_with_context(&opentelemetry::Context::new(), &fields)
    });
    if remote.has_active_span() {
        span.add_link(Span::current().context().span().span_context().clone());
        span.set_parent(remote).ok();
    }
}
