//! What is known of a request while it is in flight: who listens to it, and its clock.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use rondo_wire::{Params, RawObject, model::Progress, names::method};
use tokio::time::{Instant, sleep};

use crate::{
    Error, Result,
    builder::{OnNotification, OnRequest},
};

/// How often a paused clock is looked at, at most.
const PAUSED_POLL: Duration = Duration::from_millis(50);

/// The callbacks of one request.
#[derive(Clone, Default)]
pub(crate) struct Listeners {
    pub(crate) on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    pub(crate) on_notification: Option<OnNotification>,
    pub(crate) on_request: Option<OnRequest>,
    pub(crate) on_error: Option<Arc<dyn Fn(RawObject) + Send + Sync>>,
}

pub(crate) struct Watch {
    pub(crate) listeners: Listeners,
    clock: Mutex<Clock>,
}

/// Counts the time in which the server is waited for, and not a person.
struct Clock {
    counted: Duration,
    since: Instant,
    pauses: usize,
    last_heard: Duration,
}

impl Clock {
    fn read(&mut self) -> Duration {
        let before = std::mem::replace(&mut self.since, Instant::now());
        if self.pauses == 0 {
            self.counted += self.since - before;
        }
        self.counted
    }
}

/// Stops a request's clock until it is dropped.
pub(crate) struct Pause(Arc<Watch>);

impl Drop for Pause {
    fn drop(&mut self) {
        let mut clock = self.0.clock.lock();
        clock.read();
        clock.pauses -= 1;
    }
}

impl Watch {
    pub(crate) fn new(listeners: Listeners) -> Arc<Self> {
        let zero = Duration::ZERO;
        let clock = Clock { counted: zero, since: Instant::now(), pauses: 0, last_heard: zero };
        Arc::new(Self { listeners, clock: Mutex::new(clock) })
    }

    pub(crate) fn plain() -> Arc<Self> {
        Self::new(Listeners::default())
    }

    pub(crate) fn pause(self: &Arc<Self>) -> Pause {
        let mut clock = self.clock.lock();
        clock.read();
        clock.pauses += 1;
        Pause(self.clone())
    }

    /// Hands a notification to the request's listeners, and says whether one took it.
    pub(crate) fn notify(&self, notification: &Params) -> bool {
        let is_progress = notification.method() == method::PROGRESS;
        if is_progress {
            self.progress(notification.decode().ok());
        }
        if let Some(callback) = &self.listeners.on_notification {
            callback(notification);
            return true;
        }
        is_progress
    }

    /// Notes a sign of progress, and shows it if it could be read.
    pub(crate) fn progress(&self, report: Option<Progress>) {
        let mut clock = self.clock.lock();
        clock.last_heard = clock.read();
        drop(clock);
        if let Some((callback, report)) = self.listeners.on_progress.as_ref().zip(report) {
            callback(report);
        }
    }

    /// Ends once the clock shows `limit`, or `idle` since the last progress.
    pub(crate) async fn expiry(&self, limit: Duration, idle: Duration) -> Error {
        loop {
            let wait = {
                let mut clock = self.clock.lock();
                let now = clock.read();
                let quiet = now - clock.last_heard;
                if now >= limit || quiet >= idle {
                    return Error::Timeout(if now >= limit { limit } else { idle });
                }
                let left = (limit - now).min(idle - quiet);
                if clock.pauses > 0 { left.max(PAUSED_POLL) } else { left }
            };
            sleep(wait).await;
        }
    }

    /// Runs `work` until the clock shows `limit`.
    pub(crate) async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            outcome = work => outcome,
            error = self.expiry(limit, Duration::MAX) => Err(error),
        }
    }

    /// Shows the `error` of a response to a caller that wants its text, once it has been edited.
    pub(crate) fn show_error(&self, response: &[u8], edit: impl FnOnce(&mut serde_json::Value)) {
        if let Some(callback) = &self.listeners.on_error
            && let Ok(response) = serde_json::from_slice::<RawObject>(response)
            && let Some(mut error) = response.get::<RawObject>("error")
        {
            error.edit(edit);
            callback(error);
        }
    }
}
