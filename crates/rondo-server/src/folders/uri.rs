//! `file://` URIs.

use std::path::{MAIN_SEPARATOR, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b':');

/// The path that a `file:` URI of this machine names, decoded once.
///
/// `?` and `#` are part of the path, as they are when a client fills in a template.
pub fn path_of_uri(uri: &str) -> Option<PathBuf> {
    decode(uri, cfg!(windows)).map(PathBuf::from)
}

fn decode(uri: &str, has_drives: bool) -> Option<String> {
    let (_, mut path) =
        uri.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file"))?;
    if let Some(rest) = path.strip_prefix("//") {
        let host;
        (host, path) = rest.split_at(rest.find('/')?);
        if !host.is_empty() && !host.eq_ignore_ascii_case("localhost") {
            return None;
        }
    }
    let path = percent_decode_str(path).decode_utf8().ok()?;
    match path.as_bytes() {
        [b'/', _, b':', ..] if has_drives => Some(path[1..].into()),
        [b'/', ..] => Some(path.into()),
        _ => None,
    }
}

pub(super) fn uri_of(path: &str) -> String {
    format!("file:///{}", encode_path(path).trim_start_matches('/'))
}

/// A path as part of a URI.
pub(crate) fn encode_path(path: &str) -> String {
    utf8_percent_encode(&path.replace(MAIN_SEPARATOR, "/"), ESCAPED).to_string()
}

#[test]
fn a_drive_letter_may_have_its_colon_encoded() {
    assert_eq!(decode("file:///c%3A/a%20b", true).unwrap(), "c:/a b");
    assert_eq!(decode("file:///c%3A/a%20b", false).unwrap(), "/c:/a b");
}
