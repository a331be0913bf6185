//! Change notifications, from whoever announces a change to those who subscribed to it.
//!
//! A change is only marked on each subscriber, so a slow one holds up nobody, and the changes that
//! it has not read yet merge.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use rondo_wire::{
    JsonObject, Params, RequestId, RpcError, UriTemplate, encode,
    model::{Change, LogLevel, LogMessage, SubscriptionFilter},
    names::{meta, method},
};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Notify;

use crate::{
    BoxFuture, Catalog, Context, Kind, Limits, Reply, Result, catalog, outbox::Outbox, sync::Gauge,
    tasks::Followed,
};

pub(crate) type SubscribeHook =
    Arc<dyn Fn(Context, Change, Subscriber) -> BoxFuture<'static, Result<Guard>> + Send + Sync>;
type Guard = Box<dyn Send>;
pub(crate) type ListenHook = Arc<
    dyn Fn(Context, JsonObject) -> BoxFuture<'static, Result<(JsonObject, Feed<'static>)>>
        + Send
        + Sync,
>;
/// Sends a stream's notifications that are not changes.
type Feed<'a> = BoxFuture<'a, Result<()>>;

/// With this many bytes unread on a stream, changes wait and merge.
const BACKLOG: usize = 64 << 10;

/// One client's stream of changes.
#[derive(Clone, Debug, Default)]
pub struct Subscriber(Arc<Marks>);

#[derive(Debug, Default)]
struct Marks {
    changed: Mutex<BTreeSet<Change>>,
    /// Other notifications, each as a whole message.
    others: Mutex<Vec<Vec<u8>>>,
    /// Set by a handshake, without which a client takes only the changes that it asked for.
    log_level: Mutex<Option<LogLevel>>,
    any: Notify,
    readers: Arc<Gauge>,
}

fn is_backlog(messages: &[Vec<u8>]) -> bool {
    messages.iter().map(Vec::len).sum::<usize>() >= BACKLOG
}

impl Subscriber {
    /// Tells this client alone of a change that it subscribed to.
    pub fn notify(&self, change: Change) {
        self.0.changed.lock().insert(change);
        self.0.any.notify_one();
    }

    /// Passes on any other notification that belongs to no call. Only a client of an earlier
    /// revision takes these, and log messages only from the level that it has set.
    pub fn relay(&self, notification: &Params) {
        let Some(least) = *self.0.log_level.lock() else { return };
        let is_unwanted = notification.method() == method::LOG
            && notification.decode().is_ok_and(|log: LogMessage| log.level < least);
        let mut others = self.0.others.lock();
        if !is_unwanted && !is_backlog(&others) {
            others.push(notification.message().into());
            self.0.any.notify_one();
        }
    }

    /// Passes on another server's notification of a change with all its `params`, which must name
    /// this subscription if it has an id. For a client that is behind, it merges like any change.
    pub fn relay_change(&self, change: Change, params: &impl serde::Serialize) {
        let mut others = self.0.others.lock();
        if is_backlog(&others) {
            return self.notify(change);
        }
        encode::call(others.push_mut(Vec::new()), None, change.method(), params);
        self.0.any.notify_one();
    }

    /// Whether the client has a stream open. A session of an earlier revision outlives its streams.
    pub fn is_listening(&self) -> bool {
        self.0.readers.count() > 0
    }

    /// Waits for changes, and takes them.
    pub(crate) async fn changes(&self) -> BTreeSet<Change> {
        while self.0.changed.lock().is_empty() {
            self.0.any.notified().await;
        }
        std::mem::take(&mut self.0.changed.lock())
    }

