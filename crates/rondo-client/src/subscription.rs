//! Changes on a server, as a stream that outlives any one connection.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    pin::{Pin, pin},
    sync::{Arc, Weak},
    task::{Context, Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;
use rondo_wire::{
    Params,
    model::{Change, SubscriptionFilter},
    names::method,
};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Client, Error, Result,
    connection::{Connection, Session},
    inbox,
    transport::Backoff,
};

const MOST_UNREAD: usize = 10_000;

/// A stream of changes. Dropping it unsubscribes.
///
/// Repeats of a change that was not read yet are merged. When the connection is lost it is made
/// again, and everything subscribed to is reported as changed, since it may have been. The stream
/// ends when the client is closed, or after one error if it cannot go on.
pub struct Subscription {
    queue: Arc<Queue>,
    accepted: SubscriptionFilter,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Queue(Mutex<Unread>);

#[derive(Default)]
struct Unread {
    order: VecDeque<Change>,
    members: HashSet<Change>,
    accepted: SubscriptionFilter,
    /// Set once the stream has ended, with the error that is yet to be read.
    end: Option<Option<Error>>,
    waker: Option<Waker>,
    callback: Option<OnChange>,
}

type OnChange = Box<dyn Fn(Change, &Params) + Send>;

/// Who listens on one connection to an old server, whose notifications name no subscription.
#[derive(Default)]
pub(crate) struct Subscribers {
    queues: Mutex<Vec<Weak<Queue>>>,
    /// How many subscriptions need each resource.
    uris: Mutex<HashMap<String, usize>>,
    /// Keeps `resources/subscribe` and `resources/unsubscribe` in order.
    turn: tokio::sync::Mutex<()>,
}

impl Client {
    /// Subscribes to changes, and returns once the server has agreed.
    pub async fn subscribe(&self, filter: SubscriptionFilter) -> Result<Subscription> {
        let queue = Arc::new(Queue::default());
        let (ready, agreed) = oneshot::channel();
        let task = tokio::spawn(keep_up(self.clone(), filter, queue.clone(), ready));
        let _task = AbortOnDropHandle::new(task);
        let accepted = agreed.await.unwrap_or(Err(Error::Closed))?;
        Ok(Subscription { queue, accepted, _task })
    }
}

impl Subscription {
    /// The part of the filter that the server agreed to.
    pub fn accepted(&self) -> &SubscriptionFilter {
        &self.accepted
    }

    /// For relays: from now on `callback` gets each change with the server's notification of it.
    /// The stream reports only what may have changed while the connection was lost.
    pub fn on_notification(&self, callback: impl Fn(Change, &Params) + Send + 'static) {
        self.queue.0.lock().callback = Some(Box::new(callback));
    }

    /// The next change.
    pub async fn next(&mut self) -> Option<Result<Change>> {
        futures_util::StreamExt::next(self).await
    }
}

impl futures_util::Stream for Subscription {
    type Item = Result<Change>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut unread = self.queue.0.lock();
        if let Some(change) = unread.order.pop_front() {
            unread.members.remove(&change);
            return Poll::Ready(Some(Ok(change)));
        }
        unread.waker = Some(cx.waker().clone());
        unread.end.as_mut().map_or(Poll::Pending, |error| Poll::Ready(error.take().map(Err)))
    }
}

impl Queue {
    fn update(&self, change: impl FnOnce(&mut Unread)) {
        let mut unread = self.0.lock();
        change(&mut unread);
        if let Some(waker) = unread.waker.take() {
            waker.wake();
        }
    }
}

impl Unread {
    fn push(&mut self, change: Change, notification: &Params) {
        if let Some(callback) = &self.callback {
            return callback(change, notification);
        }
        if self.order.len() >= MOST_UNREAD && !self.members.contains(&change) {
            self.order.clear();
            self.members.clear();
            self.push_everything();
        }
        self.add(change);
    }

    fn push_everything(&mut self) {
        self.accepted.clone().changes().for_each(|change| self.add(change));
    }

    fn add(&mut self, change: Change) {
        if self.members.insert(change.clone()) {
            self.order.push_back(change);
        }
    }

    fn wants(&self, change: &Change) -> bool {
        self.accepted.changes().any(|wanted| match (&wanted, change) {
            // A server may name a part of the resource that was subscribed to.
            (Change::Resource(whole), Change::Resource(uri)) => uri
                .strip_prefix(whole.trim_end_matches('/'))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '#', '?'])),
            _ => wanted == *change,
        })
    }
}

impl Subscribers {
    pub(crate) fn announce(&self, change: &Change, notification: &Params) {
        for queue in self.queues.lock().iter().filter_map(Weak::upgrade) {
            queue.update(|unread| {
                if unread.wants(change) {
                    unread.push(change.clone(), notification);
                }
            });
        }
    }

    /// Reports everything as changed, after a gap in which notifications may have been lost.
    pub(crate) fn announce_gap(&self) {
        for queue in self.queues.lock().iter().filter_map(Weak::upgrade) {
            queue.update(Unread::push_everything);
        }
    }
}

