//! Tools that ask. Each is written once, and serves direct requests and rounds alike.

use rondo_mcp::model::SamplingRequest;
use rondo_mcp::{Context, NoArgs, Result, Server, Tool, Value, json, tool};
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) fn add(server: Server) -> Server {
    let confirming =
        ["test_input_required_result_request_state", "test_input_required_result_tampered_state"];
    let confirming = confirming.map(|name| Tool::new(name, confirm).description("Ask to go on."));
    confirming
        .into_iter()
        .fold(server, Server::tool)
        .tool(test_sampling::tool())
        .tool(test_elicitation::tool())
        .tool(test_elicitation_sep1034_defaults::tool())
        .tool(test_elicitation_sep1330_enums::tool())
        .tool(test_missing_capability::tool())
        .tool(test_streaming_elicitation::tool())
        .tool(greet::tool())
        .tool(capital::tool())
        .tool(roots::tool())
        .tool(all_at_once::tool())
        .tool(one_by_one::tool())
        .tool(what_is_possible::tool())
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Name {
    name: String,
}

/// Pass a prompt to the client's model.
#[tool]
async fn test_sampling(cx: &Context, prompt: String) -> String {
    let reply = cx.sample("reply", SamplingRequest::prompt(prompt, 100)).await;
    format!("LLM response: {}", reply.text())
}

/// Ask who the user is.
#[tool]
async fn test_elicitation(cx: &Context, message: String) -> Result<String> {
    #[derive(Deserialize, JsonSchema)]
    struct User {
        /// Your user name
        username: String,
        /// Your email address
        email: String,
    }
    let User { username, email } = cx.ask("user", message).await?;
    Ok(format!("User response: {username} <{email}>"))
}

/// Ask with a default for every kind of field.
#[tool]
async fn test_elicitation_sep1034_defaults(cx: &Context) -> Result<String> {
    let fields = json!({
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": true},
    });
    fill_in(cx, fields).await
}

/// Ask with every kind of choice.
#[tool]
async fn test_elicitation_sep1330_enums(cx: &Context) -> Result<String> {
    let plain = json!({"type": "string", "enum": ["option1", "option2", "option3"]});
    let titled =
        [1, 2, 3].map(|n| json!({"const": format!("value{n}"), "title": format!("Value {n}")}));
    let fields = json!({
        "untitledSingle": plain,
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
        "untitledMulti": {"type": "array", "items": plain},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    });
    fill_in(cx, fields).await
}

async fn fill_in(cx: &Context, fields: Value) -> Result<String> {
    let form = json!({"type": "object", "properties": fields});
    let content: Value = cx.ask("form", "Please fill this in").schema(form).await?;
    Ok(format!("Elicitation completed: action=accept, content={content}"))
}

/// Need the client's model.
#[tool]
async fn test_missing_capability(cx: &Context) -> String {
    capital(cx).await
}

/// Report progress, then ask for a name.
#[tool]
async fn test_streaming_elicitation(cx: &Context) -> Result<String> {
    cx.progress(1.0, None, "About to ask");
    greet(cx).await
}

/// Ask for a name.
#[tool(name = "test_input_required_result_elicitation")]
async fn greet(cx: &Context) -> Result<String> {
    let Name { name } = cx.ask("user_name", "What is your name?").await?;
    Ok(format!("Hello, {name}!"))
}

/// Ask the client's model a question.
#[tool(name = "test_input_required_result_sampling")]
async fn capital(cx: &Context) -> String {
    let question = SamplingRequest::prompt("What is the capital of France?", 100);
    cx.sample("capital_question", question).await.text()
}

/// Ask for the client's roots.
#[tool(name = "test_input_required_result_list_roots")]
async fn roots(cx: &Context) -> String {
    let uris: Vec<_> = cx.roots("client_roots").await.into_iter().map(|root| root.uri).collect();
    format!("Roots: {}", uris.join(", "))
}

/// The server has opened and checked the state by the time that a later round gets here.
async fn confirm(cx: Context, _: NoArgs) -> Result<String> {
    #[derive(Deserialize, JsonSchema)]
    struct Confirmation {
        ok: bool,
    }
    let Confirmation { ok } = cx.ask("confirm", "Please confirm").await?;
    Ok(format!("state-ok, confirmed: {ok}"))
}

/// Ask three questions in one round.
#[tool(name = "test_input_required_result_multiple_inputs")]
async fn all_at_once(cx: &Context) -> Result<String> {
    let greeting = cx.sample("greeting", SamplingRequest::prompt("Generate a greeting", 50));
    let (name, greeting, roots) = tokio::join!(greet(cx), greeting, roots(cx));
    Ok(format!("{} {} {roots}", name?, greeting.text()))
}

/// Ask two questions, each in a round of its own.
#[tool(name = "test_input_required_result_multi_round")]
async fn one_by_one(cx: &Context) -> Result<String> {
    #[derive(Deserialize, JsonSchema)]
    struct Color {
        color: String,
    }
    let Name { name } = cx.ask("step1", "Step 1: What is your name?").await?;
    let Color { color } = cx.ask("step2", "Step 2: What is your favorite color?").await?;
    Ok(format!("{name} likes {color}"))
}

/// Ask the user if the client can, and else its model.
#[tool(name = "test_input_required_result_capabilities")]
async fn what_is_possible(cx: &Context) -> Result<String> {
    if cx.client_capabilities().forms() { greet(cx).await } else { Ok(capital(cx).await) }
}
