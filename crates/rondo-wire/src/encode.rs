//! Writes messages straight into an output buffer.

use serde::Serialize;

use crate::{RequestId, RpcError};

/// A JSON object being written. Keys are trusted to need no escaping, but for `any_key`.
#[derive(Debug)]
#[must_use = "an object is not closed until `end` is called"]
pub struct Object<'a> {
    out: &'a mut Vec<u8>,
    empty: bool,
}

impl<'a> Object<'a> {
    /// Opens an object at the end of `out`.
    #[inline]
    pub fn begin(out: &'a mut Vec<u8>) -> Self {
        out.push(b'{');
        Self { out, empty: true }
    }

    /// Writes a key, and gives the buffer that its value goes to.
    #[inline]
    pub fn key(&mut self, key: &str) -> &mut Vec<u8> {
        let out = self.next();
        out.push(b'"');
        out.extend_from_slice(key.as_bytes());
        out.extend_from_slice(b"\":");
        out
    }

    /// Writes a key that may need escaping, and gives the buffer that its value goes to.
    pub fn any_key(&mut self, key: &str) -> &mut Vec<u8> {
        let out = self.next();
        string(out, key);
        out.push(b':');
        out
    }

    /// Writes a string member.
    #[inline]
    pub fn string(&mut self, key: &str, text: &str) {
        string(self.key(key), text);
    }

    /// Writes a member whose value is JSON text already.
    #[inline]
    pub fn raw(&mut self, key: &str, json: &str) {
        self.key(key).extend_from_slice(json.as_bytes());
    }

    /// Writes a member through serde.
    pub fn value(&mut self, key: &str, member: &(impl Serialize + ?Sized)) {
        value(self.key(key), member);
    }

    /// Writes the members of another object, given as JSON text.
    #[inline]
    pub fn splice(&mut self, object: &[u8]) {
        let members = match object.trim_ascii() {
            [b'{', members @ .., b'}'] => members.trim_ascii(),
            _ => &[],
        };
        if !members.is_empty() {
            self.next().extend_from_slice(members);
        }
    }

    /// Leaves the object open, ready for members that were written elsewhere.
    pub fn separate(mut self) {
        self.next();
    }

    /// Closes the object.
    #[inline]
    pub fn end(self) {
        self.out.push(b'}');
    }

    #[inline]
    fn next(&mut self) -> &mut Vec<u8> {
        if !std::mem::take(&mut self.empty) {
            self.out.push(b',');
        }
        self.out
    }
}

/// Writes a JSON string.
#[inline]
pub fn string(out: &mut Vec<u8>, text: &str) {
    out.push(b'"');
    crate::strings::escape(text, out);
    out.push(b'"');
}

/// Writes one of the protocol's own types, or a `Value`.
///
/// # Panics
///
/// If `value` cannot be written as JSON, which those never do.
pub fn value(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("protocol types are always JSON");
}

/// Writes a JSON array, with `write` for each element.
pub fn array<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Vec<u8>, T),
) {
    out.push(b'[');
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(out, item);
    }
    out.push(b']');
}

/// Opens a message. The caller adds `method` and `params`, or `result`, and ends it.
#[inline]
pub fn message<'a>(out: &'a mut Vec<u8>, id: Option<&RequestId>) -> Object<'a> {
    let mut message = Object::begin(out);
    message.raw("jsonrpc", "\"2.0\"");
    match id {
        Some(RequestId::Number(number)) => {
            message.raw("id", number.format_into(&mut std::fmt::NumBuffer::new()))
        }
        Some(RequestId::Text(text)) => message.string("id", text),
        None => {}
    }
    message
}

/// Writes a request or, with no id, a notification.
pub fn call(out: &mut Vec<u8>, id: Option<&RequestId>, method: &str, params: &impl Serialize) {
    let mut message = message(out, id);
    message.string("method", method);
    message.value("params", params);
    message.end();
}

/// Writes a response that succeeds.
pub fn result(out: &mut Vec<u8>, id: &RequestId, result: &impl Serialize) {
    let mut message = message(out, Some(id));
    message.value("result", result);
    message.end();
}

/// Writes a response that fails.
pub fn error(out: &mut Vec<u8>, id: Option<&RequestId>, error: &RpcError) {
    let mut message = message(out, id);
    message.value("error", error);
    message.end();
}
