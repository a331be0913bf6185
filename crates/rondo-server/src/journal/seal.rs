//! The journal as `requestState`: encrypted, and bound to its user, method, name and arguments.
//!
//! Format 1 is the base64url of: the byte 1, a 4-byte key id, a 24-byte nonce, and the journal's
//! JSON under XAES-256-GCM, whose long nonce is safe to draw at random.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use rondo_wire::{RpcError, encode};
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use xaes_256_gcm::{
    Xaes256Gcm,
    aead::{AeadInOut, KeyInit},
};

use super::Journal;
use crate::{Context, Server, SetupError, caller, token};

const VARIABLE: &str = "RONDO_STATE_KEY";
const FORMAT: u8 = 1;
const NONCE: usize = 24;
const TAG: usize = 16;

/// The format and the id of a key.
type Label = [u8; 5];

pub(crate) struct Sealer {
    /// The first seals, and all open.
    keys: Vec<(Label, Xaes256Gcm)>,
}

impl Sealer {
    pub(crate) fn new(server: &Server) -> Result<Self, SetupError> {
        let configured = std::env::var_os(VARIABLE).filter(|keys| !keys.is_empty());
        let keys = match configured {
            _ if !server.state_keys.is_empty() => server.state_keys.clone(),
            Some(keys) => parse_keys(&keys.to_string_lossy())?,
            None => vec![server.store.state_key().unwrap_or(server.process_key)],
        };
        let labelled = |key: [u8; 32]| {
            let id = Sha256::new_with_prefix("rondo state key id").chain_update(key).finalize();
            ([FORMAT, id[0], id[1], id[2], id[3]], Xaes256Gcm::new(&key.into()))
        };
        Ok(Self { keys: keys.into_iter().map(labelled).collect() })
    }

    pub(crate) fn seal(&self, cx: &Context, journal: &Journal) -> Result<String, RpcError> {
        self.seal_for(&binding(cx), journal)
    }

    pub(crate) fn open(&self, cx: &Context, state: &str) -> Result<Journal, RpcError> {
        let refuse =
            |cause: &str| RpcError::invalid_params(format!("Invalid requestState: {cause}"));
        let (mut journal, nonce): (Journal, _) =
            self.open_for(&binding(cx), state).map_err(|cause| refuse(&cause))?;
        if journal.remaining().is_zero() {
            return Err(refuse("it has expired, so start the call again"));
        }
        if journal.id.is_empty() {
            // Every arrival of this round must name the call alike.
            journal.id = hex::encode(&nonce[..16]);
        }
        Ok(journal)
    }

    /// Seals a value, which then opens only with the same `binding`.
    pub(crate) fn seal_for(
        &self,
        binding: &[u8],
        value: &impl Serialize,
    ) -> Result<String, RpcError> {
        let (label, cipher) = &self.keys[0];
        let nonce = token::random_bytes::<NONCE>();
        let mut sealed = Vec::with_capacity(512);
        sealed.extend_from_slice(label);
        sealed.extend_from_slice(&nonce);
        encode::value(&mut sealed, value);
        let tag = cipher
            .encrypt_inout_detached(
                &nonce.into(),
                binding,
                (&mut sealed[label.len() + NONCE..]).into(),
            )
            .map_err(|_| RpcError::internal("The call's state could not be sealed"))?;
        sealed.extend_from_slice(&tag);
        Ok(URL_SAFE_NO_PAD.encode(sealed))
    }

    /// The value that was sealed and its nonce, or why it does not open.
    pub(crate) fn open_for<T: DeserializeOwned>(
        &self,
        binding: &[u8],
        state: &str,
    ) -> Result<(T, [u8; NONCE]), String> {
        let altered = || String::from("it was altered, or belongs to another user or call");
        let mut sealed = URL_SAFE_NO_PAD.decode(state).map_err(|_| altered())?;
        let (label, rest): (&mut Label, _) = sealed.split_first_chunk_mut().ok_or_else(altered)?;
        let (nonce, rest) = rest.split_first_chunk_mut::<NONCE>().ok_or_else(altered)?;
        let (json, tag) = rest.split_last_chunk_mut::<TAG>().ok_or_else(altered)?;
        let Some((_, cipher)) = self.keys.iter().find(|(known, _)| known == label) else {
            return Err(format!(
                "it was not sealed with a key of this process. To go on with a call after a \
                 restart or on another replica, give every process the same {VARIABLE}"
            ));
        };
        cipher
            .decrypt_inout_detached(&(*nonce).into(), binding, (&mut *json).into(), &(*tag).into())
            .map_err(|_| altered())?;
        Ok((serde_json::from_slice(json).map_err(|_| altered())?, *nonce))
    }
}

fn parse_keys(keys: &str) -> Result<Vec<[u8; 32]>, SetupError> {
    let parse = |(index, key): (usize, &str)| {
        hex::FromHex::from_hex(key.trim()).map_err(|_| {
            SetupError(format!(
                "key {} of {VARIABLE} is not 64 hex digits; `openssl rand -hex 32` makes one",
                index + 1
            ))
        })
    };
    keys.split(',').enumerate().map(parse).collect()
}

/// What state is good for. Servers that share a key still cannot use each other's.
fn binding(cx: &Context) -> Vec<u8> {
    let mut binding = Vec::with_capacity(128);
    let (server, params) = (&cx.engine().server.info.name, cx.params());
    encode::value(
        &mut binding,
        &(server, caller::owner(cx.caller()), params.method(), cx.target()),
    );
    binding.extend(token::canonical(params.arguments()));
    binding
}
