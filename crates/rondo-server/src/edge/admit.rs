//! Decides whether a request runs, and in which revision.

use rondo_wire::{
    Params, Request, Revision, RpcError, headers,
    model::LogLevel,
    names::{header, meta, method},
};
use serde::Deserialize;

use super::Origin;
use crate::{engine::Engine, rate};

pub(super) fn admit(
    engine: &Engine,
    request: &Request,
    origin: &Origin,
) -> Result<Revision, RpcError> {
    let revision = revision(engine, &request.params, origin)?;
    if origin.session.as_ref().is_some_and(|session| session.is_running(&request.id)) {
        return Err(RpcError::invalid_request("A request with this id is still in flight"));
    }
    check_load(engine, request.params.method(), origin)?;
    Ok(revision)
}

pub(crate) fn check_load(engine: &Engine, name: &str, origin: &Origin) -> Result<(), RpcError> {
    let (count, most, what) = match name {
        _ if engine.closing.is_raised() => {
            return Err(RpcError::overloaded("The server is shutting down"));
        }
        method::PING => return Ok(()),
        method::LISTEN => (engine.streams.count(), engine.limits().streams, "streams"),
        // It ends work, so it has room of its own.
        method::CANCEL_TASK => {
            (engine.calls.count(), engine.limits().calls.saturating_mul(2), "calls")
        }
        _ => (engine.calls.count().max(engine.threads.count()), engine.limits().calls, "calls"),
    };
    if count >= most {
        return Err(RpcError::overloaded(format!(
            "The server is at its limit of {most} {what}; try again later"
        )));
    }
    rate::check(engine, origin, name == method::CANCEL_TASK)
}

/// Whether the header or `_meta` says that a message belongs to no handshake.
pub(crate) fn is_stateless(params: &Params, in_header: Option<&[u8]>) -> bool {
    let in_meta = match params.protocol_version() {
        Some(named) => Revision::named(&named).is_none_or(Revision::is_modern),
        None => params.client_capabilities().is_some(),
    };
    // The body of a handshake decides, since its client cannot know yet what to put in the header.
    let in_header = || in_header.and_then(|named| Revision::named(str::from_utf8(named).ok()?));
    in_meta || params.method() != method::INITIALIZE && in_header().is_some_and(Revision::is_modern)
}

fn revision(engine: &Engine, params: &Params, origin: &Origin) -> Result<Revision, RpcError> {
    let in_header = origin.header(header::PROTOCOL_VERSION)?;
    if is_stateless(params, in_header) {
        return stateless(engine, params, origin, in_header);
    }
    if params.method() == method::INITIALIZE {
        return negotiate(engine, params);
    }
    if let Some(named) = params.protocol_version() {
        if in_header.is_some() {
            headers::check(header::PROTOCOL_VERSION, in_header, Some(&named))?;
        }
        return check_named(engine, &named);
    }
    if let Some(named) = in_header {
        return check_named(engine, &String::from_utf8_lossy(named));
    }
    match (origin.handshake(), engine.default_handshake()) {
        (Some(handshake), _) => Ok(handshake.revision),
        (None, Some(_)) if params.method() == method::DISCOVER => {
            stateless(engine, params, origin, None)
        }
        (None, Some(_)) if origin.is_http() => {
            check_named(engine, Revision::ASSUMED_OVER_HTTP.as_str())
        }
        (None, Some(default)) => Ok(default),
        (None, None) => stateless(engine, params, origin, None),
    }
}

/// The checks of 2026-07-28, in order: metadata, headers, version.
fn stateless(
    engine: &Engine,
    params: &Params,
    origin: &Origin,
    in_header: Option<&[u8]>,
) -> Result<Revision, RpcError> {
    let invalid = |key, cause| {
        RpcError::invalid_params(format!("Invalid params: `{key}` in `_meta` {cause}"))
    };
    let named =
        params.protocol_version().ok_or_else(|| invalid(meta::PROTOCOL_VERSION, "is missing"))?;
    if !params.client_capabilities().is_some_and(|declared| declared.starts_with('{')) {
        return Err(invalid(meta::CLIENT_CAPABILITIES, "is missing, or not an object"));
    }
    if params.log_level().is_some_and(|level| serde_json::from_str::<LogLevel>(level).is_err()) {
        return Err(invalid(meta::LOG_LEVEL, "is not a log level"));
    }
    if origin.is_http() {
        headers::check(header::PROTOCOL_VERSION, in_header, Some(&named))?;
        headers::check(header::METHOD, origin.header(header::METHOD)?, Some(params.method()))?;
        if let Some(target) = params.mirrored_name() {
            headers::check(header::NAME, origin.header(header::NAME)?, target.as_deref())?;
        }
    }
    check_named(engine, &named)
}

/// The revision with this name, if it is served.
pub(crate) fn check_named(engine: &Engine, named: &str) -> Result<Revision, RpcError> {
    let revision = Revision::named(named).filter(|revision| engine.serves(*revision));
    revision.ok_or_else(|| RpcError::unsupported_version(named, &engine.server.revisions))
}

fn negotiate(engine: &Engine, params: &Params) -> Result<Revision, RpcError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Offer {
        protocol_version: String,
    }
    let offered = params.decode().map(|offer: Offer| offer.protocol_version).unwrap_or_default();
    let agreed = check_named(engine, &offered).ok().filter(|revision| !revision.is_modern());
    let agreed = agreed.or(engine.default_handshake());
    agreed.ok_or_else(|| RpcError::unsupported_version(&offered, &engine.server.revisions))
}
