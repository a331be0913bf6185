//! `requestState` gives back what was sealed, and opens only if no character of it has changed.
#![no_main]

use std::io::Cursor;

use rondo_server::{Context, InputRequired, Result, Server, Tool};
use rondo_wire::Schema;
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(|input: (&str, &str, u16, u8)| {
    let (kept, inserted, at, removed) = input;
    let call = |state: Option<&str>| {
        exchange(json!({ "name": "keep", "arguments": { "kept": kept }, "requestState": state }))
    };
    let first = call(None);
    let sealed = first["result"]["requestState"].as_str().unwrap();
    let (before, after) = sealed.split_at(usize::from(at) % (sealed.len() + 1));
    let state = format!("{before}{inserted}{}", after.get(removed.into()..).unwrap_or_default());
    let second = call(Some(&state));
    if state == sealed {
        assert_eq!(second["result"]["content"][0]["text"], format!("opened {kept}"));
    } else {
        assert_eq!(second["error"]["code"], -32602);
    }
});

async fn keep(cx: Context, arguments: Value) -> Result<InputRequired> {
    match cx.request_state::<String>() {
        Some(kept) => Err(format!("opened {kept}").into()),
        None => InputRequired::new().state(&arguments["kept"]),
    }
}

fn exchange(mut params: Value) -> Value {
    thread_local! {
        static RUNTIME: tokio::runtime::Runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        static SERVER: Server = Server::new("fuzz", "1")
            .tool(Tool::with_schema("keep", Schema::from(json!({ "type": "object" })), keep));
    }
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let mut output = Vec::new();
    let serving =
        SERVER.with(Server::clone).serve_io(Cursor::new(request.to_string()), &mut output);
    RUNTIME.with(|runtime| runtime.block_on(serving)).unwrap();
    serde_json::from_slice(&output).unwrap()
}
