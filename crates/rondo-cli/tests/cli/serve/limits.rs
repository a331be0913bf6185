//! Fixed limits, at and past each. The others are with the behaviour that they bound.

use std::time::Duration;

use rondo_files::FileServer;
use rondo_mcp::{
    Revision,
    client::{Answer, Client, QuestionKind, in_process},
    folders::Folders,
    json,
};

use super::{
    Folder,
    approval::{asking, yes},
    reading::pages,
};

#[tokio::test]
async fn the_sizes_of_files() {
    let folder = Folder::with(&[]);
    let served = folder.serve(&[]).await;
    for over in [0, 1] {
        folder.write("media.png", vec![0; (5 << 20) + over]);
        let media = served.call("read_media_file", json!({ "path": "media.png" })).await;
        assert_eq!(media.is_error, over == 1);

        folder.write("whole.txt", "x".repeat((8 << 20) + over));
        assert_eq!(served.client.read(&folder.uri("whole.txt")).await.is_err(), over == 1);

        folder.write(&format!("{over}/.gitignore"), "#".repeat((4 << 20) + over));
        folder.write(&format!("{over}/a"), "text");
        let beside = served.call("read_text_file", json!({ "path": format!("{over}/a") })).await;
        assert_eq!(beside.is_error, over == 1, "{}", beside.text());
    }
}

#[tokio::test]
async fn the_sizes_of_arguments() {
    let folder = Folder::with(&[("a", "x"), ("d/b", "x")]);
    let served = folder.serve(&["--write=always", "--result-bytes", "1024"]).await;
    for over in [0, 1] {
        let edits = vec![json!({ "oldText": "x", "newText": "x" }); 1000 + over];
        let grep = |glob: String| json!({ "pattern": "x", "excludePatterns": [glob] });
        let padded = |length: usize| format!(".{}a", "/".repeat(length - 2));
        for (tool, arguments) in [
            ("read_multiple_files", json!({ "paths": vec!["a"; 10_000 + over] })),
            ("edit_file", json!({ "path": "a", "edits": edits, "dryRun": true })),
            ("grep", json!({ "pattern": format!("(?x)x{}", " ".repeat(65_536 - 5 + over)) })),
            ("grep", grep("{a}".repeat(100 + over))),
            ("read_text_file", json!({ "path": padded(4096 + over) })),
        ] {
            let result = served.call(tool, arguments).await;
            assert_eq!(result.is_error, over == 1, "{tool}: {}", result.text());
        }
    }
}

#[tokio::test]
async fn the_depth_and_the_links_of_a_path() {
    let folder = Folder::with(&[("0", "text")]);
    (1..=41).for_each(|n| folder.link(&n.to_string(), &(n - 1).to_string()));
    let served = folder.serve(&[]).await;
    for over in [0, 1] {
        let deep = format!("{}a", "d/".repeat(128 + over));
        folder.write(&deep, "text");
        for path in [deep, (40 + over).to_string()] {
            let result = served.call("read_text_file", json!({ "path": path })).await;
            assert_eq!(result.is_error, over == 1, "{}", result.text());
        }
    }
}

#[tokio::test]
async fn the_lines_from_grep() {
    let folder = Folder::with(&[]);
    let served = folder.serve(&[]).await;
    for over in [0, 1] {
        folder.write("a", "hit\n".repeat(1000 + over));
        let found = served.text("grep", json!({ "pattern": "hit" })).await;
        assert_eq!((found.matches(":hit").count(), found.contains("offset")), (1000, over == 1));

        let line = format!("long{}", "x".repeat(496 + over));
        folder.write("b", &line);
        let found = served.text("grep", json!({ "pattern": "long" })).await;
        assert_eq!(found.contains(&line), over == 0, "{found}");
    }
}

