//! Bounds the memory of all the bodies that are still arriving.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::{Buf, BufMut, Bytes};
use rondo_wire::RpcError;

use crate::Limits;

/// One body so far. Its buffer counts towards `held` until this is dropped.
pub(super) struct Arriving<'a> {
    bytes: Vec<u8>,
    counted: usize,
    held: &'a AtomicUsize,
    most: usize,
    /// The size that the body will have at most.
    expected: usize,
}

impl<'a> Arriving<'a> {
    pub(super) fn new(held: &'a AtomicUsize, declared: usize, limits: &Limits) -> Self {
        let most = limits.arriving_bytes.max(limits.message_bytes);
        let expected = if declared == 0 { limits.message_bytes } else { declared };
        Self { bytes: Vec::new(), counted: 0, held, most, expected }
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Room is taken as data comes, since a length costs its sender nothing to declare.
    pub(super) fn push(&mut self, data: impl Buf) -> Result<(), RpcError> {
        let needed = self.bytes.len() + data.remaining();
        if needed > self.counted {
            let room = needed.saturating_mul(2).min(self.expected).max(needed);
            let add = |held: usize| {
                held.checked_add(room - self.counted).filter(|held| *held <= self.most)
            };
            self.held.try_update(Relaxed, Relaxed, add).map_err(|_| {
                RpcError::overloaded(format!(
                    "The server is at its limit of {} bytes of arriving messages; try again later",
                    self.most
                ))
            })?;
            self.counted = room;
            self.bytes.reserve_exact(room - self.bytes.len());
        }
        self.bytes.put(data);
        Ok(())
    }

    pub(super) fn take(&mut self) -> Bytes {
        std::mem::take(&mut self.bytes).into()
    }
}

impl Drop for Arriving<'_> {
    fn drop(&mut self) {
        if self.counted > 0 {
            self.held.fetch_sub(self.counted, Relaxed);
        }
    }
}
