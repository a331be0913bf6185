//! Logs on standard error, and traces for a collector if the environment names one.

mod otlp;

use std::io;

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{
    filter::{Targets, filter_fn},
    fmt::{self, format::FmtSpan},
    prelude::*,
};

use crate::output::{note, one_line};

const LOG: &str = "RONDO_LOG";

/// Sends the last spans when it is dropped.
pub(crate) struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// A setting that is wrong gets a warning: it may have been meant for the program that started
    /// this one, and must not keep a server from starting.
    pub(crate) fn start(is_server: bool) -> Self {
        let provider = otlp::provider().unwrap_or_else(|cause| {
            note(&format!("warning: no traces are exported: {cause}"));
            None
        });
        let traces = provider.as_ref().map(|provider| {
            // Events stay out, since they may quote a peer.
            let own_spans = filter_fn(|seen| seen.is_span() && seen.target() == "rondo");
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer("rondo"))
                .with_location(false)
                .with_target(false)
                .with_threads(false)
                .with_tracked_inactivity(false)
                .with_filter(own_spans.with_max_level_hint(LevelFilter::INFO))
        });
        let logs = fmt::layer().with_writer(|| Log).with_span_events(FmtSpan::CLOSE);
        tracing_subscriber::registry()
            .with(logs.with_filter(wanted(is_server)))
            .with(traces)
            .init();
        Self(provider)
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        // The SDK logs its own failure.
        self.0.as_ref().map(SdkTracerProvider::shutdown);
    }
}

fn wanted(is_server: bool) -> Targets {
    let given = variable(LOG).and_then(|given| {
        given.parse().map_err(|cause| note(&format!("warning: {LOG} is ignored: {cause}"))).ok()
    });
    // The other commands say themselves what went wrong, but for what the client gives no error.
    let default = if is_server { LevelFilter::WARN } else { LevelFilter::OFF };
    given.unwrap_or_else(|| {
        let always = ["opentelemetry", "rondo_client::oauth::session", "rondo_client::tasks"];
        Targets::new().with_default(default).with_targets(always.map(|it| (it, LevelFilter::WARN)))
    })
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Takes one event in each write, and keeps it to one line.
struct Log;

impl io::Write for Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        note(&one_line(&String::from_utf8_lossy(event)));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
