//! One user's connection to one server: made when it is needed, made again with backoff, and
//! stopped when it is idle.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use rondo_mcp::{
    Context, Params, RpcError,
    client::{Builder, Client, Error, ServerInfo},
    json,
    model::LogLevel,
    wire::names::method,
};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep_until, timeout, timeout_at},
};

use crate::{
    board::Board, changes::Watchers, indexes::Indexes, introduce, old_server::HeldCalls,
    upstream::Backend,
};

pub(crate) const SHORTEST_BACKOFF: Duration = Duration::from_millis(250);
pub(crate) const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A connection that outlives its backoff by this long is taken as healthy.
const LASTING: Duration = Duration::from_secs(10);
/// A request is refused rather than kept waiting longer for the next attempt.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// What a server still gets to connect in once its share of patience is used up.
const SECOND_CHANCE: Duration = Duration::from_secs(1);
/// The most notifications of a client that are on their way to a remote server.
const MOST_UNTOLD: usize = 256;

pub(crate) struct Link {
    pub(crate) backend: Arc<Backend>,
    pub(crate) board: Arc<Board>,
    pub(crate) held: HeldCalls,
    pub(crate) watchers: Watchers,
    pub(crate) indexes: Indexes,
    live: Mutex<Option<Arc<Live>>>,
    /// Held while connecting.
    backoff: tokio::sync::Mutex<Backoff>,
    used: Mutex<Instant>,
    /// Since when it has been wanted and not connected.
    wanted: Mutex<Option<Instant>>,
    runtime: Handle,
}

/// A child or a session. Whoever uses it holds it, which keeps it from being idle.
pub(crate) struct Live {
    pub(crate) client: Client,
    /// The connection on which log messages were asked for.
    logging: Mutex<Weak<ServerInfo>>,
    untold: Arc<Semaphore>,
    _place: OwnedSemaphorePermit,
}

struct Backoff {
    delay: Duration,
    not_before: Instant,
    failure: Option<(Instant, Error)>,
}

impl Link {
    pub(crate) fn new(backend: Arc<Backend>) -> Arc<Self> {
        let now = Instant::now();
        Arc::new(Self {
            backend,
            board: Arc::default(),
            held: HeldCalls::default(),
            watchers: Watchers::default(),
            indexes: Indexes::default(),
            live: Mutex::default(),
            backoff: Backoff { delay: Duration::ZERO, not_before: now, failure: None }.into(),
            used: now.into(),
            wanted: Mutex::default(),
            runtime: Handle::current(),
        })
    }

    pub(crate) fn current(&self) -> Option<Arc<Live>> {
        self.live.lock().clone()
    }

    /// The connection, for a request of `cx`.
    pub(crate) async fn live(self: &Arc<Self>, cx: Option<&Context>) -> Result<Arc<Live>, Error> {
        let now = Instant::now();
        *self.used.lock() = now;
        if let Some(live) = self.current().filter(|live| live.is_connected()) {
            return Ok(live);
        }
        // On a task of its own, so that a slow start goes on when this caller has given up.
        let shared = &self.backend.shared;
        let connecting = self.clone().connect(self.builder(cx), now);
        let connecting = shared.closed.clone().run_until_cancelled_owned(Box::pin(connecting));
        shared.work.spawn(connecting).await.ok().flatten().unwrap_or(Err(Error::Closed))
    }

    /// The same, but one of several servers is not waited for at length.
    pub(crate) async fn live_soon(self: &Arc<Self>, cx: &Context) -> Result<Arc<Live>, Error> {
        if self.backend.prefix.is_none() {
            return self.live(Some(cx)).await;
        }
        let (now, patience) = (Instant::now(), self.backend.shared.settings.patience);
        let since = *self.wanted.lock().get_or_insert(now);
        let until = (since + patience).max(now + SECOND_CHANCE.min(patience));
        let late = |_| Error::Unreachable(format!("it has not started within {patience:?}"));
        let live = timeout_at(until, self.live(Some(cx))).await.map_err(late)??;
        *self.wanted.lock() = None;
        Ok(live)
    }

    fn builder(self: &Arc<Self>, cx: Option<&Context>) -> Builder {
        let settings = &self.backend.shared.settings;
        let (board, link) = (self.board.clone(), Arc::downgrade(self));
        introduce::as_client(settings.client.clone(), cx.filter(|_| settings.one_client))
            .cache(false)
            .on_request(move |request| board.clone().ask(request, None))
            .on_notification(move |notification| {
                link.upgrade().inspect(|link| link.notice(notification));
            })
    }

