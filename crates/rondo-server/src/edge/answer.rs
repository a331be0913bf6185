//! Writes the response to a call, as its revision has it.

use bytes::Bytes;
use rondo_wire::{
    RawObject, RpcError, downgrade,
    encode::{self, Object},
    model::CacheHint,
    names::meta,
};
use serde_json::json;

use crate::{Context, Reply, dispatch::is_cacheable, reply::Body};

pub(crate) struct Answer {
    pub(crate) cx: Context,
    pub(crate) result: Result<Reply, RpcError>,
    error_text: Option<Box<RawObject>>,
}

impl Answer {
    pub(super) fn new(cx: Context, result: Result<Reply, RpcError>) -> Self {
        cx.mark_answered();
        let result = result
            .and_then(|reply| fit(&cx, reply))
            .map_err(|error| error.fit(cx.revision(), cx.params().method()));
        let error_text = result.as_ref().err().and_then(|it| super::relayed::error_text(&cx, it));
        Self { cx, result, error_text }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        if let Some(rest) = self.write_start(out) {
            out.extend_from_slice(rest);
        }
    }

    /// Writes the response, but for a shared end that the caller can send without a copy.
    pub(crate) fn write_start(&self, out: &mut Vec<u8>) -> Option<&Bytes> {
        let reply = match &self.result {
            Ok(reply) => reply,
            Err(error) => {
                let mut message = encode::message(out, Some(self.cx.id()));
                match &self.error_text {
                    Some(text) => message.value("error", text),
                    None => message.value("error", error),
                }
                message.end();
                return None;
            }
        };
        let mut message = encode::message(out, Some(self.cx.id()));
        let mut result = Object::begin(message.key("result"));
        reply.body.write(&mut result);
        if self.cx.revision().is_modern() {
            self.write_modern_members(reply, &mut result);
        } else if let Some(members) = &reply.meta {
            result.value("_meta", members);
        }
        if let Body::Page(page) = &reply.body {
            result.separate();
            return Some(&page.0);
        }
        result.end();
        message.end();
        None
    }

    fn write_modern_members(&self, reply: &Reply, result: &mut Object<'_>) {
        let params = self.cx.params();
        match &reply.body {
            Body::Round { .. } => result.raw("resultType", "\"input_required\""),
            Body::Task { is_handle: true, .. } => result.raw("resultType", "\"task\""),
            Body::Object(members) if members.contains_key("resultType") => {}
            Body::Relayed(members, _) if members.json("resultType").is_some() => {}
            _ => {
                result.raw("resultType", "\"complete\"");
                if reply.cache.is_some() || is_cacheable(params.method()) {
                    // What depends on answers is never fresh for another request.
                    let retried =
                        params.request_state().is_some() || params.input_responses().is_some();
                    write_cache(result, reply.cache.filter(|_| !retried).unwrap_or_default());
                }
            }
        }
        match &reply.meta {
            None if reply.body.has_meta() => {}
            None => result.raw("_meta", &self.cx.engine().identity),
            Some(members) => {
                let mut members = members.clone();
                let own = || json!(self.cx.engine().server.info);
                members.entry(meta::SERVER_INFO).or_insert_with(own);
                result.value("_meta", &members);
            }
        }
    }
}

fn write_cache(result: &mut Object<'_>, hint: CacheHint) {
    result.value("ttlMs", &hint.ttl().as_millis());
    result.string("cacheScope", if hint.is_public() { "public" } else { "private" });
}

/// Leaves out or rewrites what an earlier revision lacks.
fn fit(cx: &Context, mut reply: Reply) -> Result<Reply, RpcError> {
    if !cx.revision().is_modern() {
        reply.meta = reply.meta.take().and_then(|mut members| {
            members.shift_remove(meta::SERVER_INFO);
            (!members.is_empty()).then_some(members)
        });
    }
    if let Body::Relayed(members, from) = &mut reply.body {
        super::relayed::fit(cx, members, *from);
    }
    if reply.body.fits(cx.revision()) {
        return Ok(reply);
    }
    let mut json = Vec::new();
    let mut members = Object::begin(&mut json);
    reply.body.write(&mut members);
    members.end();
    let unfit = |error| RpcError::internal(format!("The result cannot be written: {error}"));
    let mut result = serde_json::from_slice(&json).map_err(unfit)?;
    downgrade::result(cx.revision(), cx.params().method(), &mut result);
    reply.body = Body::Object(serde_json::from_value(result).map_err(unfit)?);
    Ok(reply)
}
