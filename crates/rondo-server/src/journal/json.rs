//! JSON inside a journal. A task's record has it as it is, and sealed state as a string.

use std::collections::BTreeMap;

use rondo_wire::for_each_member;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, Error as _},
    ser::Error as _,
};
use serde_json::value::{RawValue, to_raw_value};

#[derive(Clone, Debug)]
pub(crate) struct Json(Box<str>);

impl Json {
    pub(crate) fn get(&self) -> &str {
        &self.0
    }
}

/// The members of an object, or `None` if `object` is not one.
pub(crate) fn members(object: &str) -> Option<BTreeMap<String, Json>> {
    let mut all = BTreeMap::new();
    for_each_member(object, |key, json| drop(all.insert(key.into(), Json(json.into()))))?;
    Some(all)
}

impl From<Box<RawValue>> for Json {
    fn from(json: Box<RawValue>) -> Self {
        Self(json.into())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return self.0.serialize(serializer);
        }
        serde_json::from_str::<&RawValue>(&self.0).map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.is_human_readable() {
            true => Box::<RawValue>::deserialize(deserializer).map(Self::from),
            false => Box::deserialize(deserializer).map(Self),
        }
    }
}

/// For `#[serde(with)]`, on a field that only JSON can describe.
pub(super) fn serialize<S: Serializer>(value: &impl Serialize, to: S) -> Result<S::Ok, S::Error> {
    Json::from(to_raw_value(value).map_err(S::Error::custom)?).serialize(to)
}

pub(super) fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(
    from: D,
) -> Result<T, D::Error> {
    serde_json::from_str(Json::deserialize(from)?.get()).map_err(D::Error::custom)
}
