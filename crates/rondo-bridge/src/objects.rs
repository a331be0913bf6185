//! Making the objects that cross.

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
