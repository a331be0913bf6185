use rondo_mcp::{Value, json};

use super::{Folder, Served, utf16};

#[tokio::test]
async fn text_reads_the_same_however_it_was_saved() {
    let text = "première\n二 🎈\nlast\n";
    let folder = Folder::with(&[("plain", text), ("marked", &format!("\u{feff}{text}"))]);
    folder.write("little", utf16(text, u16::to_le_bytes));
    folder.write("big", utf16(text, u16::to_be_bytes));
    folder.write("windows", text.replace('\n', "\r\n"));
    folder.write("mac", text.replace('\n', "\r"));
    let served = folder.serve(&[]).await;
    assert_eq!(served.text("read_text_file", json!({ "path": "mac", "tail": 1 })).await, "last");
    for path in ["plain", "marked", "little", "big", "windows"] {
        let whole = if path == "windows" { &text.replace('\n', "\r\n") } else { text };
        let read = async |arguments| served.text("read_text_file", arguments).await;
        assert_eq!(read(json!({ "path": path })).await, whole);
        assert_eq!(read(json!({ "path": path, "head": 2 })).await, "première\n二 🎈");
        assert_eq!(read(json!({ "path": path, "tail": 2 })).await, "二 🎈\nlast");
        assert_eq!(read(json!({ "path": path, "tail": 9 })).await, text.trim_end());
        let resource = served.client.read(&folder.uri(path)).await.unwrap();
        assert_eq!(resource.contents[0].text.as_deref(), Some(whole));
        let found = served.text("grep", json!({ "path": path, "pattern": "^pre.*re$" })).await;
        assert_eq!(found, format!("{path}:1:première"));
    }
}

#[tokio::test]
async fn other_bytes_are_a_blob_or_refused_by_name() {
    let folder = Folder::with(&[]);
    let files =
        [("latin.txt", &b"caf\xe9"[..]), ("unmarked.txt", b"a\0b\0"), ("odd.txt", b"\xff\xfea")];
    files.iter().for_each(|(name, bytes)| folder.write(name, bytes));
    let served = folder.serve(&[]).await;
    for (name, bytes) in files {
        served
            .fails("read_text_file", json!({ "path": name }), &format!("{name}\" is not text"))
            .await;
        let contents = &served.client.read(&folder.uri(name)).await.unwrap().contents[0];
        assert!(contents.text.is_none());
        assert_eq!(contents.bytes().unwrap(), bytes);
        assert_eq!(contents.mime_type.as_deref(), Some("application/octet-stream"));
    }
    let found = served.text("grep", json!({ "pattern": "caf" })).await;
    assert_eq!(found, "latin.txt:1:(this line is not UTF-8)");
}

#[tokio::test]
async fn any_name_can_be_read_by_its_uri_in_any_spelling() {
    let names = ["100%25.txt", "a b#c?.md", "back\\slash", "cafe\u{301}.ts", "日本語.json"];
    let folder = Folder::with(&names.map(|name| (name, name)));
    let served = folder.serve(&[]).await;
    let read =
        async |uri: &str| served.client.read(uri).await.unwrap().contents.remove(0).text.unwrap();
    let listed = served.client.resources().await.unwrap();
    assert_eq!(served.resource_names().await, names);
    for resource in listed.iter() {
        assert_eq!(read(&resource.uri).await, resource.name);
        assert_eq!(resource.size, Some(resource.name.len() as u64));
    }
    assert_eq!(listed[1].uri, folder.uri("a%20b%23c%3F.md"));
    assert_eq!(listed[1].mime_type.as_deref(), Some("text/markdown"));
    assert_eq!(read(&folder.uri("caf%C3%A9.ts")).await, names[3]);
    let respelled =
        folder.uri("日本語.json").replace("://", "://localhost").replace("/top/", "/%74op/");
    assert_eq!(read(&respelled).await, names[4]);
    assert!(served.client.read(&respelled.replace("localhost", "elsewhere")).await.is_err());
}

#[tokio::test]
async fn a_long_list_of_resources_comes_in_pages_with_each_file_once() {
    let mut names: Vec<_> = (0..2100).map(|n| format!("d{}/e{}/{n:04}", n % 3, n % 2)).collect();
    names.sort();
    let folder = Folder::with(&names.iter().map(|name| (&**name, "")).collect::<Vec<_>>());
    assert_eq!(folder.serve(&[]).await.resource_names().await, names);
}

