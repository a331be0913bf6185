use rondo_wire::model::{Question, UrlRequest};
use serde_json::{Value, json};

#[test]
fn a_page_needs_a_whole_url() {
    let fault = |url| Question::Url(UrlRequest::new("Pay", url)).fault();
    assert_eq!(fault("https://example.com/pay?for=caf%C3%A9"), None);
    for url in ["", "/pay", "example.com/pay", "https://example.com/a b", "https://a\n"] {
        assert!(fault(url).is_some(), "{url}");
    }
}

#[test]
fn each_use_of_a_tool_is_followed_by_its_result_alone() {
    let fault = |messages: &[(&str, Value)]| {
        let messages = messages.iter().map(|(role, all)| json!({ "role": role, "content": all }));
        let params = json!({ "messages": Value::from_iter(messages), "maxTokens": 9 });
        let question = json!({ "method": "sampling/createMessage", "params": params });
        serde_json::from_value::<Question>(question).unwrap().fault()
    };
    let text = json!({ "type": "text", "text": "Hello" });
    let using = |id| json!({ "type": "tool_use", "id": id, "name": "t", "input": {} });
    let result = |id| json!({ "type": "tool_result", "toolUseId": id, "content": [] });
    let uses = ("assistant", json!([text, using("a"), using("b")]));
    let results = ("user", json!([result("b"), result("a")]));
    assert_eq!(fault(&[("user", text.clone()), uses.clone(), results.clone()]), None);
    for messages in [
        vec![uses.clone()],
        vec![results.clone()],
        vec![uses.clone(), ("user", result("a"))],
        vec![uses.clone(), ("user", json!([result("a"), result("b"), text]))],
        vec![uses.clone(), ("assistant", results.1.clone())],
        vec![uses, ("user", text), results],
    ] {
        assert!(fault(&messages).is_some(), "{messages:?}");
    }
}

#[test]
fn the_direct_writer_agrees_with_serde() {
    let form = json!({ "message": "\"Sure\"?", "requestedSchema": { "type": "object" } });
    let with = |key: &str| {
        let mut form = form.clone();
        form[key] = json!({ "k": 1 });
        form
    };
    let url = json!({ "mode": "url", "message": "Pay", "url": "https://example.com" });
    for params in [form.clone(), with("_meta"), with("unknown"), url] {
        let question = json!({ "method": "elicitation/create", "params": params });
        let (question, mut out) = (serde_json::from_value::<Question>(question).unwrap(), vec![]);
        question.write(&mut out);
        assert_eq!(out, serde_json::to_vec(&question).unwrap());
    }
}
