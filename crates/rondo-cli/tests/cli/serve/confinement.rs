use std::{fs, process::Command};

use rondo_mcp::{
    RpcError,
    client::{Error, Reference},
    json,
};

use super::Folder;
use crate::support::{rondo, run};

pub(super) fn with_secrets() -> Folder {
    let folder = Folder::with(&[
        ("open.txt", "open"),
        ("sub/keep.log", "kept"),
        (".gitignore", "*.log\nbuild/\n/local.txt\n"),
        ("sub/.gitignore", "!keep.log\r\nprivate\r\n"),
        (".git/info/exclude", "mine.txt\n"),
        (".env", "secret"),
        (".ssh/key", "secret"),
        ("a.log", "secret"),
        ("build/out.txt", "secret"),
        ("local.txt", "secret"),
        ("mine.txt", "secret"),
        ("sub/private", "secret"),
        ("../outside.txt", "secret"),
        ("../top-x/beside.txt", "secret"),
    ]);
    folder.link("to-outside", "../outside.txt");
    folder.link("to-absolute", &folder.at("../outside.txt"));
    folder.link("to-parent", "..");
    folder.link("to-hidden", ".env");
    folder.link("to-ignored", "build");
    folder.link("to-link", "to-hidden");
    folder.link("to-nothing", "../nothing");
    folder.link("to-itself", "to-itself");
    folder.link("sub/up", "..");
    folder.link("alias", &folder.at("open.txt"));
    folder
}

pub(super) const NOT_SERVED: &[&str] = &[
    ".env",
    ".ssh/key",
    ".git/info/exclude",
    "a.log",
    "build/out.txt",
    "local.txt",
    "mine.txt",
    "sub/private",
    "sub/../.env",
    "sub/up/.env",
    "sub/up/local.txt",
    "../outside.txt",
    "../top-x/beside.txt",
    "to-outside",
    "to-absolute",
    "to-parent/outside.txt",
    "to-hidden",
    "to-ignored/out.txt",
    "to-link",
    "to-nothing",
    "to-itself",
    "open.txt\0",
];

#[tokio::test]
async fn nothing_hidden_ignored_or_outside_can_be_read() {
    let folder = with_secrets();
    let served = folder.serve(&[]).await;
    let spelled = ["%2e%2e/outside.txt", "..%2Foutside.txt", "%2Eenv", "%252e%252e/outside.txt"];
    let more = ["..\\outside.txt", "A.LOG", "a.log/", "a.log/.", "%61.log", "open.txt%00"];
    for path in NOT_SERVED.iter().chain(&spelled).chain(&more) {
        for tool in ["read_text_file", "read_media_file", "get_file_info", "list_directory"] {
            served.fails(tool, json!({ "path": folder.at(path) }), "served").await;
        }
        served.fails("grep", json!({ "path": path, "pattern": "" }), "served").await;
        let read = served.client.read(&folder.uri(path)).await;
        let missing =
            matches!(&read, Err(Error::Rpc(error)) if error.code == RpcError::INVALID_PARAMS);
        assert!(missing, "{path}: {read:?}");
    }
    for (path, text) in [("alias", "open"), ("sub/up/open.txt", "open"), ("sub/keep.log", "kept")] {
        assert_eq!(served.text("read_text_file", json!({ "path": path })).await, text);
    }
}

#[tokio::test]
async fn an_error_does_not_tell_what_is_left_out_from_what_is_missing() {
    let folder = with_secrets();
    let served = folder.serve(&[]).await;
    let error = async |path: &str| {
        served.fails("read_text_file", json!({ "path": path }), "").await.replace(path, "")
    };
    for path in [".env", "a.log", "build", "build/out.txt/x", "to-hidden", "to-outside"] {
        assert_eq!(error(path).await, error("missing.txt").await);
    }
}

#[tokio::test]
async fn lists_completions_and_searches_show_only_what_is_served() {
    let folder = with_secrets();
    let served = folder.serve(&[]).await;
    assert_eq!(served.resource_names().await, ["alias", "open.txt", "sub/keep.log"]);
    let listed = served.text("list_directory", json!({ "path": "." })).await;
    assert_eq!(listed, "[FILE] alias\n[FILE] open.txt\n[DIR] sub");
    let found = served.text("search_files", json!({ "path": ".", "pattern": "**" })).await;
    assert_eq!(found, "alias\nopen.txt\nsub\nsub/keep.log\nsub/up");
    assert_eq!(served.text("grep", json!({ "pattern": "secret" })).await, "No matches found");

    let template = folder.uri("{+path}");
    assert_eq!(served.client.templates().await.unwrap()[0].uri_template, template);
    let complete = async |typed| {
        served
            .client
            .complete(Reference::Template(&template), "path", typed, ())
            .await
            .unwrap()
            .values
    };
    assert_eq!(complete("").await, ["alias", "open.txt", "sub/"]);
    assert_eq!(complete("sub/K").await, ["sub/keep.log"]);
    for typed in [".", "../", "build/", "to-parent/", "to-ignored/", ".ssh/"] {
        assert_eq!(complete(typed).await, [""; 0], "{typed}");
    }
}

