use std::sync::mpsc;

use rondo_mcp::{Value, json};

use super::{Folder, reading::pages};

#[tokio::test]
async fn grep_finds_lines_by_its_options() {
    let long = format!("{}needle{}", "é".repeat(900), "x".repeat(900));
    let folder = Folder::with(&[
        ("a.rs", "one\nfn main() {}\nthree\n"),
        ("binary", "\0fn main"),
        ("long.js", &long),
        ("src/b.rs", "FN other\n"),
        ("src/c.txt", "fn text"),
    ]);
    let served = folder.serve(&[]).await;
    for (arguments, expected) in [
        (json!({ "pattern": r"fn \w+" }), "a.rs:2:fn main() {}\nsrc/c.txt:1:fn text"),
        (
            json!({ "pattern": "fn", "path": "src", "glob": "*.rs", "ignoreCase": true }),
            "src/b.rs:1:FN other",
        ),
        (json!({ "pattern": "fn", "excludePatterns": ["src"] }), "a.rs:2:fn main() {}"),
        (json!({ "pattern": "fn", "excludePatterns": ["src/"] }), "a.rs:2:fn main() {}"),
        (json!({ "pattern": "fn", "glob": "!*.rs" }), "src/c.txt:1:fn text"),
        (json!({ "pattern": "(?i)fn", "glob": "/*.rs" }), "a.rs:2:fn main() {}"),
        (json!({ "pattern": "text", "glob": "" }), "src/c.txt:1:fn text"),
        (
            json!({ "pattern": "n() {", "literal": true, "context": 1 }),
            "a.rs-1-one\na.rs:2:fn main() {}\na.rs-3-three",
        ),
    ] {
        assert_eq!(served.text("grep", arguments).await, expected);
    }
    let cut = served.text("grep", json!({ "pattern": "needle" })).await;
    assert!(cut.len() < 600 && cut.contains(":1:[...]é") && cut.contains("needle"), "{cut}");
    served.fails("grep", json!({ "pattern": "(" }), "unclosed group").await;
    served.fails("grep", json!({ "pattern": "fn", "path": "binary" }), "is not text").await;
    served.fails("search_files", json!({ "path": ".", "pattern": "{a" }), "{a").await;
}

fn leaves(nodes: &Value, prefix: &str) -> Vec<String> {
    let paths = nodes.as_array().unwrap().iter().flat_map(|node| {
        let path = format!("{prefix}{}", node["name"].as_str().unwrap());
        node.get("children").map_or(vec![path.clone()], |inner| leaves(inner, &format!("{path}/")))
    });
    paths.collect()
}

#[tokio::test]
async fn long_results_are_cut_and_their_pages_add_up_to_the_whole() {
    let names: Vec<_> =
        (0..300).map(|n| format!("d{}/e{}/file-{n:03}", n / 150, n / 100)).collect();
    let folder = Folder::with(&names.iter().map(|name| (&**name, "hit\n")).collect::<Vec<_>>());
    let served = folder.serve(&["--result-bytes", "1024"]).await;
    let all = async |tool, arguments| {
        let pages = pages(&served, tool, arguments).await;
        assert!(pages.len() > 1, "{tool}");
        pages
    };
    let found = all("search_files", json!({ "path": ".", "pattern": "**/file-*" })).await;
    assert_eq!(found.join("\n"), names.join("\n"));
    let found = all("grep", json!({ "pattern": "hit", "limit": 7 })).await;
    assert_eq!(found.join("\n").replace(":1:hit", ""), names.join("\n"));
    let listed = all("list_directory", json!({ "path": "d0/e0" })).await;
    assert_eq!(listed.join("\n").replace("[FILE] ", "d0/e0/"), names[..100].join("\n"));
    let trees = all("directory_tree", json!({ "path": "." })).await;
    let mut seen: Vec<_> =
        trees.iter().flat_map(|tree| leaves(&tree.parse().unwrap(), "")).collect();
    seen.dedup();
    assert_eq!(seen, names);
}

