//! Gets, keeps and renews the tokens that a server wants. Give an [`OAuth`] to
//! [`Endpoint::oauth`], and the first refused request starts the rest.

mod consent;
mod credentials;
mod discovery;
mod form;
mod grants;
mod login;
mod redirect;
mod session;
mod signing;
mod store;
mod vault;
pub(crate) mod web;

use std::{fmt, sync::Arc, time::Duration};

pub use credentials::Credentials;
use session::Session;
pub use store::{CredentialStore, FileStore};

use crate::{BoxFuture, Endpoint, Error, Result};

type Source<T> = Arc<dyn Fn(String) -> BoxFuture<'static, Result<T>> + Send + Sync>;

/// How a client gets tokens. One can serve any number of servers, each with a login of its own.
#[derive(Clone)]
#[must_use]
pub struct OAuth {
    grant: Grant,
    name: String,
    client: Option<Credentials>,
    metadata_document: Option<String>,
    issuer: Option<String>,
    redirect_uri: Option<String>,
    scopes: Vec<String>,
    store: Option<Arc<dyn CredentialStore>>,
    timeout: Duration,
    dpop: bool,
    renews_only: bool,
    sends_resource: bool,
    allows_private: bool,
}

#[derive(Clone)]
enum Grant {
    User(Source<Option<String>>),
    Client,
    Workload(Source<String>),
    Enterprise { endpoint: String, client: Credentials, id_token: Source<String> },
}

impl OAuth {
    /// Acts for a user, who logs in with a browser. `open` shows the user a URL, which has been
    /// checked to be a web address.
    ///
    /// The browser comes back to a port on loopback, so `open` can give `None`. If it learns the
    /// address that the browser ended at in another way, such as by a paste, it gives that.
    pub fn user<F>(open: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<String>>> + Send + 'static,
    {
        Self::new(Grant::User(Arc::new(move |url| Box::pin(open(url)))))
    }

    /// Acts for itself, with the client credentials grant.
    pub fn client_credentials(client: Credentials) -> Self {
        Self::new(Grant::Client).client(client)
    }

    /// Acts for a workload, whose platform vouches for it. `assertion` gets the issuer, and gives a
    /// JWT for that audience.
    pub fn workload<F>(assertion: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String>> + Send + 'static,
    {
        Self::new(Grant::Workload(Arc::new(move |issuer| Box::pin(assertion(issuer)))))
    }

    /// Acts for a user who has signed on with a company's identity provider, which then decides
    /// on access. `client` is who we are at that provider, and `id_token` gives the user's current
    /// ID token. Who we are at the server's issuer is set with [`client`](Self::client).
    pub fn enterprise<F>(
        token_endpoint: impl Into<String>,
        client: Credentials,
        id_token: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String>> + Send + 'static,
    {
        let id_token: Source<_> = Arc::new(move |_| Box::pin(id_token()));
        Self::new(Grant::Enterprise { endpoint: token_endpoint.into(), client, id_token })
    }

    fn new(grant: Grant) -> Self {
        Self {
            grant,
            name: "Rondo".into(),
            client: None,
            metadata_document: None,
            issuer: None,
            redirect_uri: None,
            scopes: Vec::new(),
            store: None,
            timeout: Duration::from_secs(10 * 60),
            dpop: false,
            renews_only: false,
            sends_resource: true,
            allows_private: false,
        }
    }

    /// The name that the user is shown, if the client registers itself.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Uses a client that was registered beforehand. It is shown only to the
    /// [`issuer`](Self::issuer) or, if none is set, to the first that the server names.
    pub fn client(mut self, client: Credentials) -> Self {
        self.client = Some(client);
        self
    }

    /// The URL of a client ID metadata document, for issuers that take one. A login fails unless
    /// it is `https:` and has a path.
    pub fn metadata_document(mut self, url: impl Into<String>) -> Self {
        self.metadata_document = Some(url.into());
        self
    }

    /// Deals with this issuer only. Set it wherever a secret or an assertion is used.
    pub fn issuer(mut self, issuer: impl Into<String>) -> Self {
        self.issuer = Some(issuer.into());
        self
    }

    /// Where the browser is sent back to, instead of a free port. If it is `http:` on loopback,
    /// the client listens there.
    pub fn redirect_uri(mut self, uri: impl Into<String>) -> Self {
        self.redirect_uri = Some(uri.into());
        self
    }

    /// Asks for these scopes besides those that the server names.
    pub fn scope(mut self, scopes: &str) -> Self {
        self.scopes.extend(scopes.split_whitespace().map(String::from));
        self
    }

    /// Keeps logins beyond the life of an endpoint, and shares them with other processes. A store
    /// holds one login for each server, so each user needs a store of their own.
    pub fn store(mut self, store: impl CredentialStore) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// How long a login may take, or the wait for that of another process. 10 minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Binds tokens to a key (DPoP) even if the server does not ask for that.
    pub fn dpop(mut self) -> Self {
        self.dpop = true;
        self
    }

    /// Renews and widens a saved login, but leaves the first to [`log_in`](Self::log_in).
    pub fn renew_only(mut self) -> Self {
        self.renews_only = true;
        self
    }

    /// Leaves out the `resource` parameter, for an issuer that rejects it. This departs from the
    /// specification: tokens are then tied to the server only by their scopes.
    pub fn without_resource(mut self) -> Self {
        self.sends_resource = false;
        self
    }

    /// Lets a server on the internet name an issuer on a private network.
    pub fn allow_private_addresses(mut self) -> Self {
        self.allows_private = true;
        self
    }

    /// Logs in afresh, and saves that in the store. Gives the issuer.
    pub async fn log_in(&self, endpoint: &Endpoint) -> Result<String> {
        Session::new(self.clone(), endpoint.url())?.log_in(endpoint).await
    }

    /// Forgets the saved login, and asks its issuer to revoke it. Says whether there was one.
    pub async fn log_out(&self, endpoint: &Endpoint) -> Result<bool> {
        Session::new(self.clone(), endpoint.url())?.log_out().await
    }
}

impl Endpoint {
    /// Gets tokens by OAuth when the server asks for them. Clones of the endpoint share them.
    pub fn oauth(self, oauth: OAuth) -> Self {
        match Session::new(oauth, self.url()) {
            Ok(session) => self.authorizer(session),
            // Connecting reports a bad URL.
            Err(_) => self,
        }
    }
}

fn denied(cause: impl Into<String>) -> Error {
    Error::Unauthorized(cause.into())
}

fn lists(list: &Option<Vec<String>>, value: &str) -> bool {
    list.iter().flatten().any(|listed| listed == value)
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth").field("issuer", &self.issuer).finish_non_exhaustive()
    }
}
