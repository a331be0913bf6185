//! The one subscription upstream that serves all who watch a change.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use rondo_mcp::{
    RpcError,
    client::{Client, Error, Subscription},
    model::{Change, SubscriptionFilter},
    wire::RawObject,
};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    link::{LONGEST_BACKOFF, Link, Live, SHORTEST_BACKOFF},
    upstream::Backend,
};

/// `None` means that the server does not announce such changes.
pub(crate) async fn subscribe(
    backend: &Backend,
    client: &Client,
    change: &Change,
) -> Result<Option<Subscription>, Error> {
    let mut filter = SubscriptionFilter::default();
    match change {
        Change::Tools => filter.tools_list_changed = true,
        Change::Prompts => filter.prompts_list_changed = true,
        Change::Resource(uri) => filter.resource_subscriptions.push(uri.clone()),
        _ => filter.resources_list_changed = true,
    }
    let patience = backend.shared.settings.patience;
    let subscribing = tokio::time::timeout(patience, client.subscribe(filter));
    let subscription = subscribing.await.map_err(|_| Error::Timeout(patience))??;
    Ok(Some(subscription).filter(|it| it.accepted().changes().next().is_some()))
}

/// Passes changes on until it is dropped, and subscribes again whenever there is no subscription.
pub(crate) struct Feed {
    is_subscribed: Arc<AtomicBool>,
    _task: AbortOnDropHandle<()>,
}

impl Feed {
    pub(crate) fn start(
        link: &Arc<Link>,
        live: &Live,
        change: &Change,
        first: Option<Subscription>,
    ) -> Self {
        let is_subscribed = Arc::new(AtomicBool::new(first.is_some()));
        let feeder = Feeder {
            link: Arc::downgrade(link),
            backend: link.backend.clone(),
            client: live.client.clone(),
            change: change.clone(),
            is_subscribed: is_subscribed.clone(),
        };
        first.as_ref().inspect(|subscription| feeder.attach(subscription));
        Self { is_subscribed, _task: AbortOnDropHandle::new(tokio::spawn(feeder.run(first))) }
    }

    pub(crate) fn is_subscribed(&self) -> bool {
        self.is_subscribed.load(Relaxed)
    }
}

#[derive(Clone)]
struct Feeder {
    link: Weak<Link>,
    backend: Arc<Backend>,
    client: Client,
    change: Change,
    is_subscribed: Arc<AtomicBool>,
}

impl Feeder {
    async fn run(self, mut held: Option<Subscription>) {
        let mut delay = SHORTEST_BACKOFF;
        loop {
            let began = Instant::now();
            let ended = self.follow(held.take()).await;
            if self.is_subscribed.swap(false, Relaxed) {
                self.announce(&self.change, RawObject::default());
            }
            let error = match ended {
                Ok(()) | Err(Error::Closed) => return,
                Err(Error::Rpc(error)) if error.code == RpcError::METHOD_NOT_FOUND => return,
                Err(error) => error,
            };
            if began.elapsed() > LONGEST_BACKOFF {
                delay = SHORTEST_BACKOFF;
            }
            // A resource that is gone for good is refused for good.
            if delay < LONGEST_BACKOFF {
                self.backend.report(&error);
            }
            tokio::time::sleep(delay).await;
            delay = LONGEST_BACKOFF.min(delay * 2);
        }
    }

    async fn follow(&self, held: Option<Subscription>) -> Result<(), Error> {
        let mut subscription = held;
        if subscription.is_none() {
            subscription = subscribe(&self.backend, &self.client, &self.change).await?;
            subscription.as_ref().inspect(|subscription| self.attach(subscription));
            self.is_subscribed.store(subscription.is_some(), Relaxed);
            self.announce(&self.change, RawObject::default());
        }
        let Some(mut subscription) = subscription else { return Ok(()) };
        while let Some(happened) = subscription.next().await {
            self.announce(&happened?, RawObject::default());
        }
        Ok(())
    }

    fn attach(&self, subscription: &Subscription) {
        let feed = self.clone();
        subscription.on_notification(move |change, it| {
            feed.announce(&change, it.decode().unwrap_or_default())
        });
    }

    fn announce(&self, happened: &Change, params: RawObject) {
        if let Some(link) = self.link.upgrade() {
            link.forget_lists(happened.method());
            link.watchers.announce(&self.change, happened, params);
        }
    }
}
