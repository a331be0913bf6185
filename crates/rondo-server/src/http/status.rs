//! What a load balancer and Prometheus ask: `/health` and `/metrics`.

use http::{HeaderValue, Method, Request, header};
use rondo_wire::RpcError;

use super::{
    HttpBody,
    endpoint::Endpoint,
    response::{Refusal, Response},
};

/// Whether the request is for [`Endpoint::status`].
pub(super) fn is_asked<B>(request: &Request<B>) -> bool {
    matches!(*request.method(), Method::GET | Method::HEAD)
        && matches!(request.uri().path(), "/health" | "/metrics")
}

impl Endpoint {
    pub(super) async fn status(&self, head: http::request::Parts) -> Result<Response, Refusal> {
        match head.uri.path() {
            "/health" if self.engine.closing.is_raised() => {
                Err(RpcError::overloaded("The server is shutting down").into())
            }
            // A probe has no token and names any host, so this tells nothing of the server.
            "/health" => Ok(text("text/plain", "ok\n".into())),
            #[cfg(feature = "metrics")]
            _ if self.engine.server.metrics.is_some() => self.metrics(head).await,
            _ => Err(Refusal::new(http::StatusCode::NOT_FOUND, "This server keeps no metrics")),
        }
    }

    /// They show every tool and what all users do, so a user's token is not enough to read them.
    #[cfg(feature = "metrics")]
    async fn metrics(&self, head: http::request::Parts) -> Result<Response, Refusal> {
        let server = &self.engine.server;
        server.allowed.check_host(&head.headers, &head.uri, self.local)?;
        server.allowed.check_origin(&head.headers)?;
        #[cfg(feature = "auth")]
        if let Some(gate) = &server.gate {
            const SCOPE: &str = "metrics";
            let mut headers = head.headers;
            gate.admit(&mut headers).await?.check_scopes(&[SCOPE.into()]).map_err(|error| {
                Refusal::new(http::StatusCode::FORBIDDEN, error.message)
                    .challenging(&gate.challenge("insufficient_scope", SCOPE))
            })?;
        }
        let metrics = crate::telemetry::metrics::render(&self.engine).unwrap_or_default();
        Ok(text("application/openmetrics-text; version=1.0.0; charset=utf-8", metrics))
    }
}

#[cfg(feature = "metrics")]
impl super::HttpService {
    /// The server's [metrics](crate::Server::metrics) as OpenMetrics text, if it keeps any.
    pub fn metrics(&self) -> Option<String> {
        crate::telemetry::metrics::render(&self.0.engine)
    }
}

fn text(content_type: &'static str, body: String) -> Response {
    let mut response = Response::new(HttpBody::whole(body));
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
