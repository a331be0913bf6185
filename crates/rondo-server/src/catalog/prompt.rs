//! Prompts.

use rondo_wire::{
    RpcError,
    model::{PromptArgument, PromptInfo},
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    completion,
    entry::{Common, Entry, check_name, target},
};
use crate::{Context, PromptOutput, Reply, Result, derive};

/// Messages that a user picks to start a conversation with.
#[derive(Clone)]
#[must_use = "a prompt does nothing until it is added to a server"]
pub struct Prompt {
    info: PromptInfo,
    common: Common,
}

described!(Prompt);
completed!(Prompt);

impl Prompt {
    /// A prompt whose arguments are the fields of `A`. Clients send strings, which are converted.
    pub fn new<A, F>(
        name: impl Into<String>,
        handler: impl Fn(Context, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output: PromptOutput> + Send + 'static,
    {
        let common = Common::new(derive::input::<A>(), handler, PromptOutput::into_reply);
        Self { info: PromptInfo::new(name), common }
    }
}

impl Entry for Prompt {
    const NOUN: &str = "prompt";

    fn key(&self) -> &str {
        &self.info.name
    }

    fn common(&self) -> &Common {
        &self.common
    }

    fn describe(&self) -> Value {
        json!(self.info)
    }

    fn prepare(&mut self) -> Result<(), String> {
        check_name(&self.info.name)?;
        self.common.check_schema(true)?;
        let arguments = self.common.properties().map(|(name, property)| {
            let mut argument = PromptArgument::new(name);
            argument.title = property["title"].as_str().map(String::from);
            argument.description = property["description"].as_str().map(String::from);
            argument.required = Some(self.common.is_required(name));
            argument
        });
        let arguments: Vec<_> = arguments.collect();
        let names: Vec<_> = arguments.iter().map(|argument| argument.name.clone()).collect();
        self.info.arguments = (!arguments.is_empty()).then_some(arguments);
        completion::prepare(&mut self.common, &names)
    }
}

pub(crate) async fn get_prompt(cx: &Context) -> Result<Reply> {
    let name = target(cx)?;
    let prompt =
        cx.catalog().0.prompts.find(cx, &name).ok_or_else(|| RpcError::unknown("prompt", &name))?;
    let work = prompt.common.start(cx, cx.params().arguments());
    work.map_err(|problem| RpcError::invalid_params(format!("Invalid arguments: {problem}")))?.await
}
