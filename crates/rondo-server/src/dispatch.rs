//! From a method to its handler. All of this speaks 2026-07-28, whatever the client does.

use std::sync::Arc;

use rondo_wire::{
    RpcError,
    model::{Discovery, TASKS, ToolResult},
    names::method,
};

use crate::{
    BoxFuture, Context, Error, Kind, Reply, Result, catalog, error::Failure, subscriptions, tasks,
};

pub(crate) type Work = BoxFuture<'static, Result<Reply>>;
pub(crate) type Middleware = Arc<dyn Fn(Context, Next) -> Work + Send + Sync>;
pub(crate) type Introduce =
    Arc<dyn Fn(Context, Discovery) -> BoxFuture<'static, Result<Discovery>> + Send + Sync>;
pub(crate) type CustomMethod = Arc<dyn Fn(&Context) -> Result<Work> + Send + Sync>;

/// The rest of the way from a middleware to the handler.
#[derive(Debug)]
pub struct Next {
    cx: Context,
    passed: usize,
}

impl Next {
    /// Passes the request on.
    pub async fn run(self) -> Result<Reply> {
        pass(&self.cx, self.passed).await
    }
}

pub(crate) async fn dispatch(cx: &Context) -> Result<Reply> {
    pass(cx, 0).await
}

async fn pass(cx: &Context, passed: usize) -> Result<Reply> {
    match cx.engine().server.middleware.get(passed) {
        Some(middleware) => {
            middleware(cx.clone(), Next { cx: cx.clone(), passed: passed + 1 }).await
        }
        None if cx.params().method() == method::CALL_TOOL && cx.engine().offers(Kind::Tool) => {
            catalog::call_tool(cx).await
        }
        // Boxed, so that a tool call does not carry the room that these need.
        None => Box::pin(route(cx)).await,
    }
}

async fn route(cx: &Context) -> Result<Reply> {
    let (engine, name) = (cx.engine(), cx.params().method());
    let (prompts, resources) = (engine.offers(Kind::Prompt), engine.offers(Kind::Resource));
    match name {
        method::DISCOVER => Ok(Reply::new(&discover(cx).await?)?.with_cache(engine.server.cache)),
        method::LISTEN => subscriptions::listen(cx).await,
        method::LIST_TOOLS if engine.offers(Kind::Tool) => catalog::list_tools(cx),
        method::LIST_PROMPTS if prompts => catalog::list_prompts(cx),
        method::GET_PROMPT if prompts => catalog::get_prompt(cx).await,
        method::LIST_RESOURCES if resources => catalog::list_resources(cx).await,
        method::LIST_TEMPLATES if resources => catalog::list_templates(cx),
        method::READ_RESOURCE if resources => catalog::read_resource(cx).await,
        method::COMPLETE if engine.offers_completions() => catalog::complete(cx).await,
        _ => match engine.server.methods.get(name) {
            Some(custom) => custom(cx)?.await,
            None if name == method::GET_TASK => tasks::get(cx).await,
            None if name == method::UPDATE_TASK => tasks::update(cx).await,
            None if name == method::CANCEL_TASK => tasks::cancel(cx).await,
            None => Err(RpcError::method_not_found(name).into()),
        },
    }
}

pub(crate) async fn discover(cx: &Context) -> Result<Discovery> {
    let server = &cx.engine().server;
    let revisions: Vec<_> = server.revisions.iter().map(ToString::to_string).collect();
    let mut discovery = Discovery::new(revisions, cx.engine().capabilities());
    if cx.engine().offers(Kind::Tool) {
        discovery.capabilities = discovery.capabilities.with(&["extensions", TASKS]);
    }
    discovery.instructions.clone_from(&server.instructions);
    match &server.introduce {
        Some(change) => change(cx.clone(), discovery).await,
        None => Ok(discovery),
    }
}

/// A tool reports its failure in a result, so that the model can read it.
pub(crate) fn report(cx: &Context, error: Error) -> Result<Reply, RpcError> {
    match error.0 {
        Failure::Message(message) if cx.params().method() == method::CALL_TOOL => {
            Ok(ToolResult::error(message).into())
        }
        _ => Err(error.into_rpc()),
    }
}

/// Whether the result of a method carries `ttlMs` and `cacheScope`.
pub(crate) fn is_cacheable(name: &str) -> bool {
    use method::*;
    matches!(
        name,
        DISCOVER | LIST_TOOLS | LIST_PROMPTS | LIST_RESOURCES | LIST_TEMPLATES | READ_RESOURCE
    )
}

/// Whether a request is the protocol's own, in any revision.
pub(crate) fn is_standard(name: &str) -> bool {
    use method::*;
    is_cacheable(name)
        || matches!(name, CALL_TOOL | GET_PROMPT | COMPLETE | LISTEN)
        || matches!(name, INITIALIZE | PING | SET_LOG_LEVEL | SUBSCRIBE | UNSUBSCRIBE)
}
