//! Two floors; neither is an MCP server.
//!
//! Plain: read the request and answer fixed bytes (made once for each request length).
//! `--work`: parse with serde_json, run the tool and serialise for every request, with no
//! validation, cancellation or dispatch machinery.
use common::*;
use hmac::{Hmac, KeyInit, Mac};
use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use serde::Deserialize;
use serde_json::{Value, from_str, json, to_writer, value::RawValue};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::task::{Context, Poll};
use std::{cell::RefCell, convert::Infallible, fs::File, os::fd::AsFd, pin::Pin, sync::LazyLock};

#[derive(Deserialize)]
struct Request<'a> {
    id: &'a RawValue,
    method: &'a str,
    params: Params<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params<'a> {
    name: Option<&'a str>,
    arguments: Option<&'a RawValue>,
    request_state: Option<&'a str>,
    input_responses: Option<Value>,
}

static TOOLS: LazyLock<String> = LazyLock::new(|| {
    let own = ["add", "echo", "rows", "confirm"]
        .map(|name| (name.into(), name.into(), json!({"type": "object"})));
    let tool =
        |(name, about, schema)| json!({"name": name, "description": about, "inputSchema": schema});
    own.into_iter().chain(fillers()).map(tool).collect::<Value>().to_string()
});
static FORM: LazyLock<String> = LazyLock::new(|| confirm_schema().to_string());

fn seal(item: &str) -> String {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(&KEY).unwrap().chain_update(item);
    format!("{item}.{}", common::base64(&mac.finalize().into_bytes()))
}

fn text(out: &mut Vec<u8>, text: &str) -> io::Result<()> {
    out.extend(br#""resultType":"complete","content":[{"type":"text","text":"#);
    to_writer(&mut *out, text)?;
    out.write_all(b"}]")
}

fn compute(request: &[u8]) -> io::Result<Bytes> {
    let Request { id, method, params } =
        from_str(str::from_utf8(request).map_err(io::Error::other)?)?;
    let mut out = Vec::with_capacity(request.len() + 256);
    write!(out, r#"{{"jsonrpc":"2.0","id":{id},"result":{{"#)?;
    let arguments = params.arguments.map_or("{}", RawValue::get);
    match params.name.unwrap_or(method) {
        "add" => text(&mut out, &from_str(arguments).map(|Add { a, b }| (a + b).to_string())?)?,
        "echo" => text(&mut out, &from_str::<Echo>(arguments)?.text)?,
        "rows" => {
            let rows = serde_json::to_string(&rows(from_str::<Count>(arguments)?.n))?;
            out.reserve(rows.len() * 5 / 2);
            text(&mut out, &rows)?;
            write!(out, r#","structuredContent":{rows}"#)?;
        }
        "confirm" => {
            let Confirm { item } = from_str(arguments)?;
            let sealed = seal(&item);
            if let Some(state) = params.request_state {
                let ok = params
                    .input_responses
                    .is_some_and(|all| all["confirm"]["content"]["ok"] == true);
                text(&mut out, &verdict(ok && state == sealed, &item))?;
            } else {
                out.extend(br#""resultType":"input_required","requestState":"#);
                to_writer(&mut out, &sealed)?;
                out.extend(br#","inputRequests":{"confirm":{"method":"elicitation/create","params":{"message":"#);
                to_writer(&mut out, &format!("Confirm {item}?"))?;
                write!(out, r#","mode":"form","requestedSchema":{}}}}}}}"#, *FORM)?;
            }
        }
        _ => {
            out.reserve(TOOLS.len() + 256);
            write!(
                out,
                r#""resultType":"complete","ttlMs":0,"cacheScope":"private","tools":{}"#,
                *TOOLS
            )?;
        }
    }
    out.extend(
        br#","_meta":{"io.modelcontextprotocol/serverInfo":{"name":"bench","version":"1.0.0"}}}}"#,
    );
    Ok(out.into())
}

fn answer(work: bool, request: &[u8]) -> io::Result<Bytes> {
    thread_local!(static FIXED: RefCell<Vec<(usize, Bytes)>> = RefCell::default());
    if work {
        return compute(request);
    }
    FIXED.with_borrow_mut(|fixed| {
        if let Some((_, bytes)) = fixed.iter().find(|(len, _)| *len == request.len()) {
            return Ok(bytes.clone());
        }
        compute(request).inspect(|bytes| fixed.push((request.len(), bytes.clone())))
    })
}

/// One chunk, after which the body ends or (a listen stream) stays open.
struct Reply {
    data: Option<Bytes>,
    open: bool,
}

impl Body for Reply {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        match self.data.take() {
            None if self.open => Poll::Pending,
            data => Poll::Ready(data.map(|data| Ok(Frame::data(data)))),
        }
    }

    fn size_hint(&self) -> SizeHint {
        if self.open {
            SizeHint::new()
        } else {
            SizeHint::with_exact(self.data.as_ref().map_or(0, Bytes::len) as u64)
        }
    }
}

async fn post(work: bool, request: hyper::Request<Incoming>) -> io::Result<hyper::Response<Reply>> {
    const ACK: &[u8] =
        b"data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/subscriptions/acknowledged\"}\n\n";
    let open =
        request.headers().get("mcp-method").is_some_and(|method| method == "subscriptions/listen");
    let body = request.into_body().collect().await.map_err(io::Error::other)?.to_bytes();
    let (kind, data) = if open {
        ("text/event-stream", ACK.into())
    } else {
        ("application/json", answer(work, &body)?)
    };
    let mut response = hyper::Response::new(Reply { data: Some(data), open });
    response
        .headers_mut()
        .insert(hyper::header::CONTENT_TYPE, hyper::header::HeaderValue::from_static(kind));
    Ok(response)
}

fn stdio(work: bool) -> io::Result<()> {
    let mut input = BufReader::with_capacity(1 << 16, io::stdin().lock());
    let mut output =
        BufWriter::with_capacity(1 << 16, File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        output.write_all(&answer(work, &line)?)?;
        output.write_all(b"\n")?;
        if input.buffer().is_empty() {
            output.flush()?;
        }
        line.clear();
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let work = has_flag("--work");
    let Some(addr) = flag("--http") else { return stdio(work) };
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let listener = tokio::net::TcpListener::bind(addr).await?;
        loop {
            let (socket, _) = listener.accept().await?;
            socket.set_nodelay(true)?;
            let service = hyper::service::service_fn(move |request| post(work, request));
            let socket = hyper_util::rt::TokioIo::new(socket);
            tokio::spawn(
                hyper::server::conn::http1::Builder::new().serve_connection(socket, service),
            );
        }
    })
}
