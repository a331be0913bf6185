//! Tools.

use rondo_wire::{
    RpcError, Schema,
    headers::ParamHeader,
    model::{ToolAnnotations, ToolInfo},
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::entry::{Common, Entry, check_name, target};
use crate::{Context, Error, Reply, Result, ToolOutput, derive};

/// A function that a model can call.
#[derive(Clone)]
#[must_use = "a tool does nothing until it is added to a server"]
pub struct Tool {
    info: ToolInfo,
    common: Common,
    derived: bool,
    requires_tasks: bool,
    headers: Vec<ParamHeader>,
    pub(super) view: Option<String>,
    app_only: bool,
}

described!(Tool);

impl Tool {
    /// A tool whose schemas come from the types of its arguments and its output.
    pub fn new<A, F>(
        name: impl Into<String>,
        handler: impl Fn(Context, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output: ToolOutput> + Send + 'static,
    {
        Self { derived: true, ..Self::with_schema(name, derive::input::<A>(), handler) }
    }

    /// A tool with a hand-written input schema, which is served as it is given. The arguments are
    /// validated against it, and can be taken as a `serde_json::Value`.
    pub fn with_schema<A, F>(
        name: impl Into<String>,
        schema: impl Into<Schema>,
        handler: impl Fn(Context, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        F: Future<Output: ToolOutput> + Send + 'static,
    {
        let mut info = ToolInfo::new(name, schema);
        info.output_schema = F::Output::output_schema();
        let common = Common::new(info.input_schema.clone(), handler, ToolOutput::into_reply);
        Self {
            info,
            common,
            derived: false,
            requires_tasks: false,
            headers: Vec::new(),
            view: None,
            app_only: false,
        }
    }

    /// A hand-written schema for the structured output, which is checked against it.
    pub fn output_schema(mut self, schema: impl Into<Schema>) -> Self {
        self.info.output_schema = Some(schema.into());
        self
    }

    /// Refuses clients that take no tasks, with -32021, before the handler runs. The handler still
    /// says where the task begins, with [`Context::detach`].
    pub fn requires_tasks(mut self) -> Self {
        self.requires_tasks = true;
        self
    }

    /// Hints whether it changes nothing. Clients assume that it changes something.
    pub fn read_only(self, yes: bool) -> Self {
        self.hint(|hints| hints.read_only_hint = Some(yes))
    }

    /// Hints whether it may delete or overwrite. Clients assume that it may.
    pub fn destructive(self, yes: bool) -> Self {
        self.hint(|hints| hints.destructive_hint = Some(yes))
    }

    /// Hints whether a second call with the same arguments changes nothing more. Clients assume not.
    pub fn idempotent(self, yes: bool) -> Self {
        self.hint(|hints| hints.idempotent_hint = Some(yes))
    }

    /// Hints whether it reaches outside a closed domain, as a web search does. Clients assume so.
    pub fn open_world(self, yes: bool) -> Self {
        self.hint(|hints| hints.open_world_hint = Some(yes))
    }

    /// Names the [`View`](crate::View) that shows its calls. Other hosts show only its result.
    pub fn view(mut self, uri: impl Into<String>) -> Self {
        self.view = Some(uri.into());
        self
    }

    /// Keeps it from the model, for the server's views to call. A client that shows no views would
    /// not know to hide it, so for such a client it does not exist. This is not access control.
    pub fn app_only(mut self) -> Self {
        self.app_only = true;
        self
    }

    fn hint(mut self, set: impl FnOnce(&mut ToolAnnotations)) -> Self {
        set(self.info.annotations.get_or_insert_default());
        self
    }

    fn check_output(&self, reply: &mut Reply) -> Result<()> {
        let (Some(schema), Some(result)) = (&self.info.output_schema, reply.tool_result_mut())
        else {
            return Ok(());
        };
        let problem = match &result.structured_content {
            _ if result.is_error => return Ok(()),
            Some(output) => schema.validate(output.get()).err().map(|problem| problem.to_string()),
            None => Some("there is no structured output".into()),
        };
        problem.map_or(Ok(()), |problem| {
            Err(Error::new(format!("The tool ran, but its output breaks its schema: {problem}")))
        })
    }
}

impl Entry for Tool {
    const NOUN: &str = "tool";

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
        if let Some(view) = &self.view {
            self.info.set_view(view);
        }
        if self.app_only {
            self.info.set_app_only();
            let others = self.common.visibility.take();
            self.common.visibility = Some(std::sync::Arc::new(move |cx| {
                cx.client_capabilities().views() && others.as_ref().is_none_or(|to| to(cx))
            }));
        }
        self.common.check_schema(self.derived)?;
        if let Some(schema) = &self.info.output_schema {
            if !schema.as_value().is_object() {
                return Err("its output schema must be a JSON object".into());
            }
            schema.check().map_err(|error| format!("its output has an {error}"))?;
        }
        self.headers =
            ParamHeader::all(&self.info.input_schema).map_err(|error| error.to_string())?;
        self.info.input_schema = self.info.input_schema.packed();
        self.common.rules.schema = self.info.input_schema.clone();
        self.info.output_schema = self.info.output_schema.as_ref().map(Schema::packed);
        Ok(())
    }
}

pub(crate) async fn call_tool(cx: &Context) -> Result<Reply> {
    let name = target(cx)?;
    let tool =
        cx.catalog().0.tools.find(cx, &name).ok_or_else(|| RpcError::unknown("tool", &name))?;
    if tool.requires_tasks {
        crate::tasks::require(cx)?;
    }
    let arguments = cx.params().arguments();
    if !arguments.starts_with('{') {
        return Err(
            RpcError::invalid_params("Invalid params: `arguments` must be an object").into()
        );
    }
    let work = tool.common.start(cx, arguments);
    let mut reply =
        work.map_err(|problem| Error::new(format!("Invalid arguments: {problem}")))?.await?;
    tool.check_output(&mut reply)?;
    Ok(reply)
}

/// Checks the `Mcp-Param-*` headers of a call against its arguments.
pub(crate) fn check_param_headers(cx: &Context) -> Result<(), RpcError> {
    let tool = cx.catalog().0.tools.get(&target(cx)?);
    let Some(tool) = tool.filter(|tool| !tool.headers.is_empty() && tool.common.is_visible(cx))
    else {
        return Ok(());
    };
    let arguments = serde_json::from_str(cx.params().arguments()).unwrap_or_default();
    tool.headers
        .iter()
        .try_for_each(|header| header.check(cx.0.origin.header(header.name())?, &arguments))
}
