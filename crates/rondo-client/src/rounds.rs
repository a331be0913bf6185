//! Follows a call through its rounds to the final result.

use std::{sync::LazyLock, time::Duration};

use memchr::memmem::Finder;
use rondo_wire::{JsonObject, encode::Object, model::Question, names::method};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{
    Answer, BoxFuture, Detached, Error, RawResult, Request, Result, TaskHandle, cache::CACHEABLE,
    error::excerpt, questions, request::Call,
};

/// The wait before a round that has nothing to answer, so that a busy server is not hammered.
const IDLE_ROUND: Duration = Duration::from_millis(100);

/// Where a call stands after one round.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Step<T> {
    /// It is over.
    Done(T),
    /// It waits for answers. Go on with [`Request::resume`].
    Input(InputRequired),
    /// It goes on as a task.
    Task(TaskHandle),
}

/// The questions of one round, and the server's state. It can be stored while a person thinks.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct InputRequired {
    /// Each question by its key, as the server sent it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_requests: Option<JsonObject>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    request_state: Option<Box<RawValue>>,
}

impl InputRequired {
    /// Each question with its key.
    pub fn questions(&self) -> Result<Vec<(String, Question)>> {
        questions(self.input_requests.as_ref())
    }
}

pub(crate) fn endless(rounds: usize) -> Error {
    Error::Protocol(format!("the server still asks for input after {rounds} rounds"))
}

pub(crate) fn questions(requests: Option<&JsonObject>) -> Result<Vec<(String, Question)>> {
    let read = |(key, question): (&String, &Value)| match Question::deserialize(question) {
        Ok(question) => Ok((key.clone(), question)),
        Err(error) => Err(Error::unreadable(&format!("the question {:?}", excerpt(key)), error)),
    };
    requests.into_iter().flatten().map(read).collect()
}

impl<T> Request<T> {
    /// Sends one round, and leaves its questions to the caller. An old server has no rounds: its
    /// questions go to the client's handler while this waits.
    pub async fn step(&self) -> Result<Step<T>> {
        Ok(match self.call.step().await? {
            Step::Done(result) => Step::Done((self.decode)(result)?),
            Step::Input(round) => Step::Input(round),
            Step::Task(task) => Step::Task(task),
        })
    }

    /// Answers the rounds of questions, but leaves a task to the caller.
    pub async fn detach(mut self) -> Result<Detached<T>> {
        Ok(match self.call.answer_rounds().await? {
            Detached::Done(result) => Detached::Done((self.decode)(result)?),
            Detached::Task(task) => Detached::Task(task),
        })
    }

    /// Makes this the next round of a call: the same request, with the `answers` to `round`.
    pub fn resume(
        mut self,
        round: &InputRequired,
        answers: impl IntoIterator<Item = (String, Answer)>,
    ) -> Self {
        self.call.resume(round, answers.into_iter().collect());
        self
    }
}

impl<T: 'static> IntoFuture for Request<T> {
    type Output = Result<T>;
    type IntoFuture = BoxFuture<'static, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { mut call, decode } = self;
        Box::pin(async move { decode(call.finish().await?) })
    }
}

impl Call {
    async fn finish(&mut self) -> Result<RawResult> {
        match self.answer_rounds().await? {
            Detached::Done(result) => Ok(result),
            Detached::Task(task) => Box::pin(task.finish()).await,
        }
    }

    async fn answer_rounds(&mut self) -> Result<Detached<RawResult>> {
        let most = self.client.settings().max_rounds;
        for answered in 0.. {
            let round = match self.step().await? {
                Step::Done(result) => return Ok(Detached::Done(result)),
                Step::Task(task) => return Ok(Detached::Task(task)),
                Step::Input(_) if answered == most => break,
                Step::Input(round) => round,
            };
            let answers = Box::pin(questions::answer_all(self, round.questions()?)).await?;
            if answers.is_empty() {
                tokio::time::sleep(IDLE_ROUND).await;
            }
            self.resume(&round, answers);
        }
        Err(endless(most))
    }

    /// The one place that decides on `resultType`.
    async fn step(&self) -> Result<Step<RawResult>> {
        let session = self.client.session().await?;
        let slot = session.cache.slot(self, session.identity());
        if let Some(result) = slot.as_ref().filter(|_| !self.fresh).and_then(|slot| slot.get()) {
            return Ok(Step::Done(result));
        }
        let tool = match &self.tool {
            Some(name) => self.known_tool(&session, name).await?,
            None => None,
        };
        let mut outcome = self.send().await;
        // Since 2026-07-28 a broken stream loses its request, and only that.
        if matches!(outcome, Err(Error::Disconnected(_)))
            && session.is_modern_http()
            && changes_nothing(&self.method)
        {
            outcome = Box::pin(self.send()).await;
        }
        let result = outcome?;
        match result_type(&result)?.as_deref() {
            None | Some("complete") => {}
            Some("input_required") => return result.decode().map(Step::Input),
            Some("task") if self.method == method::CALL_TOOL && self.declared().tasks() => {
                return TaskHandle::created(self, result).map(Step::Task);
            }
            Some(other) => {
                let other = excerpt(other);
                return Err(Error::Protocol(format!("the result has the unknown type {other:?}")));
            }
        }
        if let Some(tool) = tool {
            self.check_output(&session, &tool, &result).await?;
        }
        if let Some(slot) = slot {
            slot.put(&result, session.identity());
        }
        Ok(Step::Done(result))
    }

    fn resume(&mut self, round: &InputRequired, answers: Vec<(String, Answer)>) {
        self.resumed.clear();
        let mut members = Object::begin(&mut self.resumed);
        if !answers.is_empty() {
            let answers = answers.into_iter().map(|(key, answer)| (key, serde_json::json!(answer)));
            members.value("inputResponses", &answers.collect::<JsonObject>());
        }
        if let Some(state) = &round.request_state {
            members.raw("requestState", state.get());
        }
        members.end();
    }
}

fn changes_nothing(method: &str) -> bool {
    CACHEABLE.contains(&method) || matches!(method, method::GET_PROMPT | method::COMPLETE)
}

/// The result's type, or `None` where it is plainly complete.
fn result_type(result: &RawResult) -> Result<Option<String>> {
    const KEY: &str = "\"resultType\"";
    static FINDER: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(KEY));
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Head {
        result_type: Option<String>,
    }
    // A search is far cheaper than another parse of a large result.
    let json = result.json();
    let is_complete = |at: usize| json[at + KEY.len()..].starts_with(":\"complete\"");
    if FINDER.find_iter(json.as_bytes()).all(is_complete) {
        return Ok(None);
    }
    Ok(result.decode::<Head>()?.result_type)
}
