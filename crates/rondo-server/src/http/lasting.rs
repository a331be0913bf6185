//! Writes a stream of change notifications straight to its HTTP/1.1 connection.
//!
//! Such a stream stays open for hours, and hyper's buffers for its connection would be most of its
//! memory. So hyper writes only the head, and is then dropped.

use std::{future::poll_fn, io, pin::Pin};

use http::{HeaderValue, header};
use http_body::Body;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, copy_buf, sink};

use super::{
    HttpBody,
    response::Response,
    stall::{Activity, Socket},
};

/// The connection takes no further request, so a client that sends more than this is dropped.
const MOST_IGNORED: u64 = 4 << 10;

/// Leaves the body of a lasting response with its connection, for [`write`].
pub(super) fn set_aside(response: &mut Response, connection: &Activity) {
    if let Some(body) = response.body_mut().take_lasting() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        *connection.set_aside.lock() = Some(body);
    }
}

/// Ends with the body, or when the client hangs up.
pub(super) async fn write(body: HttpBody, mut socket: Socket) -> io::Result<()> {
    let mut body = socket.0.clone().follow_body(body);
    let mut incoming = BufReader::with_capacity(64, socket.clone().take(MOST_IGNORED + 1));
    let mut nowhere = sink();
    let chunks = async {
        while let Some(Ok(frame)) = poll_fn(|task| Pin::new(&mut body).poll_frame(task)).await {
            let data = frame.into_data().unwrap_or_default();
            let size = format!("{:x}\r\n", data.len());
            socket.write_all(&[size.as_bytes(), &data, b"\r\n"].concat()).await?;
        }
        socket.write_all(b"0\r\n\r\n").await
    };
    tokio::select! {
        biased;
        ended = copy_buf(&mut incoming, &mut nowhere) => ended.map(drop),
        written = chunks => written,
    }
}
