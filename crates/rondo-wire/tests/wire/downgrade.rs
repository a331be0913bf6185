use proptest::prelude::*;
use rondo_wire::Revision::{self, *};
use rondo_wire::model::{Question, ToolResult};
use rondo_wire::names::method;
use rondo_wire::{RpcError, Schema, downgrade};
use serde_json::{Value, json};

use crate::{any_json, seeded};

fn result(revision: Revision, method: &str, mut result: Value) -> Value {
    downgrade::result(revision, method, &mut result);
    result
}

fn entry(revision: Revision, mut entry: Value) -> Value {
    downgrade::entry(revision, &mut entry);
    entry
}

fn question(revision: Revision, method: &str, params: Value) -> Result<Value, String> {
    let question: Question =
        serde_json::from_value(json!({"method": method, "params": params})).unwrap();
    downgrade::question(revision, &question, "q1")
}

#[test]
fn only_the_newest_revision_has_result_types_and_cache_hints() {
    let modern = json!({
        "resultType": "complete", "ttlMs": 0, "cacheScope": "private", "tools": [], "unknown": 1,
        "_meta": {"io.modelcontextprotocol/serverInfo": {"name": "a", "version": "1"}},
    });
    assert_eq!(result(V2026_07_28, method::LIST_TOOLS, modern.clone()), modern);
    assert_eq!(result(V2025_11_25, method::LIST_TOOLS, modern), json!({"tools": [], "unknown": 1}));
}

#[test]
fn a_tool_keeps_what_each_revision_has() {
    let tool = json!({
        "name": "a", "inputSchema": {"type": "object"}, "title": "A", "icons": [], "_meta": {},
        "outputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true},
    });
    for (revision, members) in [
        (V2025_11_25, "name inputSchema title icons _meta outputSchema annotations"),
        (V2025_06_18, "name inputSchema title _meta outputSchema annotations"),
        (V2025_03_26, "name inputSchema annotations"),
        (V2024_11_05, "name inputSchema"),
    ] {
        let tool = entry(revision, tool.clone());
        let mut kept: Vec<_> = tool.as_object().unwrap().keys().map(String::as_str).collect();
        let mut members: Vec<_> = members.split(' ').collect();
        kept.sort_unstable();
        members.sort_unstable();
        assert_eq!(kept, members, "{revision}");
    }
    assert_eq!(entry(V2025_03_26, tool)["annotations"]["title"], "A");
}

#[test]
fn content_that_a_revision_lacks_becomes_text() {
    let content = json!({"content": [
        {"type": "audio", "data": "", "mimeType": "audio/wav"},
        {"type": "resource_link", "name": "Plan", "uri": "x:plan"},
    ]});
    let kinds = |revision| {
        let result = result(revision, method::CALL_TOOL, content.clone());
        [0, 1].map(|at| result["content"][at]["type"].clone())
    };
    assert_eq!(kinds(V2025_06_18), ["audio", "resource_link"]);
    assert_eq!(kinds(V2025_03_26), ["audio", "text"]);
    assert_eq!(kinds(V2024_11_05), ["text", "text"]);
    assert_eq!(
        result(V2024_11_05, method::CALL_TOOL, content)["content"][1]["text"],
        "Plan: x:plan"
    );
}

#[test]
fn output_that_is_not_an_object_is_wrapped_and_still_fits_its_schema() {
    let list = json!({"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}});
    let tool = entry(V2025_06_18, json!({"name": "a", "inputSchema": {}, "outputSchema": list}));
    let schema = Schema::new(tool["outputSchema"].clone());
    let output = |revision, output: Value| {
        result(revision, method::CALL_TOOL, json!({"structuredContent": output}))
    };

    assert_eq!(tool["outputSchema"]["type"], "object");
    let check = |list| schema.validate(&output(V2025_06_18, list)["structuredContent"].to_string());
    assert_eq!(check(json!([1])), Ok(()));
    assert!(check(json!(["a"])).is_err());
    assert_eq!(
        output(V2025_03_26, json!([1])),
        json!({"content": [{"type": "text", "text": "[1]"}]})
    );
}

#[test]
fn questions_take_each_revisions_shape() {
    let form = |field: Value| json!({"mode": "form", "message": "?", "requestedSchema": {"properties": {"f": field}}});
    let choice = json!({"type": "string", "default": "a", "oneOf": [{"const": "a", "title": "A"}]});
    let old = question(V2025_06_18, method::ELICIT, form(choice)).unwrap();
    assert_eq!(old.get("mode"), None);
    assert_eq!(
        old["requestedSchema"]["properties"]["f"],
        json!({"type": "string", "enum": ["a"], "enumNames": ["A"]})
    );

    let several = form(json!({"type": "array", "items": {"enum": ["a"]}}));
    assert_eq!(question(V2025_11_25, method::ELICIT, several.clone()), Ok(several.clone()));
    assert!(question(V2025_06_18, method::ELICIT, several).unwrap_err().contains("`f`"));

    let url = json!({"mode": "url", "message": "?", "url": "https://example.com"});
    assert_eq!(question(V2025_11_25, method::ELICIT, url).unwrap()["elicitationId"], "q1");

    let block = json!({"type": "text", "text": "a"});
    let sampling =
        json!({"maxTokens": 1, "messages": [{"role": "user", "content": [block, block]}]});
    let one = json!({"role": "user", "content": block});
    assert_eq!(
        question(V2025_06_18, method::SAMPLE, sampling).unwrap()["messages"],
        json!([one, one])
    );
}

#[test]
fn a_client_cannot_declare_what_its_revision_lacks() {
    let can = |revision| {
        let declared =
            serde_json::from_value(json!({"elicitation": {"form": {}, "url": {}}})).unwrap();
        let client = downgrade::client_capabilities(revision, declared);
        (client.forms(), client.urls())
    };
    assert_eq!(
        [V2025_11_25, V2025_06_18, V2025_03_26].map(can),
        [(true, true), (true, false), (false, false)]
    );
}

#[test]
fn a_missing_resource_has_each_revisions_code() {
    let code =
        |revision| RpcError::resource_not_found("x:a").fit(revision, method::READ_RESOURCE).code;
    assert_eq!(Revision::ALL.map(code), [-32602, -32002, -32002, -32002, -32002]);
}

proptest! {
    #![proptest_config(seeded())]

    /// A bridge rewrites what other servers send, so any shape can arrive.
    #[test]
    fn rewriting_any_shape_twice_changes_nothing_more(
        odd in any_json(),
        revision in prop::sample::select(&Revision::ALL[..]),
        method in "initialize|tools/list|tools/call|prompts/get|prompts/list|resources/read",
    ) {
        let tool = json!({"inputSchema": odd, "outputSchema": odd, "title": odd, "annotations": odd, "arguments": odd});
        let whole = json!({
            "tools": [tool, odd], "prompts": odd, "content": odd, "structuredContent": odd, "_meta": odd,
            "messages": [{"content": odd}, odd], "contents": odd, "serverInfo": odd, "capabilities": odd,
        });
        for input in [whole, odd] {
            let once = result(revision, &method, input);
            prop_assert_eq!(result(revision, &method, once.clone()), once);
        }
    }

    #[test]
    fn a_result_that_fits_needs_no_rewriting(output in any_json(), revision in prop::sample::select(&Revision::ALL[..])) {
        let mut tool = ToolResult::structured(&output).unwrap();
        tool.content.push("text".into());
        prop_assert_eq!(tool.fits(revision), result(revision, method::CALL_TOOL, json!(tool)) == json!(tool));
    }
}
