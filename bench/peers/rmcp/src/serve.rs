//! The transport that the flags ask for.

use std::error::Error;
use std::sync::Arc;

use axum::serve::ListenerExt;
use common::{flag, has_flag};
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use rmcp::ServiceExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;

use crate::Server;

pub async fn serve(server: Arc<Server>) -> Result<(), Box<dyn Error>> {
    let Some(address) = flag("--http") else {
        server.serve(rmcp::transport::io::stdio_pipes()).await?.waiting().await?;
        return Ok(());
    };
    // With sessions on, rmcp answers every request as a stream, which costs more.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(has_flag("--sessions"))
        .with_json_response(true);
    let sessions = Arc::new(LocalSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(server.clone()), sessions, config);
    let listener = TcpListener::bind(address).await?;

    if has_flag("--axum") {
        let listener = listener.tap_io(|socket| socket.set_nodelay(true).unwrap());
        let app = axum::Router::new().route_service("/mcp", service);
        return Ok(axum::serve(listener, app.into_make_service()).await?);
    }
    let is_http2 = has_flag("--http2");
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let (socket, service) = (TokioIo::new(socket), TowerToHyperService::new(service.clone()));
        if is_http2 {
            tokio::spawn(
                http2::Builder::new(TokioExecutor::new()).serve_connection(socket, service),
            );
        } else {
            tokio::spawn(http1::Builder::new().serve_connection(socket, service));
        }
    }
}
