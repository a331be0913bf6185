//! The tools and the prompt of the further workloads.

use common::{Count, Forest, Review, base64, image, review};
use rmcp::handler::server::tool::{InputResponses, RequestState};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::*;
use rmcp::{ErrorData, Peer, RoleServer, prompt, prompt_router, tool, tool_router};

use crate::Server;
use crate::tools::{is_ok, text};

#[tool_router(router = more_tools, vis = "pub")]
impl Server {
    #[tool(description = "Report progress n times")]
    async fn progress(
        Parameters(Count { n }): Parameters<Count>,
        meta: RequestMetaObject,
        client: Peer<RoleServer>,
    ) -> String {
        if let Some(token) = meta.get_progress_token() {
            for step in 1..=n {
                let progress = ProgressNotificationParam::new(token.clone(), step.into());
                _ = client.notify_progress(progress.with_total(n.into())).await;
            }
        }
        "done".into()
    }

    #[tool(description = "Return an image of n bytes")]
    fn image(&self, Parameters(Count { n }): Parameters<Count>) -> CallToolResult {
        CallToolResult::success(vec![ContentBlock::image(base64(&image(n)), "image/png")])
    }

    #[tool(description = "Add up the values in the trees")]
    fn sum(&self, Parameters(forest): Parameters<Forest>) -> String {
        forest.sum().to_string()
    }

    #[tool(description = "Announce that the list of tools has changed")]
    fn touch(&self) -> String {
        self.changes.send_replace(());
        "touched".into()
    }

    #[tool(description = "Ask n questions, one after the other")]
    fn survey(
        &self,
        Parameters(Count { n }): Parameters<Count>,
        RequestState(state): RequestState,
        answer: InputResponses,
    ) -> Result<CallToolResponse, ErrorData> {
        let (call, mut answers) = (format!("survey {n}"), Vec::new());
        if let Some(state) = state {
            answers = self.open(&state, &call)?;
            answers.push(is_ok(answer).into());
        }
        if answers.len() < n as usize {
            return Ok(self.ask(format!("Confirm {}?", answers.len() + 1), &call, &answers));
        }
        Ok(text(format!("{} confirmed", answers.iter().filter(|ok| **ok == 1).count())))
    }

    #[tool(description = "Ask n questions, and keep the answers by hand")]
    fn tally(
        &self,
        count: Parameters<Count>,
        state: RequestState,
        answer: InputResponses,
    ) -> Result<CallToolResponse, ErrorData> {
        self.survey(count, state, answer)
    }
}

#[prompt_router(vis = "pub")]
impl Server {
    #[prompt(description = "Ask for a review")]
    async fn review(
        &self,
        Parameters(Review { language, code }): Parameters<Review>,
    ) -> Vec<PromptMessage> {
        vec![PromptMessage::new_text(Role::User, review(&language, &code))]
    }
}
