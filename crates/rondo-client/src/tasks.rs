//! Tasks: calls that go on at the server after their request is answered.

use std::{collections::HashSet, fmt, sync::Arc, time::Duration};

use rondo_wire::{
    JsonObject, RawObject, RpcError,
    model::{ClientCapabilities, Progress, Task, TaskStatus, ToolResult},
    names::method,
};
use serde::Serialize;
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use crate::{
    Answer, Client, Error, RawResult, Result,
    error::excerpt,
    questions,
    request::{Call, object},
    rounds,
    watch::Watch,
};

/// The shortest wait between polls, the wait if the server names none, and the longest.
const POLL_INTERVALS: [u64; 3] = [10, 1000, 60_000];
/// The wait before a request that failed is sent again.
const RETRY_DELAY: Duration = Duration::from_millis(500);
/// How long the cancellation of a task that was given up may take.
const FAREWELL: Duration = Duration::from_secs(3);

/// How a call that was [detached](crate::Request::detach) came back.
#[derive(Clone, Debug)]
pub enum Detached<T> {
    /// The server made no task of it, and it is over.
    Done(T),
    /// It goes on at the server.
    Task(TaskHandle),
}

/// Names a task. Dropping it, or a future of it, leaves the task running.
#[derive(Clone)]
pub struct TaskHandle {
    id: String,
    created: Option<RawResult>,
    /// The call that the task came from, whose settings hold for it.
    call: Box<Call>,
    /// Cuts the wait for the next poll short.
    answered: Arc<Notify>,
}

/// The polls of a task, for a caller that follows it by hand.
#[derive(Debug)]
pub struct Polls {
    handle: TaskHandle,
    rest: Duration,
    message: Option<String>,
}

/// What one poll found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Polled {
    /// The task, as the server sent it.
    pub raw: RawResult,
    /// Its status message, if that has changed.
    pub message: Option<String>,
    /// Each open question by its key, as the server sent it.
    pub questions: RawObject,
    /// How it ended, once it has. A result is not checked against the tool's schema.
    pub outcome: Option<Result<RawResult>>,
}

impl Client {
    /// The task with this id, which any client of the same user may have started.
    pub fn task(&self, id: impl Into<String>) -> TaskHandle {
        let call = Call::new(self, method::GET_TASK.into(), Ok(Vec::new()));
        TaskHandle { id: id.into(), created: None, call: Box::new(call), answered: Arc::default() }
    }
}

impl TaskHandle {
    pub(crate) fn created(call: &Call, result: RawResult) -> Result<Self> {
        let Task { task_id, .. } = result.decode()?;
        let mut call = Box::new(call.clone());
        (call.params, call.resumed) = (Ok(Vec::new()), Vec::new());
        Ok(Self { id: task_id, created: Some(result), call, answered: Arc::default() })
    }

    /// The id. Keep it to find the task again with [`Client::task`].
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What the server answered the call with, if the handle comes from a call.
    pub fn creation(&self) -> Option<&RawResult> {
        self.created.as_ref()
    }

    /// Has `callback` see each new status message while the task is waited for. `progress` counts
    /// the messages.
    #[must_use]
    pub fn on_progress(mut self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.call.listeners.on_progress = Some(Arc::new(callback));
        self
    }

    /// Declares these capabilities in place of the client's.
    #[must_use]
    pub fn capabilities(mut self, capabilities: ClientCapabilities) -> Self {
        self.call.capabilities = Some(capabilities);
        self
    }

    /// The task as it stands.
    pub async fn get(&self) -> Result<Task> {
        self.get_raw().await?.decode()
    }

    /// The same, as the server sent it.
    pub async fn get_raw(&self) -> Result<RawResult> {
        self.send(method::GET_TASK, RawObject::default()).await
    }

    /// Answers some or all of its open questions.
    pub async fn update(&self, answers: impl IntoIterator<Item = (String, Answer)>) -> Result<()> {
        self.send_answers(&keyed(answers)).await
    }

    /// The same for an object of any answers by key, which is sent again while the server is away.
    /// The next of the [`polls`](Self::polls) follows at once.
    pub async fn answer(&self, answers: &(impl Serialize + Sync)) -> Result<()> {
        self.insist(|| self.send_answers(answers)).await.inspect(|()| self.answered.notify_one())
    }

