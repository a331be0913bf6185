//! A result that is not decoded yet.

use std::sync::Arc;

use bytestring::ByteString;
use rondo_wire::{RawObject, model::ToolResult};
use serde::Deserialize;

use crate::{Error, Result};

/// A result as the server sent it. It is cheap to clone.
#[derive(Clone, Debug, Eq)]
pub struct RawResult(pub(crate) ByteString, pub(crate) Option<Arc<RawObject>>);

impl PartialEq for RawResult {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl RawResult {
    /// The JSON text.
    pub fn json(&self) -> &str {
        &self.0
    }

    /// Its members, which share its bytes.
    pub fn members(&self) -> Result<RawObject> {
        let parse = || RawObject::parse(self.0.clone());
        let members = self.1.as_deref().cloned().map_or_else(parse, Ok);
        members.map_err(|error| Error::unreadable("the result", error))
    }

    /// The members of a long result are known already, which saves two passes over its output.
    pub(crate) fn into_tool_result(self) -> Result<ToolResult> {
        let Some(members) = &self.1 else { return self.decode() };
        (&**members).try_into().map_err(|error| Error::unreadable("the result", error))
    }

    /// Decodes it.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_str(&self.0).map_err(|error| Error::unreadable("the result", error))
    }
}
