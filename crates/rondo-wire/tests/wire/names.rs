use rondo_wire::names::is_extension_id;

#[test]
fn an_extension_is_named_as_a_meta_key_with_a_prefix() {
    for good in ["io.modelcontextprotocol/ui", "a/b", "com.ex-ample2/Big_name.v-2", "a/"] {
        assert!(is_extension_id(good), "{good}");
    }
    for bad in ["ui", "/ui", "1a/b", "a-/b", "a..b/c", "a_b/c", "a/b/c", "a/_b", "a/b.", "a/b c"] {
        assert!(!is_extension_id(bad), "{bad}");
    }
}
