//! An HTTP server on loopback whose answers a test scripts, down to the bytes.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use rondo_test_support::PATIENCE;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::mpsc,
};

use crate::peer::{discovery, initialized, tool};

#[derive(Clone, Debug)]
pub(crate) struct Seen {
    pub(crate) verb: String,
    pub(crate) path: String,
    headers: HashMap<String, String>,
    /// JSON, or the fields of a form.
    pub(crate) body: Value,
    /// Which connection it came on.
    pub(crate) connection: usize,
}

impl Seen {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// The JSON-RPC method, or else the HTTP one.
    pub(crate) fn what(&self) -> &str {
        self.body["method"].as_str().unwrap_or(&self.verb)
    }

    pub(crate) fn answer(&self, result: Value) -> String {
        json!({ "jsonrpc": "2.0", "id": self.body["id"], "result": result }).to_string()
    }

    pub(crate) fn ok(&self, result: Value) -> Reply {
        Reply::new(200, &self.answer(result)).header("content-type", "application/json")
    }

    pub(crate) fn error(&self, status: u16, code: i32) -> Reply {
        let error = json!({ "code": code, "message": "no" });
        let body = json!({ "jsonrpc": "2.0", "id": self.body["id"], "error": error });
        Reply::new(status, &body.to_string())
    }

    /// What a plain server of 2026-07-28 answers.
    pub(crate) fn modern(&self) -> Reply {
        match self.what() {
            "server/discover" => self.ok(discovery()),
            "tools/list" => self.ok(json!({ "tools": [tool("t")] })),
            _ => self.error(404, -32601),
        }
    }

    /// What a plain server of 2025-11-25 answers.
    pub(crate) fn legacy(&self) -> Reply {
        match self.what() {
            "server/discover" => self.error(400, -32000),
            "initialize" => self.ok(initialized("2025-11-25")).header("mcp-session-id", "s1"),
            "tools/list" => self.modern(),
            "GET" => Reply::new(405, ""),
            _ => Reply::new(202, ""),
        }
    }
}

pub(crate) struct Reply {
    head: String,
    chunks: mpsc::UnboundedReceiver<String>,
}

pub(crate) type Feed = mpsc::UnboundedSender<String>;

impl Reply {
    pub(crate) fn new(status: u16, body: &str) -> Self {
        let (feed, chunks) = mpsc::unbounded_channel();
        feed.send(body.into()).unwrap();
        Self { head: format!("HTTP/1.1 {status} X\r\n"), chunks }
    }

    /// A body that ends when its feed is dropped.
    pub(crate) fn held() -> (Self, Feed) {
        let (feed, chunks) = mpsc::unbounded_channel();
        (Self { chunks, ..Self::new(200, "") }, feed)
    }

    /// A stream of events that ends when its feed is dropped.
    pub(crate) fn stream() -> (Self, Feed) {
        let (feed, chunks) = mpsc::unbounded_channel();
        (Self { chunks, ..Self::events("") }, feed)
    }

    pub(crate) fn events(events: &str) -> Self {
        Self::new(200, events).header("content-type", "text/event-stream; charset=utf-8")
    }

    /// Closes the connection with no response.
    pub(crate) fn hang_up() -> Self {
        Self { head: String::new(), ..Self::new(0, "") }
    }

    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        self.head += &format!("{name}: {value}\r\n");
        self
    }
}

type Script = dyn Fn(&Seen) -> Reply + Send + Sync;

pub(crate) struct Mock {
    pub(crate) url: String,
    log: Arc<Mutex<Vec<Seen>>>,
}

impl Mock {
    pub(crate) async fn start(script: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let (log, script) = (Arc::new(Mutex::new(Vec::new())), Arc::new(script));
        let mock = Self { url, log: log.clone() };
        tokio::spawn(async move {
            for connection in 0..=usize::MAX {
                let (stream, _) = listener.accept().await.unwrap();
                tokio::spawn(serve(stream, connection, script.clone(), log.clone()));
            }
        });
        mock
    }

    pub(crate) fn seen(&self, what: &str) -> Vec<Seen> {
        self.all().into_iter().filter(|seen| seen.what() == what).collect()
    }

    pub(crate) fn all(&self) -> Vec<Seen> {
        self.log.lock().unwrap().clone()
    }
}

async fn serve(
    stream: TcpStream,
    connection: usize,
    script: Arc<Script>,
    log: Arc<Mutex<Vec<Seen>>>,
) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            stream.read_line(&mut head).await.ok().filter(|read| *read > 0)?;
        }
        let pairs = head.lines().filter_map(|line| line.split_once(": "));
        let headers: HashMap<_, _> = pairs.map(|(k, v)| (k.to_lowercase(), v.to_owned())).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
        stream.read_exact(&mut body).await.ok()?;
        let mut words = head.split(' ').map(String::from);
        let body = serde_json::from_slice(&body)
            .unwrap_or_else(|_| url::form_urlencoded::parse(&body).collect());
        let seen = Seen { verb: words.next()?, path: words.next()?, headers, body, connection };
        log.lock().unwrap().push(seen.clone());
        let mut reply = Some(script(&seen)).filter(|reply| !reply.head.is_empty())?;
        if reply.head.contains(" 204 ") {
            stream.write_all(format!("{}\r\n", reply.head).as_bytes()).await.ok()?;
            continue;
        }
        let head = format!("{}transfer-encoding: chunked\r\n\r\n", reply.head);
        stream.write_all(head.as_bytes()).await.ok()?;
        while let Some(chunk) = tokio::select! {
            biased;
            chunk = reply.chunks.recv() => chunk,
            _ = stream.fill_buf() => return None,
        } {
            if !chunk.is_empty() {
                stream
                    .write_all(format!("{:x}\r\n{chunk}\r\n", chunk.len()).as_bytes())
                    .await
                    .ok()?;
            }
        }
        stream.write_all(b"0\r\n\r\n").await.ok()?;
    }
}

pub(crate) async fn until(mut holds: impl FnMut() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.expect("the condition never held");
}
