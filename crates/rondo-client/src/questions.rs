//! Puts a server's questions to the application's handler, however they travelled.

use std::sync::Arc;

use rondo_wire::{
    JsonObject, Params, RpcError,
    model::{Action, ClientCapabilities, Elicited, Form, Question, Roots, Sampled},
    names::method,
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Builder, Error, Result, ServerInfo, connection::Connection, request::Call};

const MOST_IN_A_ROUND: usize = 256;

/// A kind of question that a handler can answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QuestionKind {
    /// A form for the user.
    Form,
    /// A page for the user to open. Show the URL in full and get consent first.
    Url,
    /// A message from the model.
    Sampling,
    /// A message from the model, which may use the server's tools.
    SamplingWithTools,
    /// The folders that the client works in.
    Roots,
}

impl QuestionKind {
    pub(crate) fn capability(self) -> &'static [&'static str] {
        match self {
            Self::Form => &["elicitation", "form"],
            Self::Url => &["elicitation", "url"],
            Self::Sampling => &["sampling"],
            Self::SamplingWithTools => &["sampling", "tools"],
            Self::Roots => &["roots"],
        }
    }
}

/// A question, and who asks it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Asked {
    /// What is asked.
    pub question: Question,
    /// Its key in the round. An old server's direct request has none.
    pub key: Option<String>,
    /// The server. Name it to the user.
    pub server: Arc<ServerInfo>,
}

/// The answer to a question.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Answer {
    /// To a form or a URL.
    Elicited(Elicited),
    /// To a request for a message.
    Sampled(Sampled),
    /// To a request for roots.
    Roots(Roots),
    /// Any JSON, sent unchecked.
    Raw(Value),
}

impl Answer {
    /// Submits a form with these fields, or agrees to a URL with `Value::Null`. From a handler,
    /// fields that are left out get their defaults.
    pub fn accept(fields: Value) -> Self {
        match fields {
            Value::Object(fields) => Elicited::accept(fields).into(),
            _ => Elicited::new(Action::Accept).into(),
        }
    }

    /// Says no to a form or a URL.
    pub fn decline() -> Self {
        Elicited::new(Action::Decline).into()
    }

    /// Dismisses a form or a URL.
    pub fn cancel() -> Self {
        Elicited::new(Action::Cancel).into()
    }
}

impl From<Elicited> for Answer {
    fn from(answer: Elicited) -> Self {
        Self::Elicited(answer)
    }
}

impl From<Sampled> for Answer {
    fn from(answer: Sampled) -> Self {
        Self::Sampled(answer)
    }
}

impl From<Roots> for Answer {
    fn from(answer: Roots) -> Self {
        Self::Roots(answer)
    }
}

/// Answers the questions of one round, all at the same time.
pub(crate) async fn answer_all(
    call: &Call,
    questions: Vec<(String, Question)>,
) -> Result<Vec<(String, Answer)>> {
    if questions.len() > MOST_IN_A_ROUND {
        return Err(Error::Protocol(format!("a round has over {MOST_IN_A_ROUND} questions")));
    }
    let (settings, declared) = (call.client.settings(), call.declared());
    // Nobody is troubled with a round that cannot be finished.
    questions.iter().try_for_each(|(_, question)| check_declared(question, declared))?;
    let answers = questions.into_iter().map(|(key, question)| async move {
        let asked = Asked { question, key: Some(key.clone()), server: call.client.server() };
        Ok((key, ask(settings, asked).await?))
    });
    let answers = futures_util::future::try_join_all(answers);
    call.client.context().closed.run_until_cancelled(answers).await.ok_or(Error::Closed)?
}

/// Answers an old server's direct request.
pub(crate) async fn answer_request(
    connection: &Connection,
    request: &Params,
) -> Result<Value, RpcError> {
    let (settings, method) = (connection.settings(), request.method());
    if !matches!(method, method::ELICIT | method::SAMPLE | method::LIST_ROOTS) {
        return Err(RpcError::method_not_found(method));
    }
    let question = Question::from_parts(method, request.decode()?)
        .map_err(|error| RpcError::invalid_params(error.to_string()))?;
    check_declared(&question, &settings.capabilities).map_err(|error| match method {
        method::ELICIT if settings.capabilities.has(&["elicitation"]) => {
            RpcError::invalid_params(error.to_string())
        }
        _ => RpcError::new(RpcError::METHOD_NOT_FOUND, error.to_string()),
    })?;
    let server = connection.server.get().cloned();
    let server = server.ok_or_else(|| RpcError::invalid_request("The handshake is not over"))?;
    match ask(settings, Asked { question, key: None, server }).await {
        Ok(answer) => Ok(json!(answer)),
        Err(Error::Rpc(error)) => Err(error),
        // The application's own words are not for the server.
        Err(error) => {
            tracing::warn!(%error, "a question got no answer");
            Err(RpcError::internal("The client could not answer"))
        }
    }
}

fn check_declared(question: &Question, declared: &ClientCapabilities) -> Result<()> {
    question.lacking(declared).map_or(Ok(()), |path| {
        let path = path.join(".");
        Err(Error::Unanswered(format!("the server asks for `{path}`, which the client lacks")))
    })
}

async fn ask(settings: &Builder, asked: Asked) -> Result<Answer> {
    let Some(handler) = &settings.on_question else {
        return Err(Error::Unanswered("the server asks, and the client has no handler".into()));
    };
    let question = asked.question.clone();
    let mut answer = handler(asked).await?;
    match (&question, &mut answer) {
        (Question::Form(form), Answer::Elicited(reply)) if reply.action == Action::Accept => {
            complete(form, reply.content.get_or_insert_default())?;
        }
        (Question::Form(_) | Question::Url(_), Answer::Elicited(reply)) => reply.content = None,
        (Question::Roots, Answer::Roots(Roots { roots, .. })) => {
            if let Some(root) = roots.iter().find(|root| !root.uri.starts_with("file://")) {
                let uri = &root.uri;
                return Err(Error::Unanswered(format!("the root {uri:?} is not a file:// URI")));
            }
        }
        (Question::Sampling(_), Answer::Sampled(_)) | (_, Answer::Raw(_)) => {}
        _ => {
            let method = question.method();
            return Err(Error::Unanswered(format!("the answer is of the wrong kind for {method}")));
        }
    }
    Ok(answer)
}

/// Fills in a form's defaults, and checks its fields.
fn complete(form: &Form, fields: &mut JsonObject) -> Result<()> {
    let schema = &form.requested_schema;
    for (name, field) in schema.as_value()["properties"].as_object().into_iter().flatten() {
        if let Some(default) = field.get("default").filter(|default| !default.is_null()) {
            fields.entry(name).or_insert_with(|| default.clone());
        }
    }
    match schema.compile().map(|()| schema.validate(&json!(fields).to_string())) {
        Ok(Err(violation)) => {
            Err(Error::Unanswered(format!("the answer does not fit the form: {violation}")))
        }
        // A schema that cannot be used here is left to the server.
        _ => Ok(()),
    }
}
