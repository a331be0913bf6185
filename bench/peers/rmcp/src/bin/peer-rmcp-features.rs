//! The whole contract, on HTTP.

use std::error::Error;

use axum::serve::ListenerExt;
use common::{count, flag, has_flag};
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use peer_rmcp::Server;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use tokio::net::TcpListener;
use tokio::runtime::Builder;

fn main() -> Result<(), Box<dyn Error>> {
    let runtime = match count("--threads") {
        0 => Builder::new_current_thread().enable_all().build()?,
        threads => Builder::new_multi_thread().worker_threads(threads).enable_all().build()?,
    };
    runtime.block_on(serve())
}

async fn serve() -> Result<(), Box<dyn Error>> {
    let service =
        Server::new()?.with_more().into_service::<LocalSessionManager>(has_flag("--sessions"));
    let listener = TcpListener::bind(flag("--http").ok_or("give --http ADDR")?).await?;
    if has_flag("--axum") {
        let listener = listener.tap_io(|socket| socket.set_nodelay(true).unwrap());
        let app = axum::Router::new().route_service("/mcp", service);
        return Ok(axum::serve(listener, app.into_make_service()).await?);
    }
    let (service, is_http2) = (TowerToHyperService::new(service), has_flag("--http2"));
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let (socket, service) = (TokioIo::new(socket), service.clone());
        if is_http2 {
            tokio::spawn(
                http2::Builder::new(TokioExecutor::new()).serve_connection(socket, service),
            );
        } else {
            tokio::spawn(http1::Builder::new().serve_connection(socket, service));
        }
    }
}
