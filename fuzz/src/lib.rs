//! What the fuzz targets share.

/// The first byte as a size from 1 to 256, and the rest of the input.
pub fn sized(input: &[u8]) -> (usize, &[u8]) {
    input.split_first().map_or((1, input), |(size, rest)| (usize::from(*size) + 1, rest))
}

/// The input as two texts, which a NUL divides.
pub fn two_texts(input: &str) -> (&str, &str) {
    input.split_once('\0').unwrap_or((input, ""))
}
