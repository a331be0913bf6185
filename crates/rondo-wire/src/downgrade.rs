//! Rewrites messages of 2026-07-28 for the revisions before it.
//!
//! What a revision lacks is left out, or said in a way that it has. Members that no revision
//! defines are kept.

use serde_json::{Value, json};

use crate::{
    JsonObject,
    Revision::{self, V2025_03_26, V2025_06_18, V2025_11_25, V2026_07_28},
    model::{ClientCapabilities, Question},
    names::{meta, method},
    schema::types,
};

/// Members, each with the revision that brought it.
type Since = &'static [(&'static str, Revision)];

const RESULT: Since =
    &[("resultType", V2026_07_28), ("ttlMs", V2026_07_28), ("cacheScope", V2026_07_28)];
const DESCRIBED: Since = &[("title", V2025_06_18), ("_meta", V2025_06_18), ("icons", V2025_11_25)];
const TOOL: Since = &[("annotations", V2025_03_26), ("outputSchema", V2025_06_18)];
const IMPLEMENTATION: Since = &[("description", V2025_11_25), ("websiteUrl", V2025_11_25)];

/// The key under which a structured output that is not an object is wrapped in one.
const WRAPPER: &str = "result";

/// Rewrites the result of `method`.
pub fn result(revision: Revision, method: &str, result: &mut Value) {
    if revision.is_modern() {
        return;
    }
    leave_out(revision, result, RESULT);
    if let Some(Value::Object(members)) = result.get_mut("_meta") {
        members.shift_remove(meta::SERVER_INFO);
        if members.is_empty() {
            remove(result, "_meta");
        }
    }
    match method {
        method::INITIALIZE => {
            each(result, "serverInfo", |info| implementation(revision, info));
            each(result, "capabilities", |all| {
                leave_out(revision, all, &[("completions", V2025_03_26)])
            });
        }
        method::LIST_TOOLS => each(result, "tools", |one| entry(revision, one)),
        method::LIST_PROMPTS => each(result, "prompts", |one| entry(revision, one)),
        method::LIST_RESOURCES => each(result, "resources", |one| entry(revision, one)),
        method::LIST_TEMPLATES => each(result, "resourceTemplates", |one| entry(revision, one)),
        method::READ_RESOURCE => {
            each(result, "contents", |one| leave_out(revision, one, DESCRIBED))
        }
        method::GET_PROMPT => each(result, "messages", |message| {
            each(message, "content", |block| content(revision, block));
        }),
        method::CALL_TOOL => tool_result(revision, result),
        _ => {}
    }
}

/// Rewrites one tool, prompt, resource or template of a list.
pub fn entry(revision: Revision, entry: &mut Value) {
    if revision.is_modern() {
        return;
    }
    if entry.get("inputSchema").is_some() {
        if let Some(title) = entry.get("title").filter(|_| revision == V2025_03_26).cloned()
            && (entry["annotations"].is_null() || entry["annotations"].is_object())
        {
            entry["annotations"]["title"] = title;
        }
        leave_out(revision, entry, TOOL);
        output_schema(entry);
        for key in ["inputSchema", "outputSchema"] {
            each(entry, key, spell_out_boolean_properties);
        }
    }
    described(revision, entry);
    each(entry, "arguments", |argument| leave_out(revision, argument, DESCRIBED));
}

/// Rewrites the identity of a client or a server.
pub fn implementation(revision: Revision, info: &mut Value) {
    leave_out(revision, info, DESCRIBED);
    leave_out(revision, info, IMPLEMENTATION);
}

/// Rewrites the parameters of a notification.
pub fn notification(revision: Revision, method: &str, params: &mut Value) {
    if method == method::PROGRESS {
        leave_out(revision, params, &[("message", V2025_03_26)]);
    }
}

/// Leaves out what a client of `revision` cannot mean, whatever it declares.
pub fn client_capabilities(
    revision: Revision,
    mut declared: ClientCapabilities,
) -> ClientCapabilities {
    if revision.is_modern() {
        return declared;
    }
    declared.remove_tasks();
    let mut declared = Value::Object(declared.0);
    leave_out(revision, &mut declared, &[("elicitation", V2025_06_18)]);
    each(&mut declared, "elicitation", |modes| leave_out(revision, modes, &[("url", V2025_11_25)]));
    each(&mut declared, "sampling", |modes| leave_out(revision, modes, &[("tools", V2025_11_25)]));
    serde_json::from_value(declared).unwrap_or_default()
}

/// The parameters of the direct request that asks `question`, or why `revision` cannot ask it.
/// `id` must be unique: 2025-11-25 names each URL question.
pub fn question(revision: Revision, question: &Question, id: &str) -> Result<Value, String> {
    let mut params = json!(question.params());
    question_params(revision, question, id, &mut params).map(|()| params)
}

