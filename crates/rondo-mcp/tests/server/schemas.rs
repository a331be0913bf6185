//! Schemas from Rust types, and arguments and output against them.

use std::collections::BTreeMap;

use rondo_mcp::{
    Json, NoArgs, Revision, Server, Tool, Value, json, model::ToolResult, testing::TestClient, tool,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    questions::assert_fails,
    wire::{Pipe, call, modern, text},
};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Size {
    /// Fits in a pocket
    Small,
    Large,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
struct Place {
    city: String,
    floor: Option<u32>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Tree {
    children: Vec<Tree>,
}

#[tool]
async fn order(
    /// How many
    count: u64,
    gift: Option<bool>,
    items: Option<Vec<i32>>,
    size: Option<Size>,
    to: Option<Place>,
    #[schemars(length(max = 3))] code: Option<String>,
) -> String {
    format!("{count} {gift:?} {items:?} {size:?} {to:?} {code:?}").replace(" None", "")
}

fn with(tool: Tool) -> Server {
    Server::new("schemas", "1").tool(tool)
}

async fn input_schema(tool: Tool) -> Value {
    let listed = Pipe::open(with(tool)).exchange(modern(1, "tools/list", json!({}))).await;
    listed["result"]["tools"][0]["inputSchema"].clone()
}

fn refusal(tool: Tool) -> String {
    Server::new("schemas", "1").catalog().add_tool(tool).unwrap_err().to_string()
}

#[tokio::test]
async fn a_derived_schema_is_inlined_and_plain() {
    let place =
        json!({ "city": { "type": "string" }, "floor": { "type": "integer", "minimum": 0 } });
    let properties = json!({
        "count": { "description": "How many", "type": "integer", "minimum": 0 },
        "gift": { "type": "boolean" },
        "items": { "type": "array", "items": { "type": "integer" } },
        "size": {
            "type": "string",
            "enum": ["large", "small"],
            "description": "\"small\": Fits in a pocket",
        },
        "to": { "type": "object", "properties": place, "required": ["city"] },
        "code": { "type": "string", "maxLength": 3 },
    });
    let expected = json!({ "type": "object", "properties": properties, "required": ["count"] });
    assert_eq!(input_schema(order::tool()).await, expected);
}

#[tokio::test]
async fn no_schema_is_true_and_every_root_has_properties() {
    #[tool]
    async fn loose(
        any: Value,
        all: Vec<Value>,
        map: BTreeMap<String, Value>,
        pair: (u8, bool),
    ) -> String {
        json!([any, all, map, pair]).to_string()
    }
    let properties = input_schema(loose::tool()).await["properties"].take();
    assert_eq!(properties["any"], json!({}));
    assert_eq!(properties["all"], json!({ "type": "array", "items": {} }));
    assert_eq!(properties["map"], json!({ "type": "object", "additionalProperties": {} }));
    assert_eq!(properties["pair"]["items"], json!({}));
    let empty = json!({ "type": "object", "properties": {} });
    assert_eq!(input_schema(Tool::new("none", async |_, NoArgs {}| ())).await, empty);
    assert_eq!(input_schema(Tool::new("any", async |_, _: Value| ())).await, empty);
}

#[tokio::test]
async fn a_recursive_type_keeps_its_reference_in_every_revision() {
    #[tool]
    async fn grow(tree: Tree) -> Json<Vec<Tree>> {
        Json(tree.children)
    }
    assert!(input_schema(grow::tool()).await["$defs"]["Tree"].is_object());
    for revision in Revision::ALL {
        let client = TestClient::connect(with(grow::tool()), revision).await;
        let grow =
            |leaf| client.call("grow", json!({ "tree": { "children": [{ "children": [leaf] }] } }));
        assert!(!grow(json!({ "children": [] })).await.unwrap().is_error);
        assert!(
            grow(json!({})).await.unwrap().text().contains("`tree.children.0.children.0.children`")
        );
    }
}

#[test]
fn arguments_that_are_no_struct_are_refused_with_the_fix() {
    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "kind")]
    enum Shape {
        Dot {},
        Line {},
    }
    for tool in [
        Tool::new("t", async |_, _: Shape| ()),
        Tool::new("t", async |_, _: Size| ()),
        Tool::new("t", async |_, _: Vec<u8>| ()),
    ] {
        assert!(refusal(tool).contains("put an enum or a list in a field"));
    }
}

