//! Text as people save it.

use std::path::PathBuf;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use super::{Entry, FileError, Folders, Problem};
use crate::Context;

/// How a file holds its text: as UTF-8, or as its byte order mark says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    form: &'static encoding_rs::Encoding,
    /// The length of the byte order mark.
    mark: usize,
}

/// Part of a file's text. See [`Entry::read_excerpt`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Excerpt {
    /// Whole characters, without the byte order mark.
    pub text: String,
    /// Whether there is text before it.
    pub follows_text: bool,
    /// The position in the file where more text follows, if any does.
    pub next: Option<u64>,
}

impl Encoding {
    /// The encoding of a file that starts with these bytes.
    pub fn of(bytes: &[u8]) -> Self {
        let (form, mark) = encoding_rs::Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        Self { form, mark }
    }

    /// The text of a whole file, without the byte order mark, or `None` if it is not text.
    pub fn decode(bytes: &[u8]) -> Option<String> {
        let encoding = Self::of(bytes);
        encoding.decode_part(&bytes[encoding.mark..])
    }

    /// The bytes of a whole file with this text.
    pub fn encode(self, text: &str) -> Vec<u8> {
        let mark = if self.mark == 0 || text.starts_with('\u{feff}') { "" } else { "\u{feff}" };
        let text = [mark, text].concat();
        match self.form {
            form if form == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            form if form == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.into_bytes(),
        }
    }

    fn decode_part(self, bytes: &[u8]) -> Option<String> {
        let text = self.form.decode_without_bom_handling_and_without_replacement(bytes)?;
        (!text.contains('\0')).then(|| text.into_owned())
    }

    /// Whether a character starts with `bytes`, which are at `position` in the file.
    fn starts_character(self, position: u64, bytes: &[u8]) -> bool {
        let high = bytes.get(usize::from(self.form == UTF_16LE));
        match self.form == UTF_8 {
            true => high.is_none_or(|byte| byte & 0xc0 != 0x80),
            false => position.is_multiple_of(2) && high.is_none_or(|byte| byte & 0xfc != 0xdc),
        }
    }
}

impl Folders {
    /// [`find`](Self::find) and [`Entry::read_excerpt`] for an async handler. It never blocks, and
    /// needs no other thread for a small file that the system has in memory.
    pub async fn read_excerpt(
        &self,
        cx: &Context,
        path: impl Into<PathBuf>,
        start: u64,
        length: usize,
    ) -> Result<Excerpt, FileError> {
        let path = path.into();
        self.soon(cx, move |folders| folders.find(&path)?.read_excerpt(start, length)).await
    }
}

impl Entry {
    /// The text in about `length` bytes from `start` on. It works on a file of any size.
    pub fn read_excerpt(&self, start: u64, length: usize) -> Result<Excerpt, FileError> {
        /// A character has at most this many bytes.
        const SLACK: usize = 4;
        let file = self.open_file()?;
        let (start, length) = (start.min(file.size), length.clamp(2 * SLACK, isize::MAX as usize));
        let read = |at, most: usize| file.read(at, most as u64).map_err(|error| self.fail(error));
        let bytes = read(start, length + SLACK)?;
        let encoding =
            if start == 0 { Encoding::of(&bytes) } else { Encoding::of(&read(0, SLACK)?) };
        let is_boundary = |&at: &usize| {
            bytes.get(at..).is_some_and(|rest| encoding.starts_character(start + at as u64, rest))
        };
        let marked = (encoding.mark as u64).saturating_sub(start) as usize;
        let from = if start == 0 { Some(marked) } else { (marked..SLACK).find(is_boundary) };
        let to = match bytes.len() > length {
            true => (length - SLACK..=length).rfind(is_boundary),
            false => Some(bytes.len()),
        };
        let excerpt = from.zip(to).and_then(|(from, to)| {
            Some(Excerpt {
                text: encoding.decode_part(&bytes[from..to])?,
                follows_text: start + from as u64 > encoding.mark as u64,
                next: (to < bytes.len()).then_some(start + to as u64),
            })
        });
        excerpt.ok_or_else(|| self.fail(Problem::NotText))
    }
}
