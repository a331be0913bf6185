//! JSON strings, 64 bytes at a time, with the widest vectors that the processor has.
//!
//! Each block is classified once, and then only its escapes are visited. serde_json and the vector
//! escapers start their search anew after each escape, which is slower on prose or code.

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u8x64};

const BLOCK: usize = 64;
/// A block and the next, so that a whole block can be copied from anywhere in the first.
type Window = [u8; 2 * BLOCK];

/// Unescaped bytes become text in pieces of this size, which stay in the processor's cache.
const PIECE: usize = 8 << 10;

/// Each byte that has a short escape, and the letter for it.
const SHORT: [[u8; 2]; 7] = [*b"\"\"", *b"\\\\", *b"\x08b", *b"\x0cf", *b"\nn", *b"\rr", *b"\tt"];

/// For each byte its escape, with the length last. For each letter the byte that it stands for.
static TABLES: ([[u8; 8]; 256], [u8; 256]) = {
    let (mut escapes, mut meanings, hex) = ([[0; 8]; 256], [0; 256], b"0123456789abcdef");
    let mut at = 0;
    while at < 0x20 {
        escapes[at] = [b'\\', b'u', b'0', b'0', hex[at >> 4], hex[at & 15], 0, 6];
        at += 1;
    }
    at = 0;
    while at < SHORT.len() {
        let [byte, letter] = SHORT[at];
        escapes[byte as usize] = [b'\\', letter, 0, 0, 0, 0, 0, 2];
        meanings[letter as usize] = byte;
        at += 1;
    }
    meanings[b'/' as usize] = b'/';
    (escapes, meanings)
};

/// The length of the string whose opening quote came just before `bytes`, and whether it has
/// escapes. `None` means that it is not JSON.
#[inline]
pub(crate) fn measure(bytes: &[u8]) -> Option<(usize, bool)> {
    match plain_start(bytes) {
        length if bytes.get(length) == Some(&b'"') => Some((length, false)),
        _ => measure_blocks(bytes),
    }
}

/// How many of the first few bytes need no escape. Most strings are short and have none, and for
/// them the vectors that every processor has are quicker than choosing wider ones.
#[inline(always)]
fn plain_start(bytes: &[u8]) -> usize {
    let mut plain = 0;
    while plain < BLOCK
        && let Some(chunk) = bytes[plain..].first_chunk::<16>()
    {
        let special = dispatch!(Level::baseline(), simd => {
            let chunk = u8x16::from_slice(simd, chunk);
            (chunk.simd_eq(b'"') | chunk.simd_eq(b'\\') | chunk.simd_lt(b' ')).to_bitmask()
        });
        if special != 0 {
            return plain + special.trailing_zeros() as usize;
        }
        plain += 16;
    }
    let is_plain = |byte: &&u8| !matches!(byte, b'"' | b'\\' | ..b' ');
    plain + bytes[plain..].iter().take(16).take_while(is_plain).count()
}

#[inline(never)]
fn measure_blocks(bytes: &[u8]) -> Option<(usize, bool)> {
    dispatch!(Level::new(), simd => measure_with(simd, bytes))
}

#[inline(always)]
fn measure_with(simd: impl Simd, bytes: &[u8]) -> Option<(usize, bool)> {
    let (mut carry, mut has_escapes, mut spare) = (0, false, None);
    for at in (0..bytes.len()).step_by(BLOCK) {
        let block = Block::of(simd, window(&bytes[at..], &mut spare));
        let escapes = block.escapes(carry);
        let letters = escapes << 1 | carry;
        carry = escapes >> (BLOCK - 1);
        let ends = block.equal(b'"') & !letters;
        let inside = ends.wrapping_sub(1) & !ends;
        if block.controls() & inside != 0 {
            return None;
        }
        if letters & inside != 0 {
            has_escapes = true;
            let common = b"\"\\nt".iter().fold(0, |all, letter| all | block.equal(*letter));
            for mark in marks(letters & inside & !common) {
                let escape = &bytes[at + mark - 1..];
                (meaning(*escape.get(1)?).is_some() || code_unit(escape).is_some()).then_some(())?;
            }
        }
        if ends != 0 {
            return Some((at + ends.trailing_zeros() as usize, has_escapes));
        }
    }
    None
}

/// Appends `text` as it stands between the quotes.
pub(crate) fn escape(text: &str, out: &mut Vec<u8>) {
    if plain_start(text.as_bytes()) == text.len() {
        return out.extend_from_slice(text.as_bytes());
    }
    out.reserve(text.len() + text.len() / 8 + 2 * BLOCK);
    dispatch!(Level::new(), simd => escape_with(simd, text.as_bytes(), out));
}

