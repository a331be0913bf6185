//! One server's login, in memory and in the store, and whose turn it is to change it.

use std::{
    any::Any,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::{OnceCell, OwnedMutexGuard};

use super::{CredentialStore, denied, login::Login, signing::Dpop};
use crate::Result;

const LOCK_POLL: Duration = Duration::from_millis(50);

pub(super) struct Vault {
    store: Option<Arc<dyn CredentialStore>>,
    server: String,
    /// The client that the application gave. A saved login of any other is not ours.
    client: Option<String>,
    current: Mutex<Option<Arc<Active>>>,
    loaded: OnceCell<()>,
    changes: AtomicU64,
    turn: Arc<tokio::sync::Mutex<()>>,
}

/// A login, ready for use.
pub(super) struct Active {
    pub(super) login: Login,
    pub(super) dpop: Option<Dpop>,
    /// The store lacks it, so what the store has is older.
    is_unsaved: bool,
}

/// The right to change the login, in this process and in all that share the store.
pub(super) struct Turn {
    _everywhere: Option<Box<dyn Any + Send + Sync>>,
    _here: OwnedMutexGuard<()>,
}

impl Vault {
    pub(super) fn new(
        store: Option<Arc<dyn CredentialStore>>,
        server: String,
        client: Option<String>,
    ) -> Self {
        let (current, loaded, changes, turn) = Default::default();
        Self { store, server, client, current, loaded, changes, turn }
    }

    pub(super) fn changes(&self) -> u64 {
        self.changes.load(Relaxed)
    }

    /// A store that cannot be read matters only to a server that turns out to want a token.
    pub(super) async fn current(&self) -> Option<Arc<Active>> {
        self.loaded.get_or_init(async || drop(self.reload().await)).await;
        self.current.lock().clone()
    }

    /// The login as the store has it now, which another process may have changed.
    pub(super) async fn reload(&self) -> Result<Option<Arc<Active>>> {
        let is_unsaved = self.current.lock().as_ref().is_some_and(|active| active.is_unsaved);
        if !is_unsaved && let Some(text) = self.in_store("read", |s, key| s.load(key)).await? {
            let is_ours =
                |login: &Login| self.client.as_ref().is_none_or(|id| *id == login.client.id);
            self.set(text.as_deref().map(Login::decode).transpose()?.filter(is_ours), false);
        }
        Ok(self.current.lock().clone())
    }

    /// If the store fails, the login still serves this process.
    pub(super) async fn save(&self, _: &Turn, login: Option<Login>) -> Result<()> {
        let text = login.as_ref().map(Login::encode);
        let saved = self.in_store("changed", move |s, key| s.save(key, text.as_deref())).await;
        self.set(login, saved.is_err());
        saved.map(drop)
    }

    fn set(&self, login: Option<Login>, is_unsaved: bool) {
        let mut current = self.current.lock();
        let token = current.as_ref().and_then(|active| active.login.access_token.as_ref());
        if token != login.as_ref().and_then(|login| login.access_token.as_ref()) {
            self.changes.fetch_add(1, Relaxed);
        }
        *current = login.map(|login| {
            let dpop = login.dpop_key.as_deref().filter(|_| login.is_bound).and_then(Dpop::load);
            Arc::new(Active { login, dpop, is_unsaved })
        });
    }

    pub(super) async fn turn(&self, patience: Duration) -> Result<Arc<Turn>> {
        let taken = async {
            let _here = self.turn.clone().lock_owned().await;
            loop {
                match self.in_store("locked", |store, key| store.try_lock(key)).await? {
                    Some(None) => tokio::time::sleep(LOCK_POLL).await,
                    lock => return Ok(Arc::new(Turn { _everywhere: lock.flatten(), _here })),
                }
            }
        };
        let late = |_| denied(format!("another login was not finished within {patience:?}"));
        tokio::time::timeout(patience, taken).await.map_err(late)?
    }

    /// Gives `None` if there is no store.
    async fn in_store<T: Send + 'static>(
        &self,
        done: &str,
        work: impl FnOnce(&dyn CredentialStore, &str) -> io::Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let Some(store) = self.store.clone() else { return Ok(None) };
        let server = self.server.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&*store, &server)).await;
        let failed = |error| denied(format!("the saved login cannot be {done}: {error}"));
        outcome.unwrap_or_else(|error| Err(error.into())).map(Some).map_err(failed)
    }
}
