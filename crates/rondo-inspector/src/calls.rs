//! Requests, followed by hand through rounds and tasks, so that the page sees each stage, and also
//! results that a client would refuse.

use std::{collections::HashMap, pin::pin, time::Duration};

use futures_util::{
    StreamExt,
    future::{AbortHandle, abortable, try_join_all},
    stream::FuturesUnordered,
};
use rondo_mcp::{
    JsonObject, Value,
    client::{Answer, Error, InputRequired, Polled, Result, TaskHandle},
    json,
    model::{Change, Question, SubscriptionFilter, ToolInfo},
    wire::names::method,
};
use serde::Deserialize;

use crate::session::{Session, current_job};

const MOST_ROUNDS: usize = 100;
/// The least wait before a server is asked again with nothing new.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

impl Session {
    pub(crate) async fn request(&self, method: &str, params: Value) -> Result<Value> {
        let (events, job) = (self.events.clone(), current_job());
        let mut request = self.client()?.request(method, &params).on_progress(move |progress| {
            events.offer("progress", json!({ "job": job, "progress": progress }));
        });
        for answered in 0.. {
            let raw = request.send().await?;
            let mut result: Value = raw.decode()?;
            match result["resultType"].as_str() {
                Some("input_required") if answered == MOST_ROUNDS => break,
                Some("input_required") => {
                    let round: InputRequired = raw.decode()?;
                    let questions = round.questions()?.into_iter();
                    let answers =
                        try_join_all(questions.map(|(key, one)| self.ask(key, one))).await?;
                    if answers.is_empty() {
                        tokio::time::sleep(SHORTEST_PAUSE).await;
                    }
                    request = request.resume(&round, answers);
                    continue;
                }
                Some("task") => {
                    result = self.follow(result["taskId"].as_str().unwrap_or_default()).await?;
                }
                _ => {}
            }
            if method == method::CALL_TOOL {
                self.check_output(params["name"].as_str().unwrap_or_default(), &result);
            }
            return Ok(result);
        }
        Err(Error::Protocol(format!("the server still asks for input after {MOST_ROUNDS} rounds")))
    }

    pub(crate) async fn call_for_view(&self, name: &str, arguments: JsonObject) -> Result<Value> {
        if !self.tools.lock().contains_key(name) {
            self.list(method::LIST_TOOLS, "tools").await?;
        }
        if !self.tools.lock().get(name).is_some_and(ToolInfo::is_for_views) {
            return Err(Error::Invalid(format!("The server has no tool {name:?} for views")));
        }
        self.request(method::CALL_TOOL, json!({ "name": name, "arguments": arguments })).await
    }

    pub(crate) async fn list(&self, method: &str, key: &str) -> Result<Value> {
        let items = self.client()?.list::<Value>(method, key).await?.items;
        if method == method::LIST_TOOLS {
            let tools = items.iter().filter_map(|tool| ToolInfo::deserialize(tool).ok());
            *self.tools.lock() = tools.map(|tool| (tool.name.clone(), tool)).collect();
        }
        Ok(items.into())
    }

    pub(crate) async fn watch(&self, filter: SubscriptionFilter) -> Result<Value> {
        let mut changes = self.client()?.subscribe(filter).await?;
        while let Some(change) = changes.next().await {
            let change = change?;
            let uri = if let Change::Resource(uri) = &change { Some(uri) } else { None };
            let event = json!({ "job": current_job(), "method": change.method(), "uri": uri });
            self.events.offer("change", event);
        }
        Ok(Value::Null)
    }

    /// Polls a task to its end. It goes on polling while questions are open, since the task may
    /// withdraw them.
    pub(crate) async fn follow(&self, id: &str) -> Result<Value> {
        let task = self.client()?.task(id);
        let (mut polls, mut answering) = (task.polls(), FuturesUnordered::new());
        let mut asked = HashMap::<String, AbortHandle>::new();
        loop {
            let mut next = pin!(polls.next());
            let Polled { raw, questions, outcome, .. } = loop {
                tokio::select! {
                    polled = &mut next => break polled?,
                    Some(answered) = answering.next() => {
                        // One that was withdrawn is no failure.
                        if let Ok(Err(error)) = answered {
                            return Err(error);
                        }
                    }
                }
            };
            let shown: Value = raw.decode()?;
            self.events.offer("task", json!({ "job": current_job(), "task": shown }));
            if let Some(outcome) = outcome {
                return outcome?.decode();
            }
            for (_, withdrawn) in asked.extract_if(|key, _| questions.json(key).is_none()) {
                withdrawn.abort();
            }
            for (key, question) in raw.decode::<InputRequired>()?.questions()? {
                asked.entry(key.clone()).or_insert_with(|| {
                    let (work, handle) = abortable(self.answer_task(&task, key, question));
                    answering.push(work);
                    handle
                });
            }
        }
    }

    async fn answer_task(&self, task: &TaskHandle, key: String, question: Question) -> Result<()> {
        let (key, answer) = self.ask(key, question).await?;
        task.answer(&json!({ key: answer })).await
    }

    async fn ask(&self, key: String, question: Question) -> Result<(String, Answer)> {
        let answer =
            self.questions.ask(&self.client()?.server(), Some(key.clone()), question).await?;
        Ok((key, answer))
    }

    fn check_output(&self, tool: &str, result: &Value) {
        let schema = self.tools.lock().get(tool).and_then(|tool| tool.output_schema.clone());
        if let Some(schema) = schema.filter(|_| result["isError"] != true)
            && schema.compile().is_ok()
            && let Err(violation) = schema.validate(&result["structuredContent"].to_string())
        {
            let text = format!("The structured output does not fit its schema: {violation}");
            self.events.send("warning", json!({ "job": current_job(), "text": text }));
        }
    }
}
