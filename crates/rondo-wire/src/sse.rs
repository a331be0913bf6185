//! Reads server-sent events, with a cap on the size of one.

use std::{fmt, time::Duration};

use bytes::{Buf, Bytes, BytesMut};

use crate::message::BOM;

/// What a line holds beside its data: the field's name, and a byte order mark at the very start.
const LINE_OVERHEAD: usize = BOM.len() + "data: ".len();

/// One event that has data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Its type, unless that is the default, `message`.
    pub name: Option<String>,
    /// Its `data` lines, joined with line feeds.
    pub data: Bytes,
}

/// An event is larger than the limit. The stream cannot be read further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Oversized(usize);

/// Splits a stream of bytes, cut anywhere, into events.
#[derive(Debug, Default)]
pub struct Events {
    buffer: BytesMut,
    searched: usize,
    limit: usize,
    started: bool,
    after_cr: bool,
    name: Option<String>,
    data: Option<BytesMut>,
    id: Option<String>,
    last_id: Option<String>,
    retry: Option<Duration>,
}

impl Events {
    /// A reader for events with at most `limit` bytes of data.
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Adds the next bytes of the stream.
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// The next complete event. One with no data only sets [`last_id`](Self::last_id).
    pub fn next_event(&mut self) -> Result<Option<Event>, Oversized> {
        while let Some(line) = self.next_line()? {
            if !line.is_empty() {
                self.read_field(line)?;
                continue;
            }
            if let Some(id) = self.id.take() {
                self.last_id = Some(id).filter(|id| !id.is_empty());
            }
            let name = self.name.take().filter(|name| !matches!(&**name, "" | "message"));
            if let Some(data) = self.data.take().filter(|data| !data.trim_ascii().is_empty()) {
                return Ok(Some(Event { name, data: data.freeze() }));
            }
        }
        Ok(None)
    }

    /// The id to resume after.
    pub fn last_id(&self) -> Option<&str> {
        self.last_id.as_deref()
    }

    /// How long the server wants a client to wait before it reconnects.
    pub fn retry(&self) -> Option<Duration> {
        self.retry
    }

    /// Gets ready for a new connection: an unfinished event is dropped, the id and delay stay.
    pub fn restart(&mut self) {
        *self = Self { last_id: self.last_id.take(), retry: self.retry, ..Self::new(self.limit) };
    }

    fn next_line(&mut self) -> Result<Option<BytesMut>, Oversized> {
        if !self.buffer.is_empty() && std::mem::take(&mut self.after_cr) && self.buffer[0] == b'\n'
        {
            self.buffer.advance(1);
        }
        let found = memchr::memchr2(b'\n', b'\r', &self.buffer[self.searched..]);
        self.searched = found.map_or(self.buffer.len(), |offset| self.searched + offset);
        if self.searched > self.limit.saturating_add(LINE_OVERHEAD) {
            return Err(Oversized(self.limit));
        }
        if found.is_none() {
            return Ok(None);
        }
        let mut line = self.buffer.split_to(std::mem::take(&mut self.searched));
        self.after_cr = self.buffer.get_u8() == b'\r';
        if !std::mem::replace(&mut self.started, true) && line.starts_with(BOM) {
            line.advance(BOM.len());
        }
        Ok(Some(line))
    }

    fn read_field(&mut self, mut value: BytesMut) -> Result<(), Oversized> {
        let field = value.split_to(memchr::memchr(b':', &value).unwrap_or(value.len()));
        value.advance(if value.starts_with(b": ") { 2 } else { value.len().min(1) });
        let text = || String::from_utf8_lossy(&value).into_owned();
        match (&*field, &mut self.data) {
            (b"data", None) => self.data = Some(value),
            (b"data", Some(data)) => {
                data.extend_from_slice(b"\n");
                data.extend_from_slice(&value);
            }
            (b"event", _) => self.name = Some(text()),
            (b"id", _) if !value.contains(&0) => self.id = Some(text()),
            (b"retry", _) if value.iter().all(u8::is_ascii_digit) => {
                self.retry = text().parse().ok().map(Duration::from_millis).or(self.retry);
            }
            _ => {}
        }
        match &self.data {
            Some(data) if data.len() > self.limit => Err(Oversized(self.limit)),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Oversized {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an event is larger than the limit of {} bytes", self.0)
    }
}

impl std::error::Error for Oversized {}
