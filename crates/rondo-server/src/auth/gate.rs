//! Lets a request in, or says how to get a token.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use rondo_wire::{
    RpcError,
    oauth::{Challenge, ResourceMetadata},
};
use serde_json::json;

use super::{
    Auth, Rejection, Verifier,
    introspection::Introspection,
    invalid,
    issuer::Issuer,
    jwt::Jwt,
    seen::{Seen, has_expired},
};
use crate::{Caller, http::Refusal};

const LONGEST_TOKEN: usize = 16 << 10;

pub(crate) struct Gate {
    verifier: Arc<dyn Verifier>,
    seen: Seen,
    scopes: Vec<String>,
    implied: Vec<(String, String)>,
    /// Empty, like the document, unless tokens come by OAuth.
    metadata_url: String,
    metadata: Bytes,
}

impl Gate {
    pub(super) fn new(auth: Auth) -> Self {
        let Auth { oauth, mut verifier, mut audiences, introspection, scopes, implied } = auth;
        let (mut metadata_url, mut metadata) = Default::default();
        if let Some(oauth) = oauth {
            let mut document = ResourceMetadata::default();
            document.resource.clone_from(&oauth.resource.0);
            document.authorization_servers = vec![oauth.issuer.0.clone()];
            document.scopes_supported = (!scopes.is_empty()).then(|| scopes.clone());
            document.bearer_methods_supported = Some(vec!["header".into()]);
            metadata = json!(document).to_string().into();
            metadata_url = ResourceMetadata::urls(&oauth.resource.1).swap_remove(0);
            audiences.push(oauth.resource.0);
            let issuer = Issuer::new(oauth.issuer, audiences);
            verifier.get_or_insert_with(|| match introspection {
                Some((id, secret)) => Arc::new(Introspection::new(issuer, &id, &secret)),
                None => Arc::new(Jwt::new(issuer)),
            });
        }
        let verifier = verifier.expect("an Auth has an issuer or a verifier");
        Self { verifier, seen: Seen::default(), scopes, implied, metadata_url, metadata }
    }

    /// The protected resource metadata, if a request for this path asks for it.
    pub(crate) fn metadata(&self, path: &str) -> Option<&Bytes> {
        let asked = path.starts_with(ResourceMetadata::PATH)
            && (path == ResourceMetadata::PATH || self.metadata_url.ends_with(path));
        (asked && !self.metadata.is_empty()).then_some(&self.metadata)
    }

    /// Takes the token out of the headers, so that no handler can pass it on, and checks it.
    pub(crate) async fn admit(&self, headers: &mut HeaderMap) -> Result<Arc<Caller>, Refusal> {
        let header::Entry::Occupied(entry) = headers.entry(header::AUTHORIZATION) else {
            return Err(self.unauthorized("", "This server needs a bearer token"));
        };
        if entry.iter().nth(1).is_some() {
            return Err(Refusal::new(StatusCode::BAD_REQUEST, "Send one Authorization header"));
        }
        let credentials = entry.remove();
        match self.seen.find(credentials.as_bytes()) {
            Some(caller) => Ok(caller),
            None => Box::pin(self.admit_new(credentials)).await,
        }
    }

    async fn admit_new(&self, credentials: HeaderValue) -> Result<Arc<Caller>, Refusal> {
        let parts = credentials.to_str().ok().and_then(|text| text.split_once(' '));
        let Some((_, token)) = parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer"))
        else {
            return Err(self.unauthorized("", "This server needs a bearer token"));
        };
        let mut caller = self.verify(token.trim()).await.map_err(|why| match why {
            Rejection::Invalid(cause) => self.unauthorized("invalid_token", &cause),
            Rejection::Unavailable(cause) => {
                tracing::warn!(cause, "a token could not be checked");
                RpcError::overloaded("Tokens cannot be checked now; try again later").into()
            }
        })?;
        while let Some((_, narrow)) = (self.implied.iter())
            .find(|(broad, narrow)| caller.has_scope(broad) && !caller.has_scope(narrow))
        {
            caller.scopes.push(narrow.clone());
        }
        if let Err(error) = caller.check_scopes(&self.scopes) {
            let challenge = self.challenge("insufficient_scope", "");
            return Err(Refusal::new(StatusCode::FORBIDDEN, error.message).challenging(&challenge));
        }
        let caller = Arc::new(caller);
        self.seen.add(credentials.as_bytes(), caller.clone());
        Ok(caller)
    }

    async fn verify(&self, token: &str) -> Result<Caller, Rejection> {
        if token.len() > LONGEST_TOKEN {
            return Err(invalid(format!("The token is longer than {LONGEST_TOKEN} bytes")));
        }
        let caller = self.verifier.verify(token).await?;
        if has_expired(&caller) {
            return Err(invalid("The token has expired"));
        }
        Ok(caller)
    }

    fn unauthorized(&self, error: &str, cause: &str) -> Refusal {
        let described = if error.is_empty() { "" } else { cause };
        let challenge = self.challenge(error, "").with("error_description", described);
        Refusal::new(StatusCode::UNAUTHORIZED, cause).challenging(&challenge)
    }

    /// A challenge for the scopes that all requests need, and `more`.
    pub(crate) fn challenge(&self, error: &str, more: &str) -> Challenge {
        let more = more.split_whitespace().filter(|scope| !self.scopes.iter().any(|s| s == scope));
        let scopes: Vec<_> = self.scopes.iter().map(String::as_str).chain(more).collect();
        Challenge::new("Bearer")
            .with("error", error)
            .with("scope", &scopes.join(" "))
            .with("resource_metadata", &self.metadata_url)
    }
}
