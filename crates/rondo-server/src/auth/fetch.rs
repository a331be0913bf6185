//! Requests to the issuer. No redirect is followed.

use std::{
    sync::OnceLock,
    task::{self, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Uri, header, request};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::{
        legacy::{
            Client,
            connect::{HttpConnector, proxy::Tunnel},
        },
        proxy::matcher::Matcher,
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use rondo_wire::{oauth::Zone, tls::TLS};
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tower_service::Service;
use url::Url;

use crate::{BoxFuture, Error};

const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_BODY: usize = 1 << 20;
/// Below the 5 seconds after which many servers close a connection.
const LONGEST_IDLE: Duration = Duration::from_secs(4);

type Cause = Box<dyn std::error::Error + Send + Sync>;
type Pool = Client<HttpsConnector<Connector>, Full<Bytes>>;

#[derive(Default)]
pub(super) struct Http(OnceLock<Pool>);

impl Http {
    pub(super) async fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<T, String> {
        self.send(url, Request::get(url.as_str()), String::new()).await
    }

    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        url: &Url,
        request: request::Builder,
        body: String,
    ) -> Result<T, String> {
        let exchange = async {
            let request = request
                .header(header::ACCEPT, "application/json")
                .header(header::USER_AGENT, concat!("rondo/", env!("CARGO_PKG_VERSION")));
            let response = self.0.get_or_init(pool).request(request.body(body.into())?).await?;
            if !response.status().is_success() {
                return Err(format!("status {}", response.status()).into());
            }
            let body = Limited::new(response.into_body(), LONGEST_BODY).collect().await?;
            Ok::<T, Cause>(serde_json::from_slice(&body.to_bytes())?)
        };
        let late = |_| Err(format!("no answer within {TIMEOUT:?}").into());
        let outcome = tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or_else(late);
        outcome.map_err(|cause| format!("{url}: {}", Error::from(cause)))
    }
}

fn pool() -> Pool {
    let connector = HttpsConnectorBuilder::new().with_tls_config((**TLS).clone());
    Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(LONGEST_IDLE)
        .build(connector.https_or_http().enable_http1().wrap_connector(Connector))
}

/// Connects through the proxy of `HTTPS_PROXY`, if there is one for the host.
#[derive(Clone)]
struct Connector;

impl Service<Uri> for Connector {
    type Response = TokioIo<TcpStream>;
    type Error = Cause;
    type Future = BoxFuture<'static, Result<Self::Response, Cause>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), Cause>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(async move {
            let mut tcp = HttpConnector::new();
            tcp.enforce_http(false);
            let is_local = Zone::of_url(&uri.to_string().parse()?) == Some(Zone::Loopback);
            let Some(proxy) = Matcher::from_env().intercept(&uri).filter(|_| !is_local) else {
                return Ok(tcp.call(uri).await?);
            };
            let tunnel = Tunnel::new(proxy.uri().clone(), tcp);
            let credentials = proxy.basic_auth().cloned();
            Ok(credentials.into_iter().fold(tunnel, Tunnel::with_auth).call(uri).await?)
        })
    }
}
