use rondo_mcp::json;
use rondo_test_support::HttpServer;

use super::Folder;
use crate::support::{rondo, run, script};

#[test]
fn the_official_clients_read_and_edit_over_http_in_both_eras() {
    let folder = Folder::with(&[(".env", "secret")]);
    let server = HttpServer::start(rondo(&["serve", "--write"]).current_dir(&folder.path));
    for (client, args, revision) in [
        ("files-client.mjs", &["1", "legacy"][..], "2025-11-25"),
        ("files-client.mjs", &["2", "legacy"], "2025-11-25"),
        ("files-client.mjs", &["2", "modern"], "2026-07-28"),
        ("files_client.py", &["legacy"], "2025-11-25"),
        ("files_client.py", &["modern"], "2026-07-28"),
    ] {
        folder.write("my notes/é.txt", "one\ntwo\n");
        let expected = json!({
            "revision": revision,
            "tools": 14,
            "names": ["my notes/é.txt"],
            "completed": ["my notes/"],
            "before": "one\ntwo\n",
            "asked": 1,
            "after": "2",
            "hidden": true,
        });
        assert_eq!(run(script(client).args(args).arg(&server.url)).json(), expected, "{client}");
    }
}
