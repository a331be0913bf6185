//! `requestState`: whom and what it is good for, its keys, its lifetime and its size.

use std::time::Duration;

use rondo_mcp::{
    Context, NoArgs, Prompt, Result, Value, json,
    testing::{Round, TestClient, WITH_FORMS},
    tool,
};

use crate::{
    probe::{Confirm, Probe, newest},
    questions::{assert_fails, yes},
    revisions::with_users,
    wire::{Pipe, call, code, legacy, modern, text},
};

#[tool]
async fn keep(cx: &Context, value: String) -> Result<()> {
    cx.step("small", |_| async { Ok(()) }).await?;
    cx.step("keep", |_| async { Ok(value.clone()) }).await?;
    cx.ask::<Confirm>("confirm", "Sure?").await?;
    Ok(())
}

fn retry(mut request: Value, state: &Value) -> Value {
    request["params"]["requestState"] = state.clone();
    request["params"]["inputResponses"] =
        json!({ "confirm": { "action": "accept", "content": yes() } });
    request
}

#[tokio::test]
async fn state_is_good_for_one_user_method_name_and_set_of_arguments() {
    let server = Probe::default().server().prompt(Prompt::new("confirm", async |_, NoArgs {}| ""));
    let http = with_users(server).await;
    let send = async |user, request| http.post(request).header("x-user", user).outcome().await.1;
    let arguments = json!({ "a": 1, "b": 2 });
    let first = call(1, "confirm", arguments.clone());
    let state = send("ann", first.clone()).await["result"]["requestState"].take();
    for (user, request) in [
        ("bob", first),
        ("ann", call(2, "confirm", json!({ "a": 1, "b": 3 }))),
        ("ann", call(2, "echo", arguments.clone())),
        ("ann", modern(2, "prompts/get", json!({ "name": "confirm", "arguments": arguments }))),
    ] {
        assert_eq!(code(&send(user, retry(request, &state)).await), -32602);
    }
    let reordered = call(2, "confirm", json!({ "b": 2, "a": 1 }));
    assert_eq!(text(&send("ann", retry(reordered, &state)).await), "true");
}

/// While replicas are upgraded one by one, each gets state that another version has sealed.
#[tokio::test]
async fn state_from_an_earlier_build_opens_and_names_its_call_alike() {
    #[tool]
    async fn key(cx: &Context) -> Result<String> {
        cx.ask::<Confirm>("confirm", "Sure?").await?;
        cx.step("key", |key| async { Ok(key) }).await
    }
    // It expires in the year 2299.
    const STATE: &str = "\
        AihFfGpAQk68oLy4H5oeWp7RCIG-C8OEMPkeuFqusjVvkF67hV0xYTkHCnjHUUo53JaNo6lAj4GvdnPqdg-SQaki\
        n7_fwVv9fkgyQmEuJ0iJZyIfXK2C2zQC3NoObLdiPiDZWuyRi_80FXKG9BMadn9xTn-rJ9lf5u_QDk2yuIeorBTd\
        ToYMPTvkv-Moc0I";
    let server = rondo_mcp::Server::new("keys", "1").tool(key::tool()).state_keys([[7; 32]]);
    let http = with_users(server.at_least_once_steps()).await;
    let request = call(1, "key", json!({ "z": 10, "a": { "y": "é\n", "b": null }, "m": true }));
    let (_, response) =
        http.post(retry(request, &json!(STATE))).header("x-user", "ann").outcome().await;
    assert_eq!(text(&response), "EGgwYPm9JmuJQLT_pUMxpQ");
}

