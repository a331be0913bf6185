//! One HTTP request to the server, with its credentials and through its redirects.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Method, Response, StatusCode, Uri, header};
use url::Url;

use super::{Http, origin::Body, secrets::Secrets};
use crate::{BoxFuture, Builder, Error, Result, Wire, error::excerpt, watch::Watch};

const MOST_REDIRECTS: usize = 5;
/// How often one request is sent again because an [`Authorizer`] says so.
const MOST_RETRIES: usize = 5;

/// Supplies the credentials of an [`Endpoint`](crate::Endpoint). The time that it takes does not
/// count towards any timeout, so it can wait for a person to log in.
pub trait Authorizer: Send + Sync + 'static {
    /// Adds headers to a request that is about to be sent.
    fn authorize<'a>(
        &'a self,
        method: &'a Method,
        url: &'a str,
        headers: &'a mut HeaderMap,
    ) -> BoxFuture<'a, Result<()>>;

    /// Sees a 401 or a 403, and says whether to send the request again.
    fn refused<'a>(&'a self, refusal: Refusal<'a>) -> BoxFuture<'a, Result<bool>>;

    /// A number that changes whenever the credentials do. A `private` result is reused only under
    /// the number that it was fetched with.
    fn identity(&self) -> u64;

    /// Waits for work that the end of the process must not cut off, such as saving a rotated token.
    /// [`Client::close`](crate::Client::close) calls it last.
    fn settle(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

/// A request that the server answered with 401 or 403.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Refusal<'a> {
    /// The request's method.
    pub method: &'a Method,
    /// The request's URL.
    pub url: &'a str,
    /// The request's headers, which show what credentials were refused.
    pub sent: &'a HeaderMap,
    /// 401 or 403.
    pub status: StatusCode,
    /// The response's headers.
    pub headers: &'a HeaderMap,
    /// How often this request was refused before.
    pub attempt: usize,
    /// No caller waits for this request, such as the `DELETE` that ends a session, so it is no
    /// reason to start a login.
    pub is_background: bool,
}

/// A URL of the server's origin, ready to be sent to.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) url: Url,
    pub(super) target: Uri,
}

pub(super) struct Fetch<'a> {
    pub(super) method: Method,
    pub(super) place: &'a Place,
    /// Adds the headers of this request to those of all.
    pub(super) headers: &'a (dyn Fn(&mut HeaderMap) + Sync),
    pub(super) body: Bytes,
    /// The clock of the caller that waits, if one does.
    pub(super) watch: Option<&'a Arc<Watch>>,
}

impl Http {
    /// Resolves a URL that the server named. Credentials go with it, so it must be the server's.
    pub(super) fn resolve(&self, base: &Url, named: &str, what: &str) -> Result<Place> {
        let url = base.join(named).map_err(|error| Error::unreadable(what, error))?;
        if url.origin() != base.origin() {
            let (theirs, ours) = (url.origin().ascii_serialization(), self.origin.name());
            let cause = format!("{what} leads to {theirs}, and only {ours} is followed");
            return Err(Error::Protocol(cause));
        }
        Ok(Place { target: self.origin.target(&url)?, url })
    }

    pub(super) async fn fetch(&self, tap: &Builder, fetch: Fetch<'_>) -> Result<Response<Body>> {
        let Fetch { method, watch, .. } = &fetch;
        let (mut redirected, mut redirects, mut attempt) = (None, 0, 0);
        loop {
            let place = redirected.as_ref().unwrap_or(fetch.place);
            let url = place.url.as_str();
            let mut headers = self.headers.clone();
            (fetch.headers)(&mut headers);
            let mut sent = HeaderMap::new();
            if let Some(authorizer) = &self.authorizer {
                let _pause = watch.map(Watch::pause);
                authorizer.authorize(method, url, &mut headers).await?;
                sent = headers.clone();
            }
            let (target, body) = (place.target.clone(), fetch.body.clone());
            let response = self.origin.send(method.clone(), target, headers, body).await?;
            let (mut head, body) = response.into_parts();
            let (status, headers) = (head.status, &head.headers);
            tap.tap(Wire::Http { method: method.as_str(), status: status.as_u16() });
            let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
            match (status.as_u16(), text(header::LOCATION)) {
                (307 | 308, Some(_)) if redirects == MOST_REDIRECTS => {
                    return Err(Error::Protocol("the server redirects in a loop".into()));
                }
                (307 | 308, Some(location)) => {
                    redirected = Some(self.resolve(&place.url, location, "a redirect")?);
                    redirects += 1;
                }
                (401 | 403, _) => {
                    let (sent, is_background) = (&sent, watch.is_none());
                    let refusal =
                        Refusal { method, url, sent, status, headers, attempt, is_background };
                    let again = match self.authorizer.as_ref().filter(|_| attempt < MOST_RETRIES) {
                        Some(authorizer) => {
                            let _pause = watch.map(Watch::pause);
                            authorizer.refused(refusal).await?
                        }
                        None => false,
                    };
                    if !again {
                        let page = body.collect(super::LONGEST_PAGE).await.unwrap_or_default();
                        let page = String::from_utf8_lossy(&page);
                        let why = text(header::WWW_AUTHENTICATE).unwrap_or(&page);
                        let why = excerpt(&Secrets::all(&[sent, &self.headers]).hide(why));
                        let cause = format!("{} answered {status}. {why}", self.origin.name());
                        return Err(Error::Unauthorized(cause.trim_end().into()));
                    }
                    attempt += 1;
                }
                _ => {
                    // An error page may quote the credentials.
                    if !status.is_success() {
                        head.extensions.insert(sent);
                    }
                    return Ok(Response::from_parts(head, body));
                }
            }
            body.discard();
        }
    }
}
