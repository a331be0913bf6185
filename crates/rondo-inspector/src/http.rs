//! Who may ask what of the backend.
//!
//! The page is at `rondo.localhost`, and each sandbox at a name under that. They are then different
//! origins of one site, so a view keeps its storage in browsers that deny it to third parties, and
//! sees no cookies of other local programs.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr},
    sync::Arc,
};

use axum::{
    Router,
    body::to_bytes,
    extract::{Request, State},
    http::{HeaderName, HeaderValue, Method, StatusCode, header, uri::Authority},
    response::{IntoResponse, Redirect, Response},
    serve::ListenerExt,
};
use constant_time_eq::constant_time_eq;
use futures_util::future::try_join_all;
use rondo_mcp::serde_json;
use serde::de::DeserializeOwned;
use tokio::net::TcpListener;

use crate::{App, assets, session};

pub(crate) const SITE: &str = "rondo.localhost";
const LARGEST_BODY: usize = 64 << 20;

type Refusal = (StatusCode, String);

/// Browsers try `::1` first for a name under `localhost`, so no other program may have it.
pub(crate) async fn bind(wanted: u16) -> io::Result<(Vec<TcpListener>, u16)> {
    let mut attempts = if wanted == 0 { 10 } else { 1 };
    loop {
        let first = TcpListener::bind((Ipv4Addr::LOCALHOST, wanted)).await?;
        let port = first.local_addr()?.port();
        attempts -= 1;
        match TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && attempts > 0 => {}
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
            // Any other error means that the machine has no IPv6.
            second => return Ok(([first].into_iter().chain(second).collect(), port)),
        }
    }
}

pub(crate) async fn serve(listeners: Vec<TcpListener>, app: Arc<App>) -> io::Result<()> {
    let router = Router::new().fallback(respond).with_state(app);
    let serving = listeners.into_iter().map(|listener| {
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        axum::serve(listener, router.clone()).into_future()
    });
    try_join_all(serving).await.map(drop)
}

async fn respond(State(app): State<Arc<App>>, request: Request) -> Response {
    let mut response = route(app, request).await.into_response();
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // A view that never yields then stalls neither the page nor another view.
        (HeaderName::from_static("origin-agent-cluster"), "?1"),
        // With `no-referrer`, browsers would send the page's own requests with no origin.
        (header::REFERRER_POLICY, "same-origin"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn route(app: Arc<App>, request: Request) -> Result<Response, Refusal> {
    let missing = || (StatusCode::NOT_FOUND, "There is nothing here".to_owned());
    let forbidden = |cause: &str| (StatusCode::FORBIDDEN, cause.to_owned());
    // The port is not compared, so that a forwarded one works.
    let host = text(&request, header::HOST).parse::<Authority>().ok();
    let host = host.filter(|host| !host.as_str().contains('@')).ok_or_else(missing)?;
    let path = request.uri().path().to_owned();

    if let Some(name) = host.host().strip_suffix(SITE).and_then(|name| name.strip_suffix('.')) {
        let sandbox = app.sandboxes.get(name).filter(|_| path == "/");
        return sandbox.map(|sandbox| sandbox.page()).ok_or_else(missing);
    }
    if ![SITE, "127.0.0.1", "localhost"].contains(&host.host()) {
        return Err(forbidden("Open the URL that `rondo inspect` printed"));
    }
    if let Some(given) = path.strip_prefix("/enter/") {
        let is_given = |ticket: &mut String| constant_time_eq(ticket.as_bytes(), given.as_bytes());
        // A tab that comes again has the token already, and any other is told that it lacks it.
        let ticket = app.ticket.lock().take_if(is_given);
        let page = ticket.map_or("/".into(), |_| format!("/#{}", app.token));
        return Ok(Redirect::to(&page).into_response());
    }
    if request.method() == Method::GET {
        return assets::get(&path, host.port_u16().unwrap_or(80)).ok_or_else(missing);
    }

    let origin = format!("http://{host}");
    if request.method() != Method::POST || text(&request, header::ORIGIN) != origin {
        return Err(forbidden("Only the inspector's own page may ask this"));
    }
    let token = text(&request, header::AUTHORIZATION).strip_prefix("Bearer ").unwrap_or_default();
    if !constant_time_eq(token.as_bytes(), app.token.as_bytes()) {
        let cause =
            "This page lacks the launch's token. Open the URL that `rondo inspect` printed.";
        return Err((StatusCode::UNAUTHORIZED, cause.into()));
    }

    let outcome = match path.strip_prefix("/sessions") {
        Some("") => session::open(app, origin, decode(request).await?).map(Response::new),
        name => {
            let session = name.and_then(|name| app.sessions.get(name.strip_prefix('/')?));
            let session = session.ok_or((StatusCode::GONE, "The connection has ended".into()))?;
            session.obey(decode(request).await?).map(|()| StatusCode::NO_CONTENT.into_response())
        }
    };
    outcome.map_err(|cause| (StatusCode::UNPROCESSABLE_ENTITY, cause))
}

fn text(request: &Request, name: HeaderName) -> &str {
    request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

async fn decode<T: DeserializeOwned>(request: Request) -> Result<T, Refusal> {
    let body = to_bytes(request.into_body(), LARGEST_BODY).await.map_err(|_| {
        (StatusCode::PAYLOAD_TOO_LARGE, format!("A request may have {LARGEST_BODY} bytes"))
    })?;
    serde_json::from_slice(&body).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
}
