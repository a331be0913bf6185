//! The client that the official conformance suite is run against. The suite gives it a server's URL
//! as its argument, and in `MCP_CONFORMANCE_SCENARIO` what to do there.

mod oauth;

use std::{env, error::Error};

use rondo_mcp::{
    Value,
    client::{self, Answer, Asked, Client, Endpoint, QuestionKind},
    json,
    model::{Content, Question, Role, Roots, Sampled},
    serde_json,
};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let url = env::args().nth(1).ok_or("usage: conformance-client URL")?;
    let scenario = env::var("MCP_CONFORMANCE_SCENARIO").unwrap_or_default();
    let context: Value = match env::var("MCP_CONFORMANCE_CONTEXT") {
        Ok(json) => serde_json::from_str(&json)?,
        Err(_) => Value::Null,
    };
    let endpoint = Endpoint::new(url).oauth(oauth::settings(&scenario, &context)?);
    let kinds = [QuestionKind::Form, QuestionKind::Sampling, QuestionKind::Roots];
    let client = Client::builder().on_question(kinds, answer).connect(endpoint).await?;
    let outcome = run(&client, &scenario, &context).await;
    client.close().await;
    outcome
}

/// A user who agrees to everything, and leaves the defaults as they are.
async fn answer(asked: Asked) -> client::Result<Answer> {
    Ok(match asked.question {
        Question::Form(form) => {
            let schema = form.requested_schema.as_value();
            let fields = schema["properties"].as_object().into_iter().flatten();
            let boxes = fields.filter(|(_, f)| f["type"] == "boolean" && f["default"].is_null());
            Answer::accept(boxes.map(|(name, _)| (name.clone(), true)).collect())
        }
        Question::Roots => Roots::new([]).into(),
        _ => Sampled::new(Role::Assistant, [Content::text("Hello")], "none").into(),
    })
}

async fn run(client: &Client, scenario: &str, context: &Value) -> Result {
    match scenario {
        "initialize" => {}
        "json-schema-ref-no-deref" | "request-metadata" => drop(client.tools().await?),
        "tools_call" => drop(client.call("add_numbers", json!({ "a": 5, "b": 3 })).await?),
        "http-custom-headers" => {
            for call in context["toolCalls"].as_array().ok_or("the context has no toolCalls")? {
                client.call(call["name"].as_str().unwrap_or_default(), &call["arguments"]).await?;
            }
        }
        "json-schema-2020-12-preservation" => {
            let tools = client.tools().await?;
            let tool = tools.iter().find(|tool| tool.name == "json_schema_2020_12_tool");
            let schema = &tool.ok_or("the tool is not listed")?.input_schema;
            client.call("json_schema_echo", json!({ "schema": schema })).await?;
        }
        "http-standard-headers" => {
            call_every_tool(client).await?;
            for resource in client.resources().await? {
                client.read(&resource.uri).await?;
            }
            for prompt in client.prompts().await? {
                client.prompt(&prompt.name, ()).await?;
            }
        }
        "sep-2640-client-no-prefetch" => drop(client.skills().await?),
        _ if scenario.starts_with("sep-2640-client-verify") => {
            for skill in client.skills().await? {
                client.load_skill(&skill).await?;
                for file in skill.files().into_iter().flatten() {
                    client.read_skill_file(&skill, &file.uri).await?;
                }
            }
        }
        _ => call_every_tool(client).await?,
    }
    Ok(())
}

/// Calls them all at once, with a value for each argument that is a string.
async fn call_every_tool(client: &Client) -> Result {
    let mut calls = tokio::task::JoinSet::new();
    for tool in client.tools().await? {
        let properties = tool.input_schema.as_value()["properties"].as_object();
        let strings = properties.into_iter().flatten().filter(|(_, p)| p["type"] == "string");
        let arguments: Value = strings.map(|(name, _)| (name.clone(), "example")).collect();
        calls.spawn(client.call(&tool.name, arguments).into_future());
    }
    calls.join_all().await.into_iter().try_for_each(|result| Ok(result.map(drop)?))
}
