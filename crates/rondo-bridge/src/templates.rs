//! Whether the templates of two servers stand for the same URIs.

use rondo_mcp::wire::UriTemplate;

pub(crate) struct Template {
    parsed: Option<UriTemplate>,
    /// One of its shortest URIs, in which no variable's name is left.
    sample: String,
}

impl Template {
    pub(crate) fn new(text: &str) -> Self {
        let mut parts = text.split('{');
        let mut sample = parts.next().unwrap_or_default().to_owned();
        for (expression, literal) in parts.filter_map(|part| part.split_once('}')) {
            let is_optional = expression.starts_with(['#', '.', '/', ';', '?', '&']);
            sample.extend([if is_optional { "" } else { "0" }, literal]);
        }
        Self { parsed: UriTemplate::parse(text).ok(), sample }
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.sample == other.sample || self.fits(&other.sample) || other.fits(&self.sample)
    }

    fn fits(&self, uri: &str) -> bool {
        // The prefix spares most templates from being compiled.
        let fits = |own: &UriTemplate| uri.starts_with(own.prefix()) && own.matches(uri).is_some();
        self.parsed.as_ref().is_some_and(fits)
    }
}
