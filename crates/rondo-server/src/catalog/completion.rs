//! Suggestions for the arguments of prompts and templates.

use std::{collections::HashMap, future::ready, sync::Arc};

use rondo_wire::{RpcError, model::Completion};
use serde::Deserialize;
use serde_json::json;

use super::entry::{Common, Entry};
use crate::{BoxFuture, Context, Reply, Result};

pub(super) type Completer =
    Arc<dyn Fn(Context, Completing) -> BoxFuture<'static, Result<Vec<String>>> + Send + Sync>;

/// The protocol's limit on one answer.
const MOST_VALUES: usize = 100;

/// An argument that the user is typing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Completing {
    /// What has been typed so far.
    pub value: String,
    /// The arguments that are filled in already.
    pub arguments: HashMap<String, String>,
}

#[derive(Deserialize)]
struct Params {
    r#ref: Reference,
    argument: Argument,
    context: Option<Filled>,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Reference {
    #[serde(rename = "ref/prompt")]
    Prompt { name: String },
    #[serde(rename = "ref/resource")]
    Resource { uri: String },
}

#[derive(Deserialize)]
struct Argument {
    name: String,
    value: String,
}

#[derive(Deserialize)]
struct Filled {
    arguments: Option<HashMap<String, String>>,
}

pub(crate) async fn complete(cx: &Context) -> Result<Reply> {
    let Params { r#ref, argument, context } = cx.params().decode()?;
    let completer = |entry: &Common| {
        let found = entry.completers.iter().find(|(name, _)| *name == argument.name);
        cx.check_scopes(&entry.scopes).map(|()| found.map(|(_, found)| found.clone()))
    };
    let completer = match r#ref {
        Reference::Prompt { name } => {
            let prompt = cx.catalog().0.prompts.find(cx, &name);
            completer(prompt.ok_or_else(|| RpcError::unknown("prompt", &name))?.common())
        }
        Reference::Resource { uri } => {
            let resource = cx.catalog().resource_shelf(&uri).find(cx, &uri);
            completer(
                resource.ok_or_else(|| RpcError::unknown("resource template", &uri))?.common(),
            )
        }
    };
    let arguments = context.and_then(|filled| filled.arguments).unwrap_or_default();
    let mut values = match completer? {
        Some(suggest) => {
            suggest(cx.clone(), Completing { value: argument.value, arguments }).await?
        }
        None => Vec::new(),
    };
    let total = values.len();
    values.truncate(MOST_VALUES);
    let mut completion = Completion::new(values);
    (completion.total, completion.has_more) = (Some(total as u64), Some(total > MOST_VALUES));
    Reply::new(&json!({ "completion": completion }))
}

/// Checks that each completer has an argument, and gives one to each enum that has none.
pub(super) fn prepare(entry: &mut Common, arguments: &[String]) -> Result<(), String> {
    if let Some((name, _)) = entry.completers.iter().find(|(name, _)| !arguments.contains(name)) {
        return Err(format!("it completes `{name}`, which is not one of its arguments"));
    }
    let enums = entry.properties().filter_map(|(name, property)| {
        let choices: Vec<String> = serde_json::from_value(property.get("enum")?.clone()).ok()?;
        let suggest: Completer = Arc::new(move |_, typed| {
            let typed = typed.value.to_lowercase();
            let fitting = choices.iter().filter(|choice| choice.to_lowercase().starts_with(&typed));
            Box::pin(ready(Ok(fitting.cloned().collect())))
        });
        Some((name.clone(), suggest))
    });
    let enums: Vec<_> = enums.collect();
    entry.completers.extend(enums);
    Ok(())
}
