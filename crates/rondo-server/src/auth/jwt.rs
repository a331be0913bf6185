//! Access tokens that are signed JWTs.

use std::sync::Arc;

use ring::signature::{self as scheme, RsaPublicKeyComponents, UnparsedPublicKey};
use rondo_wire::{Base64, JsonObject};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    Rejection, Verifier, claims, invalid,
    issuer::Issuer,
    keys::{Key, Keys},
};
use crate::{BoxFuture, Caller};

pub(super) struct Jwt {
    issuer: Arc<Issuer>,
    keys: Arc<Keys>,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    typ: Option<String>,
    crit: Option<Vec<String>>,
}

/// Only algorithms with a public key are here, so `none` and `HS256` are unknown.
enum Algorithm {
    Rsa(&'static scheme::RsaParameters),
    Curve(&'static str, &'static dyn scheme::VerificationAlgorithm),
}

impl Jwt {
    pub(super) fn new(issuer: Issuer) -> Self {
        let issuer = Arc::new(issuer);
        Self { keys: Keys::new(issuer.clone()), issuer }
    }

    async fn check(&self, token: &str) -> Result<Caller, Rejection> {
        let (header, claims, signed, signature) =
            split(token).ok_or_else(|| invalid("The token is not a JWT"))?;
        let kind = header.typ.as_deref().unwrap_or("jwt").to_ascii_lowercase();
        let is_access = matches!(kind.trim_start_matches("application/"), "jwt" | "at+jwt");
        if !is_access || header.crit.is_some() {
            return Err(invalid("The JWT is not a plain access token"));
        }
        let algorithm = Algorithm::named(&header.alg)
            .ok_or_else(|| invalid("The token's signature algorithm is not accepted"))?;
        // A token that fails by its own account costs no signature check and no fetch.
        let caller = claims::caller(&self.issuer, claims)?;
        if caller.expires.is_none() {
            return Err(invalid("The token has no expiry"));
        }
        let signs = |key: &Key| {
            (header.kid.is_none() || key.kid.is_none() || key.kid == header.kid)
                && key.alg.as_ref().is_none_or(|alg| *alg == header.alg)
                && algorithm.verify(key, signed.as_bytes(), &signature).is_some()
        };
        if !self.keys.any(signs).await? {
            return Err(invalid("The token is not signed with a key of the issuer"));
        }
        Ok(caller)
    }
}

impl Verifier for Jwt {
    fn verify<'a>(&'a self, token: &'a str) -> BoxFuture<'a, Result<Caller, Rejection>> {
        Box::pin(self.check(token))
    }
}

fn split(token: &str) -> Option<(Header, JsonObject, &str, Vec<u8>)> {
    fn json<T: DeserializeOwned>(part: &str) -> Option<T> {
        serde_json::from_slice(&Base64::Url.decode(part)?).ok()
    }
    let (signed, signature) = token.rsplit_once('.')?;
    let (header, claims) = signed.split_once('.')?;
    Some((json(header)?, json(claims)?, signed, Base64::Url.decode(signature)?))
}

impl Algorithm {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "RS256" => Self::Rsa(&scheme::RSA_PKCS1_2048_8192_SHA256),
            "RS384" => Self::Rsa(&scheme::RSA_PKCS1_2048_8192_SHA384),
            "RS512" => Self::Rsa(&scheme::RSA_PKCS1_2048_8192_SHA512),
            "PS256" => Self::Rsa(&scheme::RSA_PSS_2048_8192_SHA256),
            "PS384" => Self::Rsa(&scheme::RSA_PSS_2048_8192_SHA384),
            "PS512" => Self::Rsa(&scheme::RSA_PSS_2048_8192_SHA512),
            "ES256" => Self::Curve("P-256", &scheme::ECDSA_P256_SHA256_FIXED),
            "ES384" => Self::Curve("P-384", &scheme::ECDSA_P384_SHA384_FIXED),
            "EdDSA" | "Ed25519" => Self::Curve("Ed25519", &scheme::ED25519),
            _ => return None,
        })
    }

    fn verify(&self, key: &Key, signed: &[u8], signature: &[u8]) -> Option<()> {
        let bytes =
            |part: &Option<String>| Base64::Url.decode(part.as_ref()?.trim_end_matches('='));
        match *self {
            Self::Rsa(parameters) => {
                let (n, e) = (bytes(&key.n)?, bytes(&key.e)?);
                // Some issuers write the modulus as a signed number.
                let n = n.trim_prefix(&[0]);
                RsaPublicKeyComponents { n, e: &e[..] }.verify(parameters, signed, signature).ok()
            }
            Self::Curve(curve, _) if key.crv.as_deref() != Some(curve) => None,
            Self::Curve(_, algorithm) => {
                const UNCOMPRESSED: u8 = 4;
                let point = match (bytes(&key.x)?, bytes(&key.y)) {
                    (x, Some(y)) => [vec![UNCOMPRESSED], x, y].concat(),
                    (x, None) => x,
                };
                UnparsedPublicKey::new(algorithm, point).verify(signed, signature).ok()
            }
        }
    }
}
