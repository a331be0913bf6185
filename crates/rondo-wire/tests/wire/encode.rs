use proptest::prelude::*;
use rondo_wire::encode::{self, Object};
use rondo_wire::model::{Content, ToolResult};
use serde_json::{Value, json};

use crate::{seeded, text};

fn written(result: &ToolResult) -> Value {
    let mut out = Vec::new();
    let mut object = Object::begin(&mut out);
    result.write(&mut object);
    object.end();
    serde_json::from_slice(&out).unwrap()
}

#[test]
fn structured_output_gets_a_text_copy() {
    let result = ToolResult::structured(&json!({"a": "\n"})).unwrap();
    let content = json!([{"type": "text", "text": r#"{"a":"\n"}"#}]);
    assert_eq!(written(&result), json!({"content": content, "structuredContent": {"a": "\n"}}));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn strings_of_any_length_read_back_the_same(
        piece in text(),
        times in prop_oneof![9 => 0..20_usize, 1 => 2000..4000_usize],
    ) {
        let (text, mut out) = (piece.repeat(times), b"[1,".to_vec());
        encode::string(&mut out, &text);
        out.push(b']');
        prop_assert_eq!(serde_json::from_slice::<(u8, String)>(&out).unwrap().1, text);
    }

    #[test]
    fn the_direct_writer_agrees_with_serde(text in text(), is_error: bool) {
        let blocks = [Content::text(&text), Content::image(&text, &text), Content::audio(&text, "audio/wav")];
        let mut result = ToolResult::new(blocks);
        result.is_error = is_error;
        prop_assert_eq!(written(&result), json!(result));
    }
}

#[test]
fn a_tool_result_reads_the_same_from_its_members() {
    for json in [
        r#"{"content":[{"type":"text","text":"a"}],"structuredContent":{"n":1.50},"_meta":{"k":1}}"#,
        r#"{"content":null,"structuredContent":null,"isError":true}"#,
        "{}",
    ] {
        let members = rondo_wire::RawObject::parse(json).unwrap();
        let by_members = rondo_wire::model::ToolResult::try_from(&members).unwrap();
        let whole: rondo_wire::model::ToolResult = serde_json::from_str(json).unwrap();
        assert_eq!(format!("{by_members:?}"), format!("{whole:?}"));
    }
    let unreadable = rondo_wire::RawObject::parse(r#"{"content":5}"#).unwrap();
    assert!(rondo_wire::model::ToolResult::try_from(&unreadable).is_err());
}
