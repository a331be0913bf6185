//! Puts the parts together as a server.

use std::{sync::Arc, time::Duration};

use rondo_mcp::{Kind, Server, client::Error, wire::names::method};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Settings, Upstream, changes, introduce, keys, listen, route,
    upstream::{Backend, Shared},
    user::Users,
};

/// A server's own state travels inside the bridge's.
const STATE_BYTES: usize = 4 << 20;

/// One or several servers, offered as one. Children are started when they are first needed.
pub struct Bridge {
    users: Arc<Users>,
    shared: Arc<Shared>,
    _sweeper: Option<AbortOnDropHandle<()>>,
}

impl Bridge {
    /// A bridge to one server, whose names and identity stay as they are.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn single(upstream: Upstream, settings: Settings) -> Self {
        Self::new([upstream], false, settings)
    }

    /// A bridge to servers of different names. Each tool and prompt is called `SERVER__NAME`.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn join(upstreams: impl IntoIterator<Item = Upstream>, settings: Settings) -> Self {
        Self::new(upstreams, true, settings)
    }

    fn new(all: impl IntoIterator<Item = Upstream>, is_joined: bool, settings: Settings) -> Self {
        let pause = (settings.idle / 4).clamp(Duration::from_millis(10), Duration::from_secs(30));
        let shared =
            Arc::new(Shared { settings, work: Default::default(), closed: Default::default() });
        let serve = |upstream| Arc::new(Backend::new(upstream, is_joined, shared.clone()));
        let users = Arc::new(Users::new(all.into_iter().map(serve).collect()));
        let swept = users.clone();
        let sweep = async move {
            loop {
                tokio::time::sleep(pause).await;
                swept.sweep();
            }
        };
        let sweeper = (!shared.settings.one_client).then(|| tokio::spawn(sweep));
        Self { users, shared, _sweeper: sweeper.map(AbortOnDropHandle::new) }
    }

    /// The server that clients talk to. Add authorization and run it like any other.
    pub fn server(&self) -> Server {
        let [serving, introducing, watching, listening, telling] =
            [(); 5].map(|()| self.users.clone());
        let settings = &self.shared.settings;
        [Kind::Tool, Kind::Prompt, Kind::Resource]
            .into_iter()
            .fold(Server::new("rondo-bridge", env!("CARGO_PKG_VERSION")), Server::declare)
            .limits(|limits| {
                limits.state_bytes = STATE_BYTES;
                limits.state_lifetime = limits.state_lifetime.max(settings.answer_timeout);
                limits.session_idle = settings.idle;
            })
            .introduce(move |cx, own| introduce::introduce(introducing.get(cx.caller()), cx, own))
            .on_subscribe(move |cx, change, subscriber| {
                changes::watch(watching.get(cx.caller()), cx, change, subscriber)
            })
            .on_listen(move |cx, asked| listen::listen(listening.get(cx.caller()), cx, asked))
            .on_notification(move |notification, caller| {
                telling.get(caller).links.iter().for_each(|link| link.tell(&notification.params));
            })
            .middleware(move |cx, next| {
                let user = serving.get(cx.caller());
                async move {
                    let params = keys::checked_params(&cx)?;
                    match cx.params().method() {
                        method::DISCOVER | method::LISTEN => next.run().await,
                        _ => route::serve(&user, &cx, params).await,
                    }
                }
            })
    }

    /// Connects now for the first user to come, and gives each failure.
    pub async fn start(&self) -> Vec<Error> {
        let user = self.users.next();
        let all = user.links.iter().map(|link| async {
            link.live(None).await.inspect_err(|error| link.backend.report(error)).err()
        });
        futures_util::future::join_all(all).await.into_iter().flatten().collect()
    }

    /// Ends every call and session, and waits until the children are gone. Dropping the bridge does
    /// the same in the background.
    pub async fn close(self) {
        let work = self.shared.work.clone();
        drop(self);
        work.close();
        work.wait().await;
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        self.shared.closed.cancel();
        self.users.stop_all();
    }
}
