//! The revisions of the protocol.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

use crate::RpcError;

/// A revision of MCP. A later revision compares greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Revision {
    /// The first revision.
    V2024_11_05,
    /// Adds Streamable HTTP, audio and tool annotations. The only one with JSON-RPC batches.
    V2025_03_26,
    /// Adds forms, structured output and resource links.
    V2025_06_18,
    /// Adds icons, URL questions and multiple choice. The last one with a handshake.
    V2025_11_25,
    /// Stateless: each request carries its own context, and questions travel in rounds.
    V2026_07_28,
}

impl Revision {
    /// Every revision, newest first.
    pub const ALL: [Self; 5] = [
        Self::V2026_07_28,
        Self::V2025_11_25,
        Self::V2025_06_18,
        Self::V2025_03_26,
        Self::V2024_11_05,
    ];

    /// The newest revision.
    pub const LATEST: Self = Self::V2026_07_28;

    /// The newest revision that `initialize` can agree on.
    pub const LATEST_HANDSHAKE: Self = Self::V2025_11_25;

    /// What an HTTP request speaks when nothing names its revision.
    pub const ASSUMED_OVER_HTTP: Self = Self::V2025_03_26;

    /// The revision's name on the wire, such as `2026-07-28`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    /// The revision with this name, if there is one.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|revision| revision.as_str() == name)
    }

    /// Whether requests carry their own context, with no handshake.
    pub fn is_modern(self) -> bool {
        self > Self::LATEST_HANDSHAKE
    }

    /// Whether a JSON array of messages is allowed.
    pub fn has_batches(self) -> bool {
        self == Self::V2025_03_26
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Revision {
    type Err = RpcError;

    fn from_str(name: &str) -> Result<Self, RpcError> {
        Self::named(name).ok_or_else(|| RpcError::unsupported_version(name, &Self::ALL))
    }
}

impl Serialize for Revision {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Revision {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}
