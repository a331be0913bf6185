//! Turns a call into requests, and checks the answers, at little cost for each.

use memchr::memmem::find;
use serde_json::{Value, json};

use crate::calls::Call;

pub const MODERN: &str = "2026-07-28";
pub const LEGACY: &str = "2025-11-25";
/// Ids all have ten digits, so requests and answers keep their length.
pub const FIRST_ID: u64 = 1_000_000_000;
const DIGITS: usize = 10;

/// Bytes that hold one id.
pub struct Stamped {
    bytes: Vec<u8>,
    at: usize,
}

impl Stamped {
    pub fn new(bytes: Vec<u8>, id: u64) -> Self {
        let at = find(&bytes, id.to_string().as_bytes()).expect("the id is in the message");
        Self { bytes, at }
    }

    pub fn with_id(&mut self, id: u64) -> &[u8] {
        self.bytes[self.at..self.at + DIGITS].copy_from_slice(id.to_string().as_bytes());
        &self.bytes
    }

    /// The id of `other`, if it equals these bytes in all else.
    fn id_of(&self, other: &[u8]) -> Option<u64> {
        let (start, end) = (self.at, self.at + DIGITS);
        let same = other.len() == self.bytes.len()
            && other[..start] == self.bytes[..start]
            && other[end..] == self.bytes[end..];
        str::from_utf8(same.then(|| &other[start..end])?).ok()?.parse().ok()
    }
}

/// What the next round of a call must carry.
pub struct Retry {
    pub question: String,
    pub state: String,
}

/// One call, made again and again.
pub struct Exchange {
    pub call: Call,
    /// The `Authorization` header, if the server wants one.
    pub authorization: Option<String>,
    /// The members of `params`, without the braces.
    members: String,
    next_id: u64,
    /// The last final answer that passed the full check.
    good: Option<Stamped>,
}

impl Exchange {
    pub fn new(call: Call) -> Self {
        let mut params = call.params.clone();
        if !call.legacy {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientInfo": {"name": "driver", "version": "1.0.0"},
                "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
            });
        }
        if call.progress > 0 {
            params["_meta"]["progressToken"] = "p".into();
        }
        let params = params.to_string();
        let members = params[1..params.len() - 1].into();
        Self { call, authorization: None, members, next_id: FIRST_ID, good: None }
    }

    pub fn next_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id - 1
    }

    pub fn body(&self, id: u64, retry: Option<&Retry>) -> String {
        let answer = retry.map_or_else(String::new, |Retry { question, state }| {
            let accept = r#"{"action":"accept","content":{"ok":true}}"#;
            format!(
                r#","inputResponses":{{{}:{accept}}},"requestState":{}"#,
                json!(question),
                json!(state)
            )
        });
        let (method, members) = (self.call.method, &self.members);
        format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{{members}{answer}}}}}"#
        )
    }

    /// The first round as a line for stdio.
    pub fn line(&self) -> Stamped {
        Stamped::new((self.body(FIRST_ID, None) + "\n").into(), FIRST_ID)
    }

    /// The HTTP headers that the call's revision asks for.
    pub fn headers(&self) -> Vec<(&'static str, &str)> {
        let Call { method, params, legacy, .. } = &self.call;
        let mut headers = vec![
            ("Content-Type", "application/json"),
            ("Accept", "application/json, text/event-stream"),
            ("MCP-Protocol-Version", if *legacy { LEGACY } else { MODERN }),
        ];
        headers.extend(self.authorization.as_deref().map(|value| ("Authorization", value)));
        if !legacy {
            headers.push(("Mcp-Method", method));
            headers.extend(
                params["name"].as_str().or(params["uri"].as_str()).map(|name| ("Mcp-Name", name)),
            );
        }
        headers
    }

    pub fn answer_len(&self) -> usize {
        self.good.as_ref().map_or(0, |good| good.bytes.len())
    }

    /// The answer's id, and the next round if it asks for one. An answer either equals a fully
    /// checked one in all but its id, or is fully checked now.
    pub fn check(&mut self, answer: &[u8]) -> (u64, Option<Retry>) {
        if let Some(id) = self.good.as_ref().and_then(|good| good.id_of(answer)) {
            return (id, None);
        }
        let message: Value = serde_json::from_slice(answer).unwrap_or_default();
        let retry = self.call.asks.then(|| question(&message["result"])).flatten();
        let is_right = retry.is_some() || self.is_final(&message["result"]);
        let id = message["id"].as_u64().filter(|_| is_right);
        let id = id.unwrap_or_else(|| panic!("wrong answer: {}", excerpt(answer)));
        if retry.is_none() {
            self.good = Some(Stamped::new(answer.to_vec(), id));
        }
        (id, retry)
    }

    fn is_final(&self, result: &Value) -> bool {
        (self.call.legacy || result["resultType"] == "complete")
            && result["isError"] != true
            && (self.call.is_right)(result)
    }
}

/// The one form with a boolean `ok` that `result` asks for.
fn question(result: &Value) -> Option<Retry> {
    let (key, request) = result["inputRequests"].as_object()?.iter().next()?;
    let is_form = result["resultType"] == "input_required"
        && request["method"] == "elicitation/create"
        && request["params"]["requestedSchema"]["properties"]["ok"]["type"] == "boolean";
    let state = result["requestState"].as_str().filter(|_| is_form)?;
    Some(Retry { question: key.clone(), state: state.into() })
}

/// The start of `bytes`, for an error message.
pub fn excerpt(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(500)]).into_owned()
}
