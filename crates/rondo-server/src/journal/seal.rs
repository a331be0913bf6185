//! The journal as `requestState`: encrypted, and bound to its user, method, name and arguments.
//!
//! It is the base64url of: a byte for the format, a 4-byte key id, a 24-byte nonce, and a value under
//! XAES-256-GCM, whose long nonce is safe to draw at random.

use rondo_wire::{Base64, RpcError, encode};
use sha2::{Digest, Sha256};
use xaes_256_gcm::{
    Xaes256Gcm,
    aead::{AeadInOut, KeyInit},
};

use super::Journal;
use crate::{Context, Server, SetupError, caller, token};

const VARIABLE: &str = "RONDO_STATE_KEY";
/// The format of what tasks keep sealed in the store.
#[cfg(feature = "http")]
const JSON: u8 = 1;
/// The format of a journal, which travels in every round: postcard, at half the size of JSON.
const PACKED: u8 = 2;
const HEAD: usize = 1 + size_of::<KeyId>() + NONCE;
const NONCE: usize = 24;
const TAG: usize = 16;

type KeyId = [u8; 4];

pub(crate) struct Sealer {
    /// The first seals, and all open.
    keys: Vec<(KeyId, Xaes256Gcm)>,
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
            ([id[0], id[1], id[2], id[3]], Xaes256Gcm::new(&key.into()))
        };
        Ok(Self { keys: keys.into_iter().map(labelled).collect() })
    }

    pub(crate) fn seal(&self, binding: &[u8], journal: &Journal) -> Result<String, RpcError> {
        let mut room = Vec::with_capacity(256 + 128 * journal.entries.len());
        room.resize(HEAD, 0);
        postcard::to_extend(journal, &mut room).map_err(|_| unsealable())?;
        self.encrypt(PACKED, binding, room)
    }

    pub(crate) fn open(&self, binding: &[u8], state: &str) -> Result<Journal, RpcError> {
        let refuse =
            |cause: &str| RpcError::invalid_params(format!("Invalid requestState: {cause}"));
        let (mut journal, nonce): (Journal, _) = self
            .decrypt(PACKED, binding, state, |packed| postcard::from_bytes(packed).ok())
            .map_err(|cause| refuse(&cause))?;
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
    #[cfg(feature = "http")]
    pub(crate) fn seal_for(
        &self,
        binding: &[u8],
        value: &impl serde::Serialize,
    ) -> Result<String, RpcError> {
        let mut json = vec![0; HEAD];
        encode::value(&mut json, value);
        self.encrypt(JSON, binding, json)
    }

    /// The value that was sealed, or why it does not open.
    #[cfg(feature = "http")]
    pub(crate) fn open_for<T: serde::de::DeserializeOwned>(
        &self,
        binding: &[u8],
        state: &str,
    ) -> Result<T, String> {
        Ok(self.decrypt(JSON, binding, state, |json| serde_json::from_slice(json).ok())?.0)
    }

    /// `sealed` is the value, after room for the head.
    fn encrypt(&self, format: u8, binding: &[u8], mut sealed: Vec<u8>) -> Result<String, RpcError> {
        let ((id, cipher), nonce) = (&self.keys[0], token::random_bytes::<NONCE>());
        let (head, value) = sealed.split_at_mut(HEAD);
        head.iter_mut()
            .zip([format].iter().chain(id).chain(&nonce))
            .for_each(|(to, from)| *to = *from);
        let tag = cipher.encrypt_inout_detached(&nonce.into(), binding, value.into());
        sealed.extend_from_slice(&tag.map_err(|_| unsealable())?);
        Ok(Base64::Url.encode(sealed))
    }

    /// What `read` makes of the value, and the nonce.
    fn decrypt<T>(
        &self,
        format: u8,
        binding: &[u8],
        state: &str,
        read: fn(&[u8]) -> Option<T>,
    ) -> Result<(T, [u8; NONCE]), String> {
        let altered = || String::from("it was altered, or belongs to another user or call");
        let mut sealed = Base64::Url.decode(state).ok_or_else(altered)?;
        let (&mut [found, id @ ..], rest) =
            sealed.split_first_chunk_mut::<5>().ok_or_else(altered)?;
        let (nonce, rest) = rest.split_first_chunk_mut::<NONCE>().ok_or_else(altered)?;
        let (value, tag) = rest.split_last_chunk_mut::<TAG>().ok_or_else(altered)?;
        let Some((_, cipher)) = self.keys.iter().find(|(known, _)| *known == id) else {
            return Err(format!(
                "it was not sealed with a key of this process. To go on with a call after a \
                 restart or on another replica, give every process the same {VARIABLE}"
            ));
        };
        if found != format {
            return Err("it is from another version of the server, so start the call again".into());
        }
        cipher
            .decrypt_inout_detached(&(*nonce).into(), binding, (&mut *value).into(), &(*tag).into())
            .map_err(|_| altered())?;
        Ok((read(value).ok_or_else(altered)?, *nonce))
    }
}

fn unsealable() -> RpcError {
    RpcError::internal("The call's state could not be sealed")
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
pub(crate) fn binding(cx: &Context) -> Vec<u8> {
    let (server, params) = (&cx.engine().server.info.name, cx.params());
    let mut binding = Vec::with_capacity(128 + params.arguments().len());
    encode::value(
        &mut binding,
        &(server, caller::owner(cx.caller()), params.method(), cx.target()),
    );
    token::write_canonical(&mut binding, params.arguments());
    binding
}
