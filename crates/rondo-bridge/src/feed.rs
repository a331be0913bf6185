//! The one subscription upstream that serves all who watch a change.

use std::sync::{Arc, Weak};

use rondo_mcp::{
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

#[derive(Clone)]
pub(crate) struct Feed {
    link: Weak<Link>,
    backend: Arc<Backend>,
    client: Client,
    change: Change,
}

impl Feed {
    pub(crate) fn new(link: &Arc<Link>, live: &Live, change: &Change) -> Self {
        let (backend, client) = (link.backend.clone(), live.client.clone());
        Self { link: Arc::downgrade(link), backend, client, change: change.clone() }
    }

    /// Passes changes on, and subscribes again whenever there is no subscription.
    pub(crate) fn start(self, first: Option<Subscription>) -> AbortOnDropHandle<()> {
        first.as_ref().inspect(|subscription| self.attach(subscription));
        AbortOnDropHandle::new(tokio::spawn(self.run(first)))
    }

    async fn run(self, mut held: Option<Subscription>) {
        let mut delay = SHORTEST_BACKOFF;
        loop {
            let began = Instant::now();
            let error = match self.follow(held.take()).await {
                Ok(()) | Err(Error::Closed) => return,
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