#[tokio::test]
async fn state_holds_to_what_the_arguments_mean_and_not_to_their_spelling() {
    let mut pipe = Pipe::open(Probe::default().server());
    let mut send = async |arguments: &str, state: Option<&Value>| {
        let request = call(1, "confirm", json!("ARGUMENTS"));
        let request = state.map_or(request.clone(), |state| retry(request, state));
        pipe.write(request.to_string().replace("\"ARGUMENTS\"", arguments) + "\n").await;
        pipe.next().await
    };
    let first = send(r#"{"a":"é","b":{"x":[1.5],"y":null}}"#, None).await;
    let state = Some(&first["result"]["requestState"]);
    let respelled = r#"{ "\u0062": {"y": null, "x": [ 1.5 ]}, "a": "\u00e9" }"#;
    assert_eq!(text(&send(respelled, state).await), "true");
    for other in [
        r#"{"a":"e","b":{"x":[1.5],"y":null}}"#,
        r#"{"a":"é","b":{"x":[2.5],"y":null}}"#,
        r#"{"a":"e","a":"é","b":{"x":[1.5],"y":null}}"#,
    ] {
        assert_eq!(code(&send(other, state).await), -32602, "{other}");
    }
}

#[tokio::test]
async fn state_can_be_neither_read_nor_altered() {
    use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
    let mut pipe = Pipe::open(Probe::default().bare().tool(keep::tool()));
    let first = call(1, "keep", json!({ "value": "hunter2" }));
    let state = pipe.exchange(first.clone()).await["result"]["requestState"].take();
    let bytes = URL_SAFE_NO_PAD.decode(state.as_str().unwrap()).unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains("hunter2"));
    let altered = (0..bytes.len()).step_by(7).flat_map(|at| {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1;
        [json!(URL_SAFE_NO_PAD.encode(flipped)), json!(URL_SAFE_NO_PAD.encode(&bytes[..at]))]
    });
    for state in altered.chain([json!("not base64!"), json!(5), json!({})]) {
        assert_eq!(code(&pipe.exchange(retry(first.clone(), &state)).await), -32602);
    }
    assert_eq!(pipe.exchange(retry(first, &state)).await["result"]["resultType"], "complete");
}

#[tokio::test]
async fn the_first_key_seals_and_all_open() {
    let with_keys = async |keys: &[u8]| {
        newest(Probe::default().server().state_keys(keys.iter().map(|key| [*key; 32]))).await
    };
    let (old, both, new) = (with_keys(&[1]).await, with_keys(&[2, 1]).await, with_keys(&[2]).await);
    let sealed_by_old = Round::call("confirm", ()).next(&old).await;
    let resealed = sealed_by_old.next(&both).await.accept("confirm", yes());
    assert_fails(sealed_by_old.send(&new).await, -32602, "RONDO_STATE_KEY");
    assert_fails(resealed.send(&old).await, -32602, "RONDO_STATE_KEY");
    assert_eq!(resealed.send(&new).await.unwrap().text(), "true");
}

#[tokio::test]
async fn a_call_has_one_expiry_which_later_rounds_do_not_extend() {
    let lasting = async |lifetime| {
        let server = Probe::default().server().state_keys([[1; 32]]);
        newest(server.limits(|limits| limits.state_lifetime = lifetime)).await
    };
    let (short, long) =
        (lasting(Duration::from_millis(1)).await, lasting(Duration::from_secs(600)).await);
    let lasts = Round::call("confirm", ()).next(&long).await.next(&short).await;
    let expires = Round::call("confirm", ()).next(&short).await;
    tokio::time::sleep(Duration::from_millis(5)).await;
    assert_eq!(lasts.accept("confirm", yes()).send(&short).await.unwrap().text(), "true");
    assert_fails(expires.accept("confirm", yes()).send(&long).await, -32602, "expired");
}

#[tokio::test(start_paused = true)]
async fn a_direct_question_is_withdrawn_when_its_call_expires() {
    let mut pipe = Pipe::agreed(Probe::default().server(), "2025-11-25").await;
    let question = pipe.exchange(legacy(1, "tools/call", json!({ "name": "confirm" }))).await;
    tokio::time::sleep(Duration::from_secs(25 * 60)).await;
    assert_eq!(pipe.exchange(legacy(2, "ping", json!({}))).await["id"], 2);
    tokio::time::sleep(Duration::from_secs(5 * 60)).await;
    assert_eq!(pipe.next().await["params"]["requestId"], question["id"]);
    assert!(text(&pipe.next().await).contains("expired"));
}

#[tokio::test]
async fn state_over_its_size_names_the_largest_step() {
    for revision in WITH_FORMS {
        let client =
            TestClient::connect(Probe::default().bare().tool(keep::tool()), revision).await;
        let keep = |bytes: usize| client.call("keep", json!({ "value": "x".repeat(bytes) }));
        client.accept("Sure?", yes());
        assert!(!keep(255 << 10).await.unwrap().is_error);
        assert_fails(keep(256 << 10).await, -32603, "The step `keep` takes the most");
    }
}

#[tokio::test]
async fn a_handler_that_never_stops_asking_is_stopped() {
    let endless =
        rondo_mcp::Tool::new("endless", async |_, NoArgs {}| rondo_mcp::InputRequired::new());
    let server = Probe::default().bare().tool(endless);
    let server = server.limits(|limits| limits.state_lifetime = Duration::from_millis(20));
    let old = TestClient::connect(server.clone(), rondo_mcp::Revision::LATEST_HANDSHAKE).await;
    assert!(old.call("endless", ()).await.unwrap().text().contains("expired"));
    assert_fails(newest(server).await.call("endless", ()).await, -32602, "expired");
}
