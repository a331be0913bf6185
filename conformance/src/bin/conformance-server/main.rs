//! The server that the official conformance suite describes, for all revisions on one endpoint.
//!
//! It also has entries that the suite does not ask for, so that the tests of our output against
//! each revision's schema meet every member that a server can send.

mod beyond;
mod prompts;
mod questions;
mod resources;
mod tasks;
mod tools;

use clap::Parser;
use rondo_mcp::{Result, Server, Skills, store};

/// A PNG of one red pixel.
const PICTURE: &[u8] = b"\x89PNG\x0d\x0a\x1a\x0a\
    \0\0\0\x0dIHDR\0\0\0\x01\0\0\0\x01\x08\x02\0\0\0\x90\x77S\xde\
    \0\0\0\x0cIDAT\x78\x9c\x63\xf8\xcf\xc0\0\0\x03\x01\x01\0\xc9\xfe\x92\xef\
    \0\0\0\0IEND\xaeB\x60\x82";
/// A WAV file with no samples.
const SOUND: &[u8] =
    b"RIFF\x24\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x40\x1f\0\0\x01\0\x08\0data\0\0\0\0";

#[derive(Parser)]
struct Options {
    /// Serve HTTP on this port or address, instead of stdio
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Keep tasks, steps and sessions in sqlite:PATH or postgres://..., instead of memory
    #[arg(long, value_name = "URL")]
    store: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let skills = Skills::open([concat!(env!("CARGO_MANIFEST_DIR"), "/skills")])?;
    let options = Options::parse();
    let mut server = Server::new("rondo-conformance", env!("CARGO_PKG_VERSION")).skills(skills);
    if let Some(url) = options.store {
        server = server.store(store::open(&url).await?);
    }
    let parts = [tools::add, questions::add, prompts::add, resources::add, tasks::add, beyond::add];
    parts.iter().fold(server, |server, add| add(server)).run_on(options.http.as_deref()).await
}
