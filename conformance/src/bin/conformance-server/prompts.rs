//! Prompts.

use rondo_mcp::model::{Content, PromptMessage, ResourceContents};
use rondo_mcp::{Completing, Context, Result, Server, prompt};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::PICTURE;

pub(crate) fn add(server: Server) -> Server {
    server
        .prompt(test_simple_prompt::prompt())
        .prompt(test_prompt_with_arguments::prompt())
        .prompt(test_prompt_with_embedded_resource::prompt())
        .prompt(test_prompt_with_image::prompt())
        .prompt(test_input_required_result_prompt::prompt())
}

/// One message.
#[prompt]
async fn test_simple_prompt() -> &'static str {
    "This is a simple prompt for testing."
}

/// A message with two arguments.
#[prompt]
async fn test_prompt_with_arguments(
    /// The first argument
    #[complete(words)]
    arg1: String,
    /// The second argument
    arg2: String,
) -> String {
    format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'")
}

async fn words(_: Context, typed: Completing) -> Result<Vec<String>> {
    let words = ["paris", "park", "party", "test"].map(String::from);
    Ok(words.into_iter().filter(|word| word.starts_with(&typed.value)).collect())
}

/// A resource, and what to do with it.
#[prompt]
async fn test_prompt_with_embedded_resource(
    /// The resource to embed
    #[serde(rename = "resourceUri")]
    uri: String,
) -> Vec<PromptMessage> {
    let contents = ResourceContents::text(uri, "Embedded resource content for testing.");
    vec![
        PromptMessage::user(Content::resource(contents.with_mime_type("text/plain"))),
        PromptMessage::user("Please process the embedded resource above."),
    ]
}

/// A picture, and what to do with it.
#[prompt]
async fn test_prompt_with_image() -> Vec<PromptMessage> {
    vec![
        PromptMessage::user(Content::image(PICTURE, "image/png")),
        PromptMessage::user("Please analyze the image above."),
    ]
}

/// A message that the user is asked for.
#[prompt]
async fn test_input_required_result_prompt(cx: &Context) -> Result<String> {
    #[derive(Deserialize, JsonSchema)]
    struct Background {
        context: String,
    }
    let Background { context } =
        cx.ask("user_context", "What context should the prompt use?").await?;
    Ok(format!("Answer in this context: {context}"))
}
