//! Every example of the 2026-07-28 schema goes through the parser and the model, and back.

use std::collections::BTreeMap;
use std::fs;

use rondo_wire::model::*;
use rondo_wire::names::method;
use rondo_wire::{JsonObject, Message, RpcError, Schema, encode};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{parse, value};

#[test]
#[ignore = "needs MCP_SPEC_DIR"]
fn every_example_survives_a_round_trip() {
    let mut count = 0;
    for folder in fs::read_dir(rondo_test_support::spec_dir().join("2026-07-28/examples")).unwrap()
    {
        let folder = folder.unwrap();
        for file in fs::read_dir(folder.path()).unwrap() {
            let path = file.unwrap().path();
            let text = fs::read_to_string(&path).unwrap();
            let back = round_trip(folder.file_name().to_str().unwrap(), &text);
            assert_eq!(normal(back), normal(value(&text)), "{}", path.display());
            count += 1;
        }
    }
    assert!(count > 120, "only {count} examples");
}

fn round_trip(kind: &str, text: &str) -> Value {
    let example = value(text);
    if example.get("jsonrpc").is_none() {
        return part(kind, &example);
    }
    let mut out = Vec::new();
    let params = |params: &rondo_wire::Params| part(&format!("{kind}Params"), &value(params.raw()));
    match parse(text).unwrap() {
        Message::Request(it) => {
            encode::call(&mut out, Some(&it.id), it.params.method(), &params(&it.params))
        }
        Message::Notification(it) => {
            encode::call(&mut out, None, it.params.method(), &params(&it.params))
        }
        Message::Response(it) => match it.result() {
            Ok(result) => {
                let result = part(kind.trim_end_matches("Response"), &value(result));
                encode::result(&mut out, it.id.as_ref().unwrap(), &result);
            }
            Err(error) => encode::error(&mut out, it.id.as_ref(), error),
        },
    }
    serde_json::from_slice(&out).unwrap()
}

/// Rebuilds `example` from what the model reads of it.
fn part(kind: &str, example: &Value) -> Value {
    let question = |method: &str| {
        through::<Question>(&json!({"method": method, "params": example}))["params"].take()
    };
    match kind {
        "TextContent" | "ImageContent" | "AudioContent" | "EmbeddedResource" | "ResourceLink"
        | "ToolUseContent" | "ToolResultContent" => through::<Content>(example),
        "TextResourceContents" | "BlobResourceContents" => through::<ResourceContents>(example),
        "ClientCapabilities" => through::<ClientCapabilities>(example),
        "ServerCapabilities" => through::<ServerCapabilities>(example),
        "Tool" => through::<ToolInfo>(example),
        "Resource" => through::<ResourceInfo>(example),
        "Root" => through::<Root>(example),
        "SamplingMessage" => through::<SamplingMessage>(example),
        "ModelPreferences" => through::<JsonObject>(example),
        "InputRequests" => through::<BTreeMap<String, Question>>(example),
        "InputResponses" => answers(example),
        "CreateMessageRequest" | "ElicitRequest" | "ListRootsRequest" => {
            overlay(member::<rondo_wire::RequestId>(example, "id"), through::<Question>(example))
        }
        "CreateMessageRequestParams" => question(method::SAMPLE),
        "ElicitRequestFormParams" | "ElicitRequestURLParams" => question(method::ELICIT),
        "CreateMessageResult" => through::<Sampled>(example),
        "ElicitResult" => through::<Elicited>(example),
        "ListRootsResult" => through::<Roots>(example),
        "CancelledNotificationParams" => through::<Cancelled>(example),
        "LoggingMessageNotificationParams" => through::<LogMessage>(example),
        "ProgressNotificationParams" => through::<Progress>(example),
        _ if kind.ends_with("Error") => through::<RpcError>(example),
        _ if kind.ends_with("Schema") => {
            Schema::new(json!({"type": "object", "properties": {"field": example}}))
                .check_form()
                .unwrap();
            through::<Schema>(example)
        }
        _ if kind.ends_with("Params") => params(example),
        _ => result(kind, example),
    }
}