#[tokio::test]
async fn flags_serve_hidden_and_ignored_files_separately() {
    let folder = with_secrets();
    let paths = [".env", "a.log", ".git/info/exclude", "to-outside"];
    for (flags, expected) in [
        (&["--hidden"][..], [true, false, false, false]),
        (&["--ignored"], [false, true, false, false]),
        (&["--hidden", "--ignored"], [true, true, true, false]),
    ] {
        let served = folder.serve(flags).await;
        for (path, readable) in paths.iter().zip(expected) {
            let result = served.call("read_text_file", json!({ "path": path })).await;
            assert_eq!(!result.is_error, readable, "{flags:?} {path}");
        }
    }
}

#[tokio::test]
async fn the_rules_above_a_folder_hold_and_an_edit_to_them_counts_at_once() {
    let folder = Folder::with(&[
        ("../.git", "gitdir: elsewhere/worktrees/one\n"),
        ("../elsewhere/worktrees/one/commondir", "../..\n"),
        ("../elsewhere/info/exclude", "excluded\n"),
        ("../.gitignore", "/top/local\n*.pem\n"),
        ("excluded", ""),
        ("local", ""),
        ("deep/key.pem", ""),
        ("deep/local", ""),
        ("notes", ""),
    ]);
    let served = folder.serve(&[]).await;
    assert_eq!(served.resource_names().await, ["deep/local", "notes"]);
    folder.write(".gitignore", super::utf16("notes\r\n", u16::to_le_bytes));
    assert_eq!(served.resource_names().await, ["deep/local"]);
}

#[tokio::test]
async fn several_folders_are_served_and_each_file_is_listed_once() {
    let folder =
        Folder::with(&[("a/one", "1"), ("a/in/two", "2"), ("b/three", "3"), ("four", "4")]);
    folder.link("linked", "b");
    folder.link("a/across", "../b/three");
    let served = folder.serve(&["a", "linked", "a/in", "a"]).await;
    assert_eq!(served.resource_names().await, ["across", "one", "three", "two"]);
    let allowed = served.text("list_allowed_directories", json!({})).await;
    assert_eq!(allowed, "Allowed directories:\na\nb\na/in");
    for path in ["across".into(), folder.at("linked/three"), folder.at("b/three")] {
        assert_eq!(served.text("read_text_file", json!({ "path": path })).await, "3");
    }
    served.fails("read_text_file", json!({ "path": "../four" }), "Allowed directories").await;
}

#[tokio::test]
async fn a_pipe_is_refused_without_waiting_and_a_huge_file_without_reading() {
    let folder = Folder::with(&[]);
    assert!(Command::new("mkfifo").arg(folder.at("pipe")).status().unwrap().success());
    fs::File::create(folder.at("huge")).unwrap().set_len(1 << 40).unwrap();
    let served = folder.serve(&[]).await;
    served.fails("read_text_file", json!({ "path": "pipe" }), "not a regular file").await;
    served.fails("read_media_file", json!({ "path": "huge" }), "larger than the limit").await;
    for (name, cause) in [("pipe", "not a regular file"), ("huge", "limit of 8388608 bytes")] {
        let error = served.client.read(&folder.uri(name)).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(served.resource_names().await, ["huge"]);
}

#[test]
fn a_folder_that_is_missing_is_named() {
    let folder = Folder::with(&[]);
    run(&mut rondo(&["serve", &folder.at("missing")])).fails(2, "top/missing: No such file");
}

#[tokio::test]
async fn global_excludes_count_from_each_repository_in_the_folder() {
    let folder = Folder::with(&[
        ("../.config/git/ignore", "config/keys.yml\n/local.env\n!own\n"),
        (".gitignore", "own"),
        ("app/own", "secret"),
        ("app/.git/HEAD", ""),
        ("app/config/keys.yml", "secret"),
        ("app/local.env", "secret"),
        ("app/sample/local.env", "no secret"),
    ]);
    let command = folder.command(&[]).env("HOME", folder.at("..")).env("XDG_CONFIG_HOME", "");
    let served = folder.connect(command).await;
    for path in ["app/config/keys.yml", "app/local.env", "app/own"] {
        served.fails("read_text_file", json!({ "path": path }), "not served").await;
    }
    let found = served.text("grep", json!({ "pattern": "secret" })).await;
    assert_eq!(found, "app/sample/local.env:1:no secret");
}