#[tokio::test]
async fn a_later_page_has_the_files_and_the_rules_of_its_own_time() {
    let folder = Folder::with(&[(".gitignore", "")]);
    (0..1003).for_each(|n| folder.write(&format!("flat/{n:04}"), ""));
    let client = folder.serve(&[]).await.client;
    let page = async |params| -> Value {
        client.request("resources/list", params).fresh().await.unwrap().decode().unwrap()
    };
    for (file, text, last) in [(".gitignore", "1002", "flat/1001"), ("flat/new", "", "flat/new")] {
        let cursor = page(json!({})).await["nextCursor"].take();
        folder.write(file, text);
        let second = page(json!({ "cursor": cursor })).await;
        let files = second["resources"].as_array().unwrap();
        assert_eq!([&files[0]["name"], &files.last().unwrap()["name"]], ["flat/1000", last]);
    }
}

#[tokio::test]
async fn a_name_is_found_in_either_unicode_form_but_the_rules_hold_for_the_stored_one() {
    let folder = Folder::with(&[
        (".gitignore", "prive\u{301}\n"),
        ("prive\u{301}/a", "secret"),
        ("cafe\u{301}/thé~1", "text"),
        ("e\u{301}-ü", "text"),
    ]);
    let served = folder.serve(&[]).await;
    for path in ["café/thé~1", "cafe\u{301}/the\u{301}~1", "é-ü", "é-u\u{308}"] {
        assert_eq!(served.text("read_text_file", json!({ "path": path })).await, "text");
    }
    for path in ["privé/a", "prive\u{301}/a", "cafe/thé~1"] {
        served.fails("read_text_file", json!({ "path": path }), "not served").await;
    }
}

/// Follows the notes on cut results, and gives the content of each.
pub(super) async fn pages(served: &Served, tool: &str, mut arguments: Value) -> Vec<String> {
    let mut pages = Vec::new();
    loop {
        let result = served.call(tool, arguments.clone()).await;
        assert!(!result.is_error, "{}", result.text());
        let output: Value = result.decode().unwrap();
        pages.push(output["content"].as_str().unwrap().replace(&served.base, ""));
        let Some(note) = output["cut"].as_str() else { return pages };
        assert_eq!(result.content[1].as_text(), Some(note));
        arguments["offset"] = note.rsplit_once("\"offset\": ").unwrap().1.parse().unwrap();
    }
}

#[tokio::test]
async fn a_long_file_is_cut_between_characters_and_can_be_read_on() {
    let text: String = (0..900).map(|n| format!("{n} é🎈\n")).collect();
    let folder = Folder::with(&[("narrow", &text), ("short", "short")]);
    folder.write("wide", utf16(&text, u16::to_le_bytes));
    let served = folder.serve(&["--result-bytes", "1025"]).await;
    for path in ["narrow", "wide"] {
        let parts = pages(&served, "read_text_file", json!({ "path": path })).await;
        assert!(parts.len() > 5);
        assert_eq!(parts.concat(), text);
        let read = async |arguments| served.text("read_text_file", arguments).await;
        assert_eq!(read(json!({ "path": path, "head": 1 })).await, "0 é🎈");
        assert_eq!(read(json!({ "path": path, "tail": 1 })).await, "899 é🎈");
        assert!(read(json!({ "path": path, "tail": 800 })).await.contains("Cut at the limit"));
    }
    let several =
        served.text("read_multiple_files", json!({ "paths": ["short", "narrow", "short"] })).await;
    assert!(
        several.contains("rest of \"narrow\"") && several.contains("the last 1 of"),
        "{several}"
    );
}

#[tokio::test]
async fn there_are_no_writing_tools_by_default() {
    let folder = Folder::with(&[]);
    let tools = folder.serve(&[]).await.client.tools().await.unwrap();
    assert_eq!(tools.len(), 10);
    assert!(
        tools.iter().all(|tool| tool.annotations.as_ref().unwrap().read_only_hint == Some(true))
    );
}
