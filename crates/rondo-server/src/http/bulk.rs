//! Sends the long base64 of pictures, sounds and files from where their handler left it.
//!
//! It is taken out of the result, and a random mark is written in its place. So the code that writes
//! results needs no second form.

use bytes::Bytes;
use memchr::memmem;
use rondo_wire::model::Content;

use crate::{reply::Body, token};

/// Less is quicker to copy.
const LONG: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Bulk {
    mark: String,
    /// In the order in which they are written.
    taken: Vec<Bytes>,
}

impl Bulk {
    pub(super) fn take_from(body: &mut Body) -> Self {
        let mut bulk = Self::default();
        let mut take = |data: Option<&mut String>| bulk.take(data);
        match body {
            Body::Tool(result) => result.content.iter_mut().for_each(|it| take(base64_of(it))),
            Body::Prompt(result) => {
                result.messages.iter_mut().for_each(|it| take(base64_of(&mut it.content)));
            }
            Body::Read(result) => result.contents.iter_mut().for_each(|it| take(it.blob.as_mut())),
            _ => {}
        }
        bulk
    }

    fn take(&mut self, data: Option<&mut String>) {
        let Some(data) = data.filter(|data| data.len() >= LONG && is_like_base64(data)) else {
            return;
        };
        if self.mark.is_empty() {
            self.mark = token::random();
        }
        self.taken.push(std::mem::replace(data, self.mark.clone()).into());
    }

    /// Cuts `written` off at its first mark, and gives the pieces that follow.
    pub(super) fn put_back(self, written: &mut Vec<u8>) -> Vec<Bytes> {
        let mut pieces = Vec::new();
        for data in self.taken.into_iter().rev() {
            let at = memmem::rfind(written, self.mark.as_bytes()).expect("each mark was written");
            pieces.extend([Bytes::copy_from_slice(&written[at + self.mark.len()..]), data]);
            written.truncate(at);
        }
        pieces.reverse();
        pieces
    }
}

fn base64_of(block: &mut Content) -> Option<&mut String> {
    match block {
        Content::Image(media) | Content::Audio(media) => Some(&mut media.data),
        Content::Resource(embedded) => embedded.resource.blob.as_mut(),
        _ => None,
    }
}

/// A handler can put any text there, which may need escapes. With no early exit, the compiler tests
/// many bytes at once.
fn is_like_base64(text: &str) -> bool {
    text.bytes().fold(true, |all, byte| all & (byte >= b'+') & (byte != b'\\'))
}
