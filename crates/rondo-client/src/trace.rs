//! The span of one request, as OpenTelemetry's conventions for MCP name it. It holds no argument,
//! result, URL or error message.

use std::borrow::Cow;

use rondo_wire::{JsonObject, names::method};
use serde::Deserialize;
use tracing::{Span, field::Empty};

use crate::{
    Error, RawResult, Result, connection::Connection, request::Call, transport::Transport,
};

/// A request under way. One that is dropped before its [`end`](Self::end) was cancelled.
pub(crate) struct Traced {
    span: Span,
    is_owed: bool,
}

impl Traced {
    pub(crate) fn begin(call: &Call, connection: &Connection, id: i64) -> Self {
        let is_http = || matches!(connection.transport, Transport::Http(_));
        let span = tracing::info_span!(
            target: "rondo",
            "mcp.client",
            otel.name = match call.tool.clone().or_else(|| prompt(call)) {
                Some(target) => format!("{} {target}", call.method),
                None => call.method.to_string(),
            },
            otel.kind = "client",
            otel.status_code = Empty,
            "mcp.method.name" = &*call.method,
            "mcp.protocol.version" = connection.revision().map(|revision| revision.as_str()),
            "jsonrpc.request.id" = %id,
            "gen_ai.operation.name" = call.tool.as_ref().map(|_| "execute_tool"),
            "gen_ai.tool.name" = call.tool.as_deref(),
            "gen_ai.prompt.name" = prompt(call),
            "network.transport" = if is_http() { "tcp" } else { "pipe" },
            "network.protocol.name" = is_http().then_some("http"),
            "error.type" = Empty,
            "rpc.response.status_code" = Empty,
        );
        // Hanging up is how a subscription normally ends.
        Self { is_owed: !span.is_disabled() && call.method != method::LISTEN, span }
    }

    /// The caller's `_meta`, with this span as its trace context.
    pub(crate) fn meta<'a>(&self, given: &'a JsonObject) -> Cow<'a, JsonObject> {
        #[cfg(feature = "otel")]
        if !self.span.is_disabled() {
            return Cow::Owned(with_context(&self.span, given.clone()));
        }
        Cow::Borrowed(given)
    }

    pub(crate) fn end(mut self, outcome: &Result<RawResult>) {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Verdict {
            is_error: bool,
        }
        self.is_owed = false;
        match outcome {
            _ if self.span.is_disabled() => {}
            Ok(result) if result.decode().is_ok_and(|it: Verdict| it.is_error) => {
                self.fail("tool_error");
            }
            Ok(_) => {}
            Err(Error::Rpc(error)) => {
                self.span.record("rpc.response.status_code", error.code.to_string());
                self.fail(&error.code.to_string());
            }
            Err(Error::Http { status, .. }) => self.fail(&status.to_string()),
            Err(Error::Timeout(_)) => self.fail("timeout"),
            Err(Error::Unauthorized(_)) => self.fail("unauthorized"),
            Err(Error::Unreachable(_) | Error::Disconnected(_)) => self.fail("connection_error"),
            Err(_) => self.fail("_OTHER"),
        }
    }

    fn fail(&self, kind: &str) {
        self.span.record("otel.status_code", "error").record("error.type", kind);
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        if self.is_owed {
            self.fail("cancelled");
        }
    }
}

fn prompt(call: &Call) -> Option<String> {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    let params = call.params.as_ref().ok().filter(|_| call.method == method::GET_PROMPT)?;
    serde_json::from_slice(params).ok().map(|named: Named| named.name)
}

/// The span's parent is the current span or, with none, the context that the caller gave.
#[cfg(feature = "otel")]
fn with_context(span: &Span, mut meta: JsonObject) -> JsonObject {
    use std::collections::HashMap;

    use opentelemetry::{Context, global, trace::TraceContextExt};
    use tracing_opentelemetry::OpenTelemetrySpanExt;

    let mut fields = HashMap::new();
    global::get_text_map_propagator(|propagator| {
        if !Context::current().has_active_span() && !Span::current().context().has_active_span() {
            let text = |key: &str| Some((key.to_owned(), meta.get(key)?.as_str()?.to_owned()));
            let given: HashMap<_, _> = propagator.fields().filter_map(text).collect();
            span.set_parent(propagator.extract(&given)).ok();
        }
        propagator.inject_context(&span.context(), &mut fields);
    });
    for (key, value) in fields {
        match value.is_empty() {
            true => meta.shift_remove(&key),
            false => meta.insert(key, value.into()),
        };
    }
    meta
}
