//! A session of an earlier revision in a durable store, so that any process can serve it.
//!
//! The record holds the handshake and the subscriptions, and each process has a copy of it as its
//! own [`Session`]. Calls stay where they began: answers and cancellations are brought to them.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use rondo_wire::{
    Message, RequestId, Response, RpcError, encode,
    model::{LogLevel, Root},
    names::method,
};
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use super::{Handshake, Session};
use crate::{
    Context, Limits,
    journal::now,
    store::{Draft, Store, StoreError, insist},
    subscriptions::check_count,
    sync::Background,
    token,
};

const FORMAT: u32 = 1;

/// Where a session's record is.
pub(crate) struct Shared {
    store: Arc<dyn Store>,
    key: String,
    seen: Mutex<Seen>,
    idle: Duration,
    lease: Duration,
}

/// The latest state of the record that this process has seen.
#[derive(Default)]
#[cfg_attr(not(all(feature = "files", feature = "http")), allow(dead_code))]
struct Seen {
    version: u64,
    written: u64,
    roots_changes: u64,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    handshake: Handshake,
    resources: BTreeSet<String>,
    /// The client's roots, from when it lists them until it says that they have changed.
    roots: Option<Arc<[Root]>>,
    /// How often it has said so.
    #[serde(default)]
    roots_changes: u64,
    /// In milliseconds since 1970. It grows with each write.
    written: u64,
}

impl Shared {
    /// Another user's session has another key, so it is never found.
    #[cfg(feature = "http")]
    pub(crate) fn new(engine: &crate::engine::Engine, id: &str, owner: &str) -> Self {
        let name = token::digest(&[id.as_bytes(), owner.as_bytes()]);
        Self {
            store: engine.server.store.clone(),
            key: engine.scoped(&format!("session/{name}")),
            seen: Mutex::default(),
            idle: engine.limits().session_idle,
            lease: engine.limits().lease,
        }
    }

    /// How often the record of a session in use is written, so that it does not expire.
    fn upkeep(&self) -> Duration {
        (self.idle / 4).min(Duration::from_secs(60))
    }

