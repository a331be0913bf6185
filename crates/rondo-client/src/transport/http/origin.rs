//! HTTP/1.1 connections to one origin.
//!
//! A connection has no task: whoever waits for a response drives it. That spares each call two
//! switches between tasks, and dropping a response closes its connection at once.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::{Body as _, Incoming},
    client::conn::http1,
};
use hyper_util::{
    client::{
        legacy::connect::{HttpConnector, proxy::Tunnel},
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use parking_lot::Mutex;
use rondo_wire::tls::TLS;
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::{Instant, timeout},
};
use tower_service::Service;
use url::{Host, Position, Url};

use crate::{Error, Result, error::explain};

const AGENT: HeaderValue = HeaderValue::from_static(concat!("rondo/", env!("CARGO_PKG_VERSION")));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Node and uvicorn close a connection after 5 idle seconds. A request that crosses with that
/// cannot be told from one that ran, so a connection is given up before.
const LONGEST_IDLE: Duration = Duration::from_secs(4);
const MOST_IDLE: usize = 256;
/// How long the end of a response may take to come, once all that matters was read.
const LONGEST_DRAIN: Duration = Duration::from_secs(1);

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

type Driver = http1::Connection<TokioIo<Box<dyn Stream>>, Full<Bytes>>;

/// The connections to one scheme, host and port.
pub(crate) struct Origin {
    root: Uri,
    host: HeaderValue,
    tls_name: Option<ServerName<'static>>,
    proxy: Option<Intercept>,
    #[cfg(feature = "oauth")]
    resolver: Option<crate::oauth::web::Resolver>,
    idle: Mutex<Vec<(Link, Instant)>>,
}

struct Link {
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once the connection has closed.
    driver: Option<Box<Driver>>,
}

/// The body of a response. Read to its end, it frees its connection for the next request.
pub(crate) struct Body {
    incoming: Incoming,
    link: Option<Link>,
    origin: Arc<Origin>,
}

impl Origin {
    pub(crate) fn new(url: &Url) -> Result<Self> {
        let invalid = || Error::Invalid("the URL must start with http:// or https://".into());
        let (Some(host), "http" | "https") = (url.host(), url.scheme()) else {
            return Err(invalid());
        };
        let root: Uri = url.origin().ascii_serialization().parse().map_err(|_| invalid())?;
        let (name, is_loopback) = match host {
            Host::Domain(name) => (name.to_owned(), name == "localhost"),
            Host::Ipv4(address) => (address.to_string(), address.is_loopback()),
            Host::Ipv6(address) => (address.to_string(), address.is_loopback()),
        };
        let tls_name = (url.scheme() == "https").then(|| ServerName::try_from(name));
        Ok(Self {
            host: url[Position::BeforeHost..Position::AfterPort].parse().map_err(|_| invalid())?,
            tls_name: tls_name.transpose().map_err(|error| Error::Invalid(error.to_string()))?,
            proxy: Matcher::from_env().intercept(&root).filter(|_| !is_loopback),
            root,
            #[cfg(feature = "oauth")]
            resolver: None,
            idle: Mutex::default(),
        })
    }

    /// Has `resolver` check the addresses, for an origin that a peer named.
    #[cfg(feature = "oauth")]
    pub(crate) fn guarded(self, resolver: crate::oauth::web::Resolver) -> Self {
        Self { resolver: Some(resolver), ..self }
    }

    /// What a request for `url` names as its target.
    pub(crate) fn target(&self, url: &Url) -> Result<Uri> {
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let target = match self.forwarding_proxy() {
            Some(_) => format!("{}{path}", self.name()).parse(),
            None => path.parse(),
        };
        target.map_err(|error| Error::Invalid(format!("the URL is invalid: {error}")))
    }

    /// The origin, for messages. The rest of a URL may hold a secret.
    pub(crate) fn name(&self) -> String {
        self.root.to_string().trim_end_matches('/').into()
    }

    /// Sends a request to a [`target`](Self::target). No redirect is followed.
    pub(crate) async fn send(
        self: &Arc<Self>,
        method: Method,
        target: Uri,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Body>> {
        headers.entry(header::HOST).or_insert_with(|| self.host.clone());
        headers.entry(header::USER_AGENT).or_insert(AGENT);
        if let Some(credentials) = self.forwarding_proxy().and_then(Intercept::basic_auth) {
            headers.insert(header::PROXY_AUTHORIZATION, credentials.clone());
        }
        let mut request = Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut()) = (method, target);
        *request.headers_mut() = headers;
        loop {
            let idle = self.take_idle();
            let is_reused = idle.is_some();
            let mut link = match idle {
                Some(link) => link,
                None => Box::pin(self.connect()).await?,
            };
            let response = link.sender.try_send_request(request);
            match link.drive(response).await {
                Ok(response) => {
                    let (link, origin) = (Some(link), self.clone());
                    return Ok(response.map(|incoming| Body { incoming, link, origin }));
                }
                Err(mut error) => match error.take_message() {
                    Some(unsent) if is_reused => request = unsent,
                    Some(_) => return Err(self.unreachable(explain(error.error()))),
                    None => return Err(self.broken(error.error())),
                },
            }
        }
    }

    fn forwarding_proxy(&self) -> Option<&Intercept> {
        self.proxy.as_ref().filter(|_| self.tls_name.is_none())
    }

    fn take_idle(&self) -> Option<Link> {
        loop {
            let (mut link, since) = self.idle.lock().pop()?;
            // This notices that the server has closed it meanwhile.
            link.poll(&mut Context::from_waker(Waker::noop()));
            if since.elapsed() < LONGEST_IDLE && link.driver.is_some() && link.sender.is_ready() {
                return Some(link);
            }
        }
    }

    fn keep_idle(&self, link: Link) {
        let (mut idle, now) = (self.idle.lock(), Instant::now());
        let stale = idle.partition_point(|(_, since)| now - *since >= LONGEST_IDLE);
        idle.drain(..stale);
        if idle.len() < MOST_IDLE {
            idle.push((link, now));
        }
    }

    async fn connect(&self) -> Result<Link> {
        match timeout(CONNECT_TIMEOUT, self.open()).await {
            Ok(link) => link.map_err(|error| self.unreachable(explain(&*error))),
            Err(_) => Err(self.unreachable(format!("no answer within {CONNECT_TIMEOUT:?}"))),
        }
    }

    async fn open(&self) -> Result<Link, Box<dyn std::error::Error + Send + Sync>> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // A subscription is silent for long, and must notice a peer that has vanished.
        tcp.set_keepalive(Some(Duration::from_secs(30)));
        tcp.set_keepalive_interval(Some(Duration::from_secs(10)));
        let stream = match &self.proxy {
            #[cfg(feature = "oauth")]
            None if let Some(resolver) = self.resolver => {
                let mut tcp = HttpConnector::new_with_resolver(resolver);
                tcp.enforce_http(false);
                tcp.call(self.root.clone()).await?
            }
            None => tcp.call(self.root.clone()).await?,
            Some(proxy) if proxy.uri().scheme_str() != Some("http") => {
                return Err("only an http:// proxy is supported".into());
            }
            Some(proxy) if self.tls_name.is_none() => tcp.call(proxy.uri().clone()).await?,
            Some(proxy) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                tunnel.call(self.root.clone()).await?
            }
        };
        let stream: Box<dyn Stream> = match self.tls_name.clone() {
            Some(name) => {
                let tls = tokio_rustls::TlsConnector::from(TLS.clone());
                Box::new(tls.connect(name, stream.into_inner()).await?)
            }
            None => Box::new(stream.into_inner()),
        };
        // Head and body go out of one buffer, as a plain write costs the kernel less.
        let (sender, driver) =
            http1::Builder::new().writev(false).handshake(TokioIo::new(stream)).await?;
        Ok(Link { sender, driver: Some(Box::new(driver)) })
    }

    fn unreachable(&self, cause: String) -> Error {
        let through = if self.proxy.is_some() { " through the proxy" } else { "" };
        Error::Unreachable(format!("cannot connect to {}{through}: {cause}", self.name()))
    }

    fn broken(&self, error: &hyper::Error) -> Error {
        Error::Disconnected(format!("the connection to {} broke: {}", self.name(), explain(error)))
    }
}

