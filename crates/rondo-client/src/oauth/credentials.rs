//! Who the client is, and how it proves that to an issuer.

use std::{fmt, sync::Arc};

use rondo_wire::oauth::{IssuerMetadata, basic_credentials};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    form::Form,
    lists,
    signing::{Key, now, random},
};
use crate::{Error, Result};

pub(super) const NONE: &str = "none";
pub(super) const BASIC: &str = "client_secret_basic";
pub(super) const POST: &str = "client_secret_post";

/// A client that is registered with an issuer.
#[derive(Clone)]
pub struct Credentials {
    pub(super) id: String,
    pub(super) secret: Option<String>,
    key: Option<(Arc<Key>, Option<String>)>,
}

impl Credentials {
    /// A client that has no secret, as one on a user's machine.
    pub fn public(id: impl Into<String>) -> Self {
        Self { id: id.into(), secret: None, key: None }
    }

    /// A client with a secret.
    pub fn secret(id: impl Into<String>, secret: impl Into<String>) -> Self {
        Self { secret: Some(secret.into()), ..Self::public(id) }
    }

    /// A client that signs assertions with a P-256 or RSA key, which the issuer may know by an id.
    pub fn private_key(id: impl Into<String>, pem: &str, key_id: Option<&str>) -> Result<Self> {
        let unfit =
            "the key must be PEM with no password: P-256 as PKCS #8, or RSA of 2048 bits or more";
        let key = Key::from_pem(pem).ok_or_else(|| Error::Invalid(unfit.into()))?;
        Ok(Self { key: Some((Arc::new(key), key_id.map(String::from))), ..Self::public(id) })
    }

    /// The client as it deals with this issuer.
    pub(super) fn at(&self, issuer: &IssuerMetadata) -> Registration {
        let methods = &issuer.token_endpoint_auth_methods_supported;
        let method = [BASIC, POST, NONE].into_iter().find(|method| lists(methods, method));
        Registration {
            id: self.id.clone(),
            secret: self.secret.clone(),
            method: method.unwrap_or(BASIC).into(),
            redirect_uri: None,
            is_dynamic: false,
        }
    }
}

/// A client, as it is saved. A private key is never saved.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Registration {
    /// Empty for a workload that needs no client.
    pub(super) id: String,
    pub(super) secret: Option<String>,
    /// How the secret is sent, if there is one.
    pub(super) method: String,
    pub(super) redirect_uri: Option<String>,
    pub(super) is_dynamic: bool,
}

impl Registration {
    /// Adds the client to a form for `issuer`, or gives the `Authorization` header that names it.
    pub(super) fn authenticate(
        &self,
        given: Option<&Credentials>,
        issuer: &str,
        form: &mut Form,
    ) -> Option<String> {
        let given = given.filter(|given| given.id == self.id);
        let secret = given.and_then(|given| given.secret.as_ref()).or(self.secret.as_ref());
        match (given.and_then(|given| given.key.as_ref()), secret) {
            (Some((key, key_id)), _) => {
                let header = key_id.as_ref().map_or(json!({}), |id| json!({ "kid": id }));
                let claims = json!({
                    "iss": self.id, "sub": self.id, "aud": issuer,
                    "jti": random(), "iat": now(), "exp": now() + 300,
                });
                let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
                form.add("client_assertion_type", kind);
                form.add_secret("client_assertion", &key.sign(header, &claims));
            }
            (None, Some(secret)) if self.method == BASIC => {
                form.conceal(secret);
                return Some(basic_credentials(&self.id, secret));
            }
            (None, Some(secret)) if self.method == POST => form.add_secret("client_secret", secret),
            _ => {}
        }
        form.add("client_id", &self.id);
        None
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("id", &self.id).finish_non_exhaustive()
    }
}
