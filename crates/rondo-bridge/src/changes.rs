//! Change notifications, and whatever else a server sends outside any request.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use rondo_mcp::{
    Context, Params, RequestId, Result, RpcError, Subscriber,
    client::Error,
    model::Change,
    wire::{
        RawObject,
        names::{meta, method},
    },
};

use crate::{
    feed::{Feed, subscribe},
    link::{Link, Live},
    names::Alias,
    uris::{self, Found},
    user::User,
};

/// Those of a user's clients that watch one server. They outlast its children.
#[derive(Default)]
pub(crate) struct Watchers {
    by_change: Mutex<HashMap<Change, Watched>>,
    last_id: AtomicU64,
}

#[derive(Default)]
struct Watched {
    watchers: HashMap<u64, Watcher>,
    feed: Option<Feed>,
}

struct Watcher {
    subscriber: Subscriber,
    /// What it calls the server's URIs.
    alias: Alias,
    /// The request that a new client listens with.
    listen: Option<RequestId>,
}

/// One client's watch, until it is dropped.
pub(crate) struct Watch {
    link: Arc<Link>,
    change: Change,
    id: u64,
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut all = self.link.watchers.by_change.lock();
        if let Some(watched) = all.get_mut(&self.change)
            && watched.watchers.remove(&self.id).is_some()
            && watched.watchers.is_empty()
        {
            all.remove(&self.change);
        }
    }
}

/// Subscribes a client to a change on each server that it concerns.
pub(crate) async fn watch(
    user: Arc<User>,
    cx: Context,
    change: Change,
    subscriber: Subscriber,
) -> Result<Vec<Watch>> {
    let (links, change, alias) = match change {
        Change::Resource(uri) => {
            let Found { links, uri, alias } = uris::find(&user, &cx, &uri).await;
            (links, Change::Resource(uri), alias)
        }
        list => (user.links.iter().collect(), list, Alias::default()),
    };
    let is_list = !matches!(change, Change::Resource(_));
    let watches = links.into_iter().map(|link| async {
        let live = link.live_soon(&cx).await;
        let listen = cx.revision().is_modern().then(|| cx.id().clone());
        let watcher = Watcher { subscriber: subscriber.clone(), alias: alias.clone(), listen };
        let watch = link.add_watch(change.clone(), watcher);
        let is_fed = async { link.feed(&*live?, &change).await }.await;
        // A server that is late announces its lists, and a session gets its logs this way.
        let stays = is_list && (link.backend.prefix.is_some() || !cx.revision().is_modern());
        match is_fed {
            Ok(true) => Ok(watch),
            _ if stays => Ok(watch),
            Ok(false) => Err(RpcError::method_not_found(cx.params().method())),
            Err(error) => Err(link.backend.fail(&cx, error)),
        }
    });
    let (made, refused): (Vec<_>, Vec<_>) =
        join_all(watches).await.into_iter().partition(Result::is_ok);
    let kept = if made.is_empty() { refused } else { made };
    Ok(kept.into_iter().collect::<Result<_, _>>()?)
}

impl Watchers {
    /// Whether a client would miss a change if the server were let go. The lists of a child cannot
    /// change while there is none.
    pub(crate) fn are_waiting(&self, is_child: bool) -> bool {
        let all = self.by_change.lock();
        let needed =
            all.iter().filter(|(change, _)| !is_child || matches!(change, Change::Resource(_)));
        needed
            .flat_map(|(_, watched)| watched.watchers.values())
            .any(|it| it.subscriber.is_listening())
    }

    pub(crate) fn pause(&self) {
        self.by_change.lock().values_mut().for_each(|watched| watched.feed = None);
    }

    fn each(&self, change: &Change, visit: impl FnMut(&Watcher)) {
        let all = self.by_change.lock();
        all.get(change).into_iter().flat_map(|one| one.watchers.values()).for_each(visit);
    }

    /// `happened` may name a part of the resource that is `watched`. A change whose `params` say
    /// no more than that can merge with its repeats.
    pub(crate) fn announce(&self, watched: &Change, happened: &Change, mut params: RawObject) {
        params.set_meta(meta::SUBSCRIPTION_ID, None::<()>);
        let is_plain = params.iter().all(|(key, _)| key == "uri");
        self.each(watched, |Watcher { subscriber, alias, listen }| {
            let change = match happened {
                Change::Resource(uri) => Change::Resource(alias.expose(uri)),
                list => list.clone(),
            };
            if is_plain {
                return subscriber.notify(change);
            }
            if let Change::Resource(uri) = &change {
                params.set("uri", uri);
            }
            params.set_meta(meta::SUBSCRIPTION_ID, listen.as_ref());
            subscriber.relay_change(change, &params);
        });
    }
}

impl Link {
    fn add_watch(self: &Arc<Self>, change: Change, watcher: Watcher) -> Watch {
        let id = self.watchers.last_id.fetch_add(1, Relaxed);
        let mut all = self.watchers.by_change.lock();
        all.entry(change.clone()).or_default().watchers.insert(id, watcher);
        Watch { link: self.clone(), change, id }
    }

    /// Subscribes upstream unless that is done, and says whether the server agreed.
    async fn feed(self: &Arc<Self>, live: &Live, change: &Change) -> Result<bool, Error> {
        let is_fed = |watched: &Watched| watched.feed.as_ref().is_some_and(Feed::is_subscribed);
        if self.watchers.by_change.lock().get(change).is_some_and(is_fed) {
            return Ok(true);
        }
        // After a refusal the feed tries on, for the watchers that stay.
        let (first, outcome) = match subscribe(&self.backend, &live.client, change).await {
            Ok(None) => return Ok(false),
            Ok(first) => (first, Ok(true)),
            Err(error) => (None, Err(error)),
        };
        let feed = Feed::start(self, live, change, first);
        let replaced = match self.watchers.by_change.lock().get_mut(change) {
            Some(watched) if !is_fed(watched) => watched.feed.replace(feed),
            _ => None,
        };
        if replaced.is_some() && outcome.is_ok() {
            self.watchers.announce(change, change, RawObject::default());
        }
        outcome
    }

    /// Subscribes on a new child or session, where anything may be different.
    pub(crate) fn resume_watching(self: &Arc<Self>, live: &Live) {
        for (change, watched) in &mut *self.watchers.by_change.lock() {
            watched.feed = Some(Feed::start(self, live, change, None));
        }
    }

    /// Takes a notification that names no request.
    pub(crate) fn notice(&self, notification: &Params) {
        let name = notification.method();
        if !self.forget_lists(name)
            && name != method::RESOURCE_UPDATED
            && !self.board.notify(None, notification)
        {
            self.watchers.each(&Change::Tools, |it| it.subscriber.relay(notification));
        }
    }

    /// Says whether the notification is that a list has changed.
    pub(crate) fn forget_lists(&self, name: &str) -> bool {
        use method::{PROMPTS_CHANGED, RESOURCES_CHANGED, TOOLS_CHANGED};
        let is_change = matches!(name, TOOLS_CHANGED | PROMPTS_CHANGED | RESOURCES_CHANGED);
        if is_change {
            self.indexes.outdate();
        }
        is_change
    }
}