    /// Asks the server to cancel it. One that is over stays as it ended.
    pub async fn cancel(&self) -> Result<()> {
        self.send(method::CANCEL_TASK, RawObject::default()).await.map(drop)
    }

    /// Polls it to its end, and answers its questions through the client's handler. This outlasts
    /// a server that is away for up to [`connect_timeout`](crate::Builder::connect_timeout).
    pub async fn wait(&self) -> Result<ToolResult> {
        self.wait_raw().await?.decode()
    }

    /// The same, with the result as the server sent it.
    pub async fn wait_raw(&self) -> Result<RawResult> {
        self.checked(self.follow().await??).await
    }

    /// Polls it at the pace that its server asks for, and leaves all else to the caller. This
    /// outlasts a server that is away as [`wait`](Self::wait) does.
    pub fn polls(&self) -> Polls {
        let created = self.created.as_ref().and_then(|created| created.decode().ok());
        Polls {
            handle: self.clone(),
            rest: created.as_ref().map_or(Duration::ZERO, rest),
            message: None,
        }
    }

    /// Cancels it when the guard is dropped.
    pub fn cancel_on_drop(&self) -> CancelOnDrop {
        CancelOnDrop(Some(self.clone()))
    }

    /// Waits on behalf of a call. Giving the call up cancels the task, as it would the request.
    pub(crate) async fn finish(self) -> Result<RawResult> {
        let unfinished = self.cancel_on_drop();
        let ended = self.follow().await;
        // A task that was only lost sight of can still be waited for by its id.
        if !matches!(ended, Err(Error::Timeout(_) | Error::Unanswered(_) | Error::Protocol(_))) {
            unfinished.disarm();
        }
        // A poll that was refused must not pass for a call that did not run.
        let lost = |error: Error| if error.may_have_run() { error } else { self.lost(&error) };
        self.checked(ended.map_err(lost)??).await.map_err(lost)
    }

    async fn checked(&self, result: RawResult) -> Result<RawResult> {
        if let Some(name) = &self.call.tool {
            let session = self.call.client.session().await?;
            if let Some(tool) = self.call.known_tool(&session, name).await? {
                self.call.check_output(&session, &tool, &result).await?;
            }
        }
        Ok(result)
    }

    /// Gives the task's own outcome, or why it could not be followed to its end.
    async fn follow(&self) -> Result<Result<RawResult>> {
        let watch = Watch::new(self.call.listeners.clone());
        tokio::select! {
            biased;
            outcome = self.follow_watched(&watch) => outcome,
            error = watch.expiry(self.call.task_timeout, self.call.idle_timeout) => Err(error),
        }
    }

    async fn follow_watched(&self, watch: &Arc<Watch>) -> Result<Result<RawResult>> {
        let most = self.call.client.settings().max_rounds;
        let (mut polls, mut answered, mut rounds, mut reports) =
            (self.polls(), HashSet::new(), 0, 0);
        loop {
            let Polled { message, questions, outcome, .. } = polls.next().await?;
            if let Some(outcome) = outcome {
                return Ok(outcome);
            }
            if message.is_some() {
                reports += 1;
                let mut progress = Progress::new(reports);
                progress.message = message;
                watch.progress(Some(progress));
            }
            let mut open = rounds::questions(json!(questions).as_object())?;
            open.retain(|(key, _)| answered.insert(key.clone()));
            if !open.is_empty() {
                rounds += 1;
                if rounds > most {
                    return Err(rounds::endless(most));
                }
                let paused = watch.pause();
                let answers = questions::answer_all(&self.call, open).await?;
                drop(paused);
                self.answer(&keyed(answers)).await?;
            }
        }
    }

