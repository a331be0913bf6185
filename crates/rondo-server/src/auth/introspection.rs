//! Access tokens that the issuer is asked about (RFC 7662).

use http::{Request, header};
use rondo_wire::{JsonObject, oauth::basic_credentials};
use tokio::sync::Semaphore;
use url::form_urlencoded;

use super::{Rejection, Verifier, claims, invalid, issuer::Issuer};
use crate::{BoxFuture, Caller};

/// Anyone can make up tokens, and each costs the issuer a request.
const MOST_AT_ONCE: usize = 256;

pub(super) struct Introspection {
    issuer: Issuer,
    credentials: String,
    under_way: Semaphore,
}

impl Introspection {
    pub(super) fn new(issuer: Issuer, id: &str, secret: &str) -> Self {
        let credentials = basic_credentials(id, secret);
        Self { issuer, credentials, under_way: Semaphore::new(MOST_AT_ONCE) }
    }

    async fn ask(&self, token: &str) -> Result<JsonObject, String> {
        let busy = |_| format!("{MOST_AT_ONCE} tokens are being checked already");
        let _turn = self.under_way.try_acquire().map_err(busy)?;
        let url = self.issuer.endpoint("introspection_endpoint", |m| &m.introspection_endpoint);
        let url = url.await?;
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("token", token), ("token_type_hint", "access_token")])
            .finish();
        let request = Request::post(url.as_str())
            .header(header::AUTHORIZATION, &self.credentials)
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        self.issuer.http.send(&url, request, form).await
    }
}

impl Verifier for Introspection {
    fn verify<'a>(&'a self, token: &'a str) -> BoxFuture<'a, Result<Caller, Rejection>> {
        Box::pin(async move {
            let mut claims = self.ask(token).await.map_err(Rejection::Unavailable)?;
            if claims.get("active").is_none_or(|active| *active != true) {
                return Err(invalid("The token is not active"));
            }
            let kind = claims.get("token_type").and_then(|kind| kind.as_str()).unwrap_or_default();
            if kind.to_ascii_lowercase().contains("refresh") {
                return Err(invalid("The token is not an access token"));
            }
            // The issuer itself answered, and need not name itself.
            claims.entry("iss").or_insert_with(|| self.issuer.name.as_str().into());
            claims::caller(&self.issuer, claims)
        })
    }
}
