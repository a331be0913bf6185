//! An old server's call, held open while a client of 2026-07-28 is away with its questions.
//!
//! The call is sent once. A retry only brings answers and waits for what comes next, so one that is
//! sent twice gets the same outcome twice.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rondo_mcp::{BoxFuture, Context, Revision, RpcError, Value, wire::names::header};
use serde_json::value::RawValue;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{Sent, conclude, question};
use crate::{
    board::{Asked, Seat},
    call::{Call, Outcome, QUESTIONS, Result, State, Waits, pause},
    link::Link,
    objects::object,
    questions::random_id,
};

/// The most for one user on one server. Past it, the one that would go next makes room.
const MOST_HELD: usize = 512;
/// How long a result stays for a retry that is sent again.
const KEPT: Duration = Duration::from_secs(60);
/// Over HTTP a cancellation looks like a broken stream, after which the client comes back.
const COMEBACK: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct HeldCalls(Mutex<HashMap<u64, Arc<Held>>>);

struct Held {
    seat: Seat,
    revision: Revision,
    sent: watch::Sender<Option<Sent>>,
    /// The first answer to each question, which is the one that counts.
    answers: Mutex<HashMap<String, Value>>,
    stay: watch::Sender<Stay>,
    evicted: CancellationToken,
}

#[derive(Clone, Copy)]
struct Stay {
    /// The client's requests that wait on the call. With any, it does not expire.
    visits: usize,
    until: Instant,
}

/// Waits for the result of a call, and holds the call if a question comes first.
pub(super) async fn begin(
    call: &Call<'_>,
    seat: Seat,
    mut sending: BoxFuture<'static, Sent>,
) -> Result<Outcome> {
    let (cx, link, revision) = (call.cx, call.link, call.server.revision);
    tokio::select! {
        biased;
        sent = &mut sending => {
            let sent = finish(&seat, sent);
            seat.hand_back();
            return conclude(cx, link, sent, revision);
        }
        () = seat.woken() => {}
    }
    let id = random_id();
    let stay = watch::Sender::new(Stay { visits: 0, until: Instant::now() });
    let (sent, answers, evicted) = Default::default();
    let held = Arc::new(Held { seat, revision, sent, answers, stay, evicted });
    let visit = Visit::new(cx, held.clone(), Duration::ZERO);
    link.held.insert(id, held.clone());
    tokio::spawn(keep(link.clone(), id, held, sending));
    Box::pin(visit.wait(cx, link, id)).await
}

/// Gives a held call the answers of a retry, and waits for its result or its next questions.
pub(crate) async fn resume(cx: &Context, link: &Link, id: u64) -> Result<Outcome> {
    let held = link.held.0.lock().get(&id).cloned().ok_or_else(|| {
        RpcError::invalid_params(
            "Invalid requestState: the call has expired, was cancelled or is held by another \
             process. It may have run in part, so it was not sent again",
        )
    })?;
    let keys = cx.request_state().map(|state: State| state.keys).unwrap_or_default();
    let given = keys.into_iter().filter_map(|key| Some((cx.input_response(&key)?, key)));
    let given: Vec<(Box<RawValue>, String)> = given.collect();
    held.record(&given)?;
    for (answer, key) in given {
        key.parse().inspect(|question| held.seat.answer(*question, Ok(answer))).ok();
    }
    let comeback = if cx.header(header::METHOD).is_some() { COMEBACK } else { Duration::ZERO };
    Visit::new(cx, held, comeback).wait(cx, link, id).await
}

/// A call that failed after its question was refused tells the client what it would have needed.
fn finish(seat: &Seat, sent: Sent) -> Sent {
    let has_failed = || sent.as_ref().map_or(true, |result| result.get("isError") == Some(true));
    match seat.finish() {
        Some(lacked) if has_failed() => Err(RpcError::missing_capability(&lacked).into()),
        _ => sent,
    }
}

