//! Who makes a request.

use std::time::SystemTime;

use rondo_wire::{JsonObject, RpcError};
use serde_json::json;

use crate::Context;

/// The issuer of a fixed token's holder. That of an OAuth token is a web URL.
const FIXED_TOKEN: &str = "rondo:token";

/// The verified identity behind a request.
///
/// A tower layer in front of [`HttpService`](crate::HttpService) can put one in the request's
/// extensions. Sealed state and sessions belong to its issuer and subject.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Caller {
    /// Who vouches for the identity.
    pub issuer: String,
    /// The user or program, as the issuer names it.
    pub subject: String,
    /// What it may do.
    pub scopes: Vec<String>,
    /// Anything else that the issuer says of it.
    pub claims: JsonObject,
    /// When its token expires. Its streams of change notifications end then.
    pub expires: Option<SystemTime>,
}

impl Caller {
    /// An identity with no scopes.
    pub fn new(issuer: impl Into<String>, subject: impl Into<String>) -> Self {
        let (scopes, claims) = Default::default();
        Self { issuer: issuer.into(), subject: subject.into(), scopes, claims, expires: None }
    }

    #[cfg(feature = "auth")]
    pub(crate) fn token_holder() -> Self {
        Self::new(FIXED_TOKEN, "holder")
    }

    /// Whether it has a scope. The holder of a fixed token has all.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.scopes.iter().any(|own| own == scope) || self.issuer == FIXED_TOKEN
    }

    pub(crate) fn check_scopes(&self, scopes: &[String]) -> Result<(), RpcError> {
        if scopes.iter().all(|scope| self.has_scope(scope)) {
            return Ok(());
        }
        let scope = scopes.join(" ");
        let error = format!("This request needs a token with the scope: {scope}");
        Err(RpcError::new(RpcError::INSUFFICIENT_SCOPE, error).with_data(json!({ "scope": scope })))
    }
}

impl Context {
    /// Fails unless the caller has all these scopes, for a need that depends on the arguments.
    /// Return the error before any progress or side effect: the client then asks its user for the
    /// scopes, and sends the request again. With no authorization, as on stdio, all is allowed.
    pub fn require_scope(&self, scopes: &str) -> Result<(), RpcError> {
        self.check_scopes(&split_scopes(scopes).collect::<Vec<_>>())
    }

    pub(crate) fn check_scopes(&self, scopes: &[String]) -> Result<(), RpcError> {
        self.caller().map_or(Ok(()), |caller| caller.check_scopes(scopes))
    }
}

pub(crate) fn split_scopes(scopes: &str) -> impl Iterator<Item = String> {
    scopes.split_whitespace().map(String::from)
}

/// Waits until the caller's token has expired, if it ever does.
pub(crate) async fn expiry(caller: Option<&Caller>) {
    let Some(expires) = caller.and_then(|caller| caller.expires) else {
        return std::future::pending().await;
    };
    let left = expires.duration_since(SystemTime::now()).unwrap_or_default();
    // Boxed, so that a stream with no token does not carry a timer.
    Box::pin(tokio::time::sleep(left)).await;
}

/// What things that belong to a user are filed under. With no authorization there is one user.
pub(crate) fn owner(caller: Option<&Caller>) -> String {
    caller.map_or_else(String::new, |caller| {
        crate::token::digest(&[caller.issuer.as_bytes(), caller.subject.as_bytes()])
    })
}
