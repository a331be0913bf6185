//! Making a task, within its user's limit.

use std::{sync::Arc, time::Duration};

use rondo_wire::RpcError;
use serde_json::value::RawValue;

use super::{
    call,
    methods::{check_size, reply},
    record::{Key, Stored, Work},
    schedule,
};
use crate::{
    Context, Error, Reply, Result, caller,
    engine::Engine,
    journal::Detached,
    store::Draft,
    sync::{Counted, Gauge},
};

/// A larger call gets a record of its own.
const LARGEST_INLINE_CALL: usize = 8 << 10;

/// The tasks on their way to the store, which it may not count yet. Users who share a gauge can
/// make each other wait near the limit, and no more.
#[derive(Clone, Default)]
pub(crate) struct Making([Arc<Gauge>; 32]);

/// Stores the rest of a call as a task, unless an earlier arrival of its round has.
pub(crate) async fn create(cx: &Context, detached: Detached) -> Result<Reply> {
    let (engine, owner) = (&cx.0.engine, caller::owner(cx.caller()));
    let (limits, key) = (engine.limits(), Key(Key::prefix(engine) + &detached.id));
    let earlier = async || -> Result<Option<Reply>> {
        let found = Stored::load(engine, &key).await?;
        Ok(found.map(|(task, _)| reply(&task.summary(&key), true)))
    };
    let Some(place) = find_place(engine, &owner).await? else {
        let most = limits.open_tasks;
        return earlier().await?.ok_or_else(|| {
            Error::new(format!(
                "The limit of {most} unfinished tasks is reached: wait for one, or cancel one"
            ))
        });
    };
    let Detached { journal, answers, resumable, repeatable_for, .. } = detached;
    check_size(&answers, limits.state_bytes)?;
    let mut call = Some(call::keep(cx, &key.0)?);
    let large = call.take_if(|call| call.get().len() > LARGEST_INLINE_CALL);
    let work = Work { call, resumable, journal, answers, ..Work::default() };
    // While its round can arrive again, the task must be there to be found.
    let task = Stored::new(owner, limits.task_lifetime.max(repeatable_for), work);
    let summary = task.summary(&key);
    // It is seen through even if its request is given up, so that it is never left half made.
    let written = tokio::spawn(write(engine.clone(), key.clone(), task, large, place));
    if written.await.map_err(schedule::shutting_down)?? {
        return Ok(reply(&summary, true));
    }
    earlier().await?.ok_or_else(|| RpcError::unknown("task", &summary.task_id).into())
}

/// A place among the user's unfinished tasks, to be held until the task is stored.
async fn find_place(engine: &Engine, owner: &str) -> Result<Option<Counted>, RpcError> {
    let (server, group) = (&engine.server, Stored::group(engine, owner));
    let (Making(gauges), most) = (&server.making, server.limits.open_tasks);
    let making = &gauges[owner.bytes().next().map_or(0, usize::from) % gauges.len()];
    loop {
        // In this order, a task that is stored meanwhile is counted twice rather than not at all.
        let (place, coming) = (making.enter(), making.count());
        match most.saturating_sub(server.store.count(&group, most).await?) {
            0 => return Ok(None),
            room if coming <= room => return Ok(Some(place)),
            room => {
                drop(place);
                making.below(room).await;
            }
        }
    }
}

/// False means that the task is there already.
async fn write(
    engine: Arc<Engine>,
    key: Key,
    task: Stored,
    large_call: Option<Box<RawValue>>,
    _place: Counted,
) -> Result<bool, RpcError> {
    let (store, lifetime) = (&engine.server.store, task.remaining() + Duration::from_secs(60));
    let call_version = match large_call {
        Some(call) => store.put(&key.call(), None, Draft::new(call.get(), lifetime)).await?,
        None => None,
    };
    let saved = schedule::save(&engine, key.clone(), task, None, None).await;
    if call_version.is_some()
        && saved != Ok(true)
        && let Ok(found) = Stored::load(&engine, &key).await
        && found.is_none_or(|(mut task, _)| task.work().is_none())
    {
        store.remove(&key.call(), call_version).await.ok();
    }
    saved
}
