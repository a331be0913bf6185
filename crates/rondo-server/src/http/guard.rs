//! What is checked of a request before its body is read.

use std::net::IpAddr;

use http::{HeaderMap, HeaderValue, StatusCode, Uri, header};

use super::response::Refusal;

/// The hosts and origins that are accepted beyond loopback.
#[derive(Clone, Debug, Default)]
pub(crate) struct Allowed {
    pub(super) hosts: Vec<String>,
    pub(super) origins: Vec<String>,
    /// The host of the URL that tokens are issued for.
    pub(crate) own_host: Option<String>,
}

impl Allowed {
    /// On a `local` endpoint, a foreign name is what DNS rebinding looks like.
    pub(super) fn check_host(
        &self,
        headers: &HeaderMap,
        uri: &Uri,
        local: bool,
    ) -> Result<(), Refusal> {
        if !local && self.hosts.is_empty() {
            return Ok(());
        }
        let in_header = || headers.get(header::HOST)?.to_str().ok();
        let authority = uri.authority().map(|authority| authority.as_str()).or_else(in_header);
        let host = without_port(authority.unwrap_or_default());
        let listed =
            |allowed: &String| allowed == "*" || without_port(allowed).eq_ignore_ascii_case(host);
        if is_loopback(host) || self.hosts.iter().chain(&self.own_host).any(listed) {
            return Ok(());
        }
        let cause =
            format!("The host {host:?} is not allowed: add it with `allow_host` or --allow-host");
        Err(Refusal::new(StatusCode::FORBIDDEN, cause))
    }

    /// Gives the origin if it is a listed one, whose pages may read the response.
    pub(super) fn check_origin(&self, headers: &HeaderMap) -> Result<Option<HeaderValue>, Refusal> {
        let Some(value) = headers.get(header::ORIGIN) else { return Ok(None) };
        let origin = value.to_str().unwrap_or_default();
        if self.origins.iter().any(|allowed| allowed.eq_ignore_ascii_case(origin)) {
            return Ok(Some(value.clone()));
        }
        let authority = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
        if authority.is_some_and(|authority| is_loopback(without_port(authority))) {
            return Ok(None);
        }
        let cause = format!(
            "The origin {origin:?} is not allowed: add it with `allow_origin` or --allow-origin"
        );
        Err(Refusal::new(StatusCode::FORBIDDEN, cause))
    }
}

fn without_port(authority: &str) -> &str {
    match authority.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|digit| digit.is_ascii_digit()) => host,
        _ => authority,
    }
}

fn is_loopback(host: &str) -> bool {
    let address = host.strip_circumfix('[', ']').unwrap_or(host);
    address.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        || host.eq_ignore_ascii_case("localhost")
}

pub(super) fn check_content_type(headers: &HeaderMap) -> Result<(), Refusal> {
    let sent = headers.get(header::CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default();
    let essence = sent.split(|byte| *byte == b';').next().unwrap_or_default();
    if essence.trim_ascii().eq_ignore_ascii_case(b"application/json") {
        return Ok(());
    }
    Err(Refusal::new(
        StatusCode::UNSUPPORTED_MEDIA_TYPE,
        "The Content-Type must be application/json",
    ))
}

/// The forms of response that a client takes.
#[derive(Clone, Copy)]
pub(super) struct Accepts {
    pub(super) json: bool,
    pub(super) events: bool,
}

impl Accepts {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        if !headers.contains_key(header::ACCEPT) {
            return Self { json: true, events: true };
        }
        // For each form: how closely the best range names it, and whether that range wants it.
        let mut best = [(0, false); 2];
        let values = headers.get_all(header::ACCEPT).into_iter().map(HeaderValue::as_bytes);
        for range in values.flat_map(|value| value.split(|byte| *byte == b',')) {
            let mut parts = range.split(|byte| *byte == b';').map(<[u8]>::trim_ascii);
            let name = parts.next().unwrap_or_default();
            let is_zero = |weight: &[u8]| weight.iter().all(|digit| matches!(digit, b'0' | b'.'));
            let wanted = !parts.any(|part| part.strip_prefix(b"q=").is_some_and(is_zero));
            let forms = [
                ["*/*", "application/*", "application/json"],
                ["*/*", "text/*", "text/event-stream"],
            ];
            for (best, names) in best.iter_mut().zip(forms) {
                if let Some(closeness) =
                    names.iter().position(|form| name.eq_ignore_ascii_case(form.as_bytes()))
                {
                    *best = (*best).max((closeness + 1, wanted));
                }
            }
        }
        Self { json: best[0].1, events: best[1].1 }
    }
}
