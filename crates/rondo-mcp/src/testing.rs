//! Tests a server in process, as a client of any revision.
//!
//! A [`TestClient`] is a [`Client`] that answers questions from a script. A [`Round`] is one request
//! of a call, which a test can send twice, or to another [replica](TestClient::replicas).
//!
//! What can only be a mistake in the test, or in setting the server up, panics.

use std::{
    collections::VecDeque,
    future::ready,
    marker::PhantomData,
    ops::Deref,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use rondo_wire::names::method;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Revision, Server, Value,
    client::{Answer, Asked, Client, Error, QuestionKind, Request, Step, Wire, in_process},
    json,
    model::{Content, LogLevel, LogMessage, PromptResult, Question, ReadResult, ToolResult},
    store::MemoryStore,
};

/// The revisions that have forms, newest first. Earlier clients cannot be asked one.
pub const WITH_FORMS: [Revision; 3] =
    [Revision::V2026_07_28, Revision::V2025_11_25, Revision::V2025_06_18];

/// How many of the last messages a failing test shows.
const SHOWN_MESSAGES: usize = 12;

/// A client of one revision, connected to a server in this process. It dereferences to [`Client`].
///
/// If the test fails, dropping it prints the revision and the last messages. Otherwise, dropping it
/// fails the test if a question had no scripted answer, or a scripted answer had no question.
#[derive(Debug)]
pub struct TestClient {
    client: Client,
    revision: Revision,
    script: Arc<Mutex<Script>>,
}

#[derive(Debug, Default)]
struct Script {
    answers: Vec<(String, Answer)>,
    asked: Vec<Question>,
    unanswered: Vec<String>,
    logs: Vec<LogMessage>,
    messages: VecDeque<String>,
}

impl TestClient {
    /// Starts `server`, and connects as a client that takes every kind of question and log message.
    pub async fn connect(server: Server, revision: Revision) -> Self {
        use QuestionKind::*;
        let script = Arc::new(Mutex::new(Script::default()));
        let [asks, logs, taps] = [(); 3].map(|()| script.clone());
        let client = Client::builder()
            .revision(revision)
            .cache(false)
            .log_level(LogLevel::Debug)
            .on_question([Form, Url, Sampling, SamplingWithTools, Roots], move |asked| {
                ready(lock(&asks).answer(asked))
            })
            .on_notification(move |notification| {
                if notification.method() == method::LOG {
                    lock(&logs).logs.extend(notification.decode());
                }
            })
            .on_wire(move |event| lock(&taps).remember(event))
            .connect(in_process(server))
            .await
            .unwrap_or_else(|error| panic!("cannot connect with MCP {revision}: {error}"));
        Self { client, revision, script }
    }

    /// Clients of 2026-07-28 for `N` servers from `server`, which are given one store and one state
    /// key, as replicas would be. For any other arrangement, [`connect`](Self::connect) to each.
    pub async fn replicas<const N: usize>(server: impl Fn() -> Server) -> [Self; N] {
        let (store, mut clients) = (MemoryStore::new(), Vec::new());
        for _ in 0..N {
            let replica = server().store(store.clone()).state_keys([[0; 32]]);
            clients.push(Self::connect(replica, Revision::LATEST).await);
        }
        clients.try_into().expect("one client was made for each replica")
    }

    /// Scripts the answer to one question whose text contains `about`.
    ///
    /// That text is the message of a form or a URL, the messages to a model, or `roots/list`. Names
    /// are not used, because only 2026-07-28 sends them. Of answers that fit, the earliest is taken.
    pub fn answer(&self, about: &str, answer: impl Into<Answer>) -> &Self {
        lock(&self.script).answers.push((about.into(), answer.into()));
        self
    }

    /// Scripts the fields of a form or, with `Value::Null`, consent to a URL.
    pub fn accept(&self, about: &str, fields: Value) -> &Self {
        self.answer(about, Answer::accept(fields))
    }

    /// Every question that was put to the script so far.
    pub fn asked(&self) -> Vec<Question> {
        lock(&self.script).asked.clone()
    }

    /// Every log message so far.
    pub fn logs(&self) -> Vec<LogMessage> {
        lock(&self.script).logs.clone()
    }
}

