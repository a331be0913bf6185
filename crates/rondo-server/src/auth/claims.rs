//! From what an issuer says of a token to its caller.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rondo_wire::JsonObject;
use serde_json::Value;

use super::{Rejection, invalid, issuer::Issuer};
use crate::{Caller, caller::split_scopes};

/// How far the issuer's clock may be ahead of ours.
const SKEW: Duration = Duration::from_secs(60);

/// Checks the issuer, audience and start. The gate checks the expiry, for every kind of token.
pub(super) fn caller(issuer: &Issuer, claims: JsonObject) -> Result<Caller, Rejection> {
    let text = |name| claims.get(name).and_then(Value::as_str).filter(|text| !text.is_empty());
    if text("iss") != Some(&issuer.name) {
        return Err(invalid(format!("The token's issuer is not {}", issuer.name)));
    }
    // Clients disagree on whether an origin ends with a slash.
    let is_ours = |named: &str| {
        issuer.audiences.iter().any(|own| own.trim_end_matches('/') == named.trim_end_matches('/'))
    };
    if !texts(claims.get("aud")).any(is_ours) {
        let ours = issuer.audiences.join(" or ");
        return Err(invalid(format!("The token's audience is not {ours}")));
    }
    if time(&claims, "nbf")?.is_some_and(|start| start > SystemTime::now() + SKEW) {
        return Err(invalid("The token is not valid yet"));
    }
    if claims.contains_key("cnf") {
        return Err(invalid("The token is bound to a key, and this server takes bearer tokens"));
    }
    let program = || Some(format!("client:{}", text("client_id")?));
    let subject = text("sub").map(String::from).or_else(program);
    let subject = subject.ok_or_else(|| invalid("The token has no subject"))?;
    let mut caller = Caller::new(&issuer.name, subject);
    caller.scopes =
        texts(claims.get("scope").or(claims.get("scp"))).flat_map(split_scopes).collect();
    caller.expires = time(&claims, "exp")?;
    caller.claims = claims;
    Ok(caller)
}

/// A claim that is one string or a list of them.
fn texts(claim: Option<&Value>) -> impl Iterator<Item = &str> {
    let list = claim.and_then(Value::as_array).into_iter().flatten();
    claim.into_iter().chain(list).filter_map(Value::as_str)
}

fn time(claims: &JsonObject, name: &str) -> Result<Option<SystemTime>, Rejection> {
    let read = |seconds: &Value| {
        UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds.as_f64()?).ok()?)
    };
    let unreadable = || invalid(format!("The token's {name} is not a time"));
    claims.get(name).map(|seconds| read(seconds).ok_or_else(unreadable)).transpose()
}
