//! From a server's refusal to its issuer.

use http::{HeaderMap, header};
use rondo_wire::oauth::{Challenge, IssuerMetadata, ResourceMetadata};
use url::Url;

use super::{OAuth, denied, lists, web::Web};
use crate::{Result, error::excerpt};

/// What a server's `WWW-Authenticate` headers say.
#[derive(Default)]
pub(super) struct Demand(Vec<Challenge>);

impl Demand {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let values = headers.get_all(header::WWW_AUTHENTICATE).into_iter();
        let all = values
            .flat_map(|value| Challenge::parse_all(&String::from_utf8_lossy(value.as_bytes())));
        Self(all.filter(|challenge| challenge.is("Bearer") || challenge.is("DPoP")).collect())
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find_map(|challenge| challenge.get(name))
    }

    pub(super) fn has_error(&self, error: &str) -> bool {
        self.0.iter().any(|challenge| challenge.get("error") == Some(error))
    }

    pub(super) fn scopes(&self) -> impl Iterator<Item = &str> {
        self.get("scope").unwrap_or_default().split_whitespace()
    }
}

/// Where and for what to get a token.
pub(super) struct Found {
    pub(super) web: Web,
    pub(super) issuer: IssuerMetadata,
    pub(super) resource: String,
    pub(super) scopes: Vec<String>,
    pub(super) wants_dpop: bool,
}

/// Of several issuers, the one that is set is chosen, or else the one that was `used` before.
pub(super) async fn discover(
    oauth: &OAuth,
    server: &Url,
    demand: &Demand,
    used: Option<&str>,
) -> Result<Found> {
    let web = Web::of(server, oauth.allows_private).await;
    web.check("sending a token to", server.as_str())?;
    let (resource, issuer) = match resource_metadata(web, server, demand).await? {
        Some(resource) => {
            let named = &resource.authorization_servers;
            let wanted = oauth.issuer.as_deref().or(used);
            let name = named.iter().find(|name| Some(name.as_str()) == wanted).or(named.first());
            let name = name.ok_or_else(|| denied("the server's metadata names no issuer"))?;
            check_expected(oauth, name)?;
            let missing = || denied(format!("the issuer {} publishes no metadata", excerpt(name)));
            let issuer = issuer_metadata(web, name).await?.ok_or_else(missing)?;
            issuer.check_issuer(name).map_err(denied)?;
            (resource, issuer)
        }
        None => {
            // In 2025-03-26 the server's origin is the issuer, whether or not with a slash.
            let assumed = IssuerMetadata::assumed(server);
            let origin = assumed.issuer.clone();
            let issuer = issuer_metadata(web, &origin).await?.unwrap_or(assumed);
            if issuer.issuer.strip_suffix('/') != Some(&origin) {
                issuer.check_issuer(&origin).map_err(denied)?;
            }
            check_expected(oauth, &issuer.issuer)?;
            let mut resource = ResourceMetadata::default();
            resource.resource = origin + server.path().trim_end_matches('/');
            (resource, issuer)
        }
    };
    let mut scopes: Vec<_> = demand.scopes().map(String::from).collect();
    if scopes.is_empty() {
        scopes = resource.scopes_supported.unwrap_or_default();
    }
    let takes_dpop = demand.0.iter().any(|challenge| challenge.is("DPoP"))
        && lists(&issuer.dpop_signing_alg_values_supported, "ES256");
    let wants_dpop = takes_dpop || resource.dpop_bound_access_tokens_required == Some(true);
    Ok(Found { web, issuer, resource: resource.resource, scopes, wants_dpop })
}

fn check_expected(oauth: &OAuth, issuer: &str) -> Result<()> {
    match &oauth.issuer {
        Some(expected) if expected != issuer => {
            Err(denied(format!("the server's issuer is {}, not {expected}", excerpt(issuer))))
        }
        _ => Ok(()),
    }
}

async fn resource_metadata(
    web: Web,
    server: &Url,
    demand: &Demand,
) -> Result<Option<ResourceMetadata>> {
    const WHAT: &str = "the server's metadata at";
    let named = demand.get("resource_metadata");
    for url in named.map_or_else(|| ResourceMetadata::urls(server), |url| vec![url.into()]) {
        match web.get::<ResourceMetadata>(WHAT, &url).await? {
            Some(found) if found.covers(server) => return Ok(Some(found)),
            Some(other) => {
                let other = excerpt(&other.resource);
                return Err(denied(format!(
                    "the server's metadata is that of another URL, {other}"
                )));
            }
            None => {}
        }
    }
    named.map_or(Ok(None), |url| Err(denied(format!("{WHAT} {} is missing", excerpt(url)))))
}

async fn issuer_metadata(web: Web, issuer: &str) -> Result<Option<IssuerMetadata>> {
    for url in IssuerMetadata::urls(&web.check("the issuer", issuer)?) {
        if let Some(found) = web.get("the issuer's metadata at", &url).await? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}
