//! An MCP endpoint inside an axum app, sharing its state with the app's own routes.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use axum::{Router, routing::get};
use clap::Parser;
use rondo_mcp::{Result, Server, State, tool};

#[derive(Clone, Default)]
struct Counter(Arc<AtomicU64>);

/// Add to the counter, and give its new value.
#[tool(destructive = false)]
async fn count(counter: State<Counter>, by: u32) -> u64 {
    counter.0.fetch_add(by.into(), Relaxed) + u64::from(by)
}

#[derive(Parser)]
struct Options {
    /// Serve on this address. A port alone means loopback
    #[arg(long, value_name = "ADDR", default_value = "8080")]
    http: String,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Options { http } = Options::parse();
    let counter = Counter::default();
    let mcp = Server::new("counter", "1.0.0")
        .state(counter.clone())
        .tool(count::tool())
        .into_service()?;
    let app = Router::new()
        .route("/count", get(async move || counter.0.load(Relaxed).to_string()))
        .nest_service("/mcp", mcp.clone());

    let address = if http.contains(':') { http } else { format!("127.0.0.1:{http}") };
    let listener = tokio::net::TcpListener::bind(address).await?;
    eprintln!("Listening on http://{}/mcp", listener.local_addr()?);
    let shutdown = async move {
        tokio::signal::ctrl_c().await.ok();
        // axum waits for open responses, so subscriptions must end first.
        mcp.shutdown().await;
    };
    Ok(axum::serve(listener, app).with_graceful_shutdown(shutdown).await?)
}
