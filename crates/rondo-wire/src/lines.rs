//! Newline-delimited framing, as stdio uses it.

use bytes::{Bytes, BytesMut};

use crate::Malformed;

const READ_SIZE: usize = 64 * 1024;
/// How much of each end of an oversized line is searched for its id.
const KEPT: usize = 1024;

/// Splits a stream of bytes into lines, holding at most one line's limit in memory.
#[derive(Debug)]
pub struct Lines {
    buffer: BytesMut,
    searched: usize,
    limit: usize,
    /// The start of the oversized line that is being skipped.
    skipping: Option<Vec<u8>>,
}

impl Lines {
    /// A splitter for lines of at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { buffer: BytesMut::new(), searched: 0, limit, skipping: None }
    }

    /// The buffer to append input to. It has spare room.
    pub fn buffer(&mut self) -> &mut BytesMut {
        if self.buffer.capacity() - self.buffer.len() < READ_SIZE / 8 {
            self.buffer.reserve(READ_SIZE);
        }
        &mut self.buffer
    }

    /// Marks the end of the input, so that a last line with no newline is given too.
    pub fn finish(&mut self) {
        self.buffer.extend_from_slice(b"\n");
    }

    /// The next complete line that is not blank, without its line end.
    pub fn next_line(&mut self) -> Option<Result<Bytes, Malformed>> {
        while let Some(offset) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
            let mut line = self.buffer.split_to(std::mem::take(&mut self.searched) + offset + 1);
            let length = line.len() - if line.ends_with(b"\r\n") { 2 } else { 1 };
            line.truncate(line.trim_ascii_end().len());
            if self.skipping.is_some() || length > self.limit {
                let head = self.skipping.take().unwrap_or_else(|| head(&line));
                return Some(Err(Malformed::oversized(&head, tail(&line), self.limit)));
            }
            if !line.is_empty() && line != "\u{feff}" {
                return Some(Ok(line.freeze()));
            }
        }
        // One byte over may still be the CR of a line at the limit.
        if self.skipping.is_some() || self.buffer.len() > self.limit.saturating_add(1) {
            self.skipping.get_or_insert_with(|| head(&self.buffer));
            self.buffer = BytesMut::from(tail(&self.buffer));
        }
        self.searched = self.buffer.len();
        None
    }
}

fn head(line: &[u8]) -> Vec<u8> {
    line[..line.len().min(KEPT)].to_vec()
}

fn tail(line: &[u8]) -> &[u8] {
    &line[line.len().saturating_sub(KEPT)..]
}

/// Puts JSON text on one line. In valid JSON a line break is only ever white space.
pub fn flatten(json: &mut [u8]) {
    let mut from = 0;
    while let Some(offset) = memchr::memchr2(b'\n', b'\r', &json[from..]) {
        from += offset;
        json[from] = b' ';
    }
}
