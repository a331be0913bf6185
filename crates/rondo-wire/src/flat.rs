//! Decodes an object of primitives, with the faster unescaper for its strings.

use serde::{
    Deserializer,
    de::{
        DeserializeOwned, DeserializeSeed, IntoDeserializer, MapAccess, Visitor,
        value::MapAccessDeserializer,
    },
};
use serde_json::{Error, Result};

use crate::{for_each_member, strings};

/// Below this length, finding the members first costs more than it saves.
const LONG: usize = 4 << 10;

/// Decodes a struct whose fields are strings, numbers and booleans, or options and lists of them.
pub fn decode_flat<T: DeserializeOwned>(json: &str) -> Result<T> {
    let mut members = Vec::new();
    if json.len() < LONG
        || for_each_member(json, |key, value| members.push((key.to_owned(), value))).is_none()
    {
        return serde_json::from_str(json);
    }
    T::deserialize(MapAccessDeserializer::new(Members { rest: members.into_iter(), value: "" }))
}

struct Members<'a> {
    rest: std::vec::IntoIter<(String, &'a str)>,
    value: &'a str,
}

impl<'a> MapAccess<'a> for Members<'a> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        let Some((key, value)) = self.rest.next() else { return Ok(None) };
        self.value = value;
        seed.deserialize(key.into_deserializer()).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value> {
        match self
            .value
            .strip_prefix('"')
            .and_then(|rest| strings::unescape(&rest[..rest.len() - 1]))
        {
            Some(text) => seed.deserialize(Text(text)),
            None => seed.deserialize(&mut serde_json::Deserializer::from_str(self.value)),
        }
    }
}

/// serde's own deserializer of a string cannot give an `Option`.
struct Text(String);

impl<'a> Deserializer<'a> for Text {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_string(self.0)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self)
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}
