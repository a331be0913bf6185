//! The client. [`Client::connect`] takes a URL, a [`Command`], or a server [`in_process`].

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

pub use rondo_client::*;
use tokio::{
    io::{AsyncRead, AsyncReadExt, ReadBuf},
    task::JoinHandle,
};

use crate::Server;

/// Runs `server` on a task of its own, until the client that connects to it closes.
///
/// # Panics
///
/// Outside a tokio runtime.
pub fn in_process(server: Server) -> Target {
    const BUFFER: usize = 256 * 1024;
    let (to_server, input) = tokio::io::duplex(BUFFER);
    let (output, from_server) = tokio::io::duplex(BUFFER);
    let serving = tokio::spawn(async move {
        server.serve_io(input, output).await.map_err(|error| io::Error::other(error.to_string()))
    });
    Target::io(from_server.chain(Outcome(serving)), to_server)
}

/// Follows a server's output, so that the client learns why it did not start.
struct Outcome(JoinHandle<io::Result<()>>);

impl AsyncRead for Outcome {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        _: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Poll::Ready(ready!(Pin::new(&mut self.0).poll(cx))?)
    }
}
