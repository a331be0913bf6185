//! Decides when to send a token, refresh it, log in, or give up.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use url::Url;

use super::{
    OAuth,
    credentials::Registration,
    denied,
    discovery::{Demand, discover},
    grants::{self, Failed},
    login::Login,
    vault::{Turn, Vault},
    web::Web,
};
use crate::{Authorizer, BoxFuture, Client, Endpoint, Error, Refusal, Result};

/// A server that refuses a token as new as this would refuse the next one too.
const NEW: Duration = Duration::from_secs(60);
/// How long a request waits to refresh a token that may still work, and the pause after a failure.
const EARLY_REFRESH: Duration = Duration::from_secs(5);
const MOST_ATTEMPTS: usize = 4;

pub(super) struct Session {
    this: Weak<Self>,
    oauth: OAuth,
    server: Url,
    vault: Vault,
    recent: Mutex<Recent>,
    refreshes: TaskTracker,
}

#[derive(Default)]
struct Recent {
    /// When this process last got a token, in any way.
    renewed: Option<Instant>,
    /// When it last asked for scopes.
    granted: Option<Instant>,
    /// Those who waited for their turn meanwhile share it, and do not each try again.
    failure: Option<(Instant, Error)>,
    nonce: Option<String>,
}

impl Session {
    pub(super) fn new(oauth: OAuth, url: &str) -> Result<Arc<Self>> {
        let invalid = |error| Error::Invalid(format!("the URL is invalid: {error}"));
        let mut server = Url::parse(url).map_err(invalid)?;
        server.set_fragment(None);
        server.set_username("").and(server.set_password(None)).ok();
        let client = oauth.client.as_ref().map(|client| client.id.clone());
        let key = server.as_str().trim_end_matches('/').into();
        let vault = Vault::new(oauth.store.clone(), key, client);
        let (recent, refreshes): (_, TaskTracker) = Default::default();
        refreshes.close();
        Ok(Arc::new_cyclic(|this| Self {
            this: this.clone(),
            oauth,
            server,
            vault,
            recent,
            refreshes,
        }))
    }

    async fn add_token(&self, method: &Method, url: &str, headers: &mut HeaderMap) -> Result<()> {
        let mut active = self.vault.current().await;
        if active.as_ref().is_some_and(|active| active.login.is_due()) {
            // If this fails, the server's refusal leads to another try, whose error is reported.
            Box::pin(self.refresh_early()).await.ok();
            active = self.vault.current().await;
        }
        let Some(active) = active else { return Ok(()) };
        let Some(token) = &active.login.access_token else { return Ok(()) };
        let scheme = if active.dpop.is_some() { "DPoP" } else { "Bearer" };
        let mut value = HeaderValue::try_from(format!("{scheme} {token}"))
            .map_err(|_| denied("the saved token is damaged: log in again"))?;
        value.set_sensitive(true);
        headers.insert(header::AUTHORIZATION, value);
        if let Some(dpop) = &active.dpop {
            let nonce = self.recent.lock().nonce.clone();
            headers.insert("dpop", dpop.proof(method.as_str(), url, Some(token), nonce.as_deref()));
        }
        Ok(())
    }

    async fn refresh_early(&self) -> Result<()> {
        let lately = |(at, _): &(Instant, _)| at.elapsed() < EARLY_REFRESH;
        let has_failed = || self.recent.lock().failure.as_ref().is_some_and(lately);
        if has_failed() {
            return Ok(());
        }
        let turn = self.vault.turn(EARLY_REFRESH).await?;
        if let Some(active) = self.vault.reload().await?.filter(|active| active.login.is_due())
            && !has_failed()
        {
            self.noting_failure(self.refresh(&turn, active.login.clone()).await)?;
        }
        Ok(())
    }

