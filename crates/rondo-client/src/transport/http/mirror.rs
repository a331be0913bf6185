//! The headers that repeat parts of a request's body since 2026-07-28.

use bytes::Bytes;
use http::{HeaderName, HeaderValue};
use rondo_wire::{
    Message, Notification, Request, Revision,
    headers::{ParamHeader, encode_value},
    names::{header, method},
};
use serde_json::Value;

use super::{PROTOCOL_VERSION, version};
use crate::{Error, Result};

const METHOD: HeaderName = HeaderName::from_static(header::METHOD);
const NAME: HeaderName = HeaderName::from_static(header::NAME);

/// They are read from the finished message, by the same rules that a server checks them with:
/// `Params::mirrored_name` decides what `Mcp-Name` is.
pub(super) fn headers(
    message: &Bytes,
    arguments: &[ParamHeader],
) -> Result<Vec<(HeaderName, HeaderValue)>> {
    let mut headers = Vec::with_capacity(3 + arguments.len());
    headers.push((PROTOCOL_VERSION, version(Revision::LATEST)));
    let params = match Message::parse(message.clone()) {
        Ok(Message::Request(Request { params, .. }))
        | Ok(Message::Notification(Notification { params })) => params,
        Ok(Message::Response(_)) => return Ok(headers),
        Err(malformed) => return Err(Error::Invalid(malformed.error.message)),
    };
    headers.push((METHOD, params.method().parse().map_err(invalid)?));
    if let Some(Some(name)) = params.mirrored_name() {
        headers.push((NAME, encode_value(&name).parse().map_err(invalid)?));
    }
    if !arguments.is_empty() {
        let given: Value = serde_json::from_str(params.arguments()).map_err(invalid)?;
        for argument in arguments {
            if let Some(value) = argument.value(&given) {
                let value = encode_value(&value).parse().map_err(invalid)?;
                headers.push((argument.name().parse().map_err(invalid)?, value));
            }
        }
    }
    Ok(headers)
}

/// The same for a tool that mirrors no argument, without reading the message again.
pub(super) fn of_call(tool: &str) -> Result<Vec<(HeaderName, HeaderValue)>> {
    Ok(vec![
        (PROTOCOL_VERSION, version(Revision::LATEST)),
        (METHOD, const { HeaderValue::from_static(method::CALL_TOOL) }),
        (NAME, encode_value(tool).parse().map_err(invalid)?),
    ])
}

fn invalid(error: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("the request cannot be mirrored in headers: {error}"))
}
