//! The HTTP server of a process that has no other.

use std::{
    fmt, io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use http::{Request, StatusCode};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::{
    Endpoint, lasting,
    response::{Refusal, Response},
    stall::{Activity, Socket},
    status,
};
use crate::{Result, Server, engine::Engine, sync::Counted};

const PATH: &str = "/mcp";
const BACKLOG: u32 = 4096;
const HTTP2_STREAMS: u32 = 200;
/// The wait after a failed accept, as when descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// How long the last responses may take to be read, once every call has ended.
const LAST_WRITE: Duration = Duration::from_secs(2);

/// A server that is bound to its address, for HTTP/1.1 and HTTP/2 without TLS.
pub struct HttpServer {
    listener: TcpListener,
    address: SocketAddr,
    endpoint: Arc<Endpoint>,
}

impl Server {
    /// Binds an address such as `127.0.0.1:8080`. A port alone means loopback, and port 0 any that
    /// is free.
    pub async fn bind(self, address: &str) -> Result<HttpServer> {
        bind(Engine::start(self)?, address).await
    }
}

pub(crate) async fn run(engine: Arc<Engine>, address: &str) -> Result<()> {
    let server = bind(engine, address).await?;
    eprintln!("Listening on {}", server.url());
    server.serve().await;
    Ok(())
}

async fn bind(engine: Arc<Engine>, address: &str) -> Result<HttpServer> {
    let listener =
        listen(address).await.map_err(|error| format!("cannot listen on {address}: {error}"))?;
    let address = listener.local_addr()?;
    Ok(HttpServer {
        listener,
        address,
        endpoint: Arc::new(Endpoint::new(engine, address.ip().is_loopback())),
    })
}

async fn listen(address: &str) -> io::Result<TcpListener> {
    let address = match address.trim_start_matches(':').parse::<u16>() {
        Ok(port) if !address.starts_with("::") => (Ipv4Addr::LOCALHOST, port).into(),
        _ => {
            tokio::net::lookup_host(address).await?.min().ok_or(io::ErrorKind::AddrNotAvailable)?
        }
    };
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

impl HttpServer {
    /// The address that was bound.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL of the MCP endpoint.
    pub fn url(&self) -> String {
        format!("http://{}{PATH}", self.address)
    }

    /// Serves until the server is [shut down](Server::shutdown).
    pub async fn serve(self) {
        let Self { listener, endpoint, .. } = self;
        let (engine, connections) = (&endpoint.engine, &endpoint.engine.connections);
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().timer(TokioTimer::new()).header_read_timeout(engine.limits().read_timeout);
        builder.http2().timer(TokioTimer::new()).keep_alive_interval(engine.limits().read_timeout);
        builder.http2().max_concurrent_streams(HTTP2_STREAMS);
        let builder = Arc::new(builder);
        let accept = async {
            loop {
                connections.below(engine.limits().connections).await;
                match listener.accept().await {
                    Ok((socket, _)) => {
                        tokio::spawn(connect(
                            endpoint.clone(),
                            builder.clone(),
                            socket,
                            connections.enter(),
                        ));
                    }
                    Err(error) => {
                        tracing::warn!(%error, "a connection could not be accepted");
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                    }
                }
            }
        };
        tokio::select! {
            () = accept => {}
            () = engine.server.shutdown.0.raised() => {}
        }
        drop(listener);
        engine.close().await;
        tokio::time::timeout(LAST_WRITE, connections.below(1)).await.ok();
    }
}

async fn connect(
    endpoint: Arc<Endpoint>,
    builder: Arc<auto::Builder<TokioExecutor>>,
    socket: TcpStream,
    _counted: Counted,
) {
    socket.set_nodelay(true).ok();
    let limits = endpoint.engine.limits();
    // An extension costs an allocation, so it is left out unless something reads it.
    let peer = limits.requests_per_minute.and_then(|_| Some(socket.peer_addr().ok()?.ip()));
    let activity = Activity::of(socket);
    let serve = async {
        // Boxed, so that a lasting stream does not keep the room that hyper needs.
        Box::pin(converse(&endpoint, &builder, &activity, peer)).await;
        lasting::write(activity.take_set_aside()?, Socket(activity.clone())).await.ok()
    };
    tokio::select! {
        biased;
        _ = serve => {}
        () = activity.stalled(limits.stalled_connection) => {}
    }
}

async fn converse(
    endpoint: &Arc<Endpoint>,
    builder: &auto::Builder<TokioExecutor>,
    activity: &Arc<Activity>,
    peer: Option<IpAddr>,
) {
    let service = service_fn(|mut request: Request<Incoming>| {
        if let Some(peer) = peer {
            request.extensions_mut().insert(peer);
        }
        let endpoint = endpoint.clone();
        activity.clone().follow(request.version(), || route(endpoint, request))
    });
    let (engine, socket) = (&endpoint.engine, TokioIo::new(Socket(activity.clone())));
    let mut connection = pin!(builder.serve_connection(socket, service));
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = engine.closing.raised() => connection.as_mut().graceful_shutdown(),
    }
    tokio::time::timeout(engine.limits().shutdown_grace + LAST_WRITE, connection).await.ok();
}

async fn route(endpoint: Arc<Endpoint>, request: Request<Incoming>) -> Result<Response, !> {
    Ok(match request.uri().path().strip_prefix(PATH) {
        Some("" | "/") => endpoint.respond(request).await,
        _ if status::is_asked(&request) => {
            let status = Box::pin(endpoint.status(request.into_parts().0));
            status.await.unwrap_or_else(Refusal::into_response)
        }
        #[cfg(feature = "auth")]
        _ if let Some(metadata) = endpoint.metadata(&request) => metadata,
        _ => Refusal::new(StatusCode::NOT_FOUND, format!("The MCP endpoint is {PATH}"))
            .into_response(),
    })
}

impl fmt::Debug for HttpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpServer").field("address", &self.address).finish_non_exhaustive()
    }
}
