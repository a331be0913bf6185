//! Raw messages to and from a server, with nothing checked or repaired on the way.

use std::{net::SocketAddr, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, client::conn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rondo_mcp::{HttpBody, HttpService, Revision, Server, Value, json};
use rondo_test_support::PATIENCE;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines},
    net::TcpStream,
    task::JoinHandle,
};
use tower_service::Service;

/// Fails the test, instead of hanging it, if `future` never finishes.
pub(crate) async fn soon<F: IntoFuture>(future: F) -> F::Output {
    tokio::time::timeout(PATIENCE, future).await.expect("it never happened")
}

/// Waits for a condition.
pub(crate) async fn until(mut holds: impl FnMut() -> bool) {
    soon(async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    })
    .await;
}

/// Lets seconds pass on a clock that is paused, and all else come to rest.
pub(crate) async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

/// Moves a clock on that is not paused.
pub(crate) async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

/// The capabilities of a client that can be asked anything.
pub(crate) fn capabilities() -> Value {
    json!({ "elicitation": { "form": {}, "url": {} }, "sampling": {}, "roots": {} })
}

/// A request that names no revision.
pub(crate) fn legacy(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

/// A request of 2026-07-28. What `params` has in `_meta` is kept.
pub(crate) fn modern(id: impl Into<Value>, method: &str, mut params: Value) -> Value {
    for (key, default) in
        [("protocolVersion", json!(Revision::LATEST)), ("clientCapabilities", capabilities())]
    {
        let member = &mut params["_meta"][format!("io.modelcontextprotocol/{key}")];
        if member.is_null() {
            *member = default;
        }
    }
    legacy(id, method, params)
}

/// A tool call of 2026-07-28.
pub(crate) fn call(id: impl Into<Value>, tool: &str, arguments: Value) -> Value {
    modern(id, "tools/call", json!({ "name": tool, "arguments": arguments }))
}

pub(crate) fn initialize(revision: &str) -> Value {
    let info = json!({ "name": "test", "version": "1" });
    let params =
        json!({ "protocolVersion": revision, "capabilities": capabilities(), "clientInfo": info });
    legacy("hello", "initialize", params)
}

pub(crate) fn notification(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}

/// The first text of a tool's response.
#[track_caller]
pub(crate) fn text(response: &Value) -> &str {
    let text = response["result"]["content"][0]["text"].as_str();
    text.unwrap_or_else(|| panic!("no text in {response}"))
}

/// The code of an error response.
#[track_caller]
pub(crate) fn code(response: &Value) -> i64 {
    response["error"]["code"].as_i64().unwrap_or_else(|| panic!("no error in {response}"))
}

/// A server on the far end of a pair of pipes, each of which holds 64 KiB.
pub(crate) struct Pipe {
    pub(crate) input: DuplexStream,
    pub(crate) output: Lines<BufReader<DuplexStream>>,
    pub(crate) serving: JoinHandle<rondo_mcp::Result<()>>,
}

impl Pipe {
    pub(crate) fn open(server: Server) -> Self {
        let [(input, reader), (writer, output)] = [(); 2].map(|()| tokio::io::duplex(64 << 10));
        let serving = tokio::spawn(server.serve_io(reader, writer));
        Self { input, output: BufReader::new(output).lines(), serving }
    }

    /// A pipe on which an earlier revision has been agreed.
    pub(crate) async fn agreed(server: Server, revision: &str) -> Self {
        let mut pipe = Self::open(server);
        assert_eq!(
            pipe.exchange(initialize(revision)).await["result"]["protocolVersion"],
            revision
        );
        pipe
    }

    pub(crate) async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        soon(self.input.write_all(bytes.as_ref())).await.unwrap();
    }

    pub(crate) async fn send(&mut self, message: Value) {
        self.write(format!("{message}\n")).await;
    }

    pub(crate) async fn line(&mut self) -> Option<String> {
        soon(self.output.next_line()).await.unwrap()
    }

    pub(crate) async fn next(&mut self) -> Value {
        serde_json::from_str(&self.line().await.expect("the output ended")).unwrap()
    }

    /// Sends a message, and gives the next one that arrives.
    pub(crate) async fn exchange(&mut self, message: Value) -> Value {
        self.send(message).await;
        self.next().await
    }

    /// Ends the input, and gives all that the server writes until it has ended well.
    pub(crate) async fn finish(mut self) -> Vec<Value> {
        self.input.shutdown().await.unwrap();
        let mut rest = Vec::new();
        while let Some(line) = self.line().await {
            rest.push(serde_json::from_str(&line).unwrap());
        }
        soon(self.serving).await.unwrap().unwrap();
        rest
    }
}

/// An HTTP server on a free loopback port.
pub(crate) struct Http {
    pub(crate) address: SocketAddr,
    pub(crate) serving: JoinHandle<()>,
}

impl Http {
    pub(crate) async fn start(server: Server) -> Self {
        let bound = server.bind("0").await.unwrap();
        Self { address: bound.address(), serving: tokio::spawn(bound.serve()) }
    }

