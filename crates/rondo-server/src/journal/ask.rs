//! Questions: forms, URLs, sampling and roots.

use std::{
    fmt,
    future::pending,
    mem::DropGuard,
    pin::Pin,
    task::{self, Poll},
};

use rondo_wire::{
    JsonObject, RpcError, Schema, for_each_member,
    model::{Action, Form, Question, Root, Roots, Sampled, SamplingRequest, UrlRequest},
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use smol_str::{SmolStr, format_smolstr};

use super::{Answer, Asked, Fact, Round, Slot, Source, Trust, round::Reached};
use crate::{BoxFuture, Context, arguments, derive, token};

/// A question that has changed in this many rounds in a row never settles.
const MOST_CHANGES: u8 = 3;
/// A client that has sent this many answers that do not fit will not send one that does.
const MOST_MISFITS: u8 = 10;

/// The user did not answer. With `?` it ends the call with a tool error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// They said no.
    Declined,
    /// They dismissed the question without choosing.
    Cancelled,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Declined => "The user declined the question",
            Self::Cancelled => "The user cancelled the question",
        })
    }
}

impl std::error::Error for Refusal {}

/// A form that is about to be asked. See [`Context::ask`].
#[must_use = "a question is asked only when it is awaited"]
pub struct Ask<'a, T> {
    cx: &'a Context,
    unasked: Option<(String, Form)>,
    answer: Option<BoxFuture<'a, Result<T, Refusal>>>,
}

impl<T> Ask<'_, T> {
    /// Shows a hand-written form instead of the one from `T`, for choices known only at run time.
    pub fn schema(self, schema: impl Into<Schema>) -> Self {
        self.edit(|form| form.requested_schema = schema.into())
    }

    /// Adds a member to the question's `_meta`.
    pub fn meta(self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.edit(|form| drop(form.meta.get_or_insert_default().insert(key.into(), value.into())))
    }

    pub(crate) fn edit(mut self, edit: impl FnOnce(&mut Form)) -> Self {
        if let Some((_, form)) = &mut self.unasked {
            edit(form);
        }
        self
    }
}

impl<T: DeserializeOwned + Send + 'static> Future for Ask<'_, T> {
    type Output = Result<T, Refusal>;

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Self::Output> {
        if let Some((name, form)) = self.unasked.take() {
            self.answer = Some(Box::pin(self.cx.ask_form(name, form)));
        }
        self.answer.as_mut().map_or(Poll::Pending, |answer| answer.as_mut().poll(task))
    }
}

impl<T> fmt::Debug for Ask<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ask").field("unasked", &self.unasked).finish_non_exhaustive()
    }
}

impl Context {
    /// Asks the user to fill in a form with the fields of `T`, which must be flat.
    ///
    /// Until there is an answer this never returns: the round ends, and the handler runs again from
    /// the top. So put side effects, and values that change, in a [`step`](Self::step). Questions
    /// that are awaited together go out together. `name` is the question's key on the wire.
    ///
    /// A call fails if its client cannot be asked; see
    /// [`client_capabilities`](Self::client_capabilities).
    pub fn ask<T>(&self, name: impl Into<String>, message: impl Into<String>) -> Ask<'_, T>
    where
        T: DeserializeOwned + JsonSchema + Send + 'static,
    {
        let form = Form::new(message, derive::form::<T>());
        Ask { cx: self, unasked: Some((name.into(), form)), answer: None }
    }

    /// Asks the user to open a page, as for a payment or a secret.
    ///
    /// `Ok` is their consent, not the end of what they do there. Check that yourself, and ask in a
    /// loop until it holds.
    pub async fn ask_url(
        &self,
        name: impl Into<String>,
        message: impl Into<String>,
        url: impl Into<String>,
    ) -> Result<(), Refusal> {
        let question = Box::new(Question::Url(UrlRequest::new(message, url)));
        self.question(name.into(), question, |answer, _| read_elicited(answer, |_| Some(()))).await
    }

    /// Asks the client's model for a message.
    pub async fn sample(&self, name: impl Into<String>, request: SamplingRequest) -> Sampled {
        let question = Box::new(Question::Sampling(Box::new(request)));
        self.question(name.into(), question, |answer, _| serde_json::from_str(answer).ok()).await
    }

    /// Asks the client for the folders that it works in.
    pub async fn roots(&self, name: impl Into<String>) -> Vec<Root> {
        let read = |answer: &str, _| serde_json::from_str::<Roots>(answer).ok();
        self.question(name.into(), Box::new(Question::Roots), read).await.roots
    }

    fn ask_form<T: DeserializeOwned>(
        &self,
        name: String,
        form: Form,
    ) -> impl Future<Output = Result<T, Refusal>> {
        let schema = form.requested_schema.clone();
        self.question(name, Box::new(Question::Form(form)), move |answer, age| {
            read_elicited(answer, |content| read_fields(&schema, content, age))
        })
    }

