//! What the bridge says of itself, to clients and to servers.

use std::sync::Arc;

use futures_util::future::join_all;
use rondo_mcp::{
    Context, JsonObject, Result, Value,
    client::Builder,
    json,
    model::{ClientCapabilities, Discovery},
    wire::names::meta,
};

use crate::user::User;

/// The members that either era's introduction defines.
const KNOWN: [&str; 9] = [
    "_meta",
    "cacheScope",
    "capabilities",
    "instructions",
    "protocolVersion",
    "resultType",
    "serverInfo",
    "supportedVersions",
    "ttlMs",
];

/// Presents the bridge as the server behind it, or as the sum of those that answer.
pub(crate) async fn introduce(
    user: Arc<User>,
    cx: Context,
    mut own: Discovery,
) -> Result<Discovery> {
    let all = join_all(user.links.iter().map(|link| link.live_soon(&cx))).await;
    let mut instructions = Vec::new();
    own.capabilities.0.shift_remove("extensions");
    for (link, live) in user.links.iter().zip(all) {
        let live = live.map_err(|error| link.backend.fail(&cx, error));
        let Some(prefix) = &link.backend.prefix else {
            let server = live?.client.server();
            own.capabilities = server.capabilities.clone();
            instructions.extend(server.instructions.clone());
            own.extra = server.raw.decode().unwrap_or_default();
            let mut members: JsonObject =
                serde_json::from_value(json!(own.extra.get("_meta"))).unwrap_or_default();
            members
                .extend(server.identity.as_ref().map(|it| (meta::SERVER_INFO.into(), json!(it))));
            own.meta = Some(members).filter(|members| !members.is_empty());
            own.extra.retain(|key, _| !KNOWN.contains(&key.as_str()));
            continue;
        };
        let Ok(server) = live.map(|live| live.client.server()) else { continue };
        merge(&mut own.capabilities.0, &server.capabilities.0);
        let labelled = |text| format!("For the names that begin with {}:\n{text}", prefix.as_str());
        instructions.extend(server.instructions.as_ref().map(labelled));
    }
    // The bridge follows the experimental tasks of 2025-11-25 itself, and offers them to nobody.
    own.capabilities.0.shift_remove("tasks");
    own.instructions = (!instructions.is_empty()).then(|| instructions.join("\n\n"));
    Ok(own)
}

fn merge(all: &mut JsonObject, more: &JsonObject) {
    for (key, value) in more {
        match (all.entry(key).or_insert(Value::Null), value) {
            (Value::Object(all), Value::Object(more)) => merge(all, more),
            (slot @ (Value::Null | Value::Bool(false)), _) => *slot = value.clone(),
            _ => {}
        }
    }
}

/// An old server learns the capabilities once, for all of a user's clients. So unless there is
/// only one, whose own are fixed too, it is told of all that can cross.
pub(crate) fn as_client(mut builder: Builder, only: Option<&Context>) -> Builder {
    if let Some(info) = only.and_then(Context::client_info) {
        builder = builder.info(info);
    }
    if let Some(cx) = only.filter(|cx| !cx.revision().is_modern()) {
        return builder.capabilities(declared(cx));
    }
    let mut all = ClientCapabilities::default()
        .with(&["elicitation", "form"])
        .with(&["elicitation", "url"])
        .with(&["sampling", "tools"]);
    all.set(&["roots", "listChanged"], true.into());
    builder.capabilities(all.with_question_views())
}

/// What a client declared, as far as it can cross.
pub(crate) fn declared(cx: &Context) -> ClientCapabilities {
    let mut declared = cx.client_capabilities().clone();
    declared.0.shift_remove("tasks");
    if declared.roots() && !cx.revision().is_modern() {
        // The bridge announces a change when a call is open that can carry the question.
        declared.set(&["roots", "listChanged"], true.into());
    }
    declared
}
