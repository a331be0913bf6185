//! Reuses the buffer that responses are written into. Fresh memory for a large one costs more in
//! page faults than the writing does.

use std::cell::Cell;

use bytes::Bytes;

/// Up to this size a response is copied out, so that the buffer is free again at once.
const SMALL: usize = 16 << 10;
/// Each thread keeps at most one buffer, of at most this size.
const LARGEST_KEPT: usize = 8 << 20;

thread_local!(static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

/// A buffer that goes back to its thread when it is dropped.
#[derive(Default)]
pub(super) struct Buffer(pub(super) Vec<u8>);

impl Buffer {
    pub(super) fn take() -> Self {
        Self(SPARE.take())
    }
}

impl From<Buffer> for Bytes {
    fn from(buffer: Buffer) -> Self {
        if buffer.0.len() <= SMALL {
            Self::copy_from_slice(&buffer.0)
        } else {
            Self::from_owner(buffer)
        }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let mut buffer = std::mem::take(&mut self.0);
        if (1..=LARGEST_KEPT).contains(&buffer.capacity()) {
            buffer.clear();
            // A thread that is ending has no use for it.
            SPARE.try_with(|spare| spare.set(buffer)).ok();
        }
    }
}
