//! An HTTP/1.1 client that does as little as it can, so that it outruns every server.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use memchr::memmem::{find, find_iter};
use serde_json::json;

use crate::PATIENCE;
use crate::exchange::{Exchange, FIRST_ID, LEGACY, Retry, Stamped, excerpt};

pub const LAST_CHUNK: &[u8] = b"\r\n0\r\n\r\n";

/// A connection with at most one request in flight.
pub struct Connection {
    pub socket: TcpStream,
    pub inbox: Vec<u8>,
    /// The id of the request in flight.
    pub id: u64,
    /// The request line and the headers, without the length.
    head: String,
    first_round: Option<Stamped>,
}

/// A whole response.
pub struct Response<'a> {
    head: &'a [u8],
    body: &'a [u8],
}

impl Connection {
    pub fn open(address: SocketAddr, exchange: &Exchange) -> Self {
        Self::over(TcpStream::connect(address).expect("cannot connect"), exchange)
    }

    pub fn over(socket: TcpStream, exchange: &Exchange) -> Self {
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        let mut head = format!("POST /mcp HTTP/1.1\r\nHost: {}\r\n", socket.peer_addr().unwrap());
        head.extend(exchange.headers().iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        let mut connection = Self { socket, inbox: Vec::new(), id: 0, head, first_round: None };
        if exchange.call.legacy {
            connection.start_session();
        }
        connection
    }

    fn start_session(&mut self) {
        let client = json!({"name": "driver", "version": "1.0.0"});
        let params = json!({"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": client});
        let initialize =
            json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
        self.post(&initialize.to_string());
        let session = self.wait(|response| {
            header(response.head, "mcp-session-id").expect("the server gave no session").to_owned()
        });
        self.head += &format!("Mcp-Session-Id: {session}\r\n");
        self.post(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        self.wait(|response| response.expect_status("202"));
    }

    fn post(&mut self, body: &str) {
        self.socket.write_all(&frame(&self.head, body)).unwrap();
        self.inbox.clear();
    }

    pub fn send(&mut self, exchange: &mut Exchange, retry: Option<&Retry>) {
        self.id = exchange.next_id();
        if retry.is_some() {
            return self.post(&exchange.body(self.id, retry));
        }
        let request = self.first_round.get_or_insert_with(|| {
            Stamped::new(frame(&self.head, &exchange.body(FIRST_ID, None)), FIRST_ID)
        });
        self.socket.write_all(request.with_id(self.id)).unwrap();
        self.inbox.clear();
    }

    /// Sends one round and waits for its answer.
    pub fn round(&mut self, exchange: &mut Exchange, retry: Option<&Retry>) -> Vec<u8> {
        self.send(exchange, retry);
        self.wait(|response| response.message().to_vec())
    }

    pub fn wait<T>(&mut self, read: impl FnOnce(Response) -> T) -> T {
        loop {
            self.receive(&mut [0; 1 << 14]);
            if let Some(response) = self.response() {
                return read(response);
            }
        }
    }

    /// Reads once from the socket.
    pub fn receive(&mut self, scratch: &mut [u8]) {
        let count = self.socket.read(scratch).expect("no answer");
        assert!(count > 0, "the server closed the connection: {}", excerpt(&self.inbox));
        self.inbox.extend_from_slice(&scratch[..count]);
    }

    /// The response, once all of it is here. It can be taken only once.
    pub fn response(&mut self) -> Option<Response<'_>> {
        let start = find(&self.inbox, b"\r\n\r\n")? + 4;
        let (head, body) = self.inbox.split_at_mut(start);
        let length = match header(head, "content-length") {
            Some(length) => length.parse().unwrap(),
            None if body.ends_with(LAST_CHUNK) || body == &LAST_CHUNK[2..] => join_chunks(body),
            None => return None,
        };
        Some(Response { head, body: body.get(..length)? })
    }
}

impl Response<'_> {
    pub fn expect_status(&self, status: &str) {
        let is_expected = self.head["HTTP/1.1 ".len()..].starts_with(status.as_bytes());
        assert!(is_expected, "not {status}: {}{}", excerpt(self.head), excerpt(self.body));
    }

    /// The JSON-RPC response: the body, or its last event.
    pub fn message(&self) -> &[u8] {
        if header(self.head, "content-type").is_none_or(|kind| !kind.contains("event-stream")) {
            return self.body;
        }
        let mut lines = self.body.rsplit(|byte| *byte == b'\n');
        lines.find_map(|line| line.strip_prefix(b"data:")).expect("a stream with no event")
    }

    pub fn progress_notifications(&self) -> usize {
        find_iter(self.body, b"\"notifications/progress\"").count()
    }
}

fn frame(head: &str, body: &str) -> Vec<u8> {
    format!("{head}Content-Length: {}\r\n\r\n{body}", body.len()).into()
}

fn header<'a>(head: &'a [u8], name: &str) -> Option<&'a str> {
    let mut fields = str::from_utf8(head).ok()?.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(field, _)| field.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
}

/// Moves the data of a chunked body to its start, and returns its length.
fn join_chunks(body: &mut [u8]) -> usize {
    let (mut at, mut length) = (0, 0);
    loop {
        let digits = find(&body[at..], b"\r\n").expect("a chunk's size");
        let size =
            usize::from_str_radix(str::from_utf8(&body[at..at + digits]).unwrap(), 16).unwrap();
        if size == 0 {
            return length;
        }
        at += digits + 2;
        body.copy_within(at..at + size, length);
        (at, length) = (at + size + 2, length + size);
    }
}
