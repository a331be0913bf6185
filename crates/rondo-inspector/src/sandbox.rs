//! The sandbox of one view: an origin of its own, with the view's policy in a header.
//!
//! A view shares its origin with the proxy around it, and can script it. So the policy covers the
//! proxy too, and no two views share an origin.

use axum::{
    http::header,
    response::{Html, IntoResponse, Response},
};
use rondo_mcp::{
    Value,
    client::{Error, Result},
    json,
    model::{ReadResult, VIEW_MIME_TYPE, VIEW_SCHEME, is_view_domain},
    serde_json::from_value,
    wire::names::method,
};

use crate::{
    http::SITE,
    session::{Session, current_job},
};

const MOST_VIEWS: usize = 256;
const MOST_DOMAINS: usize = 64;
const LONGEST_DOMAIN: usize = 256;
const PROXY: &str = include_str!("../web/views/proxy.js");

#[derive(Clone)]
pub(crate) struct Sandbox {
    host: String,
    policy: String,
}

impl Sandbox {
    pub(crate) fn page(self) -> Response {
        let Self { host, policy } = self;
        let style = "html,body,iframe{display:block;width:100%;height:100%;margin:0;border:0}";
        let page = format!(
            "<!doctype html><meta charset=utf-8><title>Sandbox</title><style>{style}</style>\
             <body data-host=\"{host}\"><script type=module>{PROXY}</script>"
        );
        // The view's own frame inherits the policy, so it must count as an ancestor too.
        let policy = format!("{policy}; frame-ancestors {host} 'self'");
        ([(header::CONTENT_SECURITY_POLICY, policy)], Html(page)).into_response()
    }
}

impl Session {
    pub(crate) async fn keep_sandbox(&self, uri: &str) -> Result<Value> {
        if !uri.starts_with(VIEW_SCHEME) {
            return Err(Error::Protocol(format!("its URI does not start with {VIEW_SCHEME}")));
        }
        let read = self.request(method::READ_RESOURCE, json!({ "uri": uri })).await?;
        let contents = from_value(read).map_or(Vec::new(), |read: ReadResult| read.contents);
        let view =
            contents.into_iter().find(|one| one.mime_type.as_deref() == Some(VIEW_MIME_TYPE));
        let view = view.ok_or(Error::Protocol(format!("its type is not {VIEW_MIME_TYPE}")))?;
        let html = view.bytes().ok_or(Error::Protocol("it has no contents".into()))?;
        let ui = json!(view.meta)["ui"].take();

        let (policy, approved, dropped) = policy(&ui["csp"]);
        let sandbox = Sandbox { host: self.origin.clone(), policy };
        let entry = self.app.sandboxes.add(sandbox, MOST_VIEWS, "views").map_err(Error::Invalid)?;
        let event = json!({
            "job": current_job(),
            "host": format!("{}.{SITE}", entry.name),
            "html": String::from_utf8_lossy(&html).trim_start_matches('\u{feff}'),
            "csp": approved,
            "dropped": dropped,
            "permissions": ui["permissions"],
            "prefersBorder": ui["prefersBorder"],
        });
        self.events.send("sandbox", event);
        std::future::pending().await
    }
}

/// The content security policy for what a view declared, with the domains that it approves and the
/// entries that it drops.
fn policy(declared: &Value) -> (String, Value, Vec<&Value>) {
    let (mut approved, mut dropped) = (json!({}), Vec::new());
    let mut sources = |key: &str, otherwise: &str| {
        let mut domains = Vec::new();
        for entry in declared[key].as_array().into_iter().flatten() {
            match entry.as_str().filter(|one| one.len() <= LONGEST_DOMAIN && is_view_domain(one)) {
                Some(domain) if domains.len() < MOST_DOMAINS => domains.push(domain),
                _ => dropped.push(entry),
            }
        }
        approved[key] = json!(domains);
        if domains.is_empty() { otherwise.to_owned() } else { domains.join(" ") }
    };
    let connect = sources("connectDomains", "'none'");
    let resources = sources("resourceDomains", "");
    let frames = sources("frameDomains", "'none'");
    let base = sources("baseUriDomains", "'self'");
    let wasm = if declared["wasmUnsafeEval"] == true { "'wasm-unsafe-eval'" } else { "" };
    let policy = format!(
        "default-src 'none'; script-src 'self' 'unsafe-inline' {wasm} {resources}; \
         style-src 'self' 'unsafe-inline' {resources}; img-src 'self' data: {resources}; \
         media-src 'self' data: {resources}; font-src 'self' {resources}; connect-src {connect}; \
         frame-src {frames}; base-uri {base}; object-src 'none'; form-action 'none'"
    );
    (policy, approved, dropped)
}
