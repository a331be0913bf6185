//! The server as an OAuth resource server.

mod claims;
mod fetch;
mod gate;
mod introspection;
mod issuer;
mod jwt;
mod keys;
mod seen;

use std::{fmt, sync::Arc};

pub(crate) use gate::Gate;
use rondo_wire::oauth::Zone;
use url::Url;

use crate::{BoxFuture, Caller, Server, SetupError, caller, token};

/// Checks a bearer token, for what [`Auth`] does not cover itself.
///
/// It must accept only tokens that were issued for this server. An acceptance is remembered for a
/// minute, and never past [`Caller::expires`].
pub trait Verifier: Send + Sync + 'static {
    /// Says whose token this is.
    fn verify<'a>(&'a self, token: &'a str) -> BoxFuture<'a, Result<Caller, Rejection>>;
}

/// Why a token is not accepted. The text must not hold the token.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rejection {
    /// The token is no good. The client gets 401 and the text.
    Invalid(String),
    /// It cannot be checked now. The client gets 503 and keeps its token, and the text is logged.
    Unavailable(String),
}

fn invalid(cause: impl Into<String>) -> Rejection {
    Rejection::Invalid(cause.into())
}

/// Who may use a server over HTTP. Give it to [`Server::auth`].
#[derive(Clone)]
#[must_use]
pub struct Auth {
    oauth: Option<OAuth>,
    verifier: Option<Arc<dyn Verifier>>,
    audiences: Vec<String>,
    introspection: Option<(String, String)>,
    scopes: Vec<String>,
    implied: Vec<(String, String)>,
}

/// Each URL as it was given, which is how tokens name it, and parsed.
#[derive(Clone)]
struct OAuth {
    issuer: (String, Url),
    resource: (String, Url),
}

impl Auth {
    /// Takes the JWTs that `issuer` made for `resource`, the URL at which clients reach this
    /// server. The issuer is first contacted when a token comes.
    pub fn oauth(issuer: &str, resource: &str) -> Result<Self, SetupError> {
        let read = |what, url: &str| match Zone::Loopback.check(url) {
            Ok(parsed) => Ok((url.trim().to_owned(), parsed)),
            Err(cause) => Err(SetupError(format!("the {what} URL cannot be used: {cause}"))),
        };
        let oauth =
            OAuth { issuer: read("issuer", issuer)?, resource: read("resource", resource)? };
        Ok(Self::new(Some(oauth), None))
    }

    /// Takes one fixed token, whose holder has every scope.
    pub fn token(secret: &str) -> Result<Self, SetupError> {
        let secret = secret.trim();
        if secret.is_empty() || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            let cause = "a token must be ASCII with no spaces, and not empty";
            return Err(SetupError(cause.into()));
        }
        Ok(Self::custom(Fixed(token::digest(&[secret.as_bytes()]))))
    }

    /// Takes the tokens that `verifier` accepts, and publishes no metadata. For tokens that clients
    /// get by OAuth, use [`verifier`](Self::verifier).
    pub fn custom(verifier: impl Verifier) -> Self {
        Self::new(None, Some(Arc::new(verifier)))
    }

    fn new(oauth: Option<OAuth>, verifier: Option<Arc<dyn Verifier>>) -> Self {
        let (audiences, introspection, scopes, implied) = Default::default();
        Self { oauth, verifier, audiences, introspection, scopes, implied }
    }

    /// Has `verifier` check the tokens.
    pub fn verifier(mut self, verifier: impl Verifier) -> Self {
        self.verifier = Some(Arc::new(verifier));
        self
    }

    /// Asks the issuer about each token (RFC 7662), as the client with this id and secret. This
    /// serves opaque tokens, and notices a revocation within a minute.
    pub fn introspection(mut self, id: impl Into<String>, secret: impl Into<String>) -> Self {
        self.introspection = Some((id.into(), secret.into()));
        self
    }

    /// Also takes tokens for this audience, from an issuer that has its own name for the server.
    pub fn audience(mut self, audience: impl Into<String>) -> Self {
        self.audiences.push(audience.into());
        self
    }

    /// Makes every request need these scopes, which clients then ask for when they log in.
    pub fn scope(mut self, scopes: &str) -> Self {
        self.scopes.extend(caller::split_scopes(scopes));
        self
    }

    /// Gives whoever has the scope `broad` the scopes `narrow` too.
    pub fn implies(mut self, broad: &str, narrow: &str) -> Self {
        self.implied.extend(caller::split_scopes(narrow).map(|narrow| (broad.into(), narrow)));
        self
    }
}

impl Server {
    /// Makes every HTTP request need a token. Handlers get its owner from
    /// [`Context::caller`](crate::Context::caller), and never see the token. stdio is not affected.
    ///
    /// An app that mounts [`into_service`](Self::into_service) also routes
    /// `/.well-known/oauth-protected-resource` and the paths below it to that service.
    pub fn auth(mut self, auth: Auth) -> Self {
        let resource = auth.oauth.as_ref().map(|oauth| &oauth.resource.1);
        self.allowed.own_host = resource.and_then(Url::host_str).map(String::from);
        self.gate = Some(Arc::new(Gate::new(auth)));
        self
    }
}

/// Holds a digest, so that the time of a comparison says nothing of the token.
struct Fixed(String);

impl Verifier for Fixed {
    fn verify<'a>(&'a self, token: &'a str) -> BoxFuture<'a, Result<Caller, Rejection>> {
        let holder = (token::digest(&[token.as_bytes()]) == self.0).then(Caller::token_holder);
        Box::pin(std::future::ready(holder.ok_or_else(|| invalid("The token is wrong"))))
    }
}

impl fmt::Debug for Auth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let issuer = self.oauth.as_ref().map(|oauth| &oauth.issuer.0);
        f.debug_struct("Auth").field("issuer", &issuer).finish_non_exhaustive()
    }
}
