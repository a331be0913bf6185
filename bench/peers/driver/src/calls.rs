//! What each workload asks for, and what counts as the right result.

use serde_json::{Value, json};

/// A request, and the test of its final result.
pub struct Call {
    pub method: &'static str,
    /// The parameters, without `_meta`.
    pub params: Value,
    /// Whether it is sent as 2025-11-25, in a session.
    pub legacy: bool,
    /// Whether the server asks questions before it answers.
    pub asks: bool,
    /// How many progress notifications come before the result.
    pub progress: usize,
    pub is_right: Box<dyn Fn(&Value) -> bool>,
}

impl Call {
    fn new(
        method: &'static str,
        params: Value,
        is_right: impl Fn(&Value) -> bool + 'static,
    ) -> Self {
        Self {
            method,
            params,
            legacy: false,
            asks: false,
            progress: 0,
            is_right: Box::new(is_right),
        }
    }

    fn tool(name: &str, arguments: Value, is_right: impl Fn(&Value) -> bool + 'static) -> Self {
        Self::new("tools/call", json!({"name": name, "arguments": arguments}), is_right)
    }

    fn text_tool(name: &str, arguments: Value, text: impl Into<String>) -> Self {
        let text = text.into();
        Self::tool(name, arguments, move |result| result["content"][0]["text"] == text)
    }

    pub fn legacy(self) -> Self {
        Self { legacy: true, ..self }
    }
}

/// A line of 64 bytes. Every fourth has two quotes to escape.
pub fn prose(number: usize) -> String {
    let quote = if number.is_multiple_of(4) { '"' } else { '*' };
    let words = format!("{number:04} the quick brown fox jumps over the {quote}lazy{quote} dog");
    format!("{words:.<63}\n")
}

/// A line of 64 bytes, in characters of two, three and four bytes.
pub fn non_ascii(number: usize) -> String {
    format!("{:04} быстрая лиса 素早い茶色の狐 🦊🐕 én\n", number % 10_000)
}

/// A line of 64 bytes, nearly half of which need escaping.
pub fn escapes(number: usize) -> String {
    format!("{:07}\u{1b}{}", number, "a\"b\\c\td\n".repeat(7))
}

pub fn add() -> Call {
    Call::text_tool("add", json!({"a": 2.5, "b": 40.25}), "42.75")
}

pub fn echo(line: fn(usize) -> String, lines: usize) -> Call {
    let text: String = (0..lines).map(line).collect();
    assert_eq!(text.len(), 64 * lines);
    Call::text_tool("echo", json!({"text": text}), text)
}

pub fn rows(count: usize) -> Call {
    let rows = json!(common::rows(count as u32));
    Call::tool("rows", json!({"n": count}), move |result| {
        let text = result["content"][0]["text"].as_str().unwrap_or_default();
        result["structuredContent"] == rows
            && serde_json::from_str::<Value>(text).is_ok_and(|copy| copy == rows)
    })
}

pub fn list(fillers: usize) -> Call {
    let schema = common::filler_schema();
    Call::new("tools/list", json!({}), move |result| {
        let is_filler = |tool: &&Value| tool["inputSchema"]["properties"] == schema["properties"];
        result["tools"].as_array().is_some_and(|tools| {
            tools.len() == fillers + 4 && tools.iter().filter(is_filler).count() == fillers
        })
    })
}

pub fn confirm() -> Call {
    let call = Call::text_tool("confirm", json!({"item": "report.txt"}), "confirmed report.txt");
    Call { asks: true, ..call }
}

pub fn survey(tool: &str, questions: usize) -> Call {
    let call = Call::text_tool(tool, json!({"n": questions}), format!("{questions} confirmed"));
    Call { asks: true, ..call }
}

pub fn progress(steps: usize) -> Call {
    Call { progress: steps, ..Call::text_tool("progress", json!({"n": steps}), "done") }
}

pub fn image(bytes: usize) -> Call {
    let data = common::base64(&common::image(bytes as u32));
    Call::tool("image", json!({"n": bytes}), move |result| {
        result["content"][0]["data"] == data && result["content"][0]["mimeType"] == "image/png"
    })
}

/// Trees that are each one chain of 50 nodes, which is 100 levels of JSON.
pub fn nested(trees: usize) -> Call {
    let leaf = json!({"value": 1, "children": []});
    let tree = (1..50).fold(leaf, |child, _| json!({"value": 1, "children": [child]}));
    Call::text_tool("sum", json!({"trees": vec![tree; trees]}), (50 * trees).to_string())
}

pub fn read(template: usize) -> Call {
    let uri = format!("{}42", common::template_prefix(template));
    let text = common::item(template, "42");
    Call::new("resources/read", json!({"uri": uri}), move |result| {
        result["contents"][0]["text"] == text && result["contents"][0]["uri"] == uri
    })
}

pub fn prompt(lines: usize) -> Call {
    let code: String = (0..lines).map(prose).collect();
    let text = common::review("Rust", &code);
    let params = json!({"name": "review", "arguments": {"language": "Rust", "code": code}});
    Call::new("prompts/get", params, move |result| result["messages"][0]["content"]["text"] == text)
}

pub fn touch() -> Call {
    Call::text_tool("touch", json!({}), "touched")
}

pub fn listen() -> Call {
    let params = json!({"notifications": {"toolsListChanged": true}});
    // A listen has a result only when it ends, and none may end during a run.
    Call::new("subscriptions/listen", params, |_| false)
}
