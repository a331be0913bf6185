//! The four tools that every server has.

use std::time::Duration;

use common::{Add, Confirm, Count, Echo, rows, verdict};
use rmcp::handler::server::tool::{InputResponses, RequestState};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::*;
use rmcp::{ErrorData, tool, tool_router};

use crate::Server;

#[tool_router(router = base_tools, vis = "pub")]
impl Server {
    #[tool(description = "Add two numbers")]
    fn add(&self, Parameters(Add { a, b }): Parameters<Add>) -> String {
        (a + b).to_string()
    }

    #[tool(description = "Return the text")]
    fn echo(&self, Parameters(Echo { text }): Parameters<Echo>) -> String {
        text
    }

    #[tool(description = "Return n rows")]
    fn rows(&self, Parameters(Count { n }): Parameters<Count>) -> CallToolResult {
        CallToolResult::structured(serde_json::to_value(rows(n)).unwrap())
    }

    #[tool(description = "Ask before acting")]
    fn confirm(
        &self,
        Parameters(Confirm { item }): Parameters<Confirm>,
        RequestState(state): RequestState,
        answers: InputResponses,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = format!("confirm {item}");
        let Some(state) = state else {
            return Ok(self.ask(format!("Confirm {item}?"), &call, &[]));
        };
        self.open(&state, &call)?;
        Ok(text(verdict(is_ok(answers), &item)))
    }
}

impl Server {
    /// Asks for the form, with `state` sealed to this `call`.
    pub fn ask(&self, message: String, call: &str, state: &[u8]) -> CallToolResponse {
        let form = ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
            meta: None,
            message,
            requested_schema: self.form.clone(),
        });
        let questions = InputRequests::from([("confirm".into(), InputRequest::Elicitation(form))]);
        let options =
            SealOptions::new().associated_data(call.as_bytes()).ttl(Duration::from_secs(600));
        InputRequiredResult::new(Some(questions), Some(self.codec.seal_with(state, &options)))
            .into()
    }

    pub fn open(&self, state: &str, call: &str) -> Result<Vec<u8>, ErrorData> {
        let opened = self.codec.open_with(state, call.as_bytes());
        opened.map_err(|_| ErrorData::invalid_params("bad requestState", None))
    }
}

pub fn is_ok(InputResponses(answers): InputResponses) -> bool {
    answers.is_some_and(|all| all.get("confirm").is_some_and(|form| form["content"]["ok"] == true))
}

pub fn text(text: impl Into<String>) -> CallToolResponse {
    CallToolResult::success(vec![ContentBlock::text(text)]).into()
}
