//! The same calls to `rondo serve` and to `@modelcontextprotocol/server-filesystem`, on one tree.

use std::{collections::BTreeSet, fs};

use rondo_mcp::{
    Value,
    client::{Client, Command},
    json,
    model::ToolInfo,
};
use rondo_test_support::{PATIENCE, npm_bin};

use super::{Folder, Served, edit};

const POEM: &str =
    "one\ntwo\n  three\n  four\nfive\nsix\nseven\neight\nnine\nten\n11\n12\n13\n14\nend";

fn plant(folder: &Folder) {
    for entry in fs::read_dir(&folder.path).unwrap().map(|entry| entry.unwrap().path()) {
        fs::remove_file(&entry).or_else(|_| fs::remove_dir_all(&entry)).unwrap();
    }
    for (name, text) in [
        ("README.md", "# Title\n\n```sh\nrun\n```\n"),
        ("poem.txt", POEM),
        ("windows.txt", "a\r\nb\r\n"),
        ("empty.txt", ""),
        ("Zebra é.txt", &"z".repeat(1152)),
        ("src/main.rs", "fn main() {}\n"),
        ("src/deep/mod.rs", "mod a;\n"),
        ("src/deep/notes.md", "notes"),
        ("media/dot.png", "\u{89}PNG"),
        ("media/beep.mp3", "ID3"),
        ("media/data.unknown", "\0\u{1}"),
    ] {
        folder.write(name, text);
    }
    fs::create_dir(folder.at("vacant")).unwrap();
    folder.link("link.txt", "poem.txt");
    folder.link("src/around", "deep");
}

async fn reference(folder: &Folder) -> Served {
    let node = npm_bin("mcp-server-filesystem");
    let command = Command::new(node.get_program()).args(node.get_args()).arg(&folder.path);
    let client = Client::builder().connect_timeout(PATIENCE).connect(command).await.unwrap();
    Served { client, base: folder.at("") }
}

fn calls(folder: &Folder) -> Vec<(&'static str, Value)> {
    let path = |path: &str| json!({ "path": path });
    let search = |pattern: &str, excluded: &[&str]| {
        ("search_files", json!({ "path": ".", "pattern": pattern, "excludePatterns": excluded }))
    };
    let tree = |excluded: &[&str]| {
        ("directory_tree", json!({ "path": folder.path, "excludePatterns": excluded }))
    };
    let two_edits =
        json!([{ "oldText": "one", "newText": "1" }, { "oldText": "end", "newText": "$&\n" }]);
    let mut calls = vec![
        ("list_allowed_directories", json!({})),
        ("read_text_file", json!({ "path": "poem.txt", "head": 3 })),
        ("read_text_file", json!({ "path": "poem.txt", "tail": 3 })),
        ("read_text_file", json!({ "path": "README.md", "head": 99 })),
        ("read_text_file", json!({ "path": "poem.txt", "head": 0 })),
        ("read_text_file", json!({ "path": "poem.txt", "head": 1, "tail": 1 })),
        ("read_multiple_files", json!({ "paths": ["README.md", folder.at("src/main.rs")] })),
        ("read_multiple_files", json!({ "paths": [] })),
        ("list_directory_with_sizes", json!({ "path": "src/deep", "sortBy": "size" })),
        search("*.txt", &[]),
        search("**/*.{rs,md}", &[]),
        search("src/*/?od.[a-r]s", &[]),
        search("**", &["media", "**/*.md"]),
        search("src/**", &[]),
        search("main", &[]),
        tree(&[]),
        tree(&["deep", "*.txt"]),
        tree(&["**/*.rs", "src/deep"]),
        ("edit_file", json!({ "path": "poem.txt", "edits": two_edits, "dryRun": true })),
        ("edit_file", json!({ "path": "poem.txt", "edits": two_edits })),
        ("edit_file", edit("link.txt", "three \nfour", "3")),
        ("edit_file", edit("README.md", "run", "walk")),
        ("edit_file", edit("README.md", "absent", "")),
        ("edit_file", edit("src/main.rs", "fn main() {}\n", "")),
        ("write_file", json!({ "path": "new.txt", "content": "fresh\n" })),
        ("write_file", json!({ "path": "src/deep/mod.rs", "content": "mod b;" })),
        ("write_file", json!({ "path": "missing/new.txt", "content": "" })),
        ("create_directory", path("made/in/one")),
        ("create_directory", path("src")),
        ("create_directory", path("poem.txt")),
        ("move_file", json!({ "source": "new.txt", "destination": "made/moved.txt" })),
        ("move_file", json!({ "source": "media", "destination": "made/media" })),
        ("move_file", json!({ "source": "empty.txt", "destination": "poem.txt" })),
        tree(&[]),
    ];
    let files = ["poem.txt", "link.txt", "windows.txt", "empty.txt", "README.md", "src/main.rs"];
    let others = ["made/moved.txt", "src/deep/mod.rs", "Zebra e\u{301}.txt", "src", "no", "../out"];
    calls.extend(files.iter().chain(&others).map(|file| ("read_text_file", path(file))));
    for file in ["made/media/dot.png", "made/media/beep.mp3", "made/media/data.unknown", "no"] {
        calls.extend(["read_media_file", "get_file_info"].map(|tool| (tool, path(file))));
    }
    for directory in [".", "src", "src/around", "vacant", "poem.txt", ".."] {
        let tools = ["list_directory", "list_directory_with_sizes", "get_file_info"];
        calls.extend(tools.map(|tool| (tool, path(directory))));
    }
    calls
}