    /// `read` gives `None` for an answer that does not fit the question. That is boxed, since each
    /// round moves it several times.
    async fn question<T>(
        &self,
        name: String,
        question: Box<Question>,
        read: impl Fn(&str, Age) -> Option<T>,
    ) -> T {
        if let Some(cause) = question.fault() {
            return self
                .fail(RpcError::internal(format!("The question `{name}` cannot be asked: {cause}")))
                .await;
        }
        if name.is_empty() || name.contains('#') {
            return self
                .fail(RpcError::internal(format!(
                    "A question's name cannot be empty or have `#`: {name:?}"
                )))
                .await;
        }
        let reached = self.reach(Slot::Question(name.as_str().into(), 0)).await;
        let error = match self.round().settle(&name, &reached, question, read) {
            Ok(Some(answer)) => return answer,
            Ok(None) => None,
            Err(error) => Some(error),
        };
        if let Some(error) = error {
            return self.fail(error).await;
        }
        let _withdraw = DropGuard::new((), |()| {
            self.round().open.retain(|(open, _)| open.slot != reached.slot)
        });
        pending().await
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Age {
    New,
    /// The answer fitted the same question in an earlier round.
    Recorded,
}

/// What an answer counts for. How a form is rendered, which is in its `_meta`, is no part of that.
fn digest(question: &Question) -> SmolStr {
    match question {
        Question::Form(form) => token::small_digest(&[
            form.message.as_bytes(),
            form.requested_schema.as_json().as_bytes(),
        ]),
        _ => token::small_digest(&[&serde_json::to_vec(question).unwrap_or_default()]),
    }
}

fn read_elicited<T>(answer: &str, read: impl Fn(&str) -> Option<T>) -> Option<Result<T, Refusal>> {
    let (mut action, mut content) = (None, "{}");
    for_each_member(answer, |key, json| match key {
        "action" if json == r#""accept""# => action = Some(Action::Accept),
        "action" => action = serde_json::from_str(json).ok(),
        "content" if json != "null" => content = json,
        _ => {}
    })?;
    match action? {
        Action::Accept => read(content).map(Ok),
        Action::Decline => Some(Err(Refusal::Declined)),
        Action::Cancel => Some(Err(Refusal::Cancelled)),
    }
}

/// Stricter than for arguments: consent is never guessed from a string. Only a field that was left
/// empty, as `null`, is forgiven.
fn read_fields<T: DeserializeOwned>(schema: &Schema, content: &str, age: Age) -> Option<T> {
    let passed_before = age == Age::Recorded && !content.contains("null");
    if passed_before || schema.validate(content).is_ok() {
        return serde_json::from_str(content)
            .ok()
            .or_else(|| arguments::convert(schema, content).ok());
    }
    let mut fields: JsonObject = serde_json::from_str(content).ok()?;
    fields.retain(|_, value| !value.is_null());
    let content = Value::Object(fields).to_string();
    schema.validate(&content).ok().and_then(|()| arguments::convert(schema, &content).ok())
}

impl Round {
    /// Finds the answer to a question, or else opens the question.
    fn settle<T>(
        &mut self,
        name: &str,
        reached: &Reached,
        question: Box<Question>,
        read: impl Fn(&str, Age) -> Option<T>,
    ) -> Result<Option<T>, RpcError> {
        let (slot, shown) = (&reached.slot, digest(&question));
        let mut asked = Asked {
            slot: slot.clone(),
            key: SmolStr::default(),
            question: shown,
            changes: 0,
            misfits: 0,
        };

        if let Some(fact) = self.recorded(reached) {
            match fact {
                Fact::Answer(answer) if answer.question == asked.question => {
                    let value = read(answer.json.get(), Age::Recorded)
                        .ok_or_else(|| super::step::undecodable(slot))?;
                    if answer.trust == Trust::Unasked {
                        asked.key.clone_from(&answer.key);
                        self.unasked.push((asked, question));
                    }
                    return Ok(Some(value));
                }
                _ => (*fact, asked.changes) = (Fact::Void, 1),
            }
        }

        let trust = self.assign_key(name, &mut asked)?;
        if let Some(trust) = trust
            && let Some(json) = self.answers.remove(&*asked.key)
        {
            if let Some(value) = read(json.get(), Age::New) {
                let answer = Answer {
                    key: asked.key.clone(),
                    question: asked.question.clone(),
                    json,
                    trust,
                };
                self.record(slot.clone(), Fact::Answer(answer));
                self.caught_up = true;
                if trust == Trust::Unasked {
                    self.unasked.push((asked, question));
                }
                return Ok(Some(value));
            }
            asked.misfits += 1;
            if asked.misfits >= MOST_MISFITS {
                let message = format!("{MOST_MISFITS} answers to the {slot} did not fit it");
                return Err(RpcError::invalid_params(message));
            }
        }
        self.open.push((asked, question));
        Ok(None)
    }

    /// Gives a question the key that it went out with, or a fresh one. Says how far an answer under
    /// that key counts, if it does.
    fn assign_key(&mut self, name: &str, asked: &mut Asked) -> Result<Option<Trust>, RpcError> {
        if let Some(before) = self.journal.asked.iter().find(|before| before.slot == asked.slot) {
            if before.question == asked.question {
                *asked = Asked { changes: 0, ..before.clone() };
                return Ok(Some(Trust::Asked));
            }
            asked.changes = before.changes + 1;
        }
        if asked.changes >= MOST_CHANGES {
            return Err(RpcError::internal(format!(
                "The {} changes in every round, so no answer can count: put the changing value in a step",
                asked.slot
            )));
        }
        let issued = self.journal.keys.entry(name.into()).or_default();
        *issued += 1;
        asked.key = if *issued == 1 { name.into() } else { format_smolstr!("{name}#{issued}") };
        Ok((self.source == Source::First && !self.journal.has_steps()).then_some(Trust::Unasked))
    }

    /// Answers that came with no state authorize nothing, so before a side effect their questions
    /// are asked after all. Says whether there were any.
    pub(super) fn ask_the_unasked(&mut self) -> bool {
        if self.unasked.is_empty() {
            return false;
        }
        for entry in &mut self.journal.entries {
            if matches!(&entry.fact, Fact::Answer(answer) if answer.trust == Trust::Unasked) {
                entry.fact = Fact::Void;
            }
        }
        for (asked, question) in &self.unasked {
            if self.open.iter().all(|(open, _)| open.slot != asked.slot) {
                self.open.push((asked.clone(), question.clone()));
            }
        }
        true
    }
}
