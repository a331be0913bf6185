//! All that is kept of one server. Its saved form is a released format: members may be added,
//! with a default, and none may change its meaning.

use rondo_wire::oauth::Tokens;
use serde::{Deserialize, Serialize};

use super::{credentials::Registration, denied, signing::now};
use crate::Result;

const VERSION: u32 = 1;
/// A token is refreshed this long before it expires, or after three quarters of a short life.
const MARGIN_SECONDS: u64 = 60;

/// The client and the tokens are good at this issuer only.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Login {
    pub(super) issuer: String,
    pub(super) token_endpoint: String,
    pub(super) revocation_endpoint: Option<String>,
    pub(super) resource: String,
    pub(super) sends_resource: bool,
    #[serde(default)]
    pub(super) allows_private: bool,
    pub(super) client: Registration,
    /// What was asked for, which a step-up asks for again.
    pub(super) scopes: Vec<String>,
    pub(super) access_token: Option<String>,
    pub(super) refresh_token: Option<String>,
    /// In seconds since 1970.
    pub(super) refresh_at: Option<u64>,
    pub(super) dpop_key: Option<String>,
    /// Whether the access token is bound to that key. The refresh token may be even if it is not.
    pub(super) is_bound: bool,
}

#[derive(Serialize, Deserialize)]
struct Saved<T> {
    version: u32,
    login: T,
}

impl Login {
    pub(super) fn decode(text: &str) -> Result<Self> {
        // The parser's message could quote a token.
        let damaged = |_| denied("the saved login is damaged: log in again");
        let saved: Saved<Option<serde_json::Value>> =
            serde_json::from_str(text).map_err(damaged)?;
        if saved.version > VERSION {
            let version = saved.version;
            return Err(denied(format!(
                "the saved login has format {version}: use a later release"
            )));
        }
        serde_json::from_value(saved.login.unwrap_or_default()).map_err(damaged)
    }

    pub(super) fn encode(&self) -> String {
        format!("{:#}\n", serde_json::json!(Saved { version: VERSION, login: self }))
    }

    /// An issuer that does not rotate refresh tokens sends no new one.
    pub(super) fn accept(&mut self, tokens: Tokens) {
        let due = |life: u64| now().saturating_add(life - MARGIN_SECONDS.min(life.div_ceil(4)));
        self.refresh_at = tokens.expires_in.map(due);
        self.access_token = Some(tokens.access_token);
        self.refresh_token = tokens.refresh_token.or(self.refresh_token.take());
        self.is_bound = tokens.is_bound;
    }

    pub(super) fn is_due(&self) -> bool {
        self.refresh_token.is_some() && self.refresh_at.is_some_and(|due| due <= now())
    }

    /// The `resource` parameter, which is empty if it is left out.
    pub(super) fn resource_parameter(&self) -> &str {
        if self.sends_resource { &self.resource } else { "" }
    }
}