/// The whole result, but for the wording of errors and the spelling of times.
async fn outcome(served: &Served, tool: &str, arguments: &Value) -> Value {
    let mut result = served.call(tool, arguments.clone()).await;
    if result.is_error {
        return "an error".into();
    }
    if tool == "get_file_info" {
        let timeless = |line: &str| match line.split_once(": ") {
            Some((key @ ("created" | "modified" | "accessed"), _)) => key.to_owned(),
            _ => line.to_owned(),
        };
        return result.text().lines().map(timeless).collect();
    }
    result.meta = None;
    json!(result)
}

#[tokio::test]
async fn every_shared_tool_gives_what_the_reference_gives() {
    let folder = Folder::with(&[("../out", "outside")]);
    let (theirs, ours) = (reference(&folder).await, folder.serve(&["--write=always"]).await);
    let (calls, mut expected) = (calls(&folder), Vec::new());
    plant(&folder);
    for (tool, arguments) in &calls {
        expected.push(outcome(&theirs, tool, arguments).await);
    }
    plant(&folder);
    let mut worked = BTreeSet::from(["read_file"]);
    for ((tool, arguments), expected) in calls.iter().zip(expected) {
        assert_eq!(outcome(&ours, tool, arguments).await, expected, "{tool} {arguments}");
        worked.extend((expected != "an error").then_some(*tool));
    }

    let (their_tools, our_tools) =
        (theirs.client.tools().await, ours.client.tools().await.unwrap());
    for tool in their_tools.unwrap() {
        assert!(worked.contains(&*tool.name), "{} was not compared", tool.name);
        let Some(own) = our_tools.iter().find(|own| own.name == tool.name) else {
            assert_eq!(tool.name, "read_file");
            continue;
        };
        assert_eq!((signature(own), &own.annotations), (signature(&tool), &tool.annotations));
    }
}

/// The names of the arguments, each with whether it is required.
fn signature(tool: &ToolInfo) -> BTreeSet<(&str, bool)> {
    let schema = tool.input_schema.as_value();
    let required =
        |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&name.into()));
    let names = schema["properties"].as_object().unwrap().keys().filter(|name| *name != "offset");
    names.map(|name| (&**name, required(name))).collect()
}