    /// Notes a state of the record, unless a later one has overtaken it on its way here.
    fn see(&self, stored: &Stored, version: u64) -> Option<MutexGuard<'_, Seen>> {
        let mut seen = Some(self.seen.lock()).filter(|seen| seen.written <= stored.written)?;
        *seen = Seen { version, written: stored.written, roots_changes: stored.roots_changes };
        Some(seen)
    }

    async fn read(&self) -> Result<Option<(Stored, u64)>, StoreError> {
        let Some(record) = self.store.get(&self.key).await? else { return Ok(None) };
        let stored = serde_json::from_str(&record.data).ok();
        Ok(stored.filter(|stored: &Stored| stored.format == FORMAT).zip(Some(record.version)))
    }

    async fn write(&self, stored: &mut Stored, expected: Option<u64>) -> Result<bool, StoreError> {
        stored.written = now().max(stored.written + 1);
        let data = serde_json::to_string(stored).unwrap_or_default();
        let draft = Draft::new(&data, self.idle.saturating_add(self.upkeep()));
        let version = self.store.put(&self.key, expected, draft).await?;
        Ok(version.inspect(|version| drop(self.see(stored, *version))).is_some())
    }

    pub(super) async fn begin(&self, handshake: &Handshake) -> Result<(), RpcError> {
        let (handshake, (resources, roots, roots_changes, written)) =
            (handshake.clone(), Default::default());
        let mut stored =
            Stored { format: FORMAT, handshake, resources, roots, roots_changes, written };
        self.write(&mut stored, None).await?;
        Ok(())
    }

    pub(super) async fn set_log_level(&self, level: LogLevel) -> Result<(), RpcError> {
        self.change(|stored| {
            stored.handshake.log_level = level;
            Ok(())
        })
        .await
    }

    pub(super) async fn set_subscribed(
        &self,
        uri: String,
        wanted: bool,
        limits: &Limits,
    ) -> Result<(), RpcError> {
        self.change(|Stored { resources, .. }| {
            match wanted {
                true => resources.insert(uri.clone()),
                false => resources.remove(&uri),
            };
            check_count(resources.len(), limits)
        })
        .await
    }

    #[cfg(feature = "files")]
    pub(super) fn roots_changes(&self) -> u64 {
        self.seen.lock().roots_changes
    }

    /// Forgets the roots, or keeps those that were asked for after so many
    /// [changes](Self::roots_changes), unless there has been another since.
    #[cfg(any(feature = "files", feature = "http"))]
    pub(crate) async fn set_roots(
        &self,
        listed: Option<(&Arc<[Root]>, u64)>,
    ) -> Result<(), RpcError> {
        self.change(|stored| {
            match listed {
                None => (stored.roots, stored.roots_changes) = (None, stored.roots_changes + 1),
                Some((roots, after)) if after == stored.roots_changes => {
                    stored.roots = Some(roots.clone())
                }
                Some(_) => {}
            }
            Ok(())
        })
        .await
    }

    async fn change(
        &self,
        edit: impl Fn(&mut Stored) -> Result<(), RpcError>,
    ) -> Result<(), RpcError> {
        while let Some((mut stored, version)) = self.read().await? {
            edit(&mut stored)?;
            if self.write(&mut stored, Some(version)).await? {
                return Ok(self.store.publish(&self.key).await?);
            }
        }
        Err(RpcError::invalid_request("The session has ended"))
    }

    /// Brings this process's copy up to date, and gives the resources that the session subscribes
    /// to. `None` means that it has ended.
    pub(crate) async fn refresh(
        &self,
        session: &Session,
    ) -> Result<Option<BTreeSet<String>>, StoreError> {
        let Some((mut stored, version)) = self.read().await? else {
            session.end();
            session.cancel_all();
            return Ok(None);
        };
        if let Some(_latest) = self.see(&stored, version) {
            session.agree(stored.handshake.clone());
            #[cfg(feature = "files")]
            super::roots::adopt(session, stored.roots.as_ref());
            session.subscription.keep_only(&stored.resources);
        }
        if Duration::from_millis(now().saturating_sub(stored.written)) >= self.upkeep() {
            self.write(&mut stored, Some(version)).await.ok();
        }
        Ok(Some(stored.resources))
    }

    /// Ends the session in every process.
    #[cfg(feature = "http")]
    pub(crate) async fn end(&self) -> Result<(), StoreError> {
        self.store.remove(&self.key, None).await?;
        self.store.publish(&self.key).await
    }

    /// Gives up a session that is idle here, unless another process has used it since.
    #[cfg(feature = "http")]
    pub(crate) async fn evict(&self) {
        let version = self.seen.lock().version;
        self.store.remove(&self.key, Some(version)).await.ok();
    }

    fn about(&self, what: &str, id: &RequestId) -> String {
        format!("{}/{what}/{}", self.key, token::digest(&[id.to_string().as_bytes()]))
    }

    /// Tells the process that runs a call to cancel it.
    pub(super) fn cancel(&self, id: &RequestId) {
        let (store, event) = (self.store.clone(), self.about("call", id));
        tokio::spawn(async move { store.publish(&event).await });
    }

    /// Stores the answer to a question that another process has asked. A stray one is dropped.
    pub(super) fn answer(&self, id: &RequestId, response: &Response) -> Delivery {
        let (store, key, patience) = (self.store.clone(), self.about("question", id), self.lease);
        let mut json = Vec::new();
        let mut message = encode::message(&mut json, Some(id));
        match response.result() {
            Ok(result) => message.raw("result", result),
            Err(error) => message.value("error", error),
        }
        message.end();
        // Clients do not send an answer twice, so this outwaits a short absence of the store.
        tokio::spawn(async move {
            let json = String::from_utf8_lossy(&json);
            let deliver = || async {
                let Some(open) = store.get(&key).await? else { return Ok(()) };
                if open.data.is_empty() {
                    store.put(&key, Some(open.version), Draft::new(&json, patience * 20)).await?;
                }
                store.publish(&key).await
            };
            insist(patience, deliver).await
        })
    }

    /// Makes room for the answer to a question, and brings it to `session` when it is there.
    pub(super) async fn expect(
        &self,
        session: Arc<Session>,
        id: &RequestId,
        lifetime: Duration,
    ) -> Result<Background, RpcError> {
        let (store, key, interval) =
            (self.store.clone(), self.about("question", id), self.lease / 3);
        let watch = store.events().watch([key.clone()]);
        store.put(&key, None, Draft::new("", lifetime)).await?;
        Ok(Background::spawn(async move {
            loop {
                watch.next_within(interval).await;
                if let Ok(Some(record)) = store.get(&key).await
                    && let Ok(Message::Response(response)) = Message::parse(record.data.into())
                {
                    store.remove(&key, None).await.ok();
                    return drop(session.deliver(response));
                }
            }
        }))
    }

    /// Keeps the session alive while its call runs, and brings the call its cancellation.
    pub(super) fn attend(cx: &Context) -> Option<Background> {
        let session = cx.0.origin.session.as_ref()?;
        // Until its handshake is over a session has no record, as if it had ended.
        let shared = session.shared.get().filter(|_| cx.params().method() != method::INITIALIZE)?;
        let cancel = shared.about("call", cx.id());
        let watch = shared.store.events().watch([shared.key.clone(), cancel.clone()]);
        let (session, id) = (session.clone(), cx.id().clone());
        Some(Background::spawn(async move {
            while let Some(shared) = session.shared.get() {
                if watch.next_within(shared.upkeep()).await.events.contains(&cancel) {
                    return drop(session.cancel_here(&id));
                }
                shared.refresh(&session).await.ok();
            }
        }))
    }

    /// Subscribes this process to what the session subscribes to, wherever it did or does so, for
    /// as long as its stream is open here.
    #[cfg(feature = "http")]
    pub(crate) async fn follow(cx: Context) -> Option<Background> {
        let session = cx.0.origin.session.clone()?;
        let shared = session.shared.get()?;
        let watch = shared.store.events().watch([shared.key.clone()]);
        shared.subscribe(&cx, &session).await;
        Some(Background::spawn(async move {
            while let Some(shared) = session.shared.get() {
                watch.next_within(shared.upkeep()).await;
                shared.subscribe(&cx, &session).await;
            }
        }))
    }

    #[cfg(feature = "http")]
    async fn subscribe(&self, cx: &Context, session: &Session) {
        use rondo_wire::model::Change;
        let resources = self.refresh(session).await.ok().flatten().unwrap_or_default();
        let lists = [Change::Tools, Change::Prompts, Change::Resources];
        for change in lists.into_iter().chain(resources.into_iter().map(Change::Resource)) {
            session.subscription.add(cx, change).await.ok();
        }
    }
}

/// An answer on its way to the store.
pub(crate) type Delivery = JoinHandle<Result<(), StoreError>>;
