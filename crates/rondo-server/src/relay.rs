//! Carries change notifications between the processes that share a durable store.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use rondo_wire::model::Change;

use crate::{
    Catalog, Subscriber,
    engine::Engine,
    store::{Draft, Store, Watch, insist},
    sync::Background,
    token,
};

/// How long the other processes have to read a batch of changes.
const LIFETIME: Duration = Duration::from_secs(60);

struct Relay {
    store: Arc<dyn Store>,
    catalog: Catalog,
    topic: String,
    /// What the keys of this process's own batches start with.
    own: String,
}

pub(crate) fn start(engine: &Engine) -> Background {
    let (server, topic) = (&engine.server, engine.scoped("changes"));
    let relay = Relay {
        store: server.store.clone(),
        catalog: server.catalog(),
        own: format!("{topic}/{}/", token::digest(&[b"process", &server.process_key])),
        topic,
    };
    let incoming = relay.store.events().watch([relay.topic.clone()]);
    let outgoing = relay.catalog.hub().relayed();
    Background::spawn(async move {
        tokio::join!(relay.send(outgoing), relay.receive(incoming));
    })
}

impl Relay {
    /// Changes merge while a batch is on its way. An event has no room for them, so it names a record.
    async fn send(&self, outgoing: Subscriber) {
        loop {
            let changes = serde_json::to_string(&outgoing.changes().await).unwrap_or_default();
            let key = format!("{}{}", self.own, token::random());
            let event = format!("{} {key}", self.topic);
            let send = || async {
                self.store.put(&key, None, Draft::new(&changes, LIFETIME)).await?;
                self.store.publish(&event).await
            };
            // If only this process is cut off, nothing else tells the others that they missed it.
            insist(Duration::MAX, send).await.ok();
        }
    }

    async fn receive(&self, incoming: Watch) {
        loop {
            let mut heard = incoming.next().await;
            let keys = heard.events.iter().filter_map(|event| Some(event.split_once(' ')?.1));
            for key in keys.filter(|key| !key.starts_with(&self.own)) {
                let record = self.store.get(key).await.ok().flatten();
                match record.and_then(|record| serde_json::from_str(&record.data).ok()) {
                    Some::<BTreeSet<Change>>(changes) => {
                        changes.iter().for_each(|change| self.catalog.hub().tell(change));
                    }
                    None => heard.incomplete = true,
                }
            }
            // A client that reads again for nothing loses less than one that keeps what is stale.
            if heard.incomplete {
                self.catalog.hub().tell_everything();
            }
        }
    }
}
