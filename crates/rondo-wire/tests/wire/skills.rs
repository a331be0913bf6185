use proptest::prelude::*;
use rondo_wire::skills::{Skill, SkillFile, front_matter};
use serde_json::{Value, json};

const URI: &str = "skill://team/tidy/SKILL.md";
const TEXT: &[u8] = b"---\nname: tidy\ndescription: Tidies\nversion: 2.0\n---\nBody";

fn entry() -> Value {
    let files = [SkillFile::new(URI, TEXT), SkillFile::new("skill://team/tidy/a%20b", b"abc")];
    let fields = json!({ "name": "tidy", "description": "Tidies", "version": 2 });
    json!({ "uri": URI, "frontmatter": fields, "resources": files })
}

fn changed(pointer: &str, value: Value) -> Result<Skill, String> {
    let mut entry = entry();
    *entry.pointer_mut(pointer).unwrap() = value;
    serde_json::from_value(entry).map_err(|error| error.to_string())
}

#[test]
fn an_entry_is_kept_as_it_is_and_its_digests_are_sha_256() {
    let skill: Skill = serde_json::from_value(entry()).unwrap();
    assert_eq!(json!(skill), entry());
    assert_eq!(
        skill.files().unwrap()[1].digest,
        "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    );
    assert_eq!(skill.verify(URI, TEXT), Ok(()));
    assert_eq!(skill.resolve("./a b").unwrap(), "skill://team/tidy/a%20b");
}

#[test]
fn a_malformed_entry_is_refused_with_its_fault() {
    for (pointer, value, cause) in [
        ("/uri", json!("skill://team/tidy/README.md"), "does not end with /SKILL.md"),
        ("/frontmatter/name", json!("other"), "its directory's is"),
        ("/frontmatter/name", json!("Ti--dy"), "single hyphens"),
        ("/resources", Value::Null, "unreadable"),
        ("/resources", json!([]), "lack its SKILL.md"),
        ("/resources/1/uri", json!(URI), "listed twice"),
        ("/resources/1/uri", json!("skill://team/tidy-x/a"), "outside its directory"),
        ("/resources/1/uri", json!("skill://team/tidy/%2e%2e/a"), "outside its directory"),
        ("/resources/1/digest", json!("md5:00"), "no SHA-256"),
        ("/resources/1/size", json!(u64::MAX), "over the limit"),
    ] {
        let error = changed(pointer, value).unwrap_err();
        assert!(error.contains(cause), "{pointer}: {error}");
    }
}

#[test]
fn front_matter_is_verified_even_where_digests_cannot_be() {
    let listed = changed("/frontmatter/version", json!(3)).unwrap();
    assert!(listed.verify(URI, TEXT).unwrap_err().to_string().contains("other front matter"));
    let dynamic = changed("/resources", json!("dynamic")).unwrap();
    assert_eq!(dynamic.verify(URI, TEXT), Ok(()));
    assert!(dynamic.verify(URI, b"---\nname: tidy\ndescription: Tidies\n---\n").is_err());
    assert_eq!(dynamic.resolve("any/file").unwrap(), "skill://team/tidy/any/file");
    assert!(dynamic.resolve("../other").is_err() && dynamic.resolve("file:///etc").is_err());
}

#[test]
fn front_matter_that_would_cost_too_much_is_refused() {
    let doubling: String =
        (1..40).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}]\n", n - 1)).collect();
    for yaml in [
        format!("k0: &k0 x\n{doubling}"),
        format!("a:\n {}x\n", "- ".repeat(20_000)),
        "# c\n".repeat(20_000),
    ] {
        let error = front_matter(format!("---\n{yaml}---\n").as_bytes()).unwrap_err();
        assert!(error.to_string().contains("over the limit"), "{error}");
    }
}

#[test]
fn line_ends_that_hosts_cannot_read_are_named() {
    let error = front_matter(b"---\rname: a\r---\r").unwrap_err();
    assert!(error.to_string().contains("lone carriage return"), "{error}");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn json_as_front_matter_reads_as_itself(text in "[ -~é二\n]{0,40}", number: i64, flag: bool) {
        let fields = json!({ "text": text, "inner": { "list": [number, flag, null] } });
        let read = front_matter(format!("---\r\n{fields}\r\n---\r\n").as_bytes());
        prop_assert_eq!(Value::from(read.unwrap()), fields);
    }
}