#[tokio::test]
async fn what_models_write_is_converted_where_the_schema_leaves_no_doubt() {
    let mut pipe = Pipe::open(with(order::tool()));
    for (arguments, expected) in [
        (json!({ "count": "5", "gift": "true", "items": "[1]" }), "5 Some(true) Some([1])"),
        (json!({ "count": 30.0, "size": "small", "code": "007" }), "30 Some(Small) Some(\"007\")"),
        (json!({ "count": 9_223_372_036_854_775_807_u64 }), "9223372036854775807"),
        (
            json!({ "count": "9223372036854775809", "gift": null, "to": null }),
            "9223372036854775809",
        ),
    ] {
        assert_eq!(text(&pipe.exchange(call(1, "order", arguments)).await), expected);
    }
}

#[tokio::test]
async fn a_bad_argument_is_a_tool_error_that_names_the_field_in_every_revision() {
    for revision in Revision::ALL {
        let client = TestClient::connect(with(order::tool()), revision).await;
        for (arguments, parts) in [
            (json!({}), ["`count`", "required"]),
            (json!({ "count": null }), ["`count`", "integer"]),
            (json!({ "count": 30.5 }), ["`count`", "integer"]),
            (json!({ "count": "five" }), ["`count`", "integer"]),
            (json!({ "count": 1, "size": "huge" }), ["`size`", "small"]),
            (json!({ "count": 1, "code": "long" }), ["`code`", "3"]),
            (json!({ "count": 1, "to": { "city": 5 } }), ["`to.city`", "string"]),
            (json!({ "count": 1, "items": [1, 4_000_000_000_u64] }), ["`items[1]`", "i32"]),
        ] {
            let result = client.call("order", arguments).await.unwrap();
            let said = result.text();
            assert!(result.is_error && parts.iter().all(|part| said.contains(part)), "{said}");
        }
        assert_fails(client.call("nothing", ()).await, -32602, "Unknown tool: nothing");
    }
}

#[tokio::test]
async fn a_hand_written_schema_is_served_as_given_and_enforced_in_full() {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "definitions": { "small": { "type": "number", "maximum": 9.5, "format": "uint32" } },
        "properties": { "n": { "$ref": "#/definitions/small" } },
        "oneOf": [{ "required": ["n"] }, { "required": ["m"] }],
    });
    let tool = Tool::with_schema("t", schema.clone(), async |_, given: Value| given.to_string());
    assert_eq!(input_schema(tool.clone()).await, schema);
    let mut pipe = Pipe::open(with(tool));
    assert_eq!(text(&pipe.exchange(call(1, "t", json!({ "n": 1.25 }))).await), r#"{"n":1.25}"#);
    // Whichever of two members the handler gets, it is one that was checked.
    for arguments in [r#"{"n":10}"#, r#"{"n":1,"m":1}"#, r#"{"n":1,"n":10}"#, r#"{"n":1e400}"#] {
        pipe.write(call(1, "t", json!("HERE")).to_string().replace("\"HERE\"", arguments) + "\n")
            .await;
        let response = pipe.next().await;
        assert_eq!(response["result"]["isError"], true, "{arguments}: {response}");
    }
}

