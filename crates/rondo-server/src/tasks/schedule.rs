//! Gives tasks their workers: at once where there is room, and else when they are found due.

use std::{
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use rondo_wire::RpcError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::{
    record::{Key, State, Stored},
    worker::Worker,
};
use crate::{
    BoxFuture, Limits,
    engine::Engine,
    store::Watch,
    sync::{Background, Gauge},
    token,
};

/// How many due tasks are read at a time.
const BATCH: usize = 64;
/// A task that has lost this many workers with no step between is what brings them down.
const MOST_INTERRUPTIONS: u32 = 10;

/// The right to run one task.
type Slot = OwnedSemaphorePermit;

pub(crate) struct Scheduler {
    slots: Arc<Semaphore>,
    /// Workers, and the writes that may start one.
    pub(crate) busy: Arc<Gauge>,
    search: OnceLock<Background>,
}

impl Scheduler {
    pub(crate) fn new(limits: &Limits) -> Self {
        let slots = Semaphore::new(limits.running_tasks.min(Semaphore::MAX_PERMITS));
        Self { slots: Arc::new(slots), busy: Arc::default(), search: OnceLock::new() }
    }

    /// From now on, takes on the tasks that are due.
    pub(crate) fn start(engine: &Arc<Engine>) {
        engine.tasks.search.get_or_init(|| {
            let queued = engine.server.store.events().watch([Key::prefix(engine)]);
            Background::spawn(search(Arc::downgrade(engine), queued))
        });
    }
}

/// Writes a task that no worker holds, and runs it here if it can go on and there is room.
/// False means that its record is no longer at the `expected` version.
pub(super) fn save(
    engine: &Arc<Engine>,
    key: Key,
    mut task: Stored,
    expected: Option<u64>,
    slot: Option<Slot>,
) -> BoxFuture<'static, Result<bool, RpcError>> {
    Scheduler::start(engine);
    let (engine, busy, (outcome, written)) =
        (engine.clone(), engine.tasks.busy.enter(), oneshot::channel());
    // A write that may take the lease is seen through, even if its request is given up.
    tokio::spawn(async move {
        let _busy = busy;
        let ready = task.work().filter(|work| work.questions.is_empty());
        let slot = (ready.is_some() && !engine.closing.is_raised())
            .then(|| slot.or_else(|| engine.tasks.slots.clone().try_acquire_owned().ok()))
            .flatten();
        let name = slot.as_ref().map(|_| token::random());
        if let Some(work) = ready {
            work.worker.clone_from(&name);
        }
        let mut worker = name.map(|name| Worker::new(engine.clone(), key.clone(), name));
        let saved = task.save(&engine, &key, expected).await;
        outcome.send(saved.clone().map(|version| version.is_some())).ok();
        match (saved, &mut worker) {
            (Ok(None), _) | (Err(_), None) => return,
            (Ok(Some(version)), Some(worker)) => worker.holds(version),
            // A write that failed may still have arrived. The worker finds out.
            _ => {}
        }
        follow_up(&engine, &key, &mut task, expected.is_some()).await;
        if let Some(worker) = worker {
            worker.run(task).await;
        }
        drop(slot);
    });
    // Boxed, since a task's handler may come here in turn.
    Box::pin(async { Ok(written.await.map_err(shutting_down)??) })
}

pub(super) fn shutting_down<E>(_: E) -> RpcError {
    RpcError::internal("The server is shutting down")
}

/// After a write, tells listeners if the task has `changed`, and all processes if it waits for a
/// worker. One that has ended needs its call no more.
pub(super) async fn follow_up(engine: &Engine, key: &Key, task: &mut Stored, changed: bool) {
    let store = &engine.server.store;
    if changed {
        store.publish(&key.0).await.ok();
    }
    if task.work().is_some_and(|work| work.worker.is_none() && work.questions.is_empty()) {
        store.publish(&Key::prefix(engine)).await.ok();
    }
    if task.leaves_call {
        store.remove(&key.call(), None).await.ok();
    }
}

/// It holds the engine only while it has something to do, and ends with it.
async fn search(engine: Weak<Engine>, queued: Watch) {
    while let Some(engine) = engine.upgrade().filter(|engine| !engine.closing.is_raised()) {
        let (taken, lease) = (take_due(&engine).await, engine.limits().lease);
        drop(engine);
        match taken {
            Ok(true) => {}
            Ok(false) => drop(queued.next_within(lease / 15).await),
            // When the store is back, the workers that outlived its absence renew their leases first.
            Err(error) => {
                tracing::warn!(%error, "no search for due tasks");
                tokio::time::sleep(lease / 3).await;
            }
        }
    }
}

/// Says whether any task was taken.
async fn take_due(engine: &Arc<Engine>) -> Result<bool, RpcError> {
    let (store, mut taken) = (&engine.server.store, false);
    for key in store.due(&Key::prefix(engine), BATCH).await? {
        let slot = tokio::select! {
            biased;
            () = engine.closing.raised() => break,
            slot = engine.tasks.slots.clone().acquire_owned() => slot.ok(),
        };
        let Some(record) = store.get(&key).await?.filter(|record| !record.leased) else { continue };
        let Ok(mut task) = Stored::decode(&record.data) else {
            // It stays due for a later version of the server, but behind the others.
            store.renew(&key, record.version, Duration::ZERO).await?;
            continue;
        };
        let Some(work) = task.work().filter(|work| work.questions.is_empty()) else { continue };
        if work.worker.take().is_some() {
            work.interruptions += 1;
            if !work.resumable || work.interruptions >= MOST_INTERRUPTIONS {
                let error = interrupted(work.resumable);
                task.end(State::Failed(error));
            }
        }
        taken |= save(engine, Key(key), task, Some(record.version), slot).await?;
    }
    Ok(taken)
}

pub(super) fn interrupted(resumable: bool) -> RpcError {
    RpcError::internal(match resumable {
        true => format!("The task was interrupted {MOST_INTERRUPTIONS} times at the same place"),
        false => "The task was interrupted, and may have had part of its effect. It does not go \
                  on, because its tool is not `resumable`"
            .into(),
    })
}
