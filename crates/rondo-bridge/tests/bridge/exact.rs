//! Metadata, errors and rounds keep their text: long numbers, and members that nobody knows.

use std::sync::Arc;

use parking_lot::Mutex;
use rondo_bridge::Upstream;
use rondo_mcp::{
    InputRequired, Revision, RpcError, Value,
    client::{Client, RawResult, Request},
    json,
    model::{Change, ClientCapabilities, SubscriptionFilter},
};
use serde_json::value::RawValue;

use crate::support::*;

/// No `f64` or 64-bit integer holds these.
const ODD: &str = r#""odd":[123456789012345678901234567890,0.10000000000000000000001]"#;

/// JSON in which each `@` is the odd member.
fn odd(json: &str) -> String {
    json.replace('@', ODD)
}

#[track_caller]
fn assert_odd(json: &str, count: usize) {
    assert_eq!(json.matches(ODD).count(), count, "{json}");
}

fn request(client: &Client, method: &str, params: String) -> Request<RawResult> {
    client.request(method, RawValue::from_string(params).unwrap())
}

/// The text of the error that a request fails with.
async fn error_of(request: Request<RawResult>) -> String {
    let text = Arc::new(Mutex::new(String::new()));
    let kept = text.clone();
    let request = request.on_error(move |it| *kept.lock() = serde_json::to_string(&it).unwrap());
    request.await.unwrap_err();
    text.lock().clone()
}

fn answerable() -> ClientCapabilities {
    ClientCapabilities::default().with(&["elicitation", "form"]).with(&["sampling"])
}

/// It has a hint and a default, which some clients must not get.
const FORM: &str = r#"{"mode":"form","message":"?",@,"_meta":{@,"ui":{"resourceUri":"ui://form"}},
    "requestedSchema":{"type":"object","properties":{"n":{"type":"number","default":1,@}}}}"#;
const ANSWER: &str = r#"{"action":"accept","content":{},@}"#;

/// An old client that keeps the requests that it gets, and accepts each.
async fn keeping(front: &Front, revision: Revision) -> (Client, Arc<Mutex<String>>) {
    let asked = Arc::new(Mutex::new(String::new()));
    let kept = asked.clone();
    let builder = plain(revision).capabilities(answerable()).on_request(move |request| {
        kept.lock().push_str(request.raw());
        async { Ok(RawValue::from_string(odd(ANSWER)).unwrap()) }
    });
    (front.connect(builder).await, asked)
}

/// The retry that gives the odd answer to every question of a round.
fn retry(client: &Client, call: &str, round: &RawResult) -> Request<RawResult> {
    let (round, mut params) = (round.decode::<Value>().unwrap(), raw(call));
    let mut answers = raw("{}");
    for key in round["inputRequests"].as_object().unwrap().keys() {
        answers.set(key, &raw(odd(ANSWER)));
    }
    params.set("inputResponses", &answers);
    params.set("requestState", &round["requestState"]);
    client.request("tools/call", params)
}

