//! Streamable HTTP, for all revisions on one endpoint.

mod arriving;
mod body;
mod buffer;
mod bulk;
mod endpoint;
mod guard;
mod lasting;
#[cfg(feature = "auth")]
mod metadata;
mod response;
mod sessions;
mod stall;
mod standalone;
mod status;

use std::{
    fmt,
    sync::Arc,
    task::{self, Poll},
};

pub use body::HttpBody;
use endpoint::Endpoint;
pub(crate) use guard::Allowed;
use http::{Request, Response};
#[cfg(feature = "auth")]
pub(crate) use response::Refusal;
pub use standalone::HttpServer;
pub(crate) use standalone::run;

use crate::{BoxFuture, Server, SetupError, engine::Engine};

/// The MCP endpoint as a tower service, to mount at any path of an axum app or the like.
///
/// It accepts only loopback names in `Host` and `Origin` until
/// [`Server::allow_host`] and [`Server::allow_origin`] add others.
#[derive(Clone)]
pub struct HttpService(Arc<Endpoint>);

impl Server {
    /// Accepts requests for this host name, on any port. `*` accepts all.
    ///
    /// Without it, a server on loopback or in another app accepts only loopback names, which keeps
    /// web pages from reaching it by DNS rebinding. Add the name that a proxy passes on.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.allowed.hosts.push(host.into());
        self
    }

    /// Lets pages of this origin, such as `https://app.example.com`, call the server from a browser.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.allowed.origins.push(origin.into().trim_end_matches('/').into());
        self
    }

    /// Makes the server a tower service. With a durable store, call it inside a tokio runtime.
    pub fn into_service(self) -> Result<HttpService, SetupError> {
        Ok(HttpService(Arc::new(Endpoint::new(Engine::start(self)?, true))))
    }
}

impl HttpService {
    /// Ends open streams and lets running calls finish. Await it when the app shuts down, since
    /// the app waits for those streams.
    pub async fn shutdown(&self) {
        self.0.engine.close().await;
    }
}

impl<B> tower_service::Service<Request<B>> for HttpService
where
    B: http_body::Body<Data: Send> + Send + 'static,
{
    type Response = Response<HttpBody>;
    type Error = !;
    type Future = BoxFuture<'static, Result<Self::Response, !>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), !>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let endpoint = self.0.clone();
        Box::pin(async move { Ok(endpoint.respond(request).await) })
    }
}

impl fmt::Debug for HttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpService").field(&self.0.engine.server).finish()
    }
}
