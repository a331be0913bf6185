//! What resource servers and authorization servers publish about themselves, and where.

use serde::{Deserialize, Serialize};
use url::Url;

use crate::error::excerpt;

/// Protected resource metadata (RFC 9728).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ResourceMetadata {
    /// The identifier that tokens are issued for.
    pub resource: String,
    /// The issuers whose tokens it takes.
    pub authorization_servers: Vec<String>,
    /// The scopes to ask for at first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scopes_supported: Option<Vec<String>>,
    /// Where in a request a token may be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bearer_methods_supported: Option<Vec<String>>,
    /// Whether it takes only tokens that are bound to a key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dpop_bound_access_tokens_required: Option<bool>,
}

impl ResourceMetadata {
    /// What the path of the document starts with.
    pub const PATH: &str = "/.well-known/oauth-protected-resource";

    /// Where the metadata of the MCP server at `server` may be, in the order to try.
    pub fn urls(server: &Url) -> Vec<String> {
        let (origin, path) = split(server);
        let mut urls = [path, ""].map(|path| format!("{origin}{}{path}", Self::PATH)).to_vec();
        urls.dedup();
        urls
    }

    /// Whether this is about the MCP server at `server`: its `resource` is that URL, or one that
    /// the URL is below. Otherwise a server could ask for a token that is good at another.
    pub fn covers(&self, server: &Url) -> bool {
        let Ok(resource) = Url::parse(&self.resource) else { return false };
        let below = server.path().strip_prefix(resource.path().trim_end_matches('/'));
        resource.origin() == server.origin()
            && below.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

/// Authorization server metadata (RFC 8414), or that of an OpenID provider.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the members are those of the RFC")]
pub struct IssuerMetadata {
    pub issuer: String,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    pub registration_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    pub introspection_endpoint: Option<String>,
    pub jwks_uri: Option<String>,
    pub scopes_supported: Option<Vec<String>>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub dpop_signing_alg_values_supported: Option<Vec<String>>,
    pub client_id_metadata_document_supported: Option<bool>,
    pub authorization_response_iss_parameter_supported: Option<bool>,
}

impl IssuerMetadata {
    /// Where the metadata of `issuer` may be, in the order to try.
    pub fn urls(issuer: &Url) -> Vec<String> {
        let (origin, path) = split(issuer);
        let mut urls = vec![
            format!("{origin}/.well-known/oauth-authorization-server{path}"),
            format!("{origin}/.well-known/openid-configuration{path}"),
            format!("{origin}{path}/.well-known/openid-configuration"),
        ];
        urls.dedup();
        urls
    }

    /// Refuses the document of any issuer but `issuer`, even one that differs by a slash.
    pub fn check_issuer(&self, issuer: &str) -> Result<(), String> {
        if self.issuer == issuer {
            return Ok(());
        }
        let named = excerpt(&self.issuer);
        Err(format!("the metadata of the issuer {issuer:?} names another issuer, {named:?}"))
    }

    /// What 2025-03-26 assumes of an MCP server that publishes no metadata at all.
    pub fn assumed(server: &Url) -> Self {
        let (origin, _) = split(server);
        Self {
            authorization_endpoint: Some(format!("{origin}/authorize")),
            token_endpoint: Some(format!("{origin}/token")),
            registration_endpoint: Some(format!("{origin}/register")),
            code_challenge_methods_supported: Some(vec!["S256".into()]),
            issuer: origin,
            ..Self::default()
        }
    }
}

fn split(url: &Url) -> (String, &str) {
    (url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}
