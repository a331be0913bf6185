//! What is sent to an issuer, and which of it is secret.

use http::HeaderValue;
use rondo_wire::oauth::Failure;
use url::form_urlencoded;

use crate::error::excerpt;

/// The parameters of a request to an issuer. Empty ones are left out.
#[derive(Clone, Default)]
pub(super) struct Form {
    pairs: Vec<(&'static str, String)>,
    secrets: Vec<String>,
}

impl Form {
    pub(super) const TYPE: HeaderValue =
        HeaderValue::from_static("application/x-www-form-urlencoded");

    pub(super) fn of<const N: usize>(pairs: [(&'static str, &str); N]) -> Self {
        let mut form = Self::default();
        pairs.into_iter().for_each(|(name, value)| form.add(name, value));
        form
    }

    pub(super) fn add(&mut self, name: &'static str, value: &str) {
        self.pairs.extend((!value.is_empty()).then(|| (name, value.into())));
    }

    pub(super) fn add_secret(&mut self, name: &'static str, value: &str) {
        self.add(name, value);
        self.conceal(value);
    }

    pub(super) fn conceal(&mut self, secret: &str) {
        self.secrets.extend((!secret.is_empty()).then(|| secret.into()));
    }

    pub(super) fn encode(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.pairs).finish()
    }

    /// What the issuer says is wrong, without any secret of ours that it quotes.
    pub(super) fn explain(&self, failure: &Failure) -> String {
        let said = format!("{}: {}", failure.error, failure.description);
        let said = self.secrets.iter().fold(said, |said, secret| said.replace(secret, "[hidden]"));
        excerpt(said.trim_matches([':', ' ']))
    }
}