    async fn answer(&self, refusal: Refusal<'_>) -> Result<bool> {
        let (demand, nonce) = (Demand::of(refusal.headers), grants::nonce_in(refusal.headers));
        if let Some(nonce) = nonce {
            self.recent.lock().nonce = Some(nonce);
            if demand.has_error("use_dpop_nonce") {
                return Ok(true);
            }
        }
        let lacks_scope = demand.has_error("insufficient_scope");
        let is_final = refusal.status == StatusCode::FORBIDDEN && !lacks_scope;
        if is_final || refusal.attempt >= MOST_ATTEMPTS {
            return Ok(false);
        }
        if self.oauth.renews_only && self.vault.reload().await?.is_none() {
            return Ok(false);
        }
        let waited_since = Instant::now();
        let turn = self.vault.turn(self.oauth.timeout).await?;
        let saved = self.vault.reload().await?;
        let saved = saved.as_ref().map(|active| &active.login);
        let sent = refusal.sent.get(header::AUTHORIZATION).map_or(&[][..], HeaderValue::as_bytes);
        let sent = sent.rsplit(|byte| *byte == b' ').next();
        let token = saved.and_then(|login| login.access_token.as_ref());
        if token.is_some_and(|token| Some(token.as_bytes()) != sent) {
            return Ok(true);
        }
        let failure = self.recent.lock().failure.clone();
        if let Some((_, error)) = failure.filter(|(at, _)| *at >= waited_since) {
            return Err(error);
        }
        if saved.is_none() && (self.oauth.renews_only || refusal.is_background) {
            return Ok(false);
        }
        self.noting_failure(self.renew(&turn, saved, &demand, refusal).await)
    }

    async fn renew(
        &self,
        turn: &Arc<Turn>,
        saved: Option<&Login>,
        demand: &Demand,
        refusal: Refusal<'_>,
    ) -> Result<bool> {
        let mut oauth = self.oauth.clone();
        oauth.allows_private |= saved.is_some_and(|login| login.allows_private);
        let used = saved.map(|login| login.issuer.as_str());
        let found = discover(&oauth, &self.server, demand, used).await?;
        let mut earlier = saved.filter(|login| login.issuer == found.issuer.issuer).cloned();
        self.check_move(saved, &found.issuer.issuer)?;
        if let Some(login) = earlier.as_ref().filter(|login| login.resource == found.resource) {
            let is_new = |when: fn(&Recent) -> Option<Instant>| {
                when(&self.recent.lock()).is_some_and(|at| at.elapsed() < NEW)
            };
            if demand.has_error("insufficient_scope") {
                let was_asked = found.scopes.iter().all(|scope| login.scopes.contains(scope));
                if was_asked && is_new(|recent| recent.granted) {
                    return Ok(false);
                }
            } else if refusal.attempt > 0 && is_new(|recent| recent.renewed) {
                return Ok(false);
            } else if login.refresh_token.is_some() {
                if self.refresh(turn, login.clone()).await? {
                    return Ok(true);
                }
                earlier = self.vault.current().await.map(|active| active.login.clone());
            }
        }
        if refusal.is_background && matches!(oauth.grant, super::Grant::User(_)) {
            return Ok(false);
        }
        let login = grants::obtain(&oauth, &found, earlier.as_ref()).await;
        // The issuer may have forgotten the client, and no refresh would ever tell us.
        if login.is_err()
            && let Some(mut old) =
                earlier.filter(|it| it.client.is_dynamic && it.refresh_token.is_none())
        {
            old.client.id.clear();
            self.vault.save(turn, Some(old)).await.ok();
        }
        self.vault.save(turn, Some(login?)).await?;
        let mut recent = self.recent.lock();
        (recent.renewed, recent.granted) = (Some(Instant::now()), Some(Instant::now()));
        Ok(true)
    }

    /// Credentials that were made for one issuer are shown to no other, unless that one is set.
    fn check_move(&self, saved: Option<&Login>, issuer: &str) -> Result<()> {
        let is_portable = |client: &Registration| {
            client.is_dynamic || self.oauth.metadata_document.as_ref() == Some(&client.id)
        };
        match saved.filter(|old| old.issuer != issuer && !is_portable(&old.client)) {
            Some(old) if self.oauth.issuer.is_none() => Err(denied(format!(
                "the server has changed its issuer, and the credentials are those for {}",
                old.issuer
            ))),
            _ => Ok(()),
        }
    }

