//! The JWTs that a client signs: its assertions, and DPoP proofs.

use std::time::{SystemTime, UNIX_EPOCH};

use http::HeaderValue;
use ring::{
    digest::SHA256,
    rand::{SecureRandom, SystemRandom},
    signature::{
        ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256,
        RsaKeyPair,
    },
};
use rondo_wire::Base64;
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};

const RANDOMNESS: &str = "the operating system has a source of randomness";

pub(super) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// 256 bits that nobody can guess.
pub(super) fn random() -> String {
    let mut bytes = [0; 32];
    SystemRandom::new().fill(&mut bytes).expect(RANDOMNESS);
    Base64::Url.encode(bytes)
}

pub(super) fn sha256(text: &str) -> String {
    Base64::Url.encode(ring::digest::digest(&SHA256, text.as_bytes()))
}

pub(super) enum Key {
    P256(EcdsaKeyPair),
    Rsa(RsaKeyPair),
}

impl Key {
    pub(super) fn from_pem(pem: &str) -> Option<Self> {
        let der =
            PrivateKeyDer::from_pem_slice(pem.trim_start_matches('\u{feff}').as_bytes()).ok()?;
        let der = der.secret_der();
        let rsa = || RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der));
        Self::p256(der).or_else(|| rsa().ok().map(Self::Rsa))
    }

    fn p256(pkcs8: &[u8]) -> Option<Self> {
        EcdsaKeyPair::from_pkcs8(&ES256, pkcs8, &SystemRandom::new()).ok().map(Self::P256)
    }

    pub(super) fn sign(&self, mut header: Value, claims: &Value) -> String {
        header["alg"] = if matches!(self, Self::P256(_)) { "ES256" } else { "RS256" }.into();
        let signed = [&header, claims].map(|part| Base64::Url.encode(part.to_string())).join(".");
        let (random, message) = (SystemRandom::new(), signed.as_bytes());
        let signature = match self {
            Self::P256(key) => key.sign(&random, message).expect(RANDOMNESS).as_ref().to_vec(),
            Self::Rsa(key) => {
                let mut signature = vec![0; key.public().modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, &random, message, &mut signature).expect(RANDOMNESS);
                signature
            }
        };
        format!("{signed}.{}", Base64::Url.encode(signature))
    }
}

/// The key that a login's tokens are bound to (RFC 9449).
pub(super) struct Dpop {
    key: Key,
    /// Its members are in the order that a thumbprint needs.
    public: Value,
}

impl Dpop {
    /// A new key, in the form in which it is saved.
    pub(super) fn generate() -> String {
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new()).expect(RANDOMNESS);
        Base64::Url.encode(pkcs8)
    }

    pub(super) fn load(saved: &str) -> Option<Self> {
        let key = Key::p256(&Base64::Url.decode(saved)?)?;
        let Key::P256(pair) = &key else { return None };
        let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
        let [x, y] = [x, y].map(|part| Base64::Url.encode(part));
        Some(Self { key, public: json!({ "crv": "P-256", "kty": "EC", "x": x, "y": y }) })
    }

    pub(super) fn thumbprint(&self) -> String {
        sha256(&self.public.to_string())
    }

    pub(super) fn proof(
        &self,
        method: &str,
        url: &str,
        token: Option<&str>,
        nonce: Option<&str>,
    ) -> HeaderValue {
        let url = url.split(['?', '#']).next();
        let mut claims = json!({ "jti": random(), "htm": method, "htu": url, "iat": now() });
        if let Some(token) = token {
            claims["ath"] = sha256(token).into();
        }
        if let Some(nonce) = nonce {
            claims["nonce"] = nonce.into();
        }
        let proof = self.key.sign(json!({ "typ": "dpop+jwt", "jwk": self.public }), &claims);
        proof.try_into().expect("a JWT is ASCII")
    }
}