impl Link {
    fn poll(&mut self, cx: &mut Context<'_>) {
        // Its error reaches the response or the body, which is where it is reported.
        if self.driver.as_mut().is_some_and(|driver| Pin::new(driver).poll(cx).is_ready()) {
            self.driver = None;
        }
    }

    async fn drive<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|cx| {
            self.poll(cx);
            work.as_mut().poll(cx)
        })
        .await
    }
}

impl Body {
    /// The next bytes, or `None` at the end.
    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>> {
        while let Some(link) = &mut self.link {
            let frame = link.drive(self.incoming.frame()).await;
            let frame = frame.transpose().map_err(|error| self.origin.broken(&error))?;
            if (frame.is_none() || self.incoming.is_end_stream())
                && let Some(link) = self.link.take()
            {
                self.origin.keep_idle(link);
            }
            if let Some(data) = frame.and_then(|frame| frame.into_data().ok()) {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// The whole body, if it has at most `limit` bytes.
    pub(crate) async fn collect(mut self, limit: usize) -> Result<Bytes> {
        let too_large =
            || Error::Protocol(format!("the response is larger than the limit of {limit} bytes"));
        let announced = usize::try_from(self.incoming.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > limit {
            return Err(too_large());
        }
        let mut all = BytesMut::new();
        while let Some(chunk) = self.chunk().await? {
            if all.len() + chunk.len() > limit {
                return Err(too_large());
            }
            if all.is_empty() && self.link.is_none() {
                return Ok(chunk);
            }
            all.reserve(announced.saturating_sub(all.len()));
            all.extend_from_slice(&chunk);
        }
        Ok(all.freeze())
    }

    /// Reads what is left without holding up the caller, so that the connection can be reused.
    pub(crate) fn discard(mut self) {
        let mut draining = Box::pin(async move { while let Ok(Some(_)) = self.chunk().await {} });
        if draining.as_mut().poll(&mut Context::from_waker(Waker::noop())) == Poll::Pending {
            tokio::spawn(timeout(LONGEST_DRAIN, draining));
        }
    }
}
