//! The base contract alone, so that memory and start-up are those of a plain server.

#[tokio::main(flavor = "current_thread")]
async fn main() -> rondo_mcp::Result<()> {
    rondo_bench::server()?.run().await
}