    /// Polls and answers are safe to send twice, so they are sent until the server is back.
    async fn insist<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let (client, mut failing_since) = (&self.call.client, None);
        loop {
            let error = match attempt().await {
                Err(error) if is_passing(&error) => error,
                outcome => return outcome,
            };
            let waited = failing_since.get_or_insert_with(Instant::now).elapsed();
            if !client.is_usable() || waited >= client.settings().connect_timeout {
                return Err(self.lost(&error));
            }
            sleep(RETRY_DELAY).await;
        }
    }

    fn lost(&self, cause: &Error) -> Error {
        Error::Disconnected(format!("the task {} is out of reach: {cause}", excerpt(&self.id)))
    }

    async fn send_answers(&self, answers: &impl Serialize) -> Result<()> {
        let answers = serde_json::value::to_raw_value(answers)
            .map_err(|error| Error::Invalid(format!("the answers are not JSON: {error}")))?;
        let mut params = RawObject::default();
        params.set("inputResponses", &answers);
        self.send(method::UPDATE_TASK, params).await.map(drop)
    }

    async fn send(&self, method: &'static str, mut params: RawObject) -> Result<RawResult> {
        params.set("taskId", &self.id);
        let mut call = Call::new(&self.call.client, method.into(), object("params", &params));
        call.meta.clone_from(&self.call.meta);
        call.capabilities.clone_from(&self.call.capabilities);
        call.send().await
    }
}

impl Polls {
    /// Waits until the next poll is due, and makes it.
    pub async fn next(&mut self) -> Result<Polled> {
        if !self.rest.is_zero() {
            timeout(self.rest, self.handle.answered.notified()).await.ok();
        }
        let raw = self.handle.insist(|| self.handle.get_raw()).await?;
        let task: Task = raw.decode()?;
        self.rest = rest(&task);
        let message = task.status_message.filter(|new| self.message.as_ref() != Some(new));
        self.message = message.clone().or(self.message.take());
        let asks = task.input_requests.is_some();
        let questions = if asks { raw.members()?.get("inputRequests") } else { None };
        let outcome =
            task.status.is_final().then(|| match (task.status, task.result, task.error) {
                (TaskStatus::Completed, Some(result), _) => {
                    Ok(RawResult(Box::<str>::from(result).into(), None))
                }
                (TaskStatus::Failed, _, Some(error)) => Err(error.into()),
                (TaskStatus::Cancelled, ..) => Err(Error::TaskCancelled),
                _ => Err(Error::Protocol("the task has ended with no result and no error".into())),
            });
        Ok(Polled { raw, message, questions: questions.unwrap_or_default(), outcome })
    }
}

fn rest(task: &Task) -> Duration {
    let [least, default, most] = POLL_INTERVALS;
    let interval = task.poll_interval_ms.unwrap_or(default).clamp(least, most);
    Duration::from_millis(if task.status.is_final() { 0 } else { interval })
}

fn keyed(answers: impl IntoIterator<Item = (String, Answer)>) -> JsonObject {
    answers.into_iter().map(|(key, answer)| (key, json!(answer))).collect()
}

/// Whether the same request may succeed a little later.
pub(crate) fn is_passing(error: &Error) -> bool {
    match error {
        Error::Unreachable(_) | Error::Disconnected(_) | Error::Timeout(_) => true,
        Error::Http { status, .. } => *status >= 500 || *status == 429,
        _ => error.has_code(RpcError::INTERNAL_ERROR) || error.has_code(RpcError::OVERLOADED),
    }
}

/// Cancels a task when it is dropped, even if its client is closing.
#[derive(Debug)]
#[must_use = "dropping it cancels the task"]
pub struct CancelOnDrop(Option<TaskHandle>);

impl CancelOnDrop {
    /// Leaves the task running.
    pub fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        let Some(handle) = self.0.take() else { return };
        let client = handle.call.client.clone();
        let context = client.context();
        let cancel = async move {
            let cancelled = timeout(FAREWELL, handle.insist(|| handle.cancel())).await;
            // A task that is over or gone is refused as invalid.
            if let Err(error) = cancelled.unwrap_or(Err(Error::Timeout(FAREWELL)))
                && !error.has_code(RpcError::INVALID_PARAMS)
            {
                let id = excerpt(&handle.id);
                tracing::warn!(%error, "the task {id} was not cancelled, and may still be running");
            }
        };
        context.farewells.spawn_on(cancel, &context.runtime);
    }
}

impl fmt::Debug for TaskHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TaskHandle").field(&self.id).finish()
    }
}
