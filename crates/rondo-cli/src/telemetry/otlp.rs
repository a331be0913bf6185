//! Exports spans as protobuf over HTTP, as the standard `OTEL_*` variables say.

use std::time::Duration;

use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use opentelemetry::{Key, global};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response, hyper::HyperClient};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use rondo_mcp::wire::tls::TLS;
use tokio::runtime::{self, Runtime};

use super::variable;

/// The default of `OTEL_EXPORTER_OTLP_TIMEOUT`.
const TIMEOUT: Duration = Duration::from_secs(10);

/// `None` unless the environment asks for export.
pub(super) fn provider() -> Result<Option<SdkTracerProvider>, HttpError> {
    let is_wanted = match variable("OTEL_TRACES_EXPORTER") {
        Some(all) => all.split(',').any(|one| one.trim().eq_ignore_ascii_case("otlp")),
        None => setting("ENDPOINT").is_some(),
    };
    let is_off = variable("OTEL_SDK_DISABLED").is_some_and(|off| off.eq_ignore_ascii_case("true"));
    if !is_wanted || is_off {
        return Ok(None);
    }
    if let Some(other) = setting("PROTOCOL").filter(|it| !it.eq_ignore_ascii_case("http/protobuf"))
    {
        return Err(
            format!("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf, not {other}").into()
        );
    }
    let timeout = setting("TIMEOUT").and_then(|millis| millis.parse().ok());
    let connector = HttpsConnectorBuilder::new().with_tls_config((**TLS).clone());
    let connector = connector.https_or_http().enable_http1().build();
    let client = HyperClient::new(connector, timeout.map_or(TIMEOUT, Duration::from_millis), None);
    let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let client = OnRuntime { client, runtime };
    let exporter = SpanExporter::builder().with_http().with_http_client(client).build()?;
    global::set_text_map_propagator(TraceContextPropagator::new());
    let provider = SdkTracerProvider::builder().with_resource(resource());
    Ok(Some(provider.with_batch_exporter(exporter).build()))
}

/// A setting of the exporter. The one for traces comes first.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn resource() -> Resource {
    let detected = Resource::builder().build();
    match detected.get(&Key::new("service.name")) {
        Some(name) if !name.as_str().starts_with("unknown_service") => detected,
        _ => Resource::builder().with_service_name("rondo").build(),
    }
}

/// The SDK exports from a thread of its own, which has no runtime for hyper. The command's own may
/// have stopped by the time the last spans are sent.
#[derive(Debug)]
struct OnRuntime {
    client: HyperClient<HttpsConnector<HttpConnector>>,
    runtime: Runtime,
}

#[async_trait::async_trait]
impl HttpClient for OnRuntime {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let client = self.client.clone();
        self.runtime.spawn(async move { client.send_bytes(request).await }).await?
    }
}