impl Deref for TestClient {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for TestClient {
    fn drop(&mut self) {
        let (revision, script) = (self.revision, lock(&self.script));
        if let Some(question) = script.unanswered.first() {
            fail(format!("With MCP {revision}, no answer was scripted for {question:?}"));
        } else if let Some((about, _)) = script.answers.first() {
            fail(format!("With MCP {revision}, no question was about {about:?}"));
        }
        if std::thread::panicking() {
            eprintln!("The last messages of the client of MCP {revision}:");
            script.messages.iter().for_each(|message| eprintln!("{message}"));
        }
    }
}

/// A second panic would end the process, and with it the other tests.
fn fail(cause: String) {
    assert!(std::thread::panicking(), "{cause}");
    eprintln!("{cause}");
}

fn lock(script: &Mutex<Script>) -> MutexGuard<'_, Script> {
    script.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Script {
    fn answer(&mut self, Asked { question, .. }: Asked) -> Result<Answer, Error> {
        let text = match &question {
            Question::Form(form) => form.message.clone(),
            Question::Url(page) => page.message.clone(),
            Question::Sampling(request) => {
                let content = request.messages.iter().flat_map(|message| &message.content);
                content.filter_map(Content::as_text).collect::<Vec<_>>().join("\n")
            }
            other => other.method().into(),
        };
        self.asked.push(question);
        let Some(at) = self.answers.iter().position(|(about, _)| text.contains(about)) else {
            let error = Error::Unanswered(format!("no answer was scripted for {text:?}"));
            self.unanswered.push(text);
            return Err(error);
        };
        Ok(self.answers.remove(at).1)
    }

    fn remember(&mut self, event: Wire<'_>) {
        self.messages.push_back(match event {
            Wire::Sent(message) => format!("> {message:.1000}"),
            Wire::Received(message) => format!("< {message:.1000}"),
            _ => return,
        });
        if self.messages.len() > SHOWN_MESSAGES {
            self.messages.pop_front();
        }
    }
}

/// One request of a call of 2026-07-28, whose final result is a `T`. It belongs to no client, so
/// it can be sent any number of times, to any replica.
#[derive(Clone, Debug)]
#[must_use = "a round does nothing until it is sent"]
pub struct Round<T> {
    method: &'static str,
    params: Value,
    questions: Vec<(String, Question)>,
    result: PhantomData<fn() -> T>,
}

impl Round<ToolResult> {
    /// The first round of a tool call.
    pub fn call(tool: &str, arguments: impl Serialize) -> Self {
        Self::first(method::CALL_TOOL, json!({ "name": tool, "arguments": arguments }))
    }
}

impl Round<PromptResult> {
    /// The first round of getting a prompt.
    pub fn prompt(name: &str, arguments: impl Serialize) -> Self {
        Self::first(method::GET_PROMPT, json!({ "name": name, "arguments": arguments }))
    }
}

impl Round<ReadResult> {
    /// The first round of reading a resource.
    pub fn read(uri: &str) -> Self {
        Self::first(method::READ_RESOURCE, json!({ "uri": uri }))
    }
}

impl<T: DeserializeOwned> Round<T> {
    fn first(method: &'static str, params: Value) -> Self {
        Self { method, params, questions: Vec::new(), result: PhantomData }
    }

    /// The request that sends this round. Awaiting it goes on to the end of the call, with the
    /// client's script for any further questions.
    pub fn send(&self, to: &Client) -> Request<T> {
        to.request(self.method, &self.params).typed()
    }

    /// Sends this round, which must end with questions, and gives the next, with no answers yet.
    pub async fn next(&self, on: &Client) -> Self {
        let required = match self.send(on).raw().step().await {
            Ok(Step::Input(required)) => required,
            other => panic!("the round did not end with questions: {other:?}"),
        };
        let mut params = self.params.clone();
        params["inputResponses"] = Value::Null;
        params["requestState"] = json!(required)["requestState"].take();
        let questions = required.questions().unwrap_or_else(|error| panic!("{error}"));
        Self { questions, ..Self::first(self.method, params) }
    }

    /// The questions that this round is to answer, each with its key.
    pub fn questions(&self) -> &[(String, Question)] {
        &self.questions
    }

    /// This round with an answer to the question `key`. It is sent unchecked.
    pub fn answer(&self, key: &str, answer: impl Into<Answer>) -> Self {
        let mut params = self.params.clone();
        params["inputResponses"][key] = json!(answer.into());
        Self { questions: self.questions.clone(), ..Self::first(self.method, params) }
    }

    /// This round with the fields of a form or, given `Value::Null`, consent to a URL.
    pub fn accept(&self, key: &str, fields: Value) -> Self {
        self.answer(key, Answer::accept(fields))
    }
}
