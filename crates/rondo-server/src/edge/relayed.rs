//! Fits what another server wrote, and keeps the text of all that needs no change.

use rondo_wire::{
    RawObject, Revision, RpcError, downgrade,
    names::{meta, method},
};

use crate::Context;

pub(super) fn fit(cx: &Context, members: &mut RawObject, from: Revision) {
    let (to, method) = (cx.revision(), cx.params().method());
    // Only 2026-07-28 names the server in a result.
    if let Some(own) = members.get::<RawObject>("_meta")
        && own.json(meta::SERVER_INFO).is_some() != to.is_modern()
    {
        members.set_meta(meta::SERVER_INFO, to.is_modern().then_some(&cx.engine().server.info));
    }
    if from > to && !(to == Revision::LATEST_HANDSHAKE && fits_last_handshake(members, method)) {
        members.edit(|result| downgrade::result(to, method, result));
    }
}

impl Context {
    /// For relays: if the request fails with this error, it is sent as the text that it is, so that
    /// its numbers stay exact and its unknown members cross.
    pub fn relay_error(&self, error: RawObject) {
        self.round().relayed_error = Some(Box::new(error));
    }
}

/// The text that `error` came as, with the code that fits the client's revision.
pub(super) fn error_text(cx: &Context, error: &RpcError) -> Option<Box<RawObject>> {
    let mut text = cx.round_if_begun()?.relayed_error.take()?;
    text.set("code", &error.code);
    (text.get("message").as_ref() == Some(&error.message)
        && text.get("data").flatten() == error.data)
        .then_some(text)
}

/// 2025-11-25 differs only in tools' schemas, and in wanting output as an object with a copy.
fn fits_last_handshake(members: &RawObject, method: &str) -> bool {
    let has_blocks = || members.json("content").is_some_and(|blocks| blocks.contains('{'));
    method != method::LIST_TOOLS
        && members
            .json("structuredContent")
            .is_none_or(|json| json.starts_with('{') && has_blocks())
}
