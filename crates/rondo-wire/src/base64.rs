//! Base64, with the vector engine where there is one.

use std::sync::LazyLock;

use base64::{
    Engine as _,
    engine::general_purpose::{NO_PAD, PAD},
};

std::cfg_select! {
    any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon")) => {
        use base64::engine::Simd as Engine;
        static ENGINES: LazyLock<[Engine; 2]> =
            LazyLock::new(|| [Engine::standard(PAD), Engine::url_safe(NO_PAD)]);
    }
    _ => {
        use base64::{alphabet::{STANDARD, URL_SAFE}, engine::GeneralPurpose as Engine};
        static ENGINES: LazyLock<[Engine; 2]> =
            LazyLock::new(|| [Engine::new(&STANDARD, PAD), Engine::new(&URL_SAFE, NO_PAD)]);
    }
}

/// The two forms of base64 that MCP and OAuth use.
#[derive(Clone, Copy, Debug)]
pub enum Base64 {
    /// With padding, for pictures and files.
    Standard,
    /// With no padding, and safe in a URL or a header.
    Url,
}

impl Base64 {
    /// The text for some bytes.
    pub fn encode(self, bytes: impl AsRef<[u8]>) -> String {
        ENGINES[self as usize].encode(bytes)
    }

    /// The bytes, or `None` if `text` is not of this form.
    pub fn decode(self, text: impl AsRef<[u8]>) -> Option<Vec<u8>> {
        ENGINES[self as usize].decode(text).ok()
    }
}
