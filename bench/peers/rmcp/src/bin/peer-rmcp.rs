//! The base contract alone, so that memory and start-up are those of a plain server.

use std::error::Error;
use std::sync::Arc;

use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use peer_rmcp::Server;
use rmcp::ServiceExt;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use tokio::net::TcpListener;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let server = Server::new()?;
    let Some(address) = common::flag("--http") else {
        Arc::new(server).serve(rmcp::transport::io::stdio_pipes()).await?.waiting().await?;
        return Ok(());
    };
    let service = TowerToHyperService::new(server.into_service::<NeverSessionManager>(false));
    let listener = TcpListener::bind(address).await?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()));
    }
}
