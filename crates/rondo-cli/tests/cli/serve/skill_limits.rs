//! The limits on skills, at and past each.

use std::fs;

use rondo_mcp::{Skills, Value, client::Client, json};

use super::{Folder, skills::instructions};

#[test]
fn a_skill_is_published_up_to_each_limit() {
    let plain = instructions("a");
    for over in [0, 1] {
        let with = |fields: String| format!("---\nname: a\n{fields}\n---\n");
        let described = |more: String| with(format!("description: A\n{more}"));
        let (nested, aliases) = (15 + over, vec!["*x"; 4 + over].join(", "));
        for (text, files, bytes, cause) in [
            (plain.clone(), 511 + over, 0, "512 files"),
            (plain.clone(), 1, (16 << 20) - plain.len() + over, "16777216 bytes"),
            (with(format!("description: {}", "é".repeat(1024 + over))), 0, 0, "1024 characters"),
            (described(format!("compatibility: {}", "é".repeat(500 + over))), 0, 0, "500 char"),
            (described("#".repeat((64 << 10) - 24 + over)), 0, 0, "65536 bytes"),
            (described(format!("b: {}{}", "[".repeat(nested), "]".repeat(nested))), 0, 0, "16 lev"),
            (described(format!("b: [&x 1, {aliases}]")), 0, 0, "4 aliases"),
        ] {
            let folder = Folder::with(&[("a/SKILL.md", &text)]);
            (0..files).for_each(|n| folder.write(&format!("a/{n}"), vec![0; bytes]));
            let refusal = Skills::open([&folder.path]).err().map(|error| error.to_string());
            assert_eq!(
                refusal.as_ref().map(|why| why.contains(cause)),
                [None, Some(true)][over],
                "{cause}: {refusal:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_page_holds_a_hundred_skills_however_few_files_may_be_open() {
    let folder = Folder::with(&[]);
    let add = |n| folder.write(&format!("s{n:03}/SKILL.md"), instructions(&format!("s{n:03}")));
    (0..100).for_each(add);
    let client = Client::connect(folder.cramped(&["--skills", "."])).await.unwrap();
    let page = async |params| -> (usize, Value) {
        let page: Value = client.request("skills/list", params).await.unwrap().decode().unwrap();
        (page["skills"].as_array().unwrap().len(), page["nextCursor"].clone())
    };
    assert_eq!(page(json!({})).await, (100, Value::Null));
    add(100);
    let (count, cursor) = page(json!({})).await;
    assert_eq!((count, page(json!({ "cursor": cursor })).await), (100, (1, Value::Null)));
    let resources = client.resources().await.unwrap();
    assert_eq!(resources.iter().filter(|it| it.uri.starts_with("skill:")).count(), 101);

    // One that becomes invalid is left out, and says why when it is asked for.
    fs::write(folder.at("s000/SKILL.md"), "no front matter").unwrap();
    assert_eq!(page(json!({})).await, (100, Value::Null));
    let error = client.skill("skill://s000/SKILL.md").await.unwrap_err().to_string();
    assert!(error.contains("the first line must be"), "{error}");
}