/// Drives the call until it expires. Dropping it cancels it, and refuses its questions.
async fn keep(link: Arc<Link>, id: u64, held: Arc<Held>, sending: BoxFuture<'static, Sent>) {
    let running = async {
        held.sent.send_replace(Some(finish(&held.seat, sending.await)));
        std::future::pending().await
    };
    let expiring = async {
        let mut stay = held.stay.subscribe();
        loop {
            let Stay { visits, until } = *stay.borrow_and_update();
            tokio::select! {
                biased;
                _ = stay.changed() => {}
                () = sleep_until(until), if visits == 0 => break,
            }
        }
    };
    tokio::select! {
        () = running => {}
        () = expiring => {}
        () = held.evicted.cancelled() => {}
    }
    link.held.0.lock().remove(&id);
    // For a retry that came just as it expired.
    let expired = Err(RpcError::internal("The call expired. It may have run in part").into());
    held.sent.send_modify(|sent| _ = sent.get_or_insert(expired));
}

impl HeldCalls {
    fn insert(&self, id: u64, held: Arc<Held>) {
        let mut all = self.0.lock();
        if all.len() >= MOST_HELD {
            let stays = all.iter().map(|(id, held)| (*id, *held.stay.borrow()));
            let next =
                stays.filter(|(_, stay)| stay.visits == 0).min_by_key(|(_, stay)| stay.until);
            next.and_then(|(id, _)| all.remove(&id)).inspect(|held| held.evicted.cancel());
        }
        all.insert(id, held);
    }
}

impl Held {
    /// Refuses answers that differ from those that the server was given.
    fn record(&self, given: &[(Box<RawValue>, String)]) -> Result<()> {
        let mut answers = self.answers.lock();
        let read = |(json, key): &(Box<RawValue>, String)| {
            (key.clone(), serde_json::from_str(json.get()).unwrap_or_default())
        };
        let given: Vec<(String, Value)> = given.iter().map(read).collect();
        if given.iter().any(|(key, new)| answers.get(key).is_some_and(|first| first != new)) {
            let cause = "Invalid params: this round was already answered differently";
            return Err(RpcError::invalid_params(cause));
        }
        answers.extend(given);
        Ok(())
    }
}

/// One request that waits on a held call.
struct Visit {
    held: Arc<Held>,
    /// How long the call is kept once this has left.
    leaves: Duration,
}

impl Visit {
    fn new(cx: &Context, held: Arc<Held>, leaves: Duration) -> Self {
        held.stay.send_modify(|stay| {
            stay.visits += 1;
            if stay.visits == 1 {
                stay.until = Instant::now();
            }
            held.seat.attend(Some(cx));
        });
        Self { held, leaves }
    }

    async fn wait(mut self, cx: &Context, link: &Link, id: u64) -> Result<Outcome> {
        let (held, mut sent) = (self.held.clone(), self.held.sent.subscribe());
        let mut stay = held.stay.subscribe();
        loop {
            if let Some(sent) = sent.borrow_and_update().clone() {
                self.leaves = KEPT;
                held.seat.hand_back();
                return conclude(cx, link, sent, held.revision);
            }
            let keyed = |Asked { id, request, .. }| {
                (id.to_string(), question(request.method(), &request.decode().unwrap_or_default()))
            };
            let carried = held.seat.carried();
            if !carried.is_empty() {
                let round = object([(QUESTIONS, object(carried.into_iter().map(keyed)))]);
                let paused = pause(cx, link, round, Waits::Held(id))?;
                self.leaves = link.backend.shared.settings.answer_timeout;
                return Ok(paused);
            }
            tokio::select! {
                _ = sent.changed() => {}
                () = held.seat.woken() => {}
                // A twin of this request was woken in its place, and has left.
                _ = stay.changed() => {}
            }
        }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        const NEVER: Duration = Duration::from_secs(365 * 24 * 60 * 60);
        self.held.stay.send_modify(|stay| {
            stay.visits -= 1;
            stay.until = stay.until.max(Instant::now() + self.leaves.min(NEVER));
            if stay.visits == 0 {
                self.held.seat.attend(None);
            }
        });
    }
}
