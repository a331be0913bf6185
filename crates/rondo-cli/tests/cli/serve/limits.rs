//! Fixed limits, at and past each. The others are with the behaviour that they bound.

use rondo_mcp::json;

use super::Folder;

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
    served.fails("grep", json!({ "pattern": "x", "glob": "a".repeat(65 << 10) }), "64 KiB").await;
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
