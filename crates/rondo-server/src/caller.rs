//! Who makes a request.

use rondo_wire::JsonObject;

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
}

impl Caller {
    /// An identity with no scopes.
    pub fn new(issuer: impl Into<String>, subject: impl Into<String>) -> Self {
        let (scopes, claims) = Default::default();
        Self { issuer: issuer.into(), subject: subject.into(), scopes, claims }
    }

    /// Whether it has a scope.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.scopes.iter().any(|own| own == scope)
    }
}

/// What things that belong to a user are filed under. With no authorization there is one user.
pub(crate) fn owner(caller: Option<&Caller>) -> String {
    caller.map_or_else(String::new, |caller| {
        crate::token::digest(&[caller.issuer.as_bytes(), caller.subject.as_bytes()])
    })
}