    fn key(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

/// Who subscribed to what.
#[derive(Debug, Default)]
pub(crate) struct Hub {
    subscribers: Mutex<HashMap<Change, HashMap<usize, Subscriber>>>,
    /// Collects all changes for other processes, once there may be any.
    relayed: OnceLock<Subscriber>,
}

impl Hub {
    pub(crate) fn announce(&self, change: &Change) {
        self.tell(change);
        if let Some(relayed) = self.relayed.get() {
            relayed.notify(change.clone());
        }
    }

    pub(crate) fn relayed(&self) -> Subscriber {
        self.relayed.get_or_init(Subscriber::default).clone()
    }

    /// Tells each subscriber in this process that all it subscribed to may have changed.
    pub(crate) fn tell_everything(&self) {
        let changes: Vec<_> = self.subscribers.lock().keys().cloned().collect();
        changes.iter().for_each(|change| self.tell(change));
    }

    /// Tells the subscribers in this process.
    pub(crate) fn tell(&self, change: &Change) {
        for subscriber in self.subscribers.lock().get(change).into_iter().flat_map(HashMap::values)
        {
            subscriber.notify(change.clone());
        }
    }

    fn leave(&self, change: &Change, subscriber: &Subscriber) {
        let mut all = self.subscribers.lock();
        if let Some(subscribers) = all.get_mut(change)
            && subscribers.remove(&subscriber.key()).is_some()
            && subscribers.is_empty()
        {
            all.remove(change);
        }
    }
}

/// All that one listen request, or one session of an earlier revision, subscribed to.
pub(crate) struct Subscription {
    catalog: Catalog,
    subscriber: Subscriber,
    wanted: Mutex<Vec<(Change, Vec<Guard>)>>,
}

impl Subscription {
    pub(crate) fn new(catalog: Catalog) -> Self {
        Self { catalog, subscriber: Subscriber::default(), wanted: Mutex::default() }
    }

    pub(crate) async fn add(&self, cx: &Context, change: Change) -> Result<()> {
        if self.wanted.lock().iter().any(|(wanted, _)| *wanted == change) {
            return Ok(());
        }
        self.admit(cx, &change)?;
        let mut guards = Vec::new();
        for hook in &cx.engine().server.subscribe_hooks {
            guards.push(hook(cx.outside_session(), change.clone(), self.subscriber.clone()).await?);
        }
        self.wanted.lock().push((change.clone(), guards));
        let mut all = self.catalog.hub().subscribers.lock();
        all.entry(change).or_default().insert(self.subscriber.key(), self.subscriber.clone());
        Ok(())
    }

    fn admit(&self, cx: &Context, change: &Change) -> Result<(), RpcError> {
        let kind = match change {
            Change::Tools => Kind::Tool,
            Change::Prompts => Kind::Prompt,
            _ => Kind::Resource,
        };
        if !cx.engine().offers(kind) {
            return Err(RpcError::method_not_found(cx.params().method()));
        }
        let Change::Resource(uri) = change else { return Ok(()) };
        if uri.len() > UriTemplate::LONGEST_URI || catalog::is_hidden(cx, uri) {
            return Err(RpcError::resource_not_found(uri));
        }
        catalog::check_watch(cx, uri)?;
        let is_resource = |(wanted, _): &&(Change, _)| matches!(wanted, Change::Resource(_));
        check_count(self.wanted.lock().iter().filter(is_resource).count() + 1, cx.engine().limits())
    }

    pub(crate) fn set_log_level(&self, level: LogLevel) {
        *self.subscriber.0.log_level.lock() = Some(level);
    }

    /// Ends the subscriptions to all other resources.
    pub(crate) fn keep_only(&self, resources: &BTreeSet<String>) {
        let is_gone =
            |change: &&Change| matches!(change, Change::Resource(uri) if !resources.contains(uri));
        let gone: Vec<_> =
            self.wanted.lock().iter().map(|(change, _)| change).filter(is_gone).cloned().collect();
        gone.iter().for_each(|change| self.remove(change));
    }

    pub(crate) fn remove(&self, change: &Change) {
        self.catalog.hub().leave(change, &self.subscriber);
        self.subscriber.0.changed.lock().remove(change);
        self.wanted.lock().retain(|(wanted, _)| wanted != change);
    }

    /// Writes changes to `outbox` until its reader has stalled for too long.
    pub(crate) async fn forward(&self, outbox: &Outbox, id: Option<&RequestId>, limits: &Limits) {
        let _reading = self.subscriber.0.readers.enter();
        loop {
            // An earlier stream of the session may have been woken for what is marked.
            while self.subscriber.0.changed.lock().is_empty()
                && self.subscriber.0.others.lock().is_empty()
            {
                self.subscriber.0.any.notified().await;
            }
            if !has_room(outbox, limits).await {
                return;
            }
            for message in std::mem::take(&mut *self.subscriber.0.others.lock()) {
                outbox.push(|out| out.extend(message));
            }
            let changed = std::mem::take(&mut *self.subscriber.0.changed.lock());
            for change in changed {
                outbox.push(|out| write_change(out, &change, id));
            }
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        for (change, _) in self.wanted.get_mut().iter() {
            self.catalog.hub().leave(change, &self.subscriber);
        }
    }
}

/// Waits while a stream's reader is behind. False means that it has stalled for too long.
pub(crate) async fn has_room(outbox: &Outbox, limits: &Limits) -> bool {
    outbox.unread() < BACKLOG
        || Box::pin(tokio::time::timeout(limits.stalled_stream, outbox.room(BACKLOG))).await.is_ok()
}

pub(crate) fn check_count(resources: usize, limits: &Limits) -> Result<(), RpcError> {
    let most = limits.subscribed_resources;
    if resources > most {
        return Err(RpcError::invalid_params(format!(
            "At most {most} resources can be subscribed to"
        )));
    }
    Ok(())
}

fn write_change(out: &mut Vec<u8>, change: &Change, id: Option<&RequestId>) {
    let mut message = encode::message(out, None);
    message.string("method", change.method());
    let mut params = encode::Object::begin(message.key("params"));
    if let Change::Resource(uri) = change {
        params.string("uri", uri);
    }
    if let Some(id) = id {
        let mut members = encode::Object::begin(params.key("_meta"));
        members.value(meta::SUBSCRIPTION_ID, id);
        members.end();
    }
    params.end();
    message.end();
}

/// Serves `subscriptions/listen`.
pub(crate) async fn listen(cx: &Context) -> Result<Reply> {
    if !cx.revision().is_modern() {
        // It stands for a `resources/subscribe`, which the session holds now that it got this far.
        return Ok(Reply::empty());
    }
    let Some(outbox) = cx.0.origin.outbox() else {
        return Err(RpcError::invalid_request("A subscription needs a stream").into());
    };
    let subscription = Subscription::new(cx.catalog().clone());
    // Boxed, so that an open stream does not keep the room that its set-up needed.
    let feed = Box::pin(acknowledge(cx, &subscription, outbox)).await?;
    tokio::select! {
        biased;
        () = subscription.forward(outbox, Some(cx.id()), cx.engine().limits()) => {}
        Some(ended) = async { Some(feed?.await) } => ended?,
        () = cx.engine().closing.raised() => {}
        () = crate::caller::expiry(cx.caller()) => {}
    }
    let mut reply = Reply::empty();
    reply.meta = Some(Box::new(subscription_meta(cx)));
    Ok(reply)
}

async fn acknowledge<'a>(
    cx: &'a Context,
    subscription: &Subscription,
    outbox: &'a Outbox,
) -> Result<Option<Feed<'a>>> {
    #[derive(Deserialize)]
    struct Params {
        notifications: SubscriptionFilter,
    }
    let Params { notifications: asked } = cx.params().decode()?;
    check_count(asked.resource_subscriptions.len(), cx.engine().limits())?;
    asked.resource_subscriptions.iter().try_for_each(|uri| catalog::check_watch(cx, uri))?;
    let mut agreed = SubscriptionFilter::default();
    let feed = match cx.engine().server.listen_hook.as_ref().filter(|_| !asked.extra.is_empty()) {
        Some(hook) => {
            let (members, feed) = hook(cx.clone(), asked.extra.clone()).await?;
            agreed.extra = members;
            Some(feed)
        }
        None => Followed::agree(cx, &asked, &mut agreed).await?.map(|tasks| -> Feed<'a> {
            Box::pin(async {
                tasks.forward(cx, outbox).await;
                Ok(())
            })
        }),
    };
    for change in asked.changes() {
        if subscription.add(cx, change.clone()).await.is_ok() {
            match change {
                Change::Tools => agreed.tools_list_changed = true,
                Change::Prompts => agreed.prompts_list_changed = true,
                Change::Resource(uri) => agreed.resource_subscriptions.push(uri),
                _ => agreed.resources_list_changed = true,
            }
        }
    }
    let params = json!({ "_meta": subscription_meta(cx), "notifications": agreed });
    outbox.push(|out| encode::call(out, None, method::ACKNOWLEDGED, &params));
    Ok(feed)
}

pub(crate) fn subscription_meta(cx: &Context) -> JsonObject {
    JsonObject::from_iter([(meta::SUBSCRIPTION_ID.into(), json!(cx.id()))])
}
