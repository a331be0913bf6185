//! The authorization server, and where its endpoints are.

use std::time::Duration;

use rondo_wire::oauth::{IssuerMetadata, Zone};
use tokio::{sync::Mutex, time::Instant};
use url::Url;

use super::fetch::Http;

const KEEP_METADATA: Duration = Duration::from_secs(60 * 60);
const KEEP_FAILURE: Duration = Duration::from_secs(10);

pub(super) struct Issuer {
    pub(super) name: String,
    /// The names that it may have for this server.
    pub(super) audiences: Vec<String>,
    pub(super) http: Http,
    url: Url,
    metadata: Mutex<(Result<IssuerMetadata, String>, Instant)>,
}

impl Issuer {
    pub(super) fn new((name, url): (String, Url), audiences: Vec<String>) -> Self {
        let metadata = Mutex::new((Err(String::new()), Instant::now()));
        Self { name, audiences, http: Http::default(), url, metadata }
    }

    pub(super) async fn endpoint(
        &self,
        member: &str,
        pick: fn(&IssuerMetadata) -> &Option<String>,
    ) -> Result<Url, String> {
        let (metadata, until) = &mut *self.metadata.lock().await;
        if *until <= Instant::now() {
            let found = self.discover().await;
            *until = Instant::now() + if found.is_ok() { KEEP_METADATA } else { KEEP_FAILURE };
            if found.is_ok() || metadata.is_err() {
                *metadata = found;
            }
        }
        let named = pick(metadata.as_ref().map_err(String::clone)?).as_ref();
        let named = named.ok_or_else(|| format!("the issuer {} has no {member}", self.name))?;
        // The operator chose the issuer, so it may be on a private network under any name.
        let zone = Zone::of_url(&self.url).into_iter().fold(Zone::Private, Zone::max);
        zone.check(named).map_err(|cause| format!("the issuer's {member} is refused: {cause}"))
    }

    async fn discover(&self) -> Result<IssuerMetadata, String> {
        let mut causes = Vec::new();
        for url in IssuerMetadata::urls(&self.url).iter().flat_map(|url| Url::parse(url)) {
            match self.http.get::<IssuerMetadata>(&url).await {
                Ok(metadata) => return metadata.check_issuer(&self.name).map(|()| metadata),
                Err(cause) => causes.push(cause),
            }
        }
        Err(format!("the issuer's metadata cannot be read: {}", causes.join("; ")))
    }
}
