//! The contract on rmcp, set up for speed: one shared router, stateless, JSON answers, straight on
//! hyper.

mod more;
mod tools;

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;

use common::{KEY, confirm_schema, count, fillers, item, template_prefix};
use rmcp::handler::server::router::prompt::PromptRouter;
use rmcp::handler::server::router::tool::{ToolRoute, ToolRouter};
use rmcp::model::*;
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::transport::streamable_http_server::{
    SessionManager, StreamableHttpServerConfig, StreamableHttpService,
};
use rmcp::{ErrorData, RoleServer, ServerHandler, prompt_handler, tool_handler};
use tokio::sync::watch;

pub struct Server {
    tools: ToolRouter<Self>,
    prompts: PromptRouter<Self>,
    /// rmcp does not match templates. This is the least that an application could do itself.
    collections: HashMap<String, usize>,
    changes: watch::Sender<()>,
    codec: RequestStateCodec,
    form: ElicitationSchema,
}

impl Server {
    pub fn new() -> Result<Self, Box<dyn Error>> {
        let mut tools = Self::base_tools();
        for (name, about, schema) in fillers() {
            let tool =
                Tool::new(name, about, Arc::new(serde_json::from_value::<JsonObject>(schema)?));
            tools
                .add_route(ToolRoute::new_dyn(tool, |_| Box::pin(async { Ok(tools::text("ok")) })));
        }
        Ok(Self {
            tools,
            prompts: PromptRouter::new(),
            collections: (0..count("--templates")).map(|at| (template_prefix(at), at)).collect(),
            changes: watch::Sender::new(()),
            codec: RequestStateCodec::try_new(KEY)?,
            form: serde_json::from_value(confirm_schema())?,
        })
    }

    pub fn with_more(mut self) -> Self {
        self.tools.merge(Self::more_tools());
        Self { prompts: Self::prompt_router(), ..self }
    }

    /// With sessions on, rmcp answers every request as a stream, which costs more.
    pub fn into_service<M: SessionManager + Default>(
        self,
        sessions: bool,
    ) -> StreamableHttpService<Arc<Self>, M> {
        let config = StreamableHttpServerConfig::default().with_legacy_session_mode(sessions);
        let server = Arc::new(self);
        StreamableHttpService::new(
            move || Ok(server.clone()),
            Arc::default(),
            config.with_json_response(true),
        )
    }
}

#[tool_handler(router = self.tools)]
#[prompt_handler(router = self.prompts)]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_prompts().enable_resources();
        ServerConfig::new(capabilities.enable_tools().enable_tool_list_changed().build())
            .with_server_info(Implementation::new("bench", "1.0.0"))
    }

    fn accepted_subscription_filter(
        &self,
        asked: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(asked.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.changes.subscribe();
        loop {
            tokio::select! {
                () = context.cancelled() => return Ok(()),
                _ = changes.changed() => {}
            }
            // Boxed, so that a quiet stream does not hold the memory for sending.
            _ = Box::pin(context.sink().notify_tool_list_changed()).await;
        }
    }

    async fn read_resource(
        &self,
        ReadResourceRequestParams { uri, .. }: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let (prefix, id) = uri.split_at(uri.rfind('/').map_or(0, |slash| slash + 1));
        let collection = self.collections.get(prefix);
        let collection =
            collection.ok_or_else(|| ErrorData::resource_not_found("no such item", None))?;
        Ok(ReadResourceResult::new(vec![ResourceContents::text(item(*collection, id), uri)]).into())
    }
}
