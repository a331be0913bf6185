//! Lists, through every page, and what a tool's definition means for calling it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use rondo_wire::{
    Schema,
    headers::ParamHeader,
    model::{Change, Completion, PromptInfo, ResourceInfo, TemplateInfo, ToolInfo},
    names::method,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use crate::{
    Client, Error, RawResult, Result, connection::Connection, error::excerpt, request::Call,
};

const MOST_PAGES: usize = 10_000;
const MOST_BYTES: usize = 256 << 20;

/// The entries of all pages of a list. It dereferences to those that could be used.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing<T> {
    /// The entries, in the server's order.
    pub items: Vec<T>,
    /// One sentence for each entry that was left out, with its name and what is wrong with it.
    pub skipped: Vec<String>,
}

impl<T> std::ops::Deref for Listing<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> IntoIterator for Listing<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl<T> Listing<T> {
    fn skip(&mut self, name: &str, cause: impl std::fmt::Display) {
        let report = format!("{:?} is left out: {}", excerpt(name), excerpt(&cause.to_string()));
        tracing::warn!("{report}");
        self.skipped.push(report);
    }
}

/// What an argument to complete belongs to.
#[derive(Clone, Copy, Debug)]
pub enum Reference<'a> {
    /// The prompt with this name.
    Prompt(&'a str),
    /// The resource template with this text.
    Template(&'a str),
}

/// What calling a tool needs of its definition, or why the tool cannot be called.
pub(crate) type KnownTools = HashMap<String, Result<Arc<KnownTool>>>;

pub(crate) struct KnownTool {
    pub(crate) mirrored: Vec<ParamHeader>,
    output: Option<Schema>,
}

impl Client {
    /// Every tool.
    pub async fn tools(&self) -> Result<Listing<ToolInfo>> {
        Ok(self.list_tools().await?.0)
    }

    /// Every prompt.
    pub async fn prompts(&self) -> Result<Listing<PromptInfo>> {
        self.list(method::LIST_PROMPTS, "prompts").await
    }

    /// Every resource.
    pub async fn resources(&self) -> Result<Listing<ResourceInfo>> {
        self.list(method::LIST_RESOURCES, "resources").await
    }

    /// Every resource template.
    pub async fn templates(&self) -> Result<Listing<TemplateInfo>> {
        self.list(method::LIST_TEMPLATES, "resourceTemplates").await
    }

    /// Every entry of any list that has pages. `key` is the member of a page that holds them.
    pub async fn list<T: DeserializeOwned>(&self, method: &str, key: &str) -> Result<Listing<T>> {
        self.list_with(method, json!({}), key).await
    }

    pub(crate) async fn list_with<T: DeserializeOwned>(
        &self,
        method: &str,
        mut params: Value,
        key: &str,
    ) -> Result<Listing<T>> {
        let mut listing = Listing { items: Vec::new(), skipped: Vec::new() };
        let (mut cursors, mut bytes) = (HashSet::new(), 0);
        loop {
            let page = self.request(method, &params).await;
            // Cached pages may have led to a cursor that the server no longer knows.
            if page.is_err() && !cursors.is_empty() {
                self.session().await?.cache.forget(&[method]);
            }
            let page = page?;
            bytes += page.json().len();
            let fault = match read_page(&page, key, &mut listing)? {
                _ if bytes > MOST_BYTES => format!("goes on past {MOST_BYTES} bytes"),
                None => return Ok(listing),
                Some(cursor) if !cursors.insert(cursor.clone()) => "repeats a cursor".into(),
                Some(_) if cursors.len() == MOST_PAGES => {
                    format!("goes on past {MOST_PAGES} pages")
                }
                Some(cursor) => {
                    params["cursor"] = cursor.into();
                    continue;
                }
            };
            return Err(Error::Protocol(format!("the server's {method} {fault}")));
        }
    }

    /// Suggests values for an argument that starts as `value`. `others` are the arguments that
    /// are already chosen, or `()`.
    pub async fn complete(
        &self,
        reference: Reference<'_>,
        argument: &str,
        value: &str,
        others: impl Serialize,
    ) -> Result<Completion> {
        #[derive(Deserialize)]
        struct Completed {
            completion: Completion,
        }
        let reference = match reference {
            Reference::Prompt(name) => json!({ "type": "ref/prompt", "name": name }),
            Reference::Template(uri) => json!({ "type": "ref/resource", "uri": uri }),
        };
        let mut params =
            json!({ "ref": reference, "argument": { "name": argument, "value": value } });
        let others = serde_json::to_value(others).map_err(|e| Error::Invalid(e.to_string()))?;
        if !others.is_null() {
            params["context"] = json!({ "arguments": others });
        }
        Ok(self.request(method::COMPLETE, params).typed::<Completed>().await?.completion)
    }

    async fn list_tools(&self) -> Result<(Listing<ToolInfo>, Arc<KnownTools>)> {
        let session = self.session().await?;
        let (identity, generation) = (session.identity(), session.cache.tools_generation());
        let mut listing = self.list::<ToolInfo>(method::LIST_TOOLS, "tools").await?;
        let mut known = KnownTools::new();
        for tool in std::mem::take(&mut listing.items) {
            let mirrored = match ParamHeader::all(&tool.input_schema) {
                _ if !session.is_modern_http() => Vec::new(),
                Ok(mirrored) => mirrored,
                Err(error) => {
                    listing.skip(&tool.name, &error);
                    let cause = format!("the tool cannot be called: {error}");
                    known.insert(tool.name, Err(Error::Invalid(cause)));
                    continue;
                }
            };
            let output = tool.output_schema.clone();
            known.insert(tool.name.clone(), Ok(Arc::new(KnownTool { mirrored, output })));
            listing.items.push(tool);
        }
        let known = Arc::new(known);
        session.cache.keep_tools(known.clone(), identity, generation);
        Ok((listing, known))
    }

    async fn learn_tools(&self, connection: &Connection) -> Result<Arc<KnownTools>> {
        let _alone = connection.cache.listing.lock().await;
        let (identity, generation) = (connection.identity(), connection.cache.tools_generation());
        if let Some(known) = connection.cache.tools(identity) {
            return Ok(known);
        }
        match self.list_tools().await {
            Ok((_, known)) => Ok(known),
            // A server that will never list its tools may still run them.
            Err(error) if error.has_code(rondo_wire::RpcError::METHOD_NOT_FOUND) => {
                connection.cache.keep_tools(Arc::default(), identity, generation);
                Ok(Arc::default())
            }
            Err(Error::Rpc(_) | Error::Protocol(_)) => Ok(Arc::default()),
            Err(error) => Err(error),
        }
    }
}

/// Adds a page's entries to `listing`, and gives the next cursor.
fn read_page<T: DeserializeOwned>(
    page: &RawResult,
    key: &str,
    listing: &mut Listing<T>,
) -> Result<Option<String>> {
    let members: HashMap<String, &RawValue> = page.decode()?;
    let member = |key: &str| members.get(key).map_or("null", |value| value.get());
    let entries: Option<Vec<&RawValue>> =
        serde_json::from_str(member(key)).map_err(|error| Error::unreadable("the list", error))?;
    for entry in entries.into_iter().flatten() {
        match serde_json::from_str(entry.get()) {
            Ok(item) => listing.items.push(item),
            Err(error) => {
                let loose: Value = serde_json::from_str(entry.get()).unwrap_or_default();
                listing.skip(
                    loose["name"].as_str().or(loose["uri"].as_str()).unwrap_or(entry.get()),
                    error,
                );
            }
        }
    }
    serde_json::from_str(member("nextCursor")).map_err(|e| Error::unreadable("the cursor", e))
}

impl Call {
    pub(crate) async fn known_tool(
        &self,
        connection: &Connection,
        name: &str,
    ) -> Result<Option<Arc<KnownTool>>> {
        let known = match connection.cache.tools(connection.identity()) {
            Some(known) => known,
            None => {
                let limit = self.timeout.min(self.idle_timeout);
                let learning: crate::BoxFuture<'_, _> =
                    Box::pin(self.client.learn_tools(connection));
                tokio::time::timeout(limit, learning).await.map_err(|_| Error::Timeout(limit))??
            }
        };
        known.get(name).cloned().transpose()
    }

    pub(crate) async fn check_output(
        &self,
        connection: &Connection,
        tool: &KnownTool,
        result: &RawResult,
    ) -> Result<()> {
        let (Err(fault), Some(name)) = (tool.check(result), &self.tool) else { return Ok(()) };
        // The tool may have changed since it was listed.
        connection.cache.invalidate(&Change::Tools);
        match self.known_tool(connection, name).await {
            Ok(Some(tool)) if tool.check(result).is_ok() => Ok(()),
            _ => Err(Error::Protocol(format!("the output of {name:?} {fault}"))),
        }
    }
}

impl KnownTool {
    fn check(&self, result: &RawResult) -> Result<(), String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Output<'a> {
            #[serde(borrow)]
            structured_content: Option<&'a RawValue>,
            is_error: Option<bool>,
        }
        let Some(schema) = &self.output else { return Ok(()) };
        if let Err(error) = schema.compile() {
            tracing::warn!(%error, "a tool's output is not checked");
            return Ok(());
        }
        let output: Output<'_> = result.decode().map_err(|error| format!("is bad: {error}"))?;
        match output.structured_content {
            _ if output.is_error == Some(true) => Ok(()),
            Some(json) => {
                schema.validate(json.get()).map_err(|e| format!("does not fit its schema: {e}"))
            }
            None => schema.validate("null").map_err(|_| "lacks `structuredContent`".into()),
        }
    }
}