#[tokio::test]
async fn grep_loses_nothing_when_it_finds_more_than_it_can_hold_ahead() {
    let lines = "a line that matches\n".repeat(20_000);
    let folder = Folder::with(&[("a", &lines), ("b", &lines), ("c", "one that matches")]);
    let served = folder.serve(&[]).await;
    let found = served.text("grep", json!({ "pattern": "matches", "offset": 39_999 })).await;
    assert_eq!(found, "b:20000:a line that matches\nc:1:one that matches");
}

#[tokio::test]
async fn a_long_walk_reports_progress() {
    let folder = Folder::with(&[]);
    (0..4200).for_each(|n| folder.write(&format!("{}/{n}", n % 4), ""));
    let served = folder.serve(&[]).await;
    let (sender, reports) = mpsc::channel();
    let search = served.client.call("search_files", json!({ "path": ".", "pattern": "**/x" }));
    search.on_progress(move |report| sender.send(report.progress).unwrap()).await.unwrap();
    assert_eq!(reports.try_iter().collect::<Vec<_>>(), [2048.0, 4096.0]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_cancelled_search_stops() {
    use std::{fs, time::Duration};

    use rondo_test_support::{HttpServer, PATIENCE};

    // Links make 80 GB to search out of 8 MB.
    let folder = Folder::with(&[("many/0", &"aé bé cé dé ee\n".repeat(420_000))]);
    for name in 1..10_000 {
        fs::hard_link(folder.at("many/0"), folder.at(&format!("many/{name}"))).unwrap();
    }
    let server = HttpServer::start(crate::support::rondo(&["serve"]).arg(&folder.path));
    let is_searching = || {
        let handles = fs::read_dir(format!("/proc/{}/fd", server.process.id())).unwrap().flatten();
        let mut open = handles.filter_map(|handle| fs::read_link(handle.path()).ok());
        open.any(|path| path.starts_with(folder.at("many")))
    };
    let until = async |wanted| {
        while is_searching() != wanted {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let client = rondo_mcp::client::Client::connect(&*server.url).await.unwrap();
    let search = tokio::spawn(client.call("grep", json!({ "pattern": r"\w{3}" })).into_future());
    tokio::time::timeout(PATIENCE, until(true)).await.unwrap();
    search.abort();
    tokio::time::timeout(PATIENCE, until(false)).await.unwrap();
}

#[tokio::test]
async fn a_glob_counts_characters_and_not_bytes() {
    let names = ["café.txt", "cafe.txt", "d/日本.md", "d/日.md", r"\xe9é"];
    let folder = Folder::with(&names.map(|name| (name, "text")));
    let served = folder.serve(&[]).await;
    for (pattern, expected) in [
        ("caf?.txt", "cafe.txt\ncafé.txt"),
        ("caf[à-ü].txt", "café.txt"),
        ("caf[!e].txt", "café.txt"),
        ("**/??.md", "d/日本.md"),
        ("d/日?.{md,txt}", "d/日本.md"),
        (r"\\xe9?", r"\xe9é"),
        ("d?日.md", "No matches found"),
    ] {
        let arguments = json!({ "path": ".", "pattern": pattern });
        assert_eq!(served.text("search_files", arguments).await, expected, "{pattern}");
    }
    let arguments = json!({ "pattern": "text", "glob": "*.md", "excludePatterns": ["?.md"] });
    assert_eq!(served.text("grep", arguments).await, "d/日本.md:1:text");
}

#[tokio::test]
async fn more_links_than_descriptors_are_all_listed_and_moved() {
    let folder = Folder::with(&[("data/file", "1")]);
    std::fs::create_dir(folder.at("by")).unwrap();
    (0..200).for_each(|n| folder.link(&format!("by/{n}"), "../data/file"));
    folder.write("unserved/.gitignore", "#".repeat(5 << 20));
    folder.link("data/link", "../unserved/file");
    let served = folder.connect(folder.cramped(&["--write=always"])).await;
    assert_eq!(served.text("list_directory", json!({ "path": "by" })).await.lines().count(), 200);
    assert_eq!(served.text("list_directory", json!({ "path": "data" })).await, "[FILE] file");
    let sizes = served.text("list_directory_with_sizes", json!({ "path": "by" })).await;
    assert!(sizes.contains("200 files") && sizes.contains("200 B"), "{sizes}");
    served.text("move_file", json!({ "source": "by", "destination": "moved" })).await;
    assert_eq!(folder.read("moved/199"), "1");
}