#[tokio::test]
async fn a_schema_that_waits_as_text_keeps_its_order_numbers_and_depth() {
    for depth in [0, 97, 98, 140] {
        let note = (0..depth).fold(json!("é\n"), |inner, _| json!([inner]));
        let properties = json!({
            "z": { "maximum": 0.300_000_000_000_000_04, "x-note": note },
            "a": { "const": u64::MAX },
        });
        let schema = json!({ "type": "object", "properties": properties });
        let tool = Tool::with_schema("t", schema.clone(), async |_, _: Value| "ran");
        let mut pipe = Pipe::open(with(tool));
        pipe.send(modern(1, "tools/list", json!({}))).await;
        assert!(pipe.line().await.unwrap().contains(&schema.to_string()), "{depth}");
        let fitting = json!({ "z": 0.300_000_000_000_000_04, "a": u64::MAX });
        assert_eq!(text(&pipe.exchange(call(2, "t", fitting)).await), "ran");
        for arguments in [json!({ "z": 0.300_000_000_000_000_1 }), json!({ "a": u64::MAX - 1 })] {
            assert_eq!(pipe.exchange(call(3, "t", arguments)).await["result"]["isError"], true);
        }
    }
}

#[tokio::test]
async fn structured_output_fits_its_schema_or_the_call_fails() {
    #[derive(Serialize, JsonSchema)]
    struct Reading {
        value: f64,
        unit: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        notes: Vec<String>,
    }
    #[tool]
    async fn read(value: String) -> Json<Reading> {
        Json(Reading { value: value.parse().unwrap(), unit: None, notes: Vec::new() })
    }
    for revision in Revision::ALL {
        let plain = Tool::new("plain", async |_, NoArgs {}| ToolResult::default());
        let server = with(read::tool()).tool(plain.output_schema(json!({ "type": "object" })));
        // The client checks the output against the schema that its revision was given.
        let client = TestClient::connect(server, revision).await;
        let result = client.call("read", json!({ "value": "1.5" })).await.unwrap();
        assert_eq!(result.text(), r#"{"value":1.5,"unit":null}"#);
        assert_eq!(result.structured_content.is_some(), revision >= Revision::V2025_06_18);
        let result = client.call("read", json!({ "value": "NaN" })).await.unwrap();
        assert!(result.is_error && result.text().contains("`value`"));
        assert!(client.call("plain", ()).await.unwrap().is_error);
    }
}

#[tokio::test]
async fn a_remote_reference_is_never_fetched_and_a_cycle_ends() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}/schema.json", listener.local_addr().unwrap());
    let tool = |property: Value| {
        let cycle =
            json!({ "a": { "$ref": "#/$defs/b" }, "b": { "anyOf": [{ "$ref": "#/$defs/a" }] } });
        let schema = json!({ "type": "object", "properties": { "x": property }, "$defs": cycle });
        Tool::with_schema("t", schema, async |_, _: Value| "ran")
    };
    assert!(refusal(tool(json!({ "$ref": url }))).contains("invalid schema"));
    assert!(listener.accept().is_err());
    let mut pipe = Pipe::open(with(tool(json!({ "$ref": "#/$defs/a", "type": "integer" }))));
    assert!(text(&pipe.exchange(call(1, "t", json!({ "x": [] }))).await).contains("`x`"));
}

#[tokio::test]
async fn an_output_url_need_not_be_a_uri() {
    #[derive(Serialize, JsonSchema)]
    struct Link {
        #[schemars(url)]
        url: String,
    }
    #[tool]
    async fn link(month: u8) -> Json<Link> {
        Json(Link { url: format!("https://example.com/?months[]={month}") })
    }
    let response =
        Pipe::open(with(link::tool())).exchange(call(1, "link", json!({ "month": 3 }))).await;
    assert_eq!(response["result"]["structuredContent"]["url"], "https://example.com/?months[]=3");
}

#[tokio::test]
async fn a_number_in_a_uri_may_have_leading_zeros() {
    #[rondo_mcp::resource("logs://{month}/{code}{?tags*}")]
    async fn logs(month: u8, code: String, tags: Vec<String>) -> String {
        format!("{month} {code} {tags:?}")
    }
    let server = Server::new("schemas", "1").resource(logs::resource());
    let read = modern(1, "resources/read", json!({ "uri": "logs://03/03?tags=a&tags=b" }));
    let response = Pipe::open(server).exchange(read).await;
    assert_eq!(response["result"]["contents"][0]["text"], r#"3 03 ["a", "b"]"#);
}
