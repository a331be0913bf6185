//! JSON that is kept as text.

use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::Error as _};
use serde_json::value::RawValue;

/// One JSON value as text, which is valid by construction.
///
/// Unlike serde_json's `RawValue`, it is not read again after it has been written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RawJson(pub(crate) String);

impl RawJson {
    /// Writes a value.
    pub fn new(value: &(impl Serialize + ?Sized)) -> serde_json::Result<Self> {
        serde_json::to_string(value).map(Self)
    }

    /// The text.
    pub fn get(&self) -> &str {
        &self.0
    }
}

impl Serialize for RawJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0).map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RawJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Box::<str>::from(Box::<RawValue>::deserialize(deserializer)?).into()))
    }
}
