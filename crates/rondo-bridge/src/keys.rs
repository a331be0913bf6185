//! Refuses the keys that a server could take for one that the bridge checks or rewrites.
//!
//! Some decoders, such as Go's, match keys without regard to case. Given `taskId` and `taskid`, the
//! bridge would check one and the server act on the other.

use rondo_mcp::{
    Context, RpcError,
    wire::{RawObject, names::method},
};

use crate::call::Result;

/// The parameters of a request, unless they have such a key.
pub(crate) fn checked_params(cx: &Context) -> Result<RawObject> {
    let params = RawObject::parse(cx.params().raw())
        .map_err(|error| RpcError::invalid_params(format!("Invalid params: {error}")))?;
    let within = |key, checked| {
        check(&params, &[key])?;
        check(&params.get(key).unwrap_or_default(), checked)
    };
    check(&params, &["_meta"])?;
    match cx.params().method() {
        method::CALL_TOOL | method::GET_PROMPT => {
            check(&params, &["name", "arguments", "requestState", "inputResponses", "task"])
        }
        method::READ_RESOURCE => check(&params, &["uri", "requestState", "inputResponses", "task"]),
        method::COMPLETE => within("ref", &["name", "uri"]),
        method::LISTEN => within("notifications", &["taskIds", "resourceSubscriptions"]),
        name if name.starts_with("tasks/") => check(&params, &["taskId"]),
        _ => Ok(()),
    }?;
    Ok(params)
}

fn check(object: &RawObject, checked: &[&str]) -> Result<()> {
    for (key, _) in object.iter().filter(|(key, _)| !checked.contains(key)) {
        if let Some(own) = checked.iter().find(|own| folded(own).eq(folded(key))) {
            let cause = format!("Invalid params: `{key}` differs from `{own}` only by case");
            return Err(RpcError::invalid_params(cause));
        }
    }
    Ok(())
}

/// By way of upper case, since decoders also take `ſ` for `s`, and the Kelvin sign for `k`.
fn folded(key: &str) -> impl Iterator<Item = char> {
    key.chars().filter_map(|c| c.to_uppercase().next()?.to_lowercase().next())
}