/// Parameters have no type of their own: the envelope finds the members that matter.
fn params(example: &Value) -> Value {
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": "any", "params": example});
    let params = crate::request(message.to_string()).params;
    let mut back =
        overlay(value(params.raw()), member::<SubscriptionFilter>(example, "notifications"));
    for (pointer, found) in [
        ("/arguments", Some(value(params.arguments()))),
        ("/inputResponses", params.input_responses().map(|json| answers(&value(json)))),
        ("/requestState", params.request_state().map(Value::from)),
        ("/_meta/progressToken", params.progress_token().map(|token| json!(token))),
        (
            "/_meta/io.modelcontextprotocol~1protocolVersion",
            params.protocol_version().map(Value::from),
        ),
        (
            "/_meta/io.modelcontextprotocol~1clientCapabilities",
            params.client_capabilities().map(value),
        ),
        (
            "/_meta/io.modelcontextprotocol~1clientInfo",
            params.client_info().map(|json| through::<Implementation>(&value(json))),
        ),
    ] {
        if let Some(place) = back.pointer_mut(pointer) {
            *place = found.unwrap_or_default();
        }
    }
    back
}

fn result(kind: &str, example: &Value) -> Value {
    let body = match kind {
        _ if example["resultType"] == "input_required" => overlay(
            member::<BTreeMap<String, Question>>(example, "inputRequests"),
            member::<String>(example, "requestState"),
        ),
        "CallToolResult" => through::<ToolResult>(example),
        "GetPromptResult" => through::<PromptResult>(example),
        "ReadResourceResult" => through::<ReadResult>(example),
        "DiscoverResult" => through::<Discovery>(example),
        "CompleteResult" => member::<Completion>(example, "completion"),
        "ListToolsResult" => member::<Vec<ToolInfo>>(example, "tools"),
        "ListPromptsResult" => member::<Vec<PromptInfo>>(example, "prompts"),
        "ListResourcesResult" => member::<Vec<ResourceInfo>>(example, "resources"),
        "ListResourceTemplatesResult" => member::<Vec<TemplateInfo>>(example, "resourceTemplates"),
        "SubscriptionsListenResult" => member::<JsonObject>(example, "_meta"),
        _ => panic!("no type of the model stands for {kind}"),
    };
    let cache = example.get("ttlMs").map(|_| through::<CacheHint>(example));
    let shared = ["resultType", "nextCursor"].map(|key| member::<String>(example, key));
    shared.into_iter().chain(cache).fold(body, overlay)
}

fn answers(example: &Value) -> Value {
    let answer = |(key, answer): (&String, &Value)| match answer.get("action") {
        Some(_) => (key.clone(), through::<Elicited>(answer)),
        None => (key.clone(), through::<Sampled>(answer)),
    };
    example.as_object().unwrap().iter().map(answer).collect()
}

fn through<T: Serialize + DeserializeOwned>(example: &Value) -> Value {
    let read = serde_json::from_str::<T>(&example.to_string());
    json!(read.unwrap_or_else(|error| panic!("{error} in {example}")))
}

/// An object of the one member `key`, if `example` has it.
fn member<T: Serialize + DeserializeOwned>(example: &Value, key: &str) -> Value {
    example.get(key).map(|member| (key, through::<T>(member))).into_iter().collect()
}

fn overlay(mut base: Value, top: Value) -> Value {
    base.as_object_mut().unwrap().extend(top.as_object().unwrap().clone());
    base
}

/// Leaves out members that only state the default, and makes `1` equal to `1.0`.
fn normal(json: Value) -> Value {
    let defaults = [("isError", json!(false)), ("mode", json!("form")), ("params", json!({}))];
    match json {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.into_iter().map(normal).collect(),
        Value::Object(members) => members
            .into_iter()
            .filter(|(key, member)| !defaults.contains(&(key, member.clone())))
            .map(|(key, member)| (key, normal(member)))
            .collect(),
        other => other,
    }
}
