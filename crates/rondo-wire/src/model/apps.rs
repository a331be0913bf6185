//! MCP Apps: pages that a host shows for a tool or, under the draft SEP-3118, for a form.

use serde_json::{Value, json};

use super::{ClientCapabilities, Form, ServerCapabilities};
use crate::JsonObject;

/// The identifier of the Apps extension.
pub const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";
/// The type of a view's contents.
pub const VIEW_MIME_TYPE: &str = "text/html;profile=mcp-app";
/// What the URI of a view starts with.
pub const VIEW_SCHEME: &str = "ui://";

const MIME_TYPES: &[&str] = &["extensions", APPS_EXTENSION, "mimeTypes"];
const QUESTIONS: &[&str] = &["extensions", APPS_EXTENSION, "elicitation"];

impl ClientCapabilities {
    /// Whether the client shows views.
    pub fn views(&self) -> bool {
        let types = self.get(MIME_TYPES).and_then(Value::as_array);
        types.is_some_and(|types| types.iter().any(|one| one == VIEW_MIME_TYPE))
    }

    /// Whether the client lets a view show a form.
    pub fn question_views(&self) -> bool {
        self.forms() && self.views() && self.has(QUESTIONS)
    }

    /// Declares that the client shows views.
    #[must_use]
    pub fn with_views(mut self) -> Self {
        self.set(MIME_TYPES, json!([VIEW_MIME_TYPE]));
        self
    }

    /// Declares that the client shows views, and lets them show the forms that it takes.
    #[must_use]
    pub fn with_question_views(self) -> Self {
        self.with_views().with(QUESTIONS)
    }
}

impl ServerCapabilities {
    /// Whether the server may name a view for a form.
    pub fn question_views(&self) -> bool {
        self.has(QUESTIONS)
    }

    /// Declares that the server may name a view for a form.
    #[must_use]
    pub fn with_question_views(self) -> Self {
        self.with(QUESTIONS)
    }
}

impl Form {
    /// The view that may show this form, if it names one by a `ui://` URI.
    pub fn view(&self) -> Option<&str> {
        let uri = self.meta.as_ref()?.get("ui")?["resourceUri"].as_str()?;
        uri.starts_with(VIEW_SCHEME).then_some(uri)
    }

    /// Names the view that may show this form.
    pub fn set_view(&mut self, uri: impl Into<String>) {
        set_ui(&mut self.meta, "resourceUri", uri.into().into());
    }

    /// Takes the name of the view out, and keeps the rest of `_meta`.
    pub fn clear_view(&mut self) {
        let Some(meta) = &mut self.meta else { return };
        let Some(Value::Object(ui)) = meta.get_mut("ui") else { return };
        ui.shift_remove("resourceUri");
        if ui.is_empty() {
            meta.shift_remove("ui");
        }
        self.meta.take_if(|meta| meta.is_empty());
    }
}

impl super::ToolInfo {
    /// Names the view that shows this tool's calls.
    pub fn set_view(&mut self, uri: impl Into<String>) {
        set_ui(&mut self.meta, "resourceUri", uri.into().into());
    }

    /// Asks hosts to keep this tool from the model, and to let views call it.
    pub fn set_app_only(&mut self) {
        set_ui(&mut self.meta, "visibility", json!(["app"]));
    }

    /// Whether a host may offer this tool to its model.
    pub fn is_for_model(&self) -> bool {
        self.is_for("model")
    }

    /// Whether a view of the same server may call this tool.
    pub fn is_for_views(&self) -> bool {
        self.is_for("app")
    }

    fn is_for(&self, audience: &str) -> bool {
        match self.meta.as_ref().and_then(|meta| meta.get("ui")).map(|ui| &ui["visibility"]) {
            None | Some(Value::Null) => true,
            Some(all) => all.as_array().is_some_and(|all| all.iter().any(|one| one == audience)),
        }
    }
}

fn set_ui(meta: &mut Option<JsonObject>, key: &str, value: Value) {
    match meta.get_or_insert_default().entry("ui").or_insert(Value::Null) {
        Value::Object(ui) => drop(ui.insert(key.into(), value)),
        other => *other = json!({ key: value }),
    }
}

/// Whether `source` can stand for a site in a view's content security policy, as
/// `https://*.example.com` or `wss://example.com:8443/feed` can. A keyword, a bare scheme, a
/// wildcard for all hosts and anything that would end the directive cannot.
pub fn is_view_domain(source: &str) -> bool {
    let made_of = |text: &str, marks: &[u8]| {
        text.bytes().all(|byte| byte.is_ascii_alphanumeric() || marks.contains(&byte))
    };
    let (scheme, rest) = source.split_once("://").unwrap_or(("https", source));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (host, port) = authority.split_once(':').unwrap_or((authority, "*"));
    let mut labels = host.trim_prefix("*.").split('.');
    ["http", "https", "ws", "wss"].contains(&scheme)
        && labels.all(|label| !label.is_empty() && made_of(label, b"-"))
        && (port == "*" || port.parse::<u16>().is_ok() && made_of(port, b""))
        && made_of(path, b"/-._~%@+")
}
