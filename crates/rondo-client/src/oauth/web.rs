//! Requests to the URLs that a server names, which must lead nowhere more private than itself.

use std::{
    io,
    net::SocketAddr,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
    vec,
};

use bytes::Bytes;
use http::{HeaderMap, Method, Response, header};
use hyper_util::client::legacy::connect::dns::Name;
use rondo_wire::oauth::Zone;
use serde::de::DeserializeOwned;
use tokio::{net::lookup_host, time::timeout};
use tower_service::Service;
use url::Url;

use super::denied;
use crate::{
    BoxFuture, Error, Result,
    error::excerpt,
    transport::http::{JSON, origin::Origin},
};

const TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_BODY: usize = 1 << 20;
const MOST_REDIRECTS: usize = 5;

/// How far a server may lead.
#[derive(Clone, Copy)]
pub(super) struct Web {
    /// For what a URL says. Only a server that is named as local may lead to plain `http:`.
    urls: Zone,
    /// For what its name resolves to.
    addresses: Zone,
}

impl Web {
    /// For a URL that the application itself gave.
    pub(super) const ANYWHERE: Self = Self { urls: Zone::Loopback, addresses: Zone::Loopback };

    pub(super) async fn of(server: &Url, allows_private: bool) -> Self {
        let least = if allows_private { Zone::Private } else { Zone::Public };
        let named = Zone::of_url(server).map_or(least, |zone| zone.max(least));
        let mut addresses = named;
        if let Some(name) = server.domain().filter(|_| named != Zone::Loopback)
            && let Ok(found) = lookup_host((name, 0)).await
        {
            let resolved = found.filter_map(|address| Zone::of(address.ip())).min();
            addresses = resolved.map_or(named, |zone| zone.max(named));
        }
        Self { urls: named.max(addresses.min(Zone::Private)), addresses }
    }

    pub(super) fn check(self, what: &str, named: &str) -> Result<Url> {
        let shown = || excerpt(named.split('?').next().unwrap_or_default());
        let refuse = |cause| denied(format!("{what} {} is refused: {cause}", shown()));
        self.urls.check(named).map_err(refuse)
    }

    /// The document at a URL, unless there is none. A failing server is an error, so that an outage
    /// is never taken for a server of an earlier revision.
    pub(super) async fn get<T: DeserializeOwned>(self, what: &str, url: &str) -> Result<Option<T>> {
        let mut url = self.check(what, url)?;
        for _ in 0..=MOST_REDIRECTS {
            let response = self.send(Method::GET, &url, HeaderMap::new(), String::new()).await?;
            let (status, location) = (response.status(), response.headers().get(header::LOCATION));
            match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
                Some(next) if status.is_redirection() => {
                    url = self.check("a redirect to", next.as_str())?;
                }
                _ if status.is_server_error() || status == 429 => {
                    return Err(Error::Unreachable(format!("{what} {url} answered {status}")));
                }
                _ if !status.is_success() => return Ok(None),
                // Many sites answer every path with their home page.
                _ if !response.body().trim_ascii().starts_with(b"{") => return Ok(None),
                _ => {
                    let unreadable = |error| denied(format!("{what} {url} is unreadable: {error}"));
                    return serde_json::from_slice(response.body()).map_err(unreadable);
                }
            }
        }
        Err(denied(format!("{what} {url} is more than {MOST_REDIRECTS} redirects away")))
    }

    /// Follows no redirect. A failure says that the MCP request was not sent.
    pub(super) async fn send(
        self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: String,
    ) -> Result<Response<Bytes>> {
        let origin = Arc::new(Origin::new(url)?.guarded(Resolver(self.addresses)));
        let target = origin.target(url)?;
        headers.insert(header::ACCEPT, JSON);
        let exchange = async {
            let (head, body) =
                origin.send(method, target, headers, body.into()).await?.into_parts();
            Ok(Response::from_parts(head, body.collect(LONGEST_BODY).await?))
        };
        let late = format!("{} did not answer within {TIMEOUT:?}", origin.name());
        let outcome: Result<_> = timeout(TIMEOUT, exchange).await.unwrap_or(Err(denied(late)));
        outcome.map_err(|error| Error::Unreachable(error.to_string()))
    }
}

/// Checks the very addresses that are then connected to, so a name cannot change in between.
#[derive(Clone, Copy)]
pub(crate) struct Resolver(Zone);

impl Service<Name> for Resolver {
    type Response = vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let zone = self.0;
        Box::pin(async move {
            let found = lookup_host((name.as_str(), 0)).await?;
            let admitted: Vec<_> = found.filter(|address| zone.admits(address.ip())).collect();
            if admitted.is_empty() {
                return Err(io::Error::other("its address is more private than the server's own"));
            }
            Ok(admitted.into_iter())
        })
    }
}
