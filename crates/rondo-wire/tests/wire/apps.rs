//! What a host reads from a view's and a tool's `_meta`.

use proptest::prelude::*;
use rondo_wire::model::{ToolInfo, is_view_domain};
use serde_json::json;

#[test]
fn only_a_site_can_be_a_domain() {
    for good in
        ["https://a.example", "cdn.example", "http://127.0.0.1:80/a/", "wss://*.b.example:*"]
    {
        assert!(is_view_domain(good), "{good}");
    }
    let bad =
        ["", "*", "https://*", "https:", "data:", "'self'", "a.example;", "a b", "a.example/'"];
    for bad in bad.into_iter().chain(["https://a,b", "https://a\n", "javascript://a", "a:+1"]) {
        assert!(!is_view_domain(bad), "{bad}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_domain_never_holds_what_could_end_its_place_in_a_policy(
        at in 0..=26usize,
        mark in r#"[ ;,'"\\\t\r\n\x00é]"#,
    ) {
        let mut domain = String::from("https://*.a.example:80/b/c");
        prop_assert!(is_view_domain(&domain));
        domain.insert_str(at, &mark);
        prop_assert!(!is_view_domain(&domain));
    }
}

#[test]
fn a_tool_is_for_both_unless_its_visibility_says_otherwise() {
    for (ui, model, views) in [
        (json!({}), true, true),
        (json!({ "visibility": ["app"] }), false, true),
        (json!({ "visibility": ["model"] }), true, false),
        (json!({ "visibility": "app" }), false, false),
    ] {
        let tool = json!({ "name": "a", "inputSchema": {}, "_meta": { "ui": ui } });
        let tool: ToolInfo = serde_json::from_value(tool).unwrap();
        assert_eq!((tool.is_for_model(), tool.is_for_views()), (model, views), "{ui}");
    }
}