#[tokio::test]
async fn the_text_of_a_result_and_the_size_of_a_file_to_change() {
    let folder = Folder::with(&[]);
    let served = folder.serve(&["--write=always"]).await;
    for over in [0, 1] {
        folder.write("a", "x".repeat((1 << 20) + over));
        let parts = pages(&served, "read_text_file", json!({ "path": "a" })).await;
        assert_eq!((parts[0].len(), parts.len()), (1 << 20, 1 + over));

        folder.write("b", "x".repeat((8 << 20) + over));
        let result = served.call("write_file", json!({ "path": "b", "content": "" })).await;
        assert_eq!(result.text().contains("limit of 8388608 bytes"), over == 1);
        assert_eq!(folder.read("b").is_empty(), over == 0);

        let folders = Folders::open([&folder.path]).unwrap().with_largest_file(1 << 20);
        assert_eq!(folders.find("a").unwrap().read().is_err(), over == 1);
    }
    assert_eq!(served.text("read_text_file", json!({ "path": "b", "offset": 8 << 20 })).await, "x");
}

#[tokio::test]
async fn the_length_of_a_line_that_grep_searches() {
    let folder = Folder::with(&[]);
    let served = folder.serve(&[]).await;
    for over in [0, 1] {
        // The line end counts.
        folder.write("a", format!("hit{}\nhit\n", "x".repeat((32 << 20) - 4 + over)));
        let found = served.text("grep", json!({ "pattern": "hit" })).await;
        assert_eq!(found.ends_with("a:2:hit"), over == 0, "{found}");
        assert_eq!(found.contains("not searched to its end"), over == 1);
    }
}

#[tokio::test]
async fn the_compiled_size_of_a_pattern_and_the_bytes_of_globs() {
    let folder = Folder::with(&[("a", "x")]);
    let served = folder.serve(&[]).await;
    // Each `\w` compiles to about 50 kB.
    served.text("grep", json!({ "pattern": r"\w{180}" })).await;
    served.fails("grep", json!({ "pattern": r"\w{700}" }), "10485760").await;
    let search = |bytes: usize| json!({ "path": ".", "pattern": "a", "excludePatterns": ["b", "c".repeat(bytes - 1)] });
    assert_eq!(served.text("search_files", search(64 << 10)).await, "a");
    served.fails("search_files", search((64 << 10) + 1), "64 KiB").await;
}

#[tokio::test]
async fn the_size_of_a_diff_and_the_questions_about_a_restless_file() {
    for over in [0, 1] {
        let folder = Folder::with(&[("a", "")]);
        let path = folder.at("a");
        let frame = format!("Change {path}?\n\n@@ -0,0 +1,1 @@\n+");
        let (served, messages) = asking(&folder, Revision::LATEST, |_| yes()).await;
        // JSON doubles each of these.
        let content = "\"".repeat((1 << 20) - frame.len() + over) + "\n";
        let result = served.call("write_file", json!({ "path": "a", "content": content })).await;
        assert_eq!(result.text().contains("make smaller edits"), over == 1, "{}", result.text());
        assert_eq!(messages.lock().unwrap().len(), 1 - over);
        assert_eq!(folder.read("a") == content, over == 0);

        folder.write("a", "");
        let (served, messages) = asking(&folder, Revision::LATEST, move |n| {
            if n < 3 + over {
                std::fs::write(&path, n.to_string()).unwrap();
            }
            yes()
        })
        .await;
        let result = served.call("write_file", json!({ "path": "a", "content": "mine" })).await;
        assert_eq!((result.is_error, messages.lock().unwrap().len()), (over == 1, 4));
        assert_eq!(folder.read("a"), ["mine", "3"][over]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_roots() {
    let folder = Folder::with(&[]);
    for (millis, answered) in [(29_999, true), (30_001, false)] {
        let folders = Folders::open([&folder.path]).unwrap().with_roots(true);
        let slow = move |_| async move {
            tokio::time::sleep(Duration::from_millis(millis)).await;
            Ok(Answer::Raw(json!({ "roots": [] })))
        };
        let builder = Client::builder().revision(Revision::V2025_11_25);
        let server = in_process(FileServer::new(folders).into_server());
        let client =
            builder.on_question([QuestionKind::Roots], slow).connect(server).await.unwrap();
        let text = client.call("list_allowed_directories", json!({})).await.unwrap().text();
        assert!(text.contains(if answered { "Allowed" } else { "roots within 30s" }), "{text}");
    }
}
