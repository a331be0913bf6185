//! MCP Apps: views for tools and for questions.

use rondo_wire::{
    JsonObject,
    model::{Question, ResourceContents, Task, VIEW_SCHEME, is_view_domain},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Ask, Context, Resource, Server, catalog};

const SCRIPT: &str = include_str!("../web/view.js");
const SCRIPT_NAME: &str = "rondo:view";
const SCRIPT_TAG: &str = r#"<script src="rondo:view"></script>"#;

/// A page that a host shows in a sandbox, for a [tool](crate::Tool::view) or a
/// [question](Ask::view). Add it with [`Server::view`].
///
/// It can reach no site but those that are named here.
#[derive(Clone, Debug)]
#[must_use = "a view does nothing until it is added to a server"]
pub struct View {
    uri: String,
    name: String,
    description: Option<String>,
    html: String,
    /// What goes in `_meta.ui`.
    settings: Value,
}

/// A feature of the browser that a view asks for. The host need not grant it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permission {
    /// The camera.
    Camera,
    /// The microphone.
    Microphone,
    /// The user's location.
    Geolocation,
    /// Writing to the clipboard.
    ClipboardWrite,
}

impl View {
    /// A view at a `ui://` URI. In `html`, the tag `<script src="rondo:view"></script>` is replaced
    /// with a small script that talks to the host.
    #[track_caller]
    pub fn new(uri: impl Into<String>, name: impl Into<String>, html: impl AsRef<str>) -> Self {
        let (uri, html) = (uri.into(), html.as_ref().trim_start_matches('\u{feff}'));
        assert!(
            uri.starts_with(VIEW_SCHEME) && !uri.contains('{'),
            "cannot add the view `{uri}`: its URI starts with `ui://` and has no variables"
        );
        assert!(
            html.contains(SCRIPT_TAG) || !html.contains(SCRIPT_NAME),
            "cannot add the view `{uri}`: write its script tag exactly as {SCRIPT_TAG}"
        );
        let html = html.replacen(SCRIPT_TAG, &format!("<script>\n{SCRIPT}</script>"), 1);
        Self { uri, name: name.into(), description: None, html, settings: json!({}) }
    }

    /// What it shows.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.description = Some(description.into());
        self
    }

    /// Lets it fetch from, or open a WebSocket to, an origin such as `https://api.example.com`.
    #[track_caller]
    pub fn connect_domain(self, origin: &str) -> Self {
        self.allow("connectDomains", origin)
    }

    /// Lets it load scripts, styles, images, fonts and media from an origin, which may be a
    /// wildcard such as `https://*.example.com`.
    #[track_caller]
    pub fn resource_domain(self, origin: &str) -> Self {
        self.allow("resourceDomains", origin)
    }

    /// Lets it show an origin's pages in frames.
    #[track_caller]
    pub fn frame_domain(self, origin: &str) -> Self {
        self.allow("frameDomains", origin)
    }

    /// Lets its `<base>` name an origin.
    #[track_caller]
    pub fn base_uri_domain(self, origin: &str) -> Self {
        self.allow("baseUriDomains", origin)
    }

    /// Lets it compile WebAssembly.
    pub fn wasm(mut self) -> Self {
        self.settings["csp"]["wasmUnsafeEval"] = true.into();
        self
    }

    /// Asks for a feature of the browser.
    pub fn permission(mut self, permission: Permission) -> Self {
        let key = match permission {
            Permission::Camera => "camera",
            Permission::Microphone => "microphone",
            Permission::Geolocation => "geolocation",
            Permission::ClipboardWrite => "clipboardWrite",
        };
        self.settings["permissions"][key] = json!({});
        self
    }

    /// Asks for a sandbox origin of its own. Each host has its own format for this.
    pub fn sandbox_domain(mut self, domain: impl Into<String>) -> Self {
        self.settings["domain"] = domain.into().into();
        self
    }

    /// Whether the host should draw a border and a background. Hosts differ if it is not said.
    pub fn border(mut self, yes: bool) -> Self {
        self.settings["prefersBorder"] = yes.into();
        self
    }

    #[track_caller]
    fn allow(mut self, list: &str, origin: &str) -> Self {
        assert!(
            is_view_domain(origin),
            "cannot add the view `{}`: {origin:?} is not an origin such as `https://example.com`",
            self.uri
        );
        match &mut self.settings["csp"][list] {
            Value::Array(origins) => origins.push(origin.into()),
            absent => *absent = json!([origin]),
        }
        self
    }
}

/// For [`Catalog::add_resource`](crate::Catalog::add_resource), or to limit who sees the view.
impl From<View> for Resource {
    fn from(View { uri, name, description, html, settings }: View) -> Self {
        // Hosts review the settings in the list, and enforce those that come with the contents.
        let mut contents = ResourceContents::text(&uri, html);
        contents.meta.get_or_insert_default().insert("ui".into(), settings.clone());
        let resource = Self::fixed(uri, name, contents);
        description.into_iter().fold(resource.meta("ui", settings), Self::description)
    }
}

impl Server {
    /// Adds a view. A server with any `ui://` resource declares MCP Apps, with views for questions.
    #[track_caller]
    pub fn view(self, view: View) -> Self {
        self.resource(Resource::from(view))
    }
}

impl<T> Ask<'_, T> {
    /// Offers one of the server's [`View`]s to show the form, as the draft SEP-3118 has it.
    ///
    /// Clients that cannot use it show the plain form, which must be complete by itself. The answer
    /// is checked and counts the same either way.
    pub fn view(self, uri: impl Into<String>) -> Self {
        let uri = uri.into();
        if !uri.starts_with(VIEW_SCHEME) {
            tracing::warn!("a question's view is left out, since {uri:?} is not a `ui://` URI");
        }
        self.edit(|form| form.set_view(uri))
    }
}

/// Takes the view out of each form, unless the client takes views for questions and it is served.
///
/// The journal knows a question as the handler asked it, so an answer stays good if a later round
/// declares other capabilities.
pub(crate) fn negotiate(cx: &Context, questions: &mut [(String, Question)]) {
    for (_, question) in questions {
        negotiate_one(cx, question);
    }
}

/// A task's questions passed [`negotiate`] for the client that made it, but another may read them.
pub(crate) fn for_reader(cx: &Context, mut task: Task) -> Task {
    for json in task.input_requests.iter_mut().flat_map(JsonObject::values_mut) {
        if json.pointer("/params/_meta/ui").is_some()
            && let Ok(mut question) = Question::deserialize(&*json)
        {
            negotiate_one(cx, &mut question);
            *json = json!(question);
        }
    }
    task
}

fn negotiate_one(cx: &Context, question: &mut Question) {
    // A server that declares them by hand serves its views by hand too.
    let agreed = |view: &str| {
        cx.client_capabilities().question_views()
            && (cx.engine().server.declared.question_views() || catalog::is_view(cx, view))
    };
    if let Question::Form(form) = question
        && !form.view().is_some_and(agreed)
    {
        form.clear_view();
    }
}
