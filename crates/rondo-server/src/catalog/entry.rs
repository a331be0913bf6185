//! What tools, prompts and resources have in common.

use std::{any::TypeId, sync::Arc};

use rondo_wire::{RpcError, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::completion::Completer;
use crate::{
    Context, Reply, Result,
    arguments::{self, Rules},
    dispatch::Work,
};

type Handler = Arc<dyn Fn(&Context, &Rules, &str) -> Result<Work, String> + Send + Sync>;
type Visibility = Arc<dyn Fn(&Context) -> bool + Send + Sync>;

pub(super) trait Entry {
    /// What errors call it.
    const NOUN: &str;

    fn key(&self) -> &str;

    fn common(&self) -> &Common;

    /// The text that every URI it matches starts with, if it is a template.
    fn prefix(&self) -> Option<&str> {
        None
    }

    /// Its place in a list, in the shape of 2026-07-28.
    fn describe(&self) -> Value;

    /// Checks it, and works out what each call would otherwise have to.
    fn prepare(&mut self) -> Result<(), String>;
}

#[derive(Clone)]
pub(super) struct Common {
    pub(super) rules: Rules,
    handler: Handler,
    pub(super) visibility: Option<Visibility>,
    pub(super) scopes: Vec<String>,
    pub(super) needs: Vec<(TypeId, &'static str)>,
    pub(super) completers: Vec<(String, Completer)>,
    pub(super) resumable: bool,
}

impl Common {
    pub(super) fn new<A, F>(
        schema: Schema,
        handler: impl Fn(Context, A) -> F + Send + Sync + 'static,
        into_reply: fn(F::Output) -> Result<Reply>,
    ) -> Self
    where
        A: DeserializeOwned,
        F: Future + Send + 'static,
    {
        let handler: Handler = Arc::new(move |cx, rules, json| {
            let work = handler(cx.clone(), arguments::decode(rules, json)?);
            Ok(Box::pin(async move { into_reply(work.await) }))
        });
        let (visibility, scopes, needs, completers, resumable) = Default::default();
        let rules = Rules { schema, primitive: false };
        Self { rules, handler, visibility, scopes, needs, completers, resumable }
    }

    pub(super) fn is_visible(&self, cx: &Context) -> bool {
        self.visibility.as_ref().is_none_or(|visible| visible(cx))
    }

    /// Starts the handler, or says what is wrong with the arguments.
    pub(super) fn start(&self, cx: &Context, arguments: &str) -> Result<Work, String> {
        if let Err(lacking) = cx.check_scopes(&self.scopes) {
            return Ok(Box::pin(std::future::ready(Err(lacking.into()))));
        }
        let work = (self.handler)(cx, &self.rules, arguments)?;
        cx.0.resumable.store(self.resumable, std::sync::atomic::Ordering::Relaxed);
        Ok(work)
    }

    /// The names and schemas of the arguments.
    pub(super) fn properties(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.rules.schema.as_value()["properties"].as_object().into_iter().flatten()
    }

    pub(super) fn is_required(&self, name: &str) -> bool {
        let required = self.rules.schema.as_value()["required"].as_array();
        required.is_some_and(|all| all.iter().any(|required| required == name))
    }

    /// `derived` schemas are also held to what real hosts accept.
    pub(super) fn check_schema(&self, derived: bool) -> Result<(), String> {
        let schema = self.rules.schema.as_value();
        let composed =
            ["oneOf", "anyOf", "allOf"].iter().any(|keyword| schema.get(keyword).is_some());
        match (derived, schema["type"] == "object") {
            (true, object) if composed || !object => Err(
                "its arguments must be a struct with named fields; put an enum or a list in a field".into(),
            ),
            (false, false) => Err(r#"its input schema must have "type": "object""#.into()),
            _ if self.rules.primitive => Ok(()),
            _ => self.rules.schema.check().map_err(|error| error.to_string()),
        }
    }
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    if (1..=128).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(());
    }
    Err("a name has 1 to 128 letters, digits, `_`, `-` and `.`".into())
}

/// The name or URI that a request is aimed at.
pub(super) fn target(cx: &Context) -> Result<std::borrow::Cow<'_, str>, RpcError> {
    match cx.params().target() {
        Some((_, Some(target))) => Ok(target),
        other => {
            let key = other.map_or("name", |(key, _)| key);
            Err(RpcError::invalid_params(format!("Invalid params: `{key}` must be a string")))
        }
    }
}

/// The methods that describe an entry with fields `info` and `common`.
macro_rules! described {
    ($entry:ident) => {
        impl $entry {
            /// Its name for people.
            pub fn title(mut self, title: impl Into<String>) -> Self {
                self.info.title = Some(title.into());
                self
            }

            /// What it is for. Models choose by this.
            pub fn description(mut self, description: impl Into<String>) -> Self {
                self.info.description = Some(description.into());
                self
            }

            /// Adds a picture for user interfaces.
            pub fn icon(mut self, icon: impl Into<rondo_wire::model::Icon>) -> Self {
                self.info.icons.get_or_insert_default().push(icon.into());
                self
            }

            /// Adds a member to its `_meta`.
            pub fn meta(
                mut self,
                key: impl Into<String>,
                value: impl Into<serde_json::Value>,
            ) -> Self {
                self.info.meta.get_or_insert_default().insert(key.into(), value.into());
                self
            }

            /// Offers it only to some callers. For the others it does not exist.
            pub fn visible(
                mut self,
                to: impl Fn(&$crate::Context) -> bool + Send + Sync + 'static,
            ) -> Self {
                self.common.visibility = Some(std::sync::Arc::new(to));
                self
            }

            /// Makes it need these scopes. It stays listed, and a caller who lacks one is told to
            /// ask for them. With no authorization, as on stdio, nothing is checked.
            pub fn scope(mut self, scopes: &str) -> Self {
                self.common.scopes.extend($crate::caller::split_scopes(scopes));
                self
            }

            /// For the macros, which can see that each argument is a bare primitive.
            #[doc(hidden)]
            pub fn __primitive_arguments(mut self) -> Self {
                self.common.rules.primitive = true;
                self
            }

            /// Makes start-up fail unless the server has shared state of type `T`.
            pub fn needs<T: 'static>(mut self) -> Self {
                self.common.needs.push((std::any::TypeId::of::<T>(), std::any::type_name::<T>()));
                self
            }

            /// Says that a step which a crash cut off may run again, with the same idempotency key,
            /// and that a task may go on in another process, from its last finished step.
            pub fn resumable(mut self) -> Self {
                self.common.resumable = true;
                self
            }
        }

        impl std::fmt::Debug for $entry {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.info.fmt(f)
            }
        }
    };
}

/// The method that completes the arguments of an entry with a field `common`.
macro_rules! completed {
    ($entry:ident) => {
        impl $entry {
            /// Suggests values for an argument, best first. An enum is completed by itself.
            pub fn complete<F>(
                mut self,
                argument: impl Into<String>,
                suggest: impl Fn($crate::Context, $crate::Completing) -> F + Send + Sync + 'static,
            ) -> Self
            where
                F: Future<Output = $crate::Result<Vec<String>>> + Send + 'static,
            {
                let suggest =
                    std::sync::Arc::new(move |cx, typed| Box::pin(suggest(cx, typed)) as _);
                self.common.completers.push((argument.into(), suggest));
                self
            }
        }
    };
}