#[tokio::test]
async fn the_metadata_and_errors_of_an_old_server() {
    let front = front().await;
    for revision in Revision::ALL {
        let client = front.connect(plain(revision)).await;
        let link = r#"{"type":"resource_link","uri":"a://b","name":"b"}"#;
        let content = format!(r#""content":[{link},{{"type":"text","text":"",@}}]"#);
        let result = odd(&format!(r#""result":{{{content},"_meta":{{@}}}}"#));
        assert_odd(verbatim(&client, &result).await.unwrap().json(), 2);

        request(&client, "example/echo", odd(r#"{"_meta":{@}}"#)).await.unwrap();
        assert_odd(seen(&client, "example/echo").await.last().unwrap(), 1);

        let error = odd(r#""error":{"code":-32050,"message":"no","data":{@},@}"#);
        let call = json!({"name": "verbatim", "arguments": {"json": error}});
        let error = error_of(client.request("tools/call", call)).await;
        assert_eq!(error, odd(r#"{"code":-32603,"message":"no","data":{@},@}"#));
    }
}

#[tokio::test]
async fn the_questions_of_an_old_server_and_its_error_after_them() {
    let front = front().await;
    let error = odd(r#""error":{"code":5,"message":"no","data":{@}}"#);
    let arguments = json!({"form": odd(FORM).replace('\n', ""), "json": error});
    let call = json!({"name": "verbatim", "arguments": arguments}).to_string();
    for revision in [Revision::V2025_11_25, Revision::V2025_06_18] {
        let (client, asked) = keeping(&front, revision).await;
        assert_odd(&error_of(request(&client, "tools/call", call.clone())).await, 1);
        let asked = asked.lock();
        assert_odd(&asked, 3);
        assert!(!asked.contains("ui:"));
        assert_eq!(asked.contains("default"), revision == Revision::V2025_11_25);
    }
    let client = front.connect(plain(ERAS[0]).capabilities(answerable())).await;
    let round = request(&client, "tools/call", call.clone()).send().await.unwrap();
    assert_odd(round.json(), 3);
    // The second gets an error that came before it did.
    for _ in 0..2 {
        assert_odd(&error_of(retry(&client, &call, &round)).await, 1);
    }
    assert_odd(&seen(&client, "accept").await.concat(), 3);
}

#[tokio::test]
async fn changes_from_servers_of_both_eras() {
    let inner = front().await;
    let twice = [old_server("a"), Upstream::new("b", &*inner.url)];
    let front = setup(|_| {}).join(twice).await;
    for (era, server) in ERAS.into_iter().flat_map(|era| [(era, "a"), (era, "b")]) {
        let client = front.connect(plain(era)).await;
        let uri = format!("bridge://{server}/old://pid");
        let mut filter = SubscriptionFilter::default();
        filter.resource_subscriptions.push(uri.clone());
        let changes = client.subscribe(filter).await.unwrap();
        let (heard, mut hearing) = tokio::sync::mpsc::unbounded_channel();
        changes.on_notification(move |change, it| _ = heard.send((change, it.raw().to_owned())));
        let update = odd(
            r#""method":"notifications/resources/updated","params":{"uri":"old://pid",@,"_meta":{@}}"#,
        );
        // This ends the response, and begins the notification.
        let json = format!("\"result\":{{\"content\":[]}}}}\n{{\"jsonrpc\":\"2.0\",{update}");
        client.call(&format!("{server}__verbatim"), json!({ "json": json })).await.unwrap();
        let (change, params) = hearing.recv().await.unwrap();
        assert_eq!(change, Change::Resource(uri));
        assert_odd(&params, 2);
        assert_eq!(params.contains("subscriptionId"), era.is_modern());
    }
}

fn questions() -> String {
    let form = format!(r#"{{"method":"elicitation/create","params":{FORM},@}}"#);
    odd(&format!(r#"{{"form":{form},"other":{{"method":"x/y","params":{{@}}}}}}"#))
}

#[tokio::test]
async fn the_rounds_of_a_new_server() {
    let server = scripted(|cx, _| match cx.params().input_responses() {
        Some(answers) => reply(format!(r#"{{"content":[],"answers":{answers}}}"#)),
        None => {
            let round = format!(r#"{{"inputRequests":{},@,"_meta":{{@}}}}"#, questions());
            Ok(InputRequired::relayed(raw(odd(&round))).into())
        }
    });
    let front = setup(|_| {}).single(Upstream::new("new", serve(server).await)).await;
    let call = r#"{"name":"any"}"#;
    let client = front.connect(plain(ERAS[0]).capabilities(answerable())).await;
    let round = request(&client, "tools/call", call.into()).send().await.unwrap();
    assert_odd(round.json(), 7);
    assert!(!round.json().contains("ui:"));
    assert_odd(retry(&client, call, &round).await.unwrap().json(), 2);

    let (client, asked) = keeping(&front, ERAS[1]).await;
    assert_odd(request(&client, "tools/call", call.into()).await.unwrap().json(), 2);
    assert_odd(&asked.lock(), 4);
}

#[tokio::test]
async fn the_questions_and_the_error_of_a_task_that_is_followed() {
    let answers = Mutex::new(None::<String>);
    let server = scripted(move |cx, _| {
        let state = match (cx.params().method(), cx.params().input_responses()) {
            ("tools/call", _) => r#""resultType":"task","status":"working""#.into(),
            (_, Some(given)) => answers.lock().replace(given.into()).map_or(odd("@"), |_| panic!()),
            _ => match answers.lock().take() {
                None => format!(r#""status":"input_required","inputRequests":{}"#, questions()),
                Some(given) => {
                    format!(r#""status":"failed","error":{{"code":5,"message":"","data":{given}}}"#)
                }
            },
        };
        reply(format!(r#"{{"taskId":"1",{state}}}"#))
    });
    let front = setup(|_| {}).single(Upstream::new("new", serve(server).await)).await;
    let call = r#"{"name":"any"}"#;
    let client = front.connect(plain(ERAS[0]).capabilities(answerable()).tasks(false)).await;
    let round = request(&client, "tools/call", call.into()).send().await.unwrap();
    assert_odd(round.json(), 5);
    assert_odd(&error_of(retry(&client, call, &round)).await, 2);

    let (client, asked) = keeping(&front, ERAS[1]).await;
    assert_odd(&error_of(request(&client, "tools/call", call.into())).await, 2);
    assert_odd(&asked.lock(), 4);
}

#[tokio::test]
async fn the_text_of_an_error_is_not_sent_for_another_error() {
    let server = scripted(|cx, _| {
        cx.relay_error(raw(odd(r#"{"code":5,"message":"no","data":{@}}"#)));
        Err(RpcError::new(5, "no").into())
    });
    let client = Client::connect(&*serve(server).await).await.unwrap();
    assert_eq!(client.call("any", ()).await.unwrap_err(), RpcError::new(5, "no").into());
}
