//! The request behind a task, kept so that it runs again as the caller who made it.

use std::{collections::BTreeMap, sync::Arc};

use rondo_wire::{JsonObject, Message, Revision, RpcError, encode};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Status;
use crate::{Caller, Context, edge::Origin, engine::Engine};

#[derive(Serialize, Deserialize)]
struct Call {
    /// The whole message, without the answers and state of its round.
    request: Box<RawValue>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    caller: Option<Identity>,
    /// Sealed, since they may hold secrets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    headers: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Identity {
    issuer: String,
    subject: String,
    scopes: Vec<String>,
    claims: JsonObject,
}

/// `binding` names the task, so that its headers open for no other.
pub(super) fn keep(cx: &Context, binding: &str) -> Result<Box<RawValue>, RpcError> {
    let mut params: BTreeMap<String, &RawValue> = cx.params().decode()?;
    params.retain(|key, _| key != "inputResponses" && key != "requestState");
    let mut request = Vec::new();
    encode::call(&mut request, Some(cx.id()), cx.params().method(), &params);
    let call = Call {
        request: serde_json::from_slice(&request).map_err(unreadable)?,
        caller: cx.caller().cloned().map(|Caller { issuer, subject, scopes, claims, .. }| {
            Identity { issuer, subject, scopes, claims }
        }),
        headers: headers::seal(cx, binding)?,
    };
    serde_json::value::to_raw_value(&call).map_err(unreadable)
}

pub(super) fn restore(
    engine: &Arc<Engine>,
    call: &str,
    binding: &str,
    status: Status,
) -> Result<Context, RpcError> {
    let call: Call = serde_json::from_str(call).map_err(unreadable)?;
    let text: Box<str> = call.request.into();
    let Ok(Message::Request(request)) = Message::parse(text.into_boxed_bytes().into()) else {
        return Err(unreadable("it is no request"));
    };
    let caller = call.caller.map(|Identity { issuer, subject, scopes, claims }| {
        Arc::new(Caller { scopes, claims, ..Caller::new(issuer, subject) })
    });
    let mut origin = Origin { caller, answer_only: true, task: Some(status), ..Origin::default() };
    if let Some(sealed) = call.headers {
        headers::open(engine, &sealed, binding, &mut origin)?;
    }
    let revision = request.params.protocol_version().and_then(|name| Revision::named(&name));
    Ok(Context::new(engine.clone(), request, origin, revision.unwrap_or(Revision::LATEST)))
}

pub(super) fn unreadable(cause: impl std::fmt::Display) -> RpcError {
    RpcError::internal(format!("The task's stored call is unreadable: {cause}"))
}

/// Middleware and handlers run from the top in a task, and must find the headers that they found.
#[cfg(feature = "http")]
mod headers {
    use http::{HeaderName, HeaderValue, header};

    use super::*;

    pub(super) fn seal(cx: &Context, binding: &str) -> Result<Option<String>, RpcError> {
        let Some(headers) = &cx.0.origin.headers else { return Ok(None) };
        // Credentials that have been turned into a `Caller` are needed no more.
        let is_spent = |name: &HeaderName| {
            cx.caller().is_some() && [header::AUTHORIZATION, header::COOKIE].contains(name)
        };
        let kept: Vec<_> = (headers.iter().filter(|(name, _)| !is_spent(name)))
            .filter_map(|(name, value)| Some((name.as_str(), str::from_utf8(value.as_ref()).ok()?)))
            .collect();
        cx.engine().sealer.seal_for(binding.as_bytes(), &kept).map(Some)
    }

    pub(super) fn open(
        engine: &Engine,
        sealed: &str,
        binding: &str,
        origin: &mut Origin,
    ) -> Result<(), RpcError> {
        let kept: Vec<(String, String)> =
            engine.sealer.open_for(binding.as_bytes(), sealed).map_err(unreadable)?;
        let header = |(name, value): (String, String)| {
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
        };
        origin.headers = Some(kept.into_iter().filter_map(header).collect());
        Ok(())
    }
}

#[cfg(not(feature = "http"))]
mod headers {
    use super::*;

    pub(super) fn seal(_: &Context, _: &str) -> Result<Option<String>, RpcError> {
        Ok(None)
    }

    pub(super) fn open(_: &Engine, _: &str, _: &str, _: &mut Origin) -> Result<(), RpcError> {
        Err(unreadable("it came over HTTP, and this server is built without that"))
    }
}
