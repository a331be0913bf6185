//! Prometheus metrics. No caller can make their labels grow without bound.

use std::{borrow::Cow, collections::HashSet, sync::Arc, time::Duration};

use parking_lot::RwLock;
use prometheus_client::{
    encoding::text,
    metrics::{family::Family, gauge::ConstGauge, histogram::Histogram},
    registry::{Registry, Unit},
};
use rondo_wire::{Params, RpcError, names::method};

use super::{Failure, span::target};
use crate::{Server, dispatch::is_standard, engine::Engine};

const OTHER: &str = "_OTHER";
/// The most tools and prompts that are told apart.
const MOST_NAMES: usize = 512;
/// Those that the conventions advise, in seconds, and one below them.
const BUCKETS: [f64; 15] =
    [0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];
const CODES: [i32; 11] = [
    RpcError::PARSE_ERROR,
    RpcError::INVALID_REQUEST,
    RpcError::METHOD_NOT_FOUND,
    RpcError::INVALID_PARAMS,
    RpcError::INTERNAL_ERROR,
    RpcError::RESOURCE_NOT_FOUND,
    RpcError::HEADER_MISMATCH,
    RpcError::MISSING_CAPABILITY,
    RpcError::UNSUPPORTED_VERSION,
    RpcError::OVERLOADED,
    RpcError::INSUFFICIENT_SCOPE,
];

type Labels = Vec<(&'static str, Cow<'static, str>)>;

pub(crate) struct Metrics {
    durations: Family<Labels, Histogram>,
    names: RwLock<HashSet<String>>,
}

impl Server {
    /// Measures requests. A server that [binds](Self::bind) its own address then serves `/metrics`,
    /// for which a token needs the scope `metrics`. In an app of your own, serve
    /// [`HttpService::metrics`](crate::HttpService::metrics).
    pub fn metrics(mut self) -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(BUCKETS);
        let durations = Family::new_with_constructor(histogram);
        self.metrics = Some(Arc::new(Metrics { durations, names: RwLock::default() }));
        self
    }
}

pub(super) fn observe(engine: &Engine, params: &Params, failure: Option<Failure>, took: Duration) {
    let Some(metrics) = &engine.server.metrics else { return };
    let name = params.method();
    let is_known = is_standard(name)
        || matches!(name, method::GET_TASK | method::UPDATE_TASK | method::CANCEL_TASK)
        || engine.server.methods.contains_key(name);
    let mut labels: Labels =
        vec![("mcp_method_name", if is_known { name.to_owned().into() } else { OTHER.into() })];
    for (label, method) in
        [("gen_ai_tool_name", method::CALL_TOOL), ("gen_ai_prompt_name", method::GET_PROMPT)]
    {
        let Some(name) = target(params, method) else { continue };
        // A relay has no catalogue, so there a name proves itself by a call that succeeds.
        let exists = failure.is_none() || engine.server.catalog.has_name(&name);
        labels
            .push((label, if metrics.admits(&name, exists) { name.into() } else { OTHER.into() }));
    }
    labels.extend(failure.map(|failure| match failure {
        Failure::Code(code) if !CODES.contains(&code) => ("error_type", OTHER.into()),
        _ => ("error_type", failure.kind()),
    }));
    metrics.durations.get_or_create(&labels).observe(took.as_secs_f64());
}

impl Metrics {
    fn admits(&self, name: &str, exists: bool) -> bool {
        if self.names.read().contains(name) {
            return true;
        }
        let mut names = self.names.write();
        if exists && names.len() < MOST_NAMES {
            names.insert(name.into());
        }
        names.contains(name)
    }
}

/// The metrics as OpenMetrics text, if the server measures.
pub(crate) fn render(engine: &Engine) -> Option<String> {
    let mut registry = Registry::default();
    registry.register_with_unit(
        "mcp_server_operation_duration",
        "The time from a request to its response",
        Unit::Seconds,
        engine.server.metrics.as_ref()?.durations.clone(),
    );
    for (name, help, gauge) in [
        ("rondo_calls", "Calls under way", &engine.calls),
        ("rondo_streams", "Open streams of change notifications", &engine.streams),
        ("rondo_tasks", "Tasks that this process works on", &engine.tasks.busy),
        ("rondo_connections", "Open HTTP connections", &engine.connections),
    ] {
        registry.register(name, help, ConstGauge::new(gauge.count() as u64));
    }
    let mut out = String::new();
    text::encode(&mut out, &registry).ok()?;
    Some(out)
}