/// The same, for `params` as another server wrote them.
pub fn question_params(
    revision: Revision,
    question: &Question,
    id: &str,
    params: &mut Value,
) -> Result<(), String> {
    match question {
        Question::Url(_) if !revision.is_modern() && params.get("elicitationId").is_none() => {
            params["elicitationId"] = id.into();
        }
        Question::Form(_) if revision < V2025_11_25 => {
            remove(params, "mode");
            let fields = params.pointer_mut("/requestedSchema/properties");
            for (name, field) in fields.and_then(Value::as_object_mut).into_iter().flatten() {
                form_field(field).ok_or_else(|| {
                    format!("MCP {revision} has no multiple choice, which the field `{name}` needs")
                })?;
            }
        }
        Question::Sampling(_) if revision < V2025_11_25 => {
            let mut messages = Vec::new();
            each(params, "messages", |message| {
                let role = message["role"].clone();
                each(message, "content", |block| {
                    content(revision, block);
                    messages.push(json!({ "role": role, "content": block.take() }));
                });
            });
            params["messages"] = messages.into();
        }
        _ => {}
    }
    Ok(())
}

fn form_field(field: &mut Value) -> Option<()> {
    if field["type"] != "boolean" {
        remove(field, "default");
    }
    if let Some(Value::Array(choices)) = remove(field, "oneOf") {
        field["enum"] = choices.iter().map(|choice| choice["const"].clone()).collect();
        field["enumNames"] = choices.iter().map(|choice| choice["title"].clone()).collect();
    }
    (field["type"] != "array").then_some(())
}

fn tool_result(revision: Revision, result: &mut Value) {
    each(result, "content", |block| content(revision, block));
    let Some(output) = remove(result, "structuredContent") else { return };
    if result["content"].as_array().is_none_or(Vec::is_empty) {
        result["content"] = json!([{ "type": "text", "text": output.to_string() }]);
    }
    if revision >= V2025_06_18 {
        result["structuredContent"] =
            if output.is_object() { output } else { json!({ WRAPPER: output }) };
    }
}

/// Earlier revisions know only objects as output. A schema of anything else is wrapped as its
/// values are, and one that allows both kinds is left out.
fn output_schema(tool: &mut Value) {
    if tool["outputSchema"]["type"] == "object" {
        return;
    }
    let Some(mut schema) = remove(tool, "outputSchema") else { return };
    if types(&schema).next().is_some() && types(&schema).all(|name| name != "object") {
        let dialect = remove(&mut schema, "$schema");
        if schema.get("$id").is_none() {
            move_references(&mut schema);
        }
        tool["outputSchema"] =
            json!({ "type": "object", "properties": { WRAPPER: schema }, "required": [WRAPPER] });
        if let Some(dialect) = dialect {
            tool["outputSchema"]["$schema"] = dialect;
        }
    }
}

fn move_references(schema: &mut Value) {
    if let Some(Value::String(target)) = schema.get_mut("$ref")
        && (target == "#" || target.starts_with("#/"))
    {
        target.insert_str(1, &format!("/properties/{WRAPPER}"));
    }
    match schema {
        Value::Object(members) => members.values_mut().for_each(move_references),
        Value::Array(items) => items.iter_mut().for_each(move_references),
        _ => {}
    }
}

/// Earlier revisions require each of a tool's `properties` to be an object.
fn spell_out_boolean_properties(schema: &mut Value) {
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties.into_iter().flat_map(JsonObject::values_mut) {
        match property {
            Value::Bool(true) => *property = json!({}),
            Value::Bool(false) => *property = json!({ "not": {} }),
            _ => {}
        }
    }
}

fn content(revision: Revision, block: &mut Value) {
    let field = |key: &str| block[key].as_str().unwrap_or_default();
    let instead = match field("type") {
        "audio" if revision < V2025_03_26 => Some(format!(
            "[Audio ({}) left out: MCP {revision} cannot carry it]",
            field("mimeType")
        )),
        "resource_link" if revision < V2025_06_18 => {
            Some(format!("{}: {}", field("name"), field("uri")))
        }
        _ => None,
    };
    if let Some(text) = instead {
        *block = json!({ "type": "text", "text": text });
    }
    described(revision, block);
    each(block, "resource", |contents| leave_out(revision, contents, DESCRIBED));
}

fn described(revision: Revision, value: &mut Value) {
    leave_out(revision, value, DESCRIBED);
    each(value, "annotations", |hints| {
        leave_out(revision, hints, &[("lastModified", V2025_06_18)])
    });
}

fn leave_out(revision: Revision, value: &mut Value, members: Since) {
    for (key, _) in members.iter().filter(|(_, since)| revision < *since) {
        remove(value, key);
    }
}

fn remove(value: &mut Value, key: &str) -> Option<Value> {
    value.as_object_mut()?.shift_remove(key)
}

/// Rewrites the member `key`, or each of its elements if it is an array.
fn each(value: &mut Value, key: &str, mut rewrite: impl FnMut(&mut Value)) {
    match value.get_mut(key) {
        Some(Value::Array(all)) => all.iter_mut().for_each(rewrite),
        Some(one) => rewrite(one),
        None => {}
    }
}
