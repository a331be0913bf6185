//! Making a task, and `tasks/get`, `tasks/update` and `tasks/cancel`.

use std::time::Duration;

use rondo_wire::{RpcError, encode, model::Task};
use serde::Deserialize;

use super::{
    call,
    record::{Key, State, Stored, Work},
    require, schedule,
};
use crate::{
    Context, Error, Reply, Result, caller,
    journal::{Answers, Detached},
    reply::Body,
    store::Draft,
};

/// A larger call gets a record of its own.
const LARGEST_INLINE_CALL: usize = 8 << 10;

/// Stores the rest of a call as a task, unless an earlier arrival of its round has.
pub(crate) async fn create(cx: &Context, detached: Detached) -> Result<Reply> {
    let (engine, owner) = (&cx.0.engine, caller::owner(cx.caller()));
    let (store, limits) = (&engine.server.store, engine.limits());
    let key = Key(Key::prefix(engine) + &detached.id);
    let earlier = async || -> Result<Option<Reply>> {
        let found = Stored::load(engine, &key).await?;
        Ok(found.map(|(task, _)| reply(&task.summary(&key), true)))
    };
    let most = limits.open_tasks;
    if store.count(&Stored::group(engine, &owner), most).await.map_err(RpcError::from)? >= most {
        return earlier().await?.ok_or_else(|| {
            Error::new(format!(
                "The limit of {most} unfinished tasks is reached: wait for one, or cancel one"
            ))
        });
    }
    let Detached { journal, answers, resumable, repeatable_for, .. } = detached;
    check_size(&answers, limits.state_bytes)?;
    // While its round can arrive again, the task must be there to be found.
    let lifetime = limits.task_lifetime.max(repeatable_for);
    let mut call = Some(call::keep(cx, &key.0)?);
    if let Some(large) = call.take_if(|call| call.get().len() > LARGEST_INLINE_CALL) {
        let draft = Draft::new(large.get(), lifetime.saturating_add(Duration::from_secs(60)));
        store.put(&key.call(), None, draft).await.map_err(RpcError::from)?;
    }
    let work = Work { call, resumable, journal, answers, ..Work::default() };
    let task = Stored::new(owner, lifetime, work);
    let summary = task.summary(&key);
    if schedule::save(engine, key.clone(), task, None, None).await? {
        return Ok(reply(&summary, true));
    }
    earlier().await?.ok_or_else(|| RpcError::unknown("task", &summary.task_id).into())
}

pub(crate) async fn get(cx: &Context) -> Result<Reply> {
    let (key, task, _) = find(cx).await?;
    Ok(reply(&crate::apps::for_reader(cx, task.into_details(&key)), false))
}

/// The answers are stored before they are acknowledged. The last one wakes the task.
pub(crate) async fn update(cx: &Context) -> Result<Reply> {
    loop {
        let (key, mut task, version) = find(cx).await?;
        let given = cx.params().input_responses().and_then(|json| serde_json::from_str(json).ok());
        let mut given: Answers = given.ok_or_else(|| {
            RpcError::invalid_params("Invalid params: `inputResponses` must be an object")
        })?;
        let Some(work) = task.work() else { break };
        let open = work.questions.len();
        work.questions.retain(|question| match given.remove(&question.shown) {
            Some(answer) => {
                work.answers.insert(question.key.clone(), answer);
                false
            }
            None => true,
        });
        if work.questions.len() == open {
            break;
        }
        check_size(&work.answers, cx.engine().limits().state_bytes)?;
        task.touch();
        if schedule::save(&cx.0.engine, key, task, Some(version), None).await? {
            break;
        }
    }
    Ok(Reply::empty())
}

pub(crate) async fn cancel(cx: &Context) -> Result<Reply> {
    loop {
        let (key, mut task, version) = find(cx).await?;
        let Some(work) = task.work() else { break };
        let has_worker = work.worker.is_some();
        task.end(State::Cancelled);
        let written = schedule::save(&cx.0.engine, key.clone(), task, Some(version), None).await?;
        // A worker that writes too often for this write to get in between ends the task itself.
        if has_worker {
            cx.engine().server.store.publish(&key.stop()).await.ok();
        }
        if written {
            break;
        }
    }
    Ok(Reply::empty())
}

/// The task that a request names.
async fn find(cx: &Context) -> Result<(Key, Stored, u64), RpcError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        task_id: String,
    }
    require(cx)?;
    let Params { task_id } = cx.params().decode()?;
    own(cx, &task_id).await?.ok_or_else(|| RpcError::unknown("task", &task_id))
}

/// Another user's task is as unknown as one that never was.
pub(super) async fn own(cx: &Context, id: &str) -> Result<Option<(Key, Stored, u64)>, RpcError> {
    let Some(key) = Key::of(cx.engine(), id) else { return Ok(None) };
    let found = Stored::load(cx.engine(), &key).await?;
    let found = found.filter(|(task, _)| task.owner == caller::owner(cx.caller()));
    Ok(found.map(|(task, version)| (key, task, version)))
}

fn check_size(answers: &Answers, limit: usize) -> Result<(), RpcError> {
    if answers.iter().map(|(key, answer)| key.len() + answer.get().len()).sum::<usize>() <= limit {
        return Ok(());
    }
    Err(RpcError::invalid_params(format!("The answers are over the limit of {limit} bytes")))
}

fn reply(task: &Task, is_handle: bool) -> Reply {
    let mut json = Vec::with_capacity(256);
    encode::value(&mut json, task);
    Reply::of(Body::Task { json, is_handle }, None)
}
