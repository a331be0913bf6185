//! Tasks: calls that go on at the server after their request is answered.

use std::{collections::HashSet, fmt, sync::Arc, time::Duration};

use rondo_wire::{
    JsonObject, RpcError,
    model::{Progress, Task, TaskStatus, ToolResult},
    names::method,
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    Answer, Client, Error, RawResult, Result, error::excerpt, questions, request::Call, rounds,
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
}

impl Client {
    /// The task with this id, which any client of the same user may have started.
    pub fn task(&self, id: impl Into<String>) -> TaskHandle {
        let call = Call::new(self, method::GET_TASK.into(), Ok(Vec::new()));
        TaskHandle { id: id.into(), created: None, call: Box::new(call) }
    }
}

impl TaskHandle {
    pub(crate) fn created(call: &Call, result: RawResult) -> Result<Self> {
        let Task { task_id, .. } = result.decode()?;
        let mut call = Box::new(call.clone());
        (call.params, call.resumed) = (Ok(Vec::new()), Vec::new());
        Ok(Self { id: task_id, created: Some(result), call })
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

    /// The task as it stands.
    pub async fn get(&self) -> Result<Task> {
        self.get_raw().await?.decode()
    }

    /// The same, as the server sent it.
    pub async fn get_raw(&self) -> Result<RawResult> {
        self.send(method::GET_TASK, json!({})).await
    }

    /// Answers some or all of its open questions.
    pub async fn update(&self, answers: impl IntoIterator<Item = (String, Answer)>) -> Result<()> {
        let answers: JsonObject =
            answers.into_iter().map(|(key, answer)| (key, json!(answer))).collect();
        self.send(method::UPDATE_TASK, json!({ "inputResponses": answers })).await.map(drop)
    }

    /// Asks the server to cancel it. One that is over stays as it ended.
    pub async fn cancel(&self) -> Result<()> {
        self.send(method::CANCEL_TASK, json!({})).await.map(drop)
    }

    /// Polls it to its end, and answers its questions through the client's handler. This outlasts
    /// a server that is away for up to [`connect_timeout`](crate::Builder::connect_timeout).
    pub async fn wait(&self) -> Result<ToolResult> {
        self.wait_raw().await?.decode()
    }

    /// The same, with the result as the server sent it.
    pub async fn wait_raw(&self) -> Result<RawResult> {
        self.outcome(self.poll().await?).await
    }

    /// Waits on behalf of a call. Giving the call up cancels the task, as it would the request.
    pub(crate) async fn finish(self) -> Result<RawResult> {
        let mut unfinished = CancelOnDrop(Some(&self));
        let ended = self.poll().await;
        // A task that was only lost sight of can still be waited for by its id.
        if !matches!(ended, Err(Error::Timeout(_) | Error::Unanswered(_) | Error::Protocol(_))) {
            unfinished.0 = None;
        }
        self.outcome(ended?).await
    }

    async fn outcome(&self, task: Task) -> Result<RawResult> {
        match (task.status, task.result, task.error) {
            (TaskStatus::Completed, Some(result), _) => {
                let result = RawResult(Box::<str>::from(result).into(), None);
                if let Some(name) = &self.call.tool {
                    let session = self.call.client.session().await?;
                    if let Some(tool) = self.call.known_tool(&session, name).await? {
                        self.call.check_output(&session, &tool, &result).await?;
                    }
                }
                Ok(result)
            }
            (TaskStatus::Failed, _, Some(error)) => Err(error.into()),
            (TaskStatus::Cancelled, ..) => Err(Error::TaskCancelled),
            _ => Err(Error::Protocol("the task has ended with no result and no error".into())),
        }
    }

    /// Gives the task in its final state.
    async fn poll(&self) -> Result<Task> {
        let watch = Watch::new(self.call.listeners.clone());
        tokio::select! {
            biased;
            task = self.poll_watched(&watch) => task,
            error = watch.expiry(self.call.task_timeout, self.call.idle_timeout) => Err(error),
        }
    }

    async fn poll_watched(&self, watch: &Arc<Watch>) -> Result<Task> {
        let most = self.call.client.settings().max_rounds;
        let (mut answered, mut rounds) = (HashSet::new(), 0);
        let (mut message, mut reports) = (None, 0);
        if let Some(created) = &self.created {
            rest(&created.decode()?).await;
        }
        loop {
            let task = self.insist(|| self.get()).await?;
            if task.status.is_final() {
                return Ok(task);
            }
            if task.status_message.is_some() && task.status_message != message {
                (message, reports) = (task.status_message.clone(), reports + 1);
                let mut progress = Progress::new(reports);
                progress.message.clone_from(&message);
                watch.progress(Some(progress));
            }
            let mut open = rounds::questions(task.input_requests.as_ref())?;
            open.retain(|(key, _)| answered.insert(key.clone()));
            if !open.is_empty() {
                rounds += 1;
                if rounds > most {
                    return Err(rounds::endless(most));
                }
                let paused = watch.pause();
                let answers = questions::answer_all(&self.call, open).await?;
                drop(paused);
                self.insist(|| self.update(answers.clone())).await?;
                continue;
            }
            rest(&task).await;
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
                let id = excerpt(&self.id);
                return Err(Error::Disconnected(format!("the task {id} is out of reach: {error}")));
            }
            sleep(RETRY_DELAY).await;
        }
    }

    async fn send(&self, method: &'static str, mut params: Value) -> Result<RawResult> {
        params["taskId"] = self.id.as_str().into();
        let mut call = Call::new(&self.call.client, method.into(), Ok(params.to_string().into()));
        call.meta.clone_from(&self.call.meta);
        call.capabilities.clone_from(&self.call.capabilities);
        call.send().await
    }
}

async fn rest(task: &Task) {
    let [least, default, most] = POLL_INTERVALS;
    if !task.status.is_final() {
        let interval = task.poll_interval_ms.unwrap_or(default).clamp(least, most);
        sleep(Duration::from_millis(interval)).await;
    }
}

/// Whether the same request may succeed a little later.
pub(crate) fn is_passing(error: &Error) -> bool {
    match error {
        Error::Unreachable(_) | Error::Disconnected(_) | Error::Timeout(_) => true,
        Error::Http { status, .. } => *status >= 500 || *status == 429,
        _ => error.has_code(RpcError::INTERNAL_ERROR) || error.has_code(RpcError::OVERLOADED),
    }
}

struct CancelOnDrop<'a>(Option<&'a TaskHandle>);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let Some(handle) = self.0 else { return };
        let (context, handle) = (handle.call.client.context(), handle.clone());
        let cancel = async move { tokio::time::timeout(FAREWELL, handle.cancel()).await };
        context.farewells.spawn_on(cancel, &context.runtime);
    }
}

impl fmt::Debug for TaskHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TaskHandle").field(&self.id).finish()
    }
}
