//! Open questions, however they travelled. Each answer is checked here, whoever rendered it.

use std::sync::Arc;

use parking_lot::Mutex;
use rondo_mcp::{
    RpcError, Value,
    client::{Answer, Error, Result, ServerInfo},
    json,
    model::{Action, ClientCapabilities, Elicited, Question},
    serde_json::from_value,
};
use tokio::sync::oneshot;

use crate::{
    events::Events,
    session::current_job,
    table::{Entry, Table},
};

const MOST_OPEN: usize = 256;

#[derive(Clone)]
pub(crate) struct Questions {
    pub(crate) declared: ClientCapabilities,
    events: Events,
    open: Arc<Table<Arc<Open>>>,
}

struct Open {
    question: Question,
    /// Gone with the first valid answer.
    reply: Mutex<Option<oneshot::Sender<Result<Answer>>>>,
}

/// Takes a question off the page when it is answered or withdrawn.
struct Shown<'a>(Entry<Arc<Open>>, &'a Events);

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        self.1.send("settled", json!({ "question": self.0.name }));
    }
}

impl Questions {
    pub(crate) fn new(events: Events, declared: ClientCapabilities) -> Self {
        Self { declared, events, open: Arc::default() }
    }

    pub(crate) async fn ask(
        &self,
        server: &ServerInfo,
        key: Option<String>,
        question: Question,
    ) -> Result<Answer> {
        if let Some(path) = question.lacking(&self.declared) {
            let path = path.join(".");
            return Err(Error::Protocol(format!("The server asks for `{path}`, which is off")));
        }
        let agreed = self.declared.question_views() && server.capabilities.question_views();
        let view = match &question {
            // What a view answers must be checked, so a form that cannot be checked gets none.
            Question::Form(form) if agreed && form.requested_schema.compile().is_ok() => {
                form.view()
            }
            _ => None,
        };
        let mut event = json!({
            "job": current_job(),
            "key": key,
            "method": question.method(),
            "params": question.params(),
            "view": view,
        });
        let (reply, answer) = oneshot::channel();
        let open = Arc::new(Open { question, reply: Mutex::new(Some(reply)) });
        let entry = self.open.add(open, MOST_OPEN, "questions").map_err(Error::Protocol)?;
        event["question"] = entry.name.as_str().into();
        self.events.send("question", event);
        let _shown = Shown(entry, &self.events);
        answer.await.unwrap_or(Err(Error::Closed))
    }

    /// An answer that does not fit leaves the question open. `null` refuses to answer at all.
    pub(crate) fn answer(&self, name: &str, answer: Value) -> Result<(), String> {
        let closed = "The question is no longer open";
        let open = self.open.get(name).ok_or(closed)?;
        let answer = match &open.question {
            Question::Sampling(_) | Question::Roots if answer.is_null() => {
                Err(RpcError::new(-1, "The user refused the request").into())
            }
            question => Ok(check(question, answer)?),
        };
        let reply = open.reply.lock().take().ok_or(closed)?;
        reply.send(answer).map_err(|_| closed.into())
    }
}

fn check(question: &Question, answer: Value) -> Result<Answer, String> {
    let malformed = |error| format!("The answer is malformed: {error}");
    let mut answer: Elicited = match question {
        Question::Sampling(_) => return from_value(answer).map(Answer::Sampled).map_err(malformed),
        Question::Roots => return from_value(answer).map(Answer::Roots).map_err(malformed),
        _ => from_value(answer).map_err(malformed)?,
    };
    match question {
        Question::Form(form) if answer.action == Action::Accept => {
            let (schema, content) =
                (&form.requested_schema, answer.content.get_or_insert_default());
            if let Ok(Err(violation)) =
                schema.compile().map(|()| schema.validate(&json!(content).to_string()))
            {
                return Err(format!("The answer does not fit the form: {violation}"));
            }
        }
        _ => answer.content = None,
    }
    Ok(answer.into())
}
