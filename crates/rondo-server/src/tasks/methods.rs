//! `tasks/get`, `tasks/update` and `tasks/cancel`.

use rondo_wire::{RpcError, encode, model::Task};
use serde::Deserialize;

use super::{
    Scheduler,
    record::{Key, State, Stored},
    require, schedule,
};
use crate::{Context, Reply, Result, caller, journal::Answers, reply::Body};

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
    // The transport that made the task may have closed, and left it to this one.
    Scheduler::start(&cx.0.engine);
    let found = Stored::load(cx.engine(), &key).await?;
    let found = found.filter(|(task, _)| task.owner == caller::owner(cx.caller()));
    Ok(found.map(|(task, version)| (key, task, version)))
}

pub(super) fn check_size(answers: &Answers, limit: usize) -> Result<(), RpcError> {
    if answers.iter().map(|(key, answer)| key.len() + answer.get().len()).sum::<usize>() <= limit {
        return Ok(());
    }
    Err(RpcError::invalid_params(format!("The answers are over the limit of {limit} bytes")))
}

pub(super) fn reply(task: &Task, is_handle: bool) -> Reply {
    let mut json = Vec::with_capacity(256);
    encode::value(&mut json, task);
    Reply::of(Body::Task { json, is_handle }, None)
}
