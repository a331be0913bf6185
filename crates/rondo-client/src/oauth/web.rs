//! Requests to the URLs that a server names, which must lead nowhere more private than itself.

use std::{
    io,
    net::SocketAddr,
    task::{Context, Poll},
    time::Duration,
    vec,
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Response, header};
use http_body_util::Full;
use hyper_util::client::legacy::connect::dns::Name;
use rondo_wire::oauth::{Failure, Zone};
use serde::de::DeserializeOwned;
use tokio::{net::lookup_host, time::timeout};
use tower_service::Service;
use url::{Url, form_urlencoded};

use super::denied;
use crate::{
    BoxFuture, Error, Result,
    error::excerpt,
    transport::http::{AGENT, JSON, origin::Origin},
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
        Err(denied(format!("{what} redirects in a loop")))
    }

    /// Follows no redirect. A failure says that the MCP request was not sent.
    pub(super) async fn send(
        self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: String,
    ) -> Result<Response<Bytes>> {
        let origin = Origin::guarded(url, Resolver(self.addresses))?;
        headers.insert(header::USER_AGENT, AGENT);
        headers.insert(header::ACCEPT, JSON);
        let mut request = Request::new(Full::from(body));
        (*request.method_mut(), *request.uri_mut()) = (method, origin.target(url)?);
        *request.headers_mut() = headers;
        let exchange = async {
            let (head, body) = origin.send(request).await?.into_parts();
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

/// The parameters of a request to an issuer. Empty ones are left out.
#[derive(Clone, Default)]
pub(super) struct Form {
    pairs: Vec<(&'static str, String)>,
    secrets: Vec<String>,
}

impl Form {
    pub(super) const TYPE: HeaderValue =
        HeaderValue::from_static("application/x-www-form-urlencoded");

    pub(super) fn of<const N: usize>(pairs: [(&'static str, &str); N]) -> Self {
        let mut form = Self::default();
        pairs.into_iter().for_each(|(name, value)| form.add(name, value));
        form
    }

    pub(super) fn add(&mut self, name: &'static str, value: &str) {
        self.pairs.extend((!value.is_empty()).then(|| (name, value.into())));
    }

    pub(super) fn add_secret(&mut self, name: &'static str, value: &str) {
        self.add(name, value);
        self.conceal(value);
    }

    pub(super) fn conceal(&mut self, secret: &str) {
        self.secrets.extend((!secret.is_empty()).then(|| secret.into()));
    }

    pub(super) fn encode(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.pairs).finish()
    }

    /// What the issuer says is wrong, without any secret of ours that it quotes.
    pub(super) fn explain(&self, failure: &Failure) -> String {
        let said = format!("{}: {}", failure.error, failure.description);
        let said = self.secrets.iter().fold(said, |said, secret| said.replace(secret, "[hidden]"));
        excerpt(said.trim_matches([':', ' ']))
    }
}
