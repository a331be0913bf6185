//! What a token endpoint is sent, and what it answers.

use std::fmt;

use serde_json::Value;
use url::form_urlencoded;

use crate::{Base64, JsonObject};

/// What a token endpoint issued.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tokens {
    /// The access token, which is fit for a header.
    pub access_token: String,
    /// Whether it is bound to the key of a DPoP proof.
    pub is_bound: bool,
    /// Its lifetime in seconds, if one is known. Some providers write 0 for "none".
    pub expires_in: Option<u64>,
    /// A new refresh token.
    pub refresh_token: Option<String>,
    /// The scopes that were granted, if the answer lists them.
    pub scope: Option<String>,
}

/// An OAuth error, such as `invalid_grant`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// Its code. It is empty if the answer is no OAuth error.
    pub error: String,
    /// What the server says of it.
    pub description: String,
}

impl Tokens {
    /// Reads a body of JSON or of a form. The status is not needed, since some providers report
    /// errors with 200.
    pub fn parse(body: &[u8]) -> Result<Self, Failure> {
        let members = members(body);
        let token = text(&members, "access_token")
            .filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic()));
        let (Some(access_token), None) = (token, text(&members, "error")) else {
            return Err(Failure::parse(body));
        };
        let seconds = members.get("expires_in");
        let seconds = seconds.and_then(|n| n.as_f64().or_else(|| n.as_str()?.parse().ok()));
        Ok(Self {
            access_token,
            is_bound: text(&members, "token_type").is_some_and(|t| t.eq_ignore_ascii_case("DPoP")),
            expires_in: seconds.map(|seconds| seconds as u64).filter(|seconds| *seconds > 0),
            refresh_token: text(&members, "refresh_token"),
            scope: text(&members, "scope"),
        })
    }
}

impl Failure {
    /// Reads a body of JSON or of a form, or the query of a redirect. Nothing else of it is kept,
    /// since it may hold a token.
    pub fn parse(body: &[u8]) -> Self {
        let members = members(body);
        let [error, description] =
            ["error", "error_description"].map(|name| text(&members, name).unwrap_or_default());
        Self { error, description }
    }
}

fn members(body: &[u8]) -> JsonObject {
    serde_json::from_slice(body).unwrap_or_else(|_| {
        let pairs = form_urlencoded::parse(body.trim_ascii());
        pairs.map(|(name, value)| (name.into_owned(), value.into())).collect()
    })
}

fn text(members: &JsonObject, name: &str) -> Option<String> {
    members.get(name).and_then(Value::as_str).filter(|text| !text.is_empty()).map(String::from)
}

/// The `Authorization` header of a client that has a secret.
pub fn basic_credentials(id: &str, secret: &str) -> String {
    let [id, secret]: [String; 2] =
        [id, secret].map(|part| form_urlencoded::byte_serialize(part.as_bytes()).collect());
    format!("Basic {}", Base64::Standard.encode(format!("{id}:{secret}")))
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokens").field("scope", &self.scope).finish_non_exhaustive()
    }
}
