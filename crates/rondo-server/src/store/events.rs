//! Events, from a store to whatever waits for them in this process.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// Where a store delivers the events that any process has [published](super::Store::publish).
/// Clones share their listeners.
///
/// An event only says that records are worth reading now. One that is lost delays something, and
/// loses nothing.
#[derive(Clone, Debug, Default)]
pub struct Events(Arc<Mutex<HashMap<String, Watchers>>>);

type Watchers = HashMap<usize, Arc<Inbox>>;

#[derive(Debug, Default)]
struct Inbox {
    heard: Mutex<Heard>,
    any: Notify,
}

/// What has happened since a [`Watch`] was last asked.
#[derive(Debug, Default)]
pub(crate) struct Heard {
    pub(crate) events: BTreeSet<String>,
    /// There may have been others.
    pub(crate) incomplete: bool,
}

impl Events {
    /// Passes an event on.
    pub fn deliver(&self, event: &str) {
        let topic = event.split_once(' ').map_or(event, |(topic, _)| topic);
        for inbox in self.0.lock().get(topic).into_iter().flat_map(HashMap::values) {
            inbox.heard.lock().events.insert(event.into());
            inbox.any.notify_one();
        }
    }

    /// Says that events may have been lost, as when a connection is back after a break.
    pub fn missed(&self) {
        for inbox in self.0.lock().values().flat_map(HashMap::values) {
            inbox.heard.lock().incomplete = true;
            inbox.any.notify_one();
        }
    }

    /// Starts to collect the events whose first word is one of `topics`.
    pub(crate) fn watch(&self, topics: impl IntoIterator<Item = String>) -> Watch {
        let (topics, inbox) = (Vec::from_iter(topics), Arc::<Inbox>::default());
        let mut all = self.0.lock();
        for topic in &topics {
            all.entry(topic.clone()).or_default().insert(Arc::as_ptr(&inbox).addr(), inbox.clone());
        }
        Watch { events: self.clone(), topics, inbox }
    }
}

pub(crate) struct Watch {
    events: Events,
    topics: Vec<String>,
    inbox: Arc<Inbox>,
}

impl Watch {
    pub(crate) async fn next(&self) -> Heard {
        self.inbox.any.notified().await;
        std::mem::take(&mut self.inbox.heard.lock())
    }

    /// A silence counts as incomplete, since events can be lost unnoticed.
    pub(crate) async fn next_within(&self, patience: Duration) -> Heard {
        let heard = tokio::time::timeout(patience, self.next()).await;
        heard.unwrap_or(Heard { events: BTreeSet::new(), incomplete: true })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut all = self.events.0.lock();
        for topic in &self.topics {
            if let Some(watchers) = all.get_mut(topic)
                && watchers.remove(&Arc::as_ptr(&self.inbox).addr()).is_some()
                && watchers.is_empty()
            {
                all.remove(topic);
            }
        }
    }
}
