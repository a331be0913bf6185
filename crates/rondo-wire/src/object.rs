//! An object that is relayed without being decoded.

use bytestring::ByteString;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize, Serializer, ser::Error as _, ser::SerializeMap};
use serde_json::{Value, value::RawValue};

use crate::{encode::Object, for_each_member};

/// A JSON object whose members stay the text that they arrived as, so that numbers stay exact and
/// large values are not copied. It keeps their order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RawObject(pub(crate) IndexMap<String, ByteString>);

impl RawObject {
    /// Finds the members in one pass. Of a key that is repeated, the last counts.
    pub fn parse(json: impl Into<ByteString>) -> serde_json::Result<Self> {
        let (json, mut members) = (json.into(), IndexMap::new());
        for_each_member(&json, |key, value| drop(members.insert(key.into(), json.slice_ref(value))))
            .map(|()| Self(members))
            .ok_or_else(|| serde_json::Error::custom("it is not a JSON object"))
    }

    /// Each key with its value's JSON text.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), &**value))
    }

    /// A member's JSON text.
    pub fn json(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| &**value)
    }

    /// A member, if it is there and decodes.
    pub fn get<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Option<T> {
        serde_json::from_str(self.json(key)?).ok()
    }

    /// Replaces a member in its place, or adds it at the end.
    ///
    /// # Panics
    ///
    /// If `value` cannot be written as JSON.
    pub fn set(&mut self, key: &str, value: &(impl Serialize + ?Sized)) {
        self.0.insert(key.into(), serde_json::to_string(value).expect("the value is JSON").into());
    }

    /// Takes a member out, and gives its JSON text.
    pub fn remove(&mut self, key: &str) -> Option<ByteString> {
        self.0.shift_remove(key)
    }

    /// Whether it has no members.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sets a member of `_meta` or, with no value, takes it out, and `_meta` too if that empties it.
    pub fn set_meta(&mut self, key: &str, value: Option<impl Serialize>) {
        let mut members: Self = self.get("_meta").unwrap_or_default();
        match value {
            Some(value) => members.set(key, &value),
            None if members.remove(key).is_none() => return,
            None => {}
        }
        if members.is_empty() { drop(self.remove("_meta")) } else { self.set("_meta", &members) }
    }

    /// Has `change` edit it as a value. At any depth, what is left as it was keeps its text. A
    /// member that does not decode is not shown to `change`, and stays.
    pub fn edit<R>(&mut self, change: impl FnOnce(&mut Value) -> R) -> R {
        let decode = |(key, json)| Some((key, serde_json::from_str::<Value>(json).ok()?));
        let before: Value = self.iter().filter_map(decode).collect();
        let mut after = before.clone();
        let outcome = change(&mut after);
        self.patch(&before, &after);
        outcome
    }

    fn patch(&mut self, before: &Value, after: &Value) {
        self.0.retain(|key, _| after.get(key).is_some() || before.get(key).is_none());
        for (key, after) in after.as_object().into_iter().flatten() {
            let text = match self.0.get(key).zip(before.get(key)) {
                Some((text, before)) => patched(text.clone(), before, after),
                None => after.to_string().into(),
            };
            self.0.insert(key.clone(), text);
        }
    }

    /// Writes every member.
    pub fn write(&self, object: &mut Object<'_>) {
        /// For the members that the caller writes next, so that a large one is not moved again.
        const ROOM: usize = 1024;
        for (key, value) in self.iter() {
            let out = object.any_key(key);
            out.reserve(value.len() + ROOM);
            out.extend_from_slice(value.as_bytes());
        }
    }
}

/// `after` as JSON, with the `text` of `before` wherever the two agree.
fn patched(text: ByteString, before: &Value, after: &Value) -> ByteString {
    let merged = match (before, after) {
        _ if before == after => return text,
        (Value::Object(_), Value::Object(_)) => RawObject::parse(text).and_then(|mut members| {
            members.patch(before, after);
            serde_json::to_string(&members)
        }),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            serde_json::from_str(&text).map(|items: Vec<&RawValue>| {
                let each = |(at, item): (usize, &&RawValue)| {
                    patched(text.slice_ref(item.get()), &old[at], &new[at])
                };
                format!("[{}]", Vec::from_iter(items.iter().enumerate().map(each)).join(","))
            })
        }
        _ => serde_json::to_string(after),
    };
    merged.unwrap_or_else(|_| after.to_string()).into()
}

impl Serialize for RawObject {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.0.len()))?;
        for (key, value) in self.iter() {
            let value: &RawValue = serde_json::from_str(value).map_err(S::Error::custom)?;
            map.serialize_entry(key, value)?;
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for RawObject {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Self::parse(json).map_err(serde::de::Error::custom)
    }
}
