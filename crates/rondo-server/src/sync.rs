//! Small things to wait on.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use tokio::sync::Notify;

/// A flag that is raised once. It allocates nothing, since every call has one.
#[derive(Debug, Default)]
pub(crate) struct Signal {
    raised: AtomicBool,
    waiters: Notify,
}

impl Signal {
    pub(crate) fn raise(&self) {
        self.raised.store(true, SeqCst);
        self.waiters.notify_waiters();
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.raised.load(SeqCst)
    }

    pub(crate) async fn raised(&self) {
        until(&self.waiters, || self.is_raised()).await;
    }
}

/// Counts things under way.
#[derive(Debug, Default)]
pub(crate) struct Gauge {
    count: AtomicUsize,
    fell: Notify,
}

/// One thing counted by a [`Gauge`], until it is dropped.
pub(crate) struct Counted(Arc<Gauge>);

impl Gauge {
    pub(crate) fn enter(self: &Arc<Self>) -> Counted {
        self.count.fetch_add(1, SeqCst);
        Counted(self.clone())
    }

    pub(crate) fn count(&self) -> usize {
        self.count.load(SeqCst)
    }

    pub(crate) async fn below(&self, count: usize) {
        until(&self.fell, || self.count() < count).await;
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.count.fetch_sub(1, SeqCst);
        self.0.fell.notify_waiters();
    }
}

/// A task that ends when this is dropped.
pub(crate) struct Background(tokio::task::JoinHandle<()>);

impl Background {
    pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Waits for a condition, whose changes are announced with `notify_waiters`.
pub(crate) async fn until(changes: &Notify, holds: impl Fn() -> bool) {
    loop {
        let changed = changes.notified();
        if holds() {
            return;
        }
        changed.await;
    }
}