    /// Says whether it worked. Tokens are dropped only if the issuer says that they are no good.
    async fn refresh(&self, turn: &Arc<Turn>, mut login: Login) -> Result<bool> {
        let (this, turn) = (self.this.upgrade().ok_or(Error::Closed)?, turn.clone());
        // On a task of its own: a cancelled request must not lose the next refresh token.
        let refreshing = self.refreshes.spawn(async move {
            match grants::refresh(&this.oauth, this.web(&login).await, &login).await {
                Ok(tokens) => {
                    login.accept(tokens);
                    this.recent.lock().renewed = Some(Instant::now());
                }
                Err(Failed { code: Some(code), .. }) if is_dead(&code) => {
                    (login.access_token, login.refresh_token) = (None, None);
                    if login.client.is_dynamic && code.ends_with("_client") {
                        login.client.id.clear();
                    }
                }
                Err(failed) => return Err(failed.error),
            }
            let has_token = login.access_token.is_some();
            this.vault.save(&turn, Some(login)).await.map(|()| has_token)
        });
        refreshing.await.map_err(|_| Error::Closed)?
    }

    async fn web(&self, login: &Login) -> Web {
        Web::of(&self.server, self.oauth.allows_private || login.allows_private).await
    }

    fn noting_failure(&self, outcome: Result<bool>) -> Result<bool> {
        self.recent.lock().failure = outcome.clone().err().map(|error| (Instant::now(), error));
        outcome
    }

    pub(super) async fn log_in(&self, endpoint: &Endpoint) -> Result<String> {
        let probe = Arc::new(Probe::default());
        let connected = Client::connect(endpoint.clone().authorizer(probe.clone())).await;
        let demand = probe.0.lock().take();
        let demand = match (connected, demand) {
            (_, Some(demand)) => demand,
            (Err(error), None) => return Err(error),
            // Some servers want a token only for some requests.
            (Ok(client), None) => {
                client.close().await;
                Demand::default()
            }
        };
        let turn = self.vault.turn(self.oauth.timeout).await?;
        let found = discover(&self.oauth, &self.server, &demand, None).await?;
        let saved = self.vault.current().await.filter(|_| self.oauth.client.is_some());
        self.check_move(saved.as_ref().map(|active| &active.login), &found.issuer.issuer)?;
        let login = grants::obtain(&self.oauth, &found, None).await?;
        self.vault.save(&turn, Some(login)).await.map(|()| found.issuer.issuer)
    }

    pub(super) async fn log_out(&self) -> Result<bool> {
        let turn = self.vault.turn(self.oauth.timeout).await?;
        let saved = self.vault.reload().await;
        self.vault.save(&turn, None).await?;
        if let Ok(Some(active)) = &saved
            && let Err(error) =
                grants::revoke(&self.oauth, self.web(&active.login).await, &active.login).await
        {
            tracing::warn!(%error, "the login is forgotten, but could not be revoked");
        }
        Ok(!matches!(saved, Ok(None)))
    }
}

/// Providers have codes of their own for `invalid_grant`. A bad proof says nothing of the token.
fn is_dead(code: &str) -> bool {
    !code.is_empty() && !code.contains("dpop")
}

impl Authorizer for Session {
    fn authorize<'a>(
        &'a self,
        method: &'a Method,
        url: &'a str,
        headers: &'a mut HeaderMap,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.add_token(method, url, headers))
    }

    fn refused<'a>(&'a self, refusal: Refusal<'a>) -> BoxFuture<'a, Result<bool>> {
        Box::pin(self.answer(refusal))
    }

    fn identity(&self) -> u64 {
        self.vault.changes()
    }

    fn settle(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.refreshes.wait())
    }
}

/// Sends no token, and notes what the server demands.
#[derive(Default)]
struct Probe(Mutex<Option<Demand>>);

impl Authorizer for Probe {
    fn authorize(&self, _: &Method, _: &str, _: &mut HeaderMap) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn refused<'a>(&'a self, refusal: Refusal<'a>) -> BoxFuture<'a, Result<bool>> {
        *self.0.lock() = Some(Demand::of(refusal.headers));
        Box::pin(async { Ok(false) })
    }

    fn identity(&self) -> u64 {
        0
    }
}
