//! The server's end of a pair of streams, which a test plays by hand.

use rondo_client::{Builder, Client, Target};
use rondo_test_support::PATIENCE;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, duplex},
    task::JoinHandle,
};

pub(crate) struct Peer {
    input: Lines<BufReader<DuplexStream>>,
    output: DuplexStream,
}

pub(crate) fn discovery() -> Value {
    json!({
        "resultType": "complete",
        "supportedVersions": ["2026-07-28"],
        "capabilities": { "tools": {} },
        "_meta": { "io.modelcontextprotocol/serverInfo": { "name": "new", "version": "1" } },
    })
}

pub(crate) fn initialized(revision: &str) -> Value {
    json!({
        "protocolVersion": revision,
        "capabilities": { "tools": { "listChanged": true }, "resources": { "subscribe": true } },
        "serverInfo": { "name": "old", "version": "1" },
    })
}

pub(crate) fn text(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

pub(crate) fn tool(name: &str) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" } })
}

pub(crate) fn spawn<F>(work: F) -> JoinHandle<F::Output>
where
    F: IntoFuture<IntoFuture: Send + 'static, Output: Send + 'static>,
{
    tokio::spawn(work.into_future())
}

impl Peer {
    pub(crate) fn new() -> (Self, Target) {
        let ((to_server, input), (output, from_server)) = (duplex(4096), duplex(64 << 10));
        (Self { input: BufReader::new(input).lines(), output }, Target::io(from_server, to_server))
    }

    /// A server of 2026-07-28, and a client that knows its tools.
    pub(crate) async fn modern(builder: Builder) -> (Self, Client) {
        let (mut peer, target) = Self::new();
        let connecting = spawn(builder.connect(target));
        peer.serve("server/discover", discovery()).await;
        peer.list(connecting.await.unwrap().unwrap()).await
    }

    /// The same for 2025-11-25.
    pub(crate) async fn legacy(builder: Builder) -> (Self, Client) {
        let (mut peer, target) = Self::new();
        let connecting = spawn(builder.connect(target));
        peer.refuse("server/discover", json!({ "code": -32601, "message": "no" })).await;
        peer.serve("initialize", initialized("2025-11-25")).await;
        peer.expect("notifications/initialized").await;
        peer.list(connecting.await.unwrap().unwrap()).await
    }

    async fn list(mut self, client: Client) -> (Self, Client) {
        let tools = json!({ "tools": [tool("t")] });
        tokio::join!(client.tools(), self.serve("tools/list", tools)).0.unwrap();
        (self, client)
    }

    pub(crate) async fn next(&mut self) -> Option<Value> {
        let line = tokio::time::timeout(PATIENCE * 10, self.input.next_line()).await;
        line.expect("the client sent nothing").unwrap().map(|line| line.parse().unwrap())
    }

    pub(crate) async fn expect(&mut self, method: &str) -> Value {
        let message = self.next().await.expect("the client closed the stream");
        assert_eq!(message["method"], method, "{message}");
        message
    }

    pub(crate) async fn write(&mut self, line: &str) {
        self.output.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    pub(crate) async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.write(&message.to_string()).await;
    }

    pub(crate) async fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params })).await;
    }

    pub(crate) async fn reply(&mut self, request: &Value, result: Value) {
        self.send(json!({ "id": request["id"], "result": result })).await;
    }

    /// Answers the next request, and gives it.
    pub(crate) async fn serve(&mut self, method: &str, result: Value) -> Value {
        let request = self.expect(method).await;
        self.reply(&request, result).await;
        request
    }

    pub(crate) async fn refuse(&mut self, method: &str, error: Value) {
        let request = self.expect(method).await;
        self.send(json!({ "id": request["id"], "error": error })).await;
    }

    /// Shows that the client has read all that came before, and has sent nothing else.
    pub(crate) async fn sync(&mut self, client: &Client) {
        tokio::join!(client.request("sync", ()), self.serve("sync", json!({}))).0.unwrap();
    }
}