    /// Serves an app that has the endpoint at `/mcp`.
    pub(crate) async fn mount(app: axum::Router) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        Self { address, serving: tokio::spawn(async { axum::serve(listener, app).await.unwrap() }) }
    }

    /// A request to `/mcp` with no body, which accepts JSON and events.
    pub(crate) fn request(&self, method: Method) -> Outgoing {
        let request = http::Request::builder().method(method).uri("/mcp").body(Full::default());
        Outgoing { address: self.address, request: request.unwrap(), http2: false }
            .header("host", &self.address.to_string())
            .header("accept", "application/json, text/event-stream")
    }

    /// A POST of `message`, with the headers that its revision requires.
    pub(crate) fn post(&self, message: Value) -> Outgoing {
        let mut post = self.request(Method::POST).header("content-type", "application/json");
        let params = &message["params"];
        if let Some(revision) = params["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str()
        {
            post = post.header("mcp-protocol-version", revision);
            post = post.header("mcp-method", message["method"].as_str().unwrap());
            if let Some(name) =
                params["name"].as_str().or(params["uri"].as_str()).or(params["taskId"].as_str())
            {
                post = post.header("mcp-name", name);
            }
        }
        post.body(message.to_string())
    }

    /// Begins a session of an earlier revision, and gives its id.
    pub(crate) async fn session(&self, revision: &str) -> String {
        self.post(initialize(revision)).send().await.header("mcp-session-id").into()
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        self.serving.abort();
    }
}

/// An HTTP request, which gets a connection of its own.
pub(crate) struct Outgoing {
    address: SocketAddr,
    pub(crate) request: http::Request<Full<Bytes>>,
    http2: bool,
}

impl Outgoing {
    /// Sets a header, in place of any with this name.
    pub(crate) fn header(mut self, name: &'static str, value: &str) -> Self {
        self.request.headers_mut().insert(name, HeaderValue::from_str(value).unwrap());
        self
    }

    pub(crate) fn without(mut self, name: &str) -> Self {
        self.request.headers_mut().remove(name);
        self
    }

    pub(crate) fn session(self, id: &str) -> Self {
        self.header("mcp-session-id", id)
    }

    pub(crate) fn path(mut self, path: &str) -> Self {
        *self.request.uri_mut() = path.parse().unwrap();
        self
    }

    pub(crate) fn body(mut self, body: impl Into<Bytes>) -> Self {
        *self.request.body_mut() = Full::new(body.into());
        self
    }

    pub(crate) fn http2(self, http2: bool) -> Self {
        Self { http2, ..self }
    }

    /// Waits for the head of the response. Dropping this future, or the response, hangs up.
    pub(crate) async fn send(mut self) -> Response {
        if !self.http2 {
            return Link::open(self.address).await.send(self).await;
        }
        let socket = TokioIo::new(TcpStream::connect(self.address).await.unwrap());
        let host = self.request.headers_mut().remove("host").unwrap();
        let url = format!("http://{}{}", host.to_str().unwrap(), self.request.uri());
        let (mut sender, connection) =
            conn::http2::handshake(TokioExecutor::new(), socket).await.unwrap();
        tokio::spawn(connection);
        soon(sender.send_request(self.path(&url).request)).await.unwrap().into()
    }

    /// The status and the last message of the response, which is `null` if it has none.
    pub(crate) async fn outcome(self) -> (u16, Value) {
        let response = self.send().await;
        (response.status.as_u16(), response.messages().await.pop().unwrap_or_default())
    }
}

/// A connection of HTTP/1.1, for one request after another.
pub(crate) struct Link(conn::http1::SendRequest<Full<Bytes>>);

impl Link {
    pub(crate) async fn open(address: SocketAddr) -> Self {
        let socket = TokioIo::new(TcpStream::connect(address).await.unwrap());
        let (sender, connection) = conn::http1::handshake(socket).await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    pub(crate) async fn send(&mut self, outgoing: Outgoing) -> Response {
        soon(self.0.ready()).await.unwrap();
        soon(self.0.send_request(outgoing.request)).await.unwrap().into()
    }
}

pub(crate) struct Response {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    body: Incoming,
    unread: Vec<u8>,
}

impl From<http::Response<Incoming>> for Response {
    fn from(response: http::Response<Incoming>) -> Self {
        let (head, body) = response.into_parts();
        Self { status: head.status, headers: head.headers, body, unread: Vec::new() }
    }
}

impl Response {
    /// The value of a header, which is empty if there is none.
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// The next event or comment of a stream, or the whole of any other body.
    pub(crate) async fn event(&mut self) -> Option<String> {
        let end = loop {
            if let Some(at) = self.unread.windows(2).position(|pair| pair == b"\n\n") {
                break at + 2;
            }
            match soon(self.body.frame()).await {
                Some(frame) => self.unread.extend(frame.unwrap().into_data().unwrap()),
                None => break self.unread.len(),
            }
        };
        (end > 0).then(|| String::from_utf8(self.unread.drain(..end).collect()).unwrap())
    }

    /// The next message, whether the body is JSON or a stream.
    pub(crate) async fn next(&mut self) -> Option<Value> {
        loop {
            let event = self.event().await?;
            if !event.starts_with(':') {
                return Some(serde_json::from_str(event.trim_start_matches("data:")).unwrap());
            }
        }
    }

    pub(crate) async fn messages(mut self) -> Vec<Value> {
        let mut all = Vec::new();
        while let Some(message) = self.next().await {
            all.push(message);
        }
        all
    }
}

/// Sends a request to the service itself, so that no socket's buffer reads on the test's behalf.
pub(crate) async fn direct(
    service: &HttpService,
    request: http::Request<impl hyper::body::Body<Data = Bytes> + Send + 'static>,
) -> http::Response<HttpBody> {
    soon(service.clone().call(request)).await.unwrap()
}

pub(crate) async fn frame(body: &mut HttpBody) -> Option<String> {
    let data = soon(body.frame()).await?.unwrap().into_data().unwrap();
    Some(String::from_utf8(data.into()).unwrap())
}