    async fn connect(
        self: Arc<Self>,
        builder: Builder,
        asked: Instant,
    ) -> Result<Arc<Live>, Error> {
        let mut backoff = self.backoff.lock().await;
        let (old, now) = (self.current(), Instant::now());
        match (&old, &backoff.failure) {
            (Some(live), _) if live.is_connected() => return Ok(live.clone()),
            (_, Some((when, error))) if *when >= asked => return Err(error.clone()),
            (None, None) => (backoff.delay, backoff.not_before) = (Duration::ZERO, now),
            _ if now > backoff.not_before + LASTING => backoff.delay = Duration::ZERO,
            (_, failure) if now + LONGEST_WAIT < backoff.not_before => {
                let wait = (backoff.not_before - now).as_secs();
                let cause = failure.as_ref().map_or("it keeps ending".into(), |f| f.1.to_string());
                return Err(Error::Unreachable(format!(
                    "the next attempt is in {wait} s: {cause}"
                )));
            }
            _ => sleep_until(backoff.not_before).await,
        }
        let outcome = match old {
            Some(live) => live.client.ready().await.map(|()| live),
            None => {
                let (target, _place) = (self.backend.target()?, self.take_place()?);
                builder.connect(target).await.map_err(before_sending).map(|client| {
                    let untold = Semaphore::new(MOST_UNTOLD).into();
                    Arc::new(Live { client, logging: Mutex::default(), untold, _place })
                })
            }
        };
        backoff.delay = (backoff.delay * 2).clamp(SHORTEST_BACKOFF, LONGEST_BACKOFF);
        backoff.not_before = Instant::now() + backoff.delay;
        backoff.failure = outcome.as_ref().err().map(|error| (Instant::now(), error.clone()));
        let live = outcome?;
        self.indexes.outdate();
        *self.used.lock() = Instant::now();
        if self.live.lock().replace(live.clone()).is_none() {
            self.resume_watching(&live);
        }
        Ok(live)
    }

    fn take_place(&self) -> Result<OwnedSemaphorePermit, Error> {
        self.backend.places.clone().try_acquire_owned().map_err(|_| {
            let (name, most) = (self.backend.name(), self.backend.most_users());
            let cause = format!("The server `{name}` is at its limit of {most} users");
            RpcError::overloaded(format!("{cause}; try again later")).into()
        })
    }

    /// Passes on a client's notification, unless it is about its own hop.
    pub(crate) fn tell(&self, notification: &Params) {
        match notification.method() {
            method::INITIALIZED | method::CANCELLED => return,
            method::PROGRESS if !self.board.awaits_progress(notification) => return,
            method::ROOTS_CHANGED => return self.board.roots_changed(),
            // Some servers run a request that has no id, and these would have passed no check.
            name if name == method::CALL_TOOL || name.starts_with("tasks/") => return,
            _ => {}
        }
        let Some(live) = self.current().filter(|live| live.is_connected()) else { return };
        let Ok(place) = live.untold.clone().try_acquire_owned() else { return };
        let notification = notification.clone();
        let mut telling = Box::pin(async move {
            let params: &serde_json::value::RawValue = notification.decode().ok()?;
            live.client.notify(notification.method(), params).await.ok().map(|()| drop(place))
        });
        // On a pipe it leaves at once, and so before the client's next request.
        if telling.as_mut().now_or_never().is_none() {
            tokio::spawn(telling);
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.used.lock().elapsed() >= self.backend.shared.settings.idle
    }

    pub(crate) fn stop_if_idle(&self) {
        let mut live = self.live.lock();
        let Some(users) = live.as_ref().map(Arc::strong_count) else { return };
        if users > 1 || self.watchers.are_waiting(self.backend.is_child()) {
            *self.used.lock() = Instant::now();
        } else if self.is_idle() {
            self.close(live.take());
        }
    }

    pub(crate) fn stop(&self) {
        self.close(self.live.lock().take());
    }

    fn close(&self, live: Option<Arc<Live>>) {
        let Some(live) = live else { return };
        self.watchers.pause();
        self.backend.shared.work.spawn_on(async move { live.client.close().await }, &self.runtime);
    }
}

/// However connecting failed, the caller's own request was not sent.
fn before_sending(error: Error) -> Error {
    match error {
        Error::Unreachable(_) | Error::Invalid(_) | Error::Unauthorized(_) => error,
        error => Error::Unreachable(format!("it did not start: {error}")),
    }
}

impl Live {
    fn is_connected(&self) -> bool {
        self.client.disconnected().now_or_never().is_none()
    }

    /// Has an old server send all its log messages. Each client's level is applied here.
    pub(crate) async fn enable_logs(&self, server: &Arc<ServerInfo>) {
        let asked = std::mem::replace(&mut *self.logging.lock(), Arc::downgrade(server));
        if asked.as_ptr() != Arc::as_ptr(server) && server.capabilities.has(&["logging"]) {
            let level = json!({ "level": LogLevel::Debug });
            let request = self.client.request(method::SET_LOG_LEVEL, level);
            timeout(LONGEST_WAIT, Box::pin(request.send())).await.ok();
        }
    }
}