async fn keep_up(
    client: Client,
    filter: SubscriptionFilter,
    queue: Arc<Queue>,
    ready: oneshot::Sender<Result<SubscriptionFilter>>,
) {
    let (mut ready, mut backoff) = (Some(ready), Backoff::default());
    let error = loop {
        let attempt = async {
            let session = client.session().await?;
            let agreed = |accepted: SubscriptionFilter| {
                accepted.changes().for_each(|change| session.cache.invalidate(&change));
                queue.update(|unread| unread.accepted = accepted.clone());
                match ready.take() {
                    Some(ready) => drop(ready.send(Ok(accepted))),
                    None => queue.update(Unread::push_everything),
                }
            };
            if session.is_modern() {
                listen(&client, &session, &filter, &queue, agreed).await
            } else {
                subscribe(&session, &filter, &queue, agreed).await
            }
        };
        let cause = attempt.await.err();
        let is_final = match &cause {
            Some(Error::SessionLost) if backoff.is_new() => false,
            Some(Error::Rpc(error)) => error.code != rondo_wire::RpcError::OVERLOADED,
            Some(Error::Unauthorized(_) | Error::Invalid(_)) => true,
            _ => ready.is_some(),
        };
        if is_final || !client.is_usable() {
            break cause;
        }
        client.context().closed.run_until_cancelled(backoff.wait(None)).await;
    };
    match ready {
        Some(ready) => {
            let unagreed = || Error::Protocol("the server never agreed to the subscription".into());
            ready.send(Err(error.unwrap_or_else(unagreed))).ok();
        }
        None => queue.update(|unread| unread.end = Some(error.filter(|e| *e != Error::Closed))),
    }
}

/// One `subscriptions/listen`, until it ends.
async fn listen(
    client: &Client,
    session: &Session,
    filter: &SubscriptionFilter,
    queue: &Arc<Queue>,
    agreed: impl FnOnce(SubscriptionFilter),
) -> Result<()> {
    #[derive(Default, Deserialize)]
    struct Acknowledged {
        notifications: SubscriptionFilter,
    }
    let (acknowledge, mut acknowledged) = mpsc::channel(1);
    let queue = queue.clone();
    let request = client
        .request(method::LISTEN, json!({ "notifications": filter }))
        .timeout(Duration::MAX)
        .on_notification(move |notification| {
            if let Some(change) = inbox::change(notification) {
                queue.update(|unread| unread.push(change, notification));
            } else if notification.method() == method::ACKNOWLEDGED {
                let params: Acknowledged = notification.decode().unwrap_or_default();
                acknowledge.try_send(params.notifications).ok();
            }
        });
    let mut listening = pin!(request.call.send_on(session, &[]));
    let limit = client.settings().connect_timeout;
    tokio::select! {
        Some(accepted) = acknowledged.recv() => agreed(accepted),
        ended = &mut listening => {
            acknowledged.try_recv().map(agreed).ok();
            return ended.map(drop);
        }
        () = tokio::time::sleep(limit) => return Err(Error::Timeout(limit)),
    }
    listening.await.map(drop)
}

/// The same for an old server, until the connection ends.
async fn subscribe(
    session: &Session,
    filter: &SubscriptionFilter,
    queue: &Arc<Queue>,
    agreed: impl FnOnce(SubscriptionFilter),
) -> Result<()> {
    let offers = |path: [&str; 2]| {
        session.can_be_notified() && session.server.get().is_some_and(|s| s.capabilities.has(&path))
    };
    let mut accepted = filter.clone();
    accepted.extra.clear();
    accepted.tools_list_changed &= offers(["tools", "listChanged"]);
    accepted.prompts_list_changed &= offers(["prompts", "listChanged"]);
    accepted.resources_list_changed &= offers(["resources", "listChanged"]);
    accepted.resource_subscriptions.retain(|_| offers(["resources", "subscribe"]));
    queue.update(|unread| unread.accepted = accepted.clone());
    {
        let mut queues = session.subscribers.queues.lock();
        queues.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(queue));
        queues.push(Arc::downgrade(queue));
    }
    let mut held = Held { connection: session.0.clone(), uris: Vec::new() };
    for uri in &accepted.resource_subscriptions {
        let _turn = session.subscribers.turn.lock().await;
        *session.subscribers.uris.lock().entry(uri.clone()).or_default() += 1;
        held.uris.push(uri.clone());
        let limit = session.settings().connect_timeout;
        session.call_legacy(method::SUBSCRIBE, &json!({ "uri": uri }), limit).await?;
    }
    agreed(accepted);
    Err(session.ended().await)
}

/// Unsubscribes from the resources that no other subscription needs.
struct Held {
    connection: Arc<Connection>,
    uris: Vec<String>,
}

impl Drop for Held {
    fn drop(&mut self) {
        let (connection, uris) = (self.connection.clone(), std::mem::take(&mut self.uris));
        self.connection.context.spawn(async move {
            let subscribers = &connection.subscribers;
            for uri in uris {
                let _turn = subscribers.turn.lock().await;
                let is_last = {
                    let mut all = subscribers.uris.lock();
                    all.entry(uri.clone()).and_modify(|users| *users -= 1);
                    all.get(&uri) == Some(&0) && all.remove(&uri).is_some()
                };
                if is_last {
                    let limit = connection.settings().connect_timeout;
                    let params = json!({ "uri": uri });
                    connection.call_legacy(method::UNSUBSCRIBE, &params, limit).await.ok();
                }
            }
        });
    }
}
