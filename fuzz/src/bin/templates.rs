//! A URI that matches a template has its prefix, and gives only its variables.
#![no_main]

use rondo_fuzz::two_texts;
use rondo_wire::UriTemplate;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, uri) = two_texts(input);
    let Ok(template) = UriTemplate::parse(text) else { return };
    assert!(text.contains('{') || text.len() > 999 || template.matches(text).is_some());
    for uri in [uri, &format!("{}{uri}", template.prefix())] {
        let Some(values) = template.matches(uri) else { continue };
        assert!(uri.starts_with(template.prefix()));
        for (name, value) in values {
            assert!(template.variables().any(|variable| variable == name));
            assert_eq!(value.is_array(), template.separator(&name).is_some());
        }
    }
});
