//! What lasts from one message to the next: a stdio connection, or an HTTP session of an earlier
//! revision.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use rondo_wire::{
    RequestId, Response, Revision,
    model::{ClientCapabilities, Implementation, LogLevel},
};
use serde::{Deserialize, Serialize};
use tokio::{sync::oneshot, time::Instant};

use super::shared::{Delivery, Shared};
use crate::{Catalog, Context, subscriptions::Subscription, sync::Signal};

/// What `initialize` agreed, which stands in for each request's `_meta`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Handshake {
    pub(crate) revision: Revision,
    pub(crate) capabilities: ClientCapabilities,
    pub(crate) info: Option<Implementation>,
    pub(crate) log_level: LogLevel,
}

pub(crate) struct Session {
    pub(crate) subscription: Subscription,
    /// The client will send nothing more.
    pub(crate) ended: Signal,
    #[cfg(feature = "files")]
    pub(super) roots: Mutex<super::roots::KnownRoots>,
    /// Set if other processes can serve it too.
    pub(crate) shared: OnceLock<Box<Shared>>,
    state: Mutex<State>,
    last_used: Mutex<Instant>,
}

#[derive(Default)]
struct State {
    handshake: Option<Arc<Handshake>>,
    running: HashMap<RequestId, Context>,
    expected: HashMap<RequestId, oneshot::Sender<Response>>,
}

impl Session {
    pub(crate) fn new(catalog: Catalog) -> Self {
        Self {
            subscription: Subscription::new(catalog),
            ended: Signal::default(),
            #[cfg(feature = "files")]
            roots: Mutex::default(),
            shared: OnceLock::new(),
            state: Mutex::default(),
            last_used: Mutex::new(Instant::now()),
        }
    }

    pub(crate) fn touch(&self) {
        *self.last_used.lock() = Instant::now();
    }

    #[cfg(feature = "http")]
    pub(crate) fn last_used(&self) -> Instant {
        *self.last_used.lock()
    }

    pub(crate) fn handshake(&self) -> Option<Arc<Handshake>> {
        self.state.lock().handshake.clone()
    }

    pub(super) fn agree(&self, handshake: Handshake) {
        self.subscription.set_log_level(handshake.log_level);
        self.state.lock().handshake = Some(Arc::new(handshake));
    }

    pub(super) fn set_log_level(&self, level: LogLevel) {
        if let Some(handshake) = &mut self.state.lock().handshake {
            Arc::make_mut(handshake).log_level = level;
            self.subscription.set_log_level(level);
        }
    }

    pub(super) fn is_running(&self, id: &RequestId) -> bool {
        self.state.lock().running.contains_key(id)
    }

    pub(super) fn register(&self, cx: &Context) {
        self.state.lock().running.insert(cx.id().clone(), cx.clone());
    }

    pub(super) fn forget(&self, cx: &Context) {
        self.touch();
        let running = &mut self.state.lock().running;
        if running.get(cx.id()).is_some_and(|known| Arc::ptr_eq(&known.0, &cx.0)) {
            running.remove(cx.id());
        }
    }

    pub(super) fn cancel(&self, id: &RequestId) {
        if self.cancel_here(id).is_none()
            && let Some(shared) = self.shared.get()
        {
            shared.cancel(id);
        }
    }

    /// The id is free again at once, though a step of the call may still be finishing.
    pub(super) fn cancel_here(&self, id: &RequestId) -> Option<Context> {
        let cancelled = self.state.lock().running.remove(id);
        cancelled.inspect(|cx| cx.0.cancel.raise())
    }

    pub(crate) fn cancel_all(&self) {
        let running = std::mem::take(&mut self.state.lock().running);
        running.into_values().for_each(|cx| cx.0.cancel.raise());
    }

    /// The client's response to a request of ours. It fails if the session ends first.
    pub(super) fn expect(&self, id: RequestId) -> oneshot::Receiver<Response> {
        let (sender, receiver) = oneshot::channel();
        let mut state = self.state.lock();
        if !self.ended.is_raised() {
            state.expected.insert(id, sender);
        }
        receiver
    }

    /// Says whether the response was still to come.
    pub(super) fn stop_expecting(&self, id: &RequestId) -> bool {
        self.state.lock().expected.remove(id).is_some()
    }

    /// Hands a response to the call that waits for it, here or in another process. A stray one is
    /// dropped.
    pub(crate) fn deliver(&self, response: Response) -> Option<Delivery> {
        let id = response.id.as_ref()?;
        let Some(waiting) = self.state.lock().expected.remove(id) else {
            return Some(self.shared.get()?.answer(id, &response));
        };
        waiting.send(response).ok();
        None
    }

    /// Fails the questions that are open, and any that follow.
    pub(crate) fn end(&self) {
        self.ended.raise();
        self.state.lock().expected.clear();
    }
}
