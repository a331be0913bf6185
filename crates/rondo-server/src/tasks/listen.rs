//! `notifications/tasks` on a listen stream.

use std::{collections::HashMap, future::pending};

use rondo_wire::{RpcError, encode, model::SubscriptionFilter, names::method};
use serde::Deserialize;
use tokio::time::Instant;

use super::{
    methods::own,
    record::{Key, Stored},
    require,
};
use crate::{
    Context,
    outbox::Outbox,
    store::Watch,
    subscriptions::{has_room, subscription_meta},
};

const MEMBER: &str = "taskIds";

/// The tasks that one stream follows.
pub(crate) struct Followed {
    /// By key, the last change that was sent. A task leaves once its final state is sent.
    sent: HashMap<String, u64>,
    watch: Watch,
}

impl Followed {
    /// Agrees to those of the tasks `asked` for that the caller has.
    pub(crate) async fn agree(
        cx: &Context,
        asked: &SubscriptionFilter,
        agreed: &mut SubscriptionFilter,
    ) -> Result<Option<Box<Self>>, RpcError> {
        let Some(ids) = asked.extra.get(MEMBER).filter(|ids| !ids.is_null()) else {
            return Ok(None);
        };
        require(cx)?;
        let most = cx.engine().limits().subscribed_resources;
        let ids = Vec::<String>::deserialize(ids).ok().filter(|ids| ids.len() <= most);
        let ids = ids.ok_or_else(|| {
            RpcError::invalid_params(format!("`{MEMBER}` must list at most {most} strings"))
        })?;
        let (mut sent, mut known) = (HashMap::new(), Vec::new());
        for id in ids {
            if let Some((key, ..)) = own(cx, &id).await?
                && sent.insert(key.0, 0).is_none()
            {
                known.push(id);
            }
        }
        agreed.extra.insert(MEMBER.into(), known.into());
        let watch = cx.engine().server.store.events().watch(sent.keys().cloned());
        Ok(Some(Box::new(Self { sent, watch })))
    }

    /// Sends each task as it stands, and then as it changes, until the reader has stalled.
    pub(crate) async fn forward(mut self: Box<Self>, cx: &Context, outbox: &Outbox) {
        let limits = cx.engine().limits();
        let mut keys: Vec<_> = self.sent.keys().cloned().collect();
        let mut all_read = Instant::now();
        while !self.sent.is_empty() {
            for key in keys {
                if !has_room(outbox, limits).await {
                    return;
                }
                self.send(cx, Key(key), outbox).await;
            }
            let heard =
                self.watch.next_within(limits.lease.saturating_sub(all_read.elapsed())).await;
            keys = heard.events.into_iter().collect();
            // The events of one task do not show that none of another's were lost.
            if heard.incomplete || all_read.elapsed() >= limits.lease {
                (keys, all_read) = (self.sent.keys().cloned().collect(), Instant::now());
            }
        }
        pending().await
    }

    async fn send(&mut self, cx: &Context, key: Key, outbox: &Outbox) {
        let Some(sent) = self.sent.get_mut(&key.0) else { return };
        let task = match Stored::load(cx.engine(), &key).await {
            Ok(Some((task, _))) if task.updated != *sent => task,
            Ok(None) => {
                self.sent.remove(&key.0);
                return;
            }
            _ => return,
        };
        *sent = task.updated;
        let task = crate::apps::for_reader(cx, task.into_details(&key));
        if task.status.is_final() {
            self.sent.remove(&key.0);
        }
        let mut members = Vec::new();
        encode::value(&mut members, &task);
        outbox.push(|out| {
            let mut message = encode::message(out, None);
            message.string("method", method::TASK_CHANGED);
            let mut params = encode::Object::begin(message.key("params"));
            params.splice(&members);
            params.value("_meta", &subscription_meta(cx));
            params.end();
            message.end();
        });
    }
}
