//! A server's questions. They stay the text that it wrote, but for what their client lacks.

use futures_util::future::try_join_all;
use rondo_mcp::{
    Context, RpcError,
    model::Question,
    wire::{RawObject, downgrade, names::method},
};
use serde_json::value::{RawValue, to_raw_value};

use crate::{call::Result, objects::object, upstream::Backend, uris};

pub(crate) type Answer = Result<Box<RawValue>>;

/// Readies the `inputRequests` of a round for a new client.
pub(crate) fn fit(cx: &Context, backend: &Backend, questions: &mut RawObject) -> Result<()> {
    check(cx, questions)?;
    edit_params(questions, |method, params| fit_hint(cx, backend, method, params));
    Ok(())
}

/// Has `change` edit each question's parameters, given its method.
pub(crate) fn edit_params(questions: &mut RawObject, change: impl Fn(&str, &mut RawObject)) {
    for (key, _) in questions.clone().iter() {
        let (mut question, method, before) = parts(questions, key);
        let mut params = before.clone();
        change(&method, &mut params);
        if params != before {
            question.set("params", &params);
            questions.set(key, &question);
        }
    }
}

/// Puts the questions of a round to an old client, and gives their answers or why one has none.
pub(crate) async fn put_all(
    cx: &Context,
    backend: &Backend,
    questions: &RawObject,
) -> Result<Result<RawObject, String>> {
    check(cx, questions)?;
    let ask = async |key| {
        let (_, method, params) = parts(questions, key);
        let failed = |error: RpcError| format!("The question `{key}` failed: {}", error.message);
        put(cx, backend, &method, params).await.map(|answer| (key, answer)).map_err(failed)
    };
    let keys = Vec::from_iter(questions.iter().map(|(key, _)| key));
    Ok(try_join_all(keys.into_iter().map(ask)).await.map(object))
}

/// Sends an old client a direct request.
pub(crate) async fn put(
    cx: &Context,
    backend: &Backend,
    method: &str,
    mut params: RawObject,
) -> Answer {
    fit_hint(cx, backend, method, &mut params);
    let fitted = params.edit(|params| {
        let members = params.as_object().cloned().unwrap_or_default();
        let Ok(question) = Question::from_parts(method, members) else { return Ok(()) };
        downgrade::question_params(cx.revision(), &question, &random_id().to_string(), params)
    });
    fitted.map_err(RpcError::invalid_params)?;
    let (params, limit) =
        (to_raw_value(&params).expect("it was JSON"), backend.shared.settings.answer_timeout);
    let expired = |_| Err(RpcError::internal(format!("No answer came within {limit:?}")));
    tokio::time::timeout(limit, cx.request(method, &params)).await.unwrap_or_else(expired)
}

pub(crate) fn random_id() -> u64 {
    getrandom::u64().expect("the operating system has a source of randomness")
}

/// One question, its method and its parameters.
fn parts(questions: &RawObject, key: &str) -> (RawObject, String, RawObject) {
    let question: RawObject = questions.get(key).unwrap_or_default();
    let (method, params) = (question.get("method"), question.get("params"));
    (question, method.unwrap_or_default(), params.unwrap_or_default())
}

/// A client is asked only what it declared. A kind that no revision has is left to it.
fn check(cx: &Context, questions: &RawObject) -> Result<()> {
    let known: Vec<Question> = questions.iter().filter_map(|(key, _)| questions.get(key)).collect();
    Question::check_all(&known, cx.client_capabilities())
}

/// The server may believe that every client has views. One that has none gets the plain form.
fn fit_hint(cx: &Context, backend: &Backend, method: &str, params: &mut RawObject) {
    uris::expose_views(backend, params);
    if method == method::ELICIT
        && !cx.client_capabilities().question_views()
        && let Some(mut ui) =
            params.get("_meta").and_then(|all: RawObject| all.get::<RawObject>("ui"))
        && ui.remove("resourceUri").is_some()
    {
        params.set_meta("ui", Some(ui).filter(|ui| !ui.is_empty()));
    }
}