#[inline(always)]
fn escape_with(simd: impl Simd, bytes: &[u8], out: &mut Vec<u8>) {
    let mut spare = None;
    for at in (0..bytes.len()).step_by(BLOCK) {
        let (window, mut from) = (window(&bytes[at..], &mut spare), 0);
        let block = Block::of(simd, window);
        for mark in marks(block.equal(b'"') | block.equal(b'\\') | block.controls()) {
            let escape = &TABLES.0[usize::from(window[mark])];
            append::<BLOCK>(out, &window[from..], mark - from);
            append::<8>(out, escape, escape[7].into());
            from = mark + 1;
        }
        append::<BLOCK>(out, &window[from..], BLOCK.min(bytes.len() - at) - from);
    }
}

/// The text of what stands between the quotes of valid JSON. Half a surrogate pair has none.
pub(crate) fn unescape(json: &str) -> Option<String> {
    dispatch!(Level::new(), simd => unescape_with(simd, json))
}

#[inline(always)]
fn unescape_with(simd: impl Simd, json: &str) -> Option<String> {
    let (bytes, mut text) = (json.as_bytes(), String::with_capacity(json.len()));
    let mut out = Vec::with_capacity(bytes.len().min(PIECE) + 2 * BLOCK);
    let (mut carry, mut from, mut spare) = (0, 0, None);
    for at in (0..bytes.len()).step_by(BLOCK) {
        let window = window(&bytes[at..], &mut spare);
        let escapes = Block::of(simd, window).escapes(carry);
        carry = escapes >> (BLOCK - 1);
        for mark in marks(escapes) {
            // The second half of a surrogate pair was taken with the first.
            let Some(plain) = mark.checked_sub(from) else { continue };
            append::<BLOCK>(&mut out, &window[from..], plain);
            if let Some(byte) = meaning(window[mark + 1]) {
                out.push(byte);
                from = mark + 2;
            } else {
                let units = window[mark..].chunks(6).map_while(code_unit);
                let (character, mut utf8) = (char::decode_utf16(units).next()?.ok()?, [0; 4]);
                character.encode_utf8(&mut utf8);
                append::<4>(&mut out, &utf8, character.len_utf8());
                from = mark + 6 * character.len_utf16();
            }
        }
        let end = BLOCK.min(bytes.len() - at);
        if from < end {
            append::<BLOCK>(&mut out, &window[from..], end - from);
        }
        from = from.saturating_sub(BLOCK);
        if out.len() >= PIECE || at + end == bytes.len() {
            let whole = out.len() - (at + end - json.floor_char_boundary(at + end));
            text += simdutf8::basic::from_utf8(&out[..whole]).expect("it ends between characters");
            out.drain(..whole);
        }
    }
    Some(text)
}

/// Its methods give one bit for each byte.
#[derive(Clone, Copy)]
struct Block<S: Simd>(u8x64<S>);

impl<S: Simd> Block<S> {
    #[inline(always)]
    fn of(simd: S, window: &Window) -> Self {
        Self(u8x64::from_slice(simd, &window[..BLOCK]))
    }

    #[inline(always)]
    fn equal(self, byte: u8) -> u64 {
        self.0.simd_eq(byte).to_bitmask()
    }

    #[inline(always)]
    fn controls(self) -> u64 {
        self.0.simd_lt(b' ').to_bitmask()
    }

    /// The backslashes that begin an escape: in each run of them, the first and every second after.
    /// `carry` is 1 if the block before ended with one.
    #[inline(always)]
    fn escapes(self, carry: u64) -> u64 {
        const EVEN: u64 = 0x5555_5555_5555_5555;
        let all = self.equal(b'\\') & !carry;
        // Adding its first bit to a run clears it, which tells the runs that start evenly.
        let in_even_runs = all & !all.wrapping_add(all & !(all << 1) & EVEN);
        in_even_runs & EVEN | all & !in_even_runs & !EVEN
    }
}

/// The start of `rest`, filled up with spaces.
#[inline(always)]
fn window<'a>(rest: &'a [u8], spare: &'a mut Option<Window>) -> &'a Window {
    rest.first_chunk().unwrap_or_else(|| {
        let window = spare.insert([b' '; _]);
        window[..rest.len()].copy_from_slice(rest);
        window
    })
}

/// The positions of the bits that are set.
#[inline(always)]
fn marks(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = std::num::NonZero::new(bits)?.trailing_zeros();
        bits &= bits - 1;
        Some(first as usize)
    })
}

/// Appends `count` bytes. Copying a fixed `MOST` and taking the rest back needs no branch or call.
#[inline(always)]
fn append<const MOST: usize>(out: &mut Vec<u8>, bytes: &[u8], count: usize) {
    let end = out.len() + count;
    out.extend_from_slice(&bytes[..MOST]);
    out.truncate(end);
}

#[inline(always)]
fn meaning(letter: u8) -> Option<u8> {
    Some(TABLES.1[usize::from(letter)]).filter(|byte| *byte != 0)
}

/// The number in a `\uXXXX` at the start of `escape`.
#[inline(always)]
fn code_unit(escape: &[u8]) -> Option<u16> {
    let digits: &[u8; 4] = escape.strip_prefix(b"\\u")?.first_chunk()?;
    digits
        .iter()
        .try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16))
}
