//! All that a real server sends to a client of each revision fits that revision's `schema.json`.

mod client;
mod spec;

use client::Client;
use rondo_mcp::Revision::{self, *};
use rondo_mcp::{Schema, json};

const WATCHED: &str = "test://watched-resource";

#[test]
#[ignore = "needs MCP_SPEC_DIR"]
fn every_message_fits_its_revision() {
    for revision in Revision::ALL {
        let mut client = Client::start(revision);
        if revision.is_modern() {
            discover_and_listen(&mut client);
        } else {
            initialize_and_subscribe(&mut client, revision);
        }
        call_every_tool(&mut client, revision);
        get_every_prompt(&mut client, revision);
        read_every_resource(&mut client, revision);
        assert_eq!(client.request("no/such", json!({}), "Result").unwrap_err()["code"], -32601);

        if revision.is_modern() {
            let end_of_listen = client.close();
            client.spec.check("SubscriptionsListenResultResponse", &end_of_listen);
        } else {
            client.cancel_while_asked("test_input_required_result_list_roots");
        }
        assert_all_was_tried(&mut client, revision);
    }
}

fn assert_all_was_tried(client: &mut Client, revision: Revision) {
    // These optional parts of 2025-11-25 are not served.
    let is_served = |method: &String| {
        !method.contains("tasks/") && method != "notifications/elicitation/complete"
    };
    for method in client.spec.methods("ServerNotification").into_iter().filter(is_served) {
        client.expect(&method);
    }
    let questions = if revision.is_modern() { "InputRequest" } else { "ServerRequest" };
    let requests = ["ClientRequest", questions].map(|union| client.spec.methods(union)).concat();
    for method in requests.into_iter().filter(is_served) {
        assert!(client.seen.contains(&method), "{method} of {revision} was not tried");
    }
}

#[test]
#[ignore = "needs MCP_SPEC_DIR"]
#[should_panic(expected = "not a ListToolsResult of 2025-06-18")]
fn a_member_of_a_later_revision_would_be_noticed() {
    let tool = json!({"name": "a", "inputSchema": {"type": "object"}, "icons": []});
    spec::Spec::of(V2025_06_18).check("ListToolsResult", &json!({"tools": [tool]}));
}

fn discover_and_listen(client: &mut Client) {
    client.request("server/discover", json!({}), "DiscoverResult").unwrap();
    let notifications = json!({
        "toolsListChanged": true,
        "promptsListChanged": true,
        "resourcesListChanged": true,
        "resourceSubscriptions": [WATCHED],
    });
    client.send("subscriptions/listen", json!({"notifications": notifications}));
    client.expect("notifications/subscriptions/acknowledged");
}

fn initialize_and_subscribe(client: &mut Client, revision: Revision) {
    let params = json!({
        "protocolVersion": revision,
        "capabilities": Client::capabilities(),
        "clientInfo": {"name": "test", "version": "1"},
    });
    let agreed = client.request("initialize", params, "InitializeResult").unwrap();
    assert_eq!(agreed["protocolVersion"], revision.as_str());
    client.write(json!({"method": "notifications/initialized"}));
    for (method, params) in [
        ("ping", json!({})),
        ("logging/setLevel", json!({"level": "debug"})),
        ("resources/subscribe", json!({"uri": WATCHED})),
        ("resources/subscribe", json!({"uri": "test://notes"})),
        ("resources/unsubscribe", json!({"uri": "test://notes"})),
    ] {
        assert_eq!(client.request(method, params, "EmptyResult"), Ok(json!({})), "{method}");
    }
}

/// The first revision that can carry the questions of `tool`.
fn askable_since(tool: &str) -> Revision {
    const WITH_FORMS: [&str; 5] =
        ["elicitation", "_state", "multiple_inputs", "multi_round", "required_result_prompt"];
    match tool {
        "open_page" | "test_elicitation_sep1330_enums" => V2025_11_25,
        "confirm_delete" | "multi_input" => V2025_06_18,
        _ if WITH_FORMS.iter().any(|part| tool.contains(part)) => V2025_06_18,
        _ => V2024_11_05,
    }
}

fn call_every_tool(client: &mut Client, revision: Revision) {
    let listed = client.request("tools/list", json!({}), "ListToolsResult").unwrap();
    for tool in listed["tools"].as_array().unwrap() {
        let name = tool["name"].as_str().unwrap();
        let arguments = match name {
            "json_schema_2020_12_tool" => json!({"email": "a@example.com"}),
            "failing_job" | "protocol_error_job" | "test_tool_with_task" => continue,
            "slow_compute" => json!({"seconds": 0}),
            "greet" => json!({"name": "Ann"}),
            "confirm_delete" => json!({"filename": "notes.txt"}),
            _ => json!({"prompt": "Hello", "message": "Who?", "region": "north"}),
        };
        let called = client.request(
            "tools/call",
            json!({"name": name, "arguments": arguments}),
            "CallToolResult",
        );
        let succeeded = called.as_ref().is_ok_and(|result| result["isError"] != true);
        let can_succeed = name != "test_error_handling" && revision >= askable_since(name);
        assert_eq!(succeeded, can_succeed, "{name} in {revision}: {called:?}");
        if let Some(schema) = tool.get("outputSchema") {
            let output = called.unwrap()["structuredContent"].to_string();
            assert_eq!(Schema::new(schema.clone()).validate(&output), Ok(()));
        }
    }
}

fn get_every_prompt(client: &mut Client, revision: Revision) {
    let listed = client.request("prompts/list", json!({}), "ListPromptsResult").unwrap();
    let arguments = json!({"arg1": "a", "arg2": "b", "resourceUri": WATCHED, "ending": "Done"});
    for name in
        listed["prompts"].as_array().unwrap().iter().filter_map(|prompt| prompt["name"].as_str())
    {
        let got = client.request(
            "prompts/get",
            json!({"name": name, "arguments": arguments}),
            "GetPromptResult",
        );
        assert_eq!(got.is_ok(), revision >= askable_since(name), "{name}: {got:?}");
    }
    let params = json!({
        "ref": {"type": "ref/prompt", "name": "test_prompt_with_arguments"},
        "argument": {"name": "arg1", "value": "pari"},
    });
    let completed = client.request("completion/complete", params, "CompleteResult").unwrap();
    assert_eq!(completed["completion"]["values"], json!(["paris"]));
}

fn read_every_resource(client: &mut Client, revision: Revision) {
    client.request("resources/templates/list", json!({}), "ListResourceTemplatesResult").unwrap();
    let listed = client.request("resources/list", json!({}), "ListResourcesResult").unwrap();
    let fixed =
        listed["resources"].as_array().unwrap().iter().filter_map(|one| one["uri"].as_str());
    let mut read =
        |uri| client.request("resources/read", json!({"uri": uri}), "ReadResourceResult");
    for uri in fixed.chain(["test://template/7/data"]) {
        assert_eq!(read(uri).unwrap()["contents"][0]["uri"], uri);
    }
    let not_found = if revision.is_modern() { -32602 } else { -32002 };
    assert_eq!(read("test://missing").unwrap_err()["code"], not_found);
}
