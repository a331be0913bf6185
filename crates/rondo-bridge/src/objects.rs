//! Making and changing the objects that cross.

use rondo_mcp::wire::RawObject;
use serde::Serialize;

/// An object of these members.
pub(crate) fn object(
    members: impl IntoIterator<Item = (impl AsRef<str>, impl Serialize)>,
) -> RawObject {
    let mut all = RawObject::default();
    members.into_iter().for_each(|(key, value)| all.set(key.as_ref(), &value));
    all
}

pub(crate) fn is_empty(object: &RawObject) -> bool {
    object.iter().next().is_none()
}

/// Sets a member of `_meta` or, with no value, takes it out, and `_meta` too if that empties it.
pub(crate) fn set_meta(object: &mut RawObject, key: &str, value: Option<impl Serialize>) {
    let mut members: RawObject = object.get("_meta").unwrap_or_default();
    match value {
        Some(value) => members.set(key, &value),
        None if members.remove(key).is_none() => return,
        None => {}
    }
    if is_empty(&members) { drop(object.remove("_meta")) } else { object.set("_meta", &members) }
}
