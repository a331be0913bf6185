//! The page's files, which are embedded in the binary.

use axum::{
    http::header,
    response::{IntoResponse, Response},
};

use crate::http::SITE;

macro_rules! files {
    ($($path:literal,)*) => {
        &[$((concat!("/", $path), include_str!(concat!("../web/", $path))),)*]
    };
}

const FILES: &[(&str, &str)] = files![
    "backend.js",
    "catalogue.js",
    "content.js",
    "dom.js",
    "form/fields.js",
    "form/form.js",
    "icon.svg",
    "index.html",
    "json.js",
    "log.js",
    "main.js",
    "questions/bodies.js",
    "questions/card.js",
    "rows.js",
    "runs.js",
    "sections/prompts.js",
    "sections/resources.js",
    "sections/server.js",
    "sections/skills.js",
    "sections/tasks.js",
    "sections/template.js",
    "sections/tools.js",
    "splitter.js",
    "styles/controls.css",
    "styles/layout.css",
    "styles/parts.css",
    "switches.js",
    "theme.js",
    "timeline/command.js",
    "timeline/model.js",
    "timeline/panel.js",
    "views/requests.js",
    "views/view.js",
];

pub(crate) fn get(path: &str, port: u16) -> Option<Response> {
    let path = if path == "/" { "/index.html" } else { path };
    let (_, text) = FILES.iter().find(|(known, _)| *known == path)?;
    let kind = match path.rsplit_once('.')?.1 {
        "js" => "text/javascript",
        "css" => "text/css",
        "svg" => "image/svg+xml",
        _ => "text/html",
    };
    // Trusted types with no policy: no string can ever be written into the page as markup.
    let policy = format!(
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
         img-src 'self' data:; media-src data:; frame-src http://*.{SITE}:{port}; \
         frame-ancestors 'none'; base-uri 'none'; form-action 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'"
    );
    let headers = [
        (header::CONTENT_TYPE, format!("{kind}; charset=utf-8")),
        (header::CONTENT_SECURITY_POLICY, policy),
    ];
    Some((headers, *text).into_response())
}
