use std::{fs, os::unix::fs::PermissionsExt};

use rondo_mcp::json;

use super::{
    Folder,
    confinement::{NOT_SERVED, with_secrets},
    edit, utf16,
};

const ALWAYS: &[&str] = &["--write=always"];

#[tokio::test]
async fn writes_keep_the_encoding_line_ends_and_permissions() {
    let folder = Folder::with(&[]);
    let served = folder.serve(ALWAYS).await;
    let forms: [fn(&str) -> Vec<u8>; 6] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes),
        |text| text.replace('\n', "\r").into(),
        |text| utf16(text, u16::to_be_bytes),
    ];
    let path = folder.at("é.sh");
    for saved in forms {
        folder.write("é.sh", saved("one\ntwo\nthree 🎈\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o750)).unwrap();
        served.text("edit_file", edit("é.sh", "one\ntwo", "1\r\n1½\n2")).await;
        assert_eq!(fs::read(&path).unwrap(), saved("1\n1½\n2\nthree 🎈\n"));
        served.text("write_file", json!({ "path": "é.sh", "content": "all\nnew\n" })).await;
        assert_eq!(fs::read(&path).unwrap(), saved("all\nnew\n"));
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o750);
    }
    assert_eq!(fs::read_dir(&folder.path).unwrap().count(), 1, "no draft is left");
}

#[tokio::test]
async fn an_edit_changes_only_what_it_matches() {
    let folder = Folder::with(&[]);
    let served = folder.serve(ALWAYS).await;
    for (before, old, new, after) in [
        ("a\r\nb\nc\r\nd\n", "c", "$0", "a\r\nb\n$0\r\nd\n"),
        ("a\r\nb\r\nc", "\nb\n", "\n", "a\r\nc"),
        (
            "if a:\n\tb()\n\tc()\nd\n",
            "  b()\n  c()\n",
            "  b()\n  e()\n",
            "if a:\n\tb()\n\te()\nd\n",
        ),
        ("  a \r\n  b\r\nc", "a\nb", "a\n  x", "  a\r\n    x\r\nc"),
        ("        a\n    b\n", "    a\nb", "    x\ny", "        x\n    y\n"),
        ("", "", "first", "first"),
    ] {
        folder.write("file", before);
        served.text("edit_file", edit("file", old, new)).await;
        assert_eq!(folder.read("file"), after, "{before:?}");
    }
}

#[tokio::test]
async fn an_edit_that_matches_nowhere_or_twice_changes_nothing() {
    let text = "aaa\n  x\n  y\n x\n y\nend\n";
    let folder = Folder::with(&[("file", text)]);
    folder.write("latin", b"caf\xe9");
    let served = folder.serve(ALWAYS).await;
    for (old, cause) in [
        ("absent", "edit 2, \"absent\", matches nowhere"),
        ("x", "more than once, first at line 2 and last at line 4"),
        ("x\ny", "more than once, first at line 2 and last at line 4"),
        ("aa", "more than once"),
        ("", "is empty"),
    ] {
        let edits =
            json!([{ "oldText": "end", "newText": "" }, { "oldText": old, "newText": "z" }]);
        served.fails("edit_file", json!({ "path": "file", "edits": edits }), cause).await;
        assert_eq!(folder.read("file"), text);
    }
    served.fails("edit_file", edit("latin", "caf", "t"), "\"latin\" is not text").await;
    fs::set_permissions(folder.at("file"), fs::Permissions::from_mode(0o444)).unwrap();
    served.fails("edit_file", edit("file", "end", "z"), "read-only").await;
}

#[tokio::test]
async fn edits_at_the_same_time_all_count() {
    let lines = |word: &str| (0..24).map(|n| format!("<{word} {n}>\n")).collect::<String>();
    let folder = Folder::with(&[("file", &lines("old"))]);
    let served = folder.serve(ALWAYS).await;
    let calls = (0..24).map(|n| {
        let change = edit("file", &format!("<old {n}>"), &format!("<new {n}>"));
        served.client.call("edit_file", change).into_future()
    });
    calls.collect::<tokio::task::JoinSet<_>>().join_all().await;
    assert_eq!(folder.read("file"), lines("new"));
}

#[tokio::test]
async fn a_move_never_replaces_anything() {
    let folder = Folder::with(&[("a", "a"), ("b", "b"), ("full/c", "c")]);
    fs::create_dir(folder.at("empty")).unwrap();
    folder.link("link", "b");
    folder.link("dangling", "nothing");
    let served = folder.serve(ALWAYS).await;
    let r#move = |from: &str, to: &str| json!({ "source": from, "destination": to });
    for (from, to, cause) in [
        ("a", "b", "exists already"),
        ("a", "link", "exists already"),
        ("a", "dangling", "cannot be changed"),
        ("full", "empty", "exists already"),
        ("full", "full/in", "into itself"),
        ("a", "missing/a", "directory that does not exist"),
        ("missing", "new", "does not exist"),
        (".", "new", "served folder"),
    ] {
        served.fails("move_file", r#move(from, to), cause).await;
    }
    served.text("move_file", r#move("link", "renamed")).await;
    served.text("move_file", r#move("full", "empty/full")).await;
    served.text("edit_file", edit("renamed", "b", "through the link")).await;
    let texts = ["a", "b", "empty/full/c"].map(|name| folder.read(name));
    assert_eq!(texts, ["a", "through the link", "c"]);
    assert!(folder.path.join("renamed").is_symlink());
}

#[tokio::test]
async fn what_cannot_be_read_cannot_be_written_or_uncovered() {
    let folder = with_secrets();
    let snapshot = || {
        let mut find = std::process::Command::new("find");
        find.arg(folder.at("..")).args(["-printf", "%p %s %T@\n"]).output().unwrap().stdout
    };
    let before = snapshot();
    let served = folder.serve(ALWAYS).await;
    let absent = [".new", "new.log", "build/new", "new/.git/hooks", "../new", "to-parent/new"];
    for path in NOT_SERVED.iter().chain(&absent) {
        for (tool, arguments) in [
            ("write_file", json!({ "path": path, "content": "x" })),
            ("edit_file", edit(path, "secret", "x")),
            ("create_directory", json!({ "path": path })),
            ("move_file", json!({ "source": path, "destination": "uncovered" })),
            ("move_file", json!({ "source": "open.txt", "destination": path })),
        ] {
            served.fails(tool, arguments, "served").await;
        }
    }
    let holds_more = json!({ "source": "sub", "destination": "uncovered" });
    served.fails("move_file", holds_more, "uncover").await;

    let served = folder.serve(&["--write=always", "--hidden"]).await;
    served.fails("write_file", json!({ "path": ".gitignore", "content": "" }), "uncover").await;
    served
        .fails("move_file", json!({ "source": ".gitignore", "destination": "x" }), "uncover")
        .await;
    assert!(!before.is_empty() && snapshot() == before);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_write_keeps_extended_attributes() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};
    let folder = Folder::with(&[("file", "old")]);
    setxattr(folder.at("file"), "user.tag", b"red", XattrFlags::empty()).unwrap();
    folder.serve(ALWAYS).await.text("edit_file", edit("file", "old", "new")).await;
    let mut tag = [0; 3];
    getxattr(folder.at("file"), "user.tag", &mut tag).unwrap();
    assert_eq!(&tag, b"red");
}

#[tokio::test]
async fn a_move_cannot_put_a_file_where_it_is_ignored() {
    let folder = Folder::with(&[(".gitignore", "/config/in/local"), ("draft/in/local", "")]);
    let r#move = json!({ "source": "draft", "destination": "config" });
    folder.serve(ALWAYS).await.fails("move_file", r#move, "not served").await;
}

#[tokio::test]
async fn an_edit_whose_indentation_would_be_a_guess_changes_nothing() {
    let text = "def f():\n\tif a:\n\t\tb()\n";
    let folder = Folder::with(&[("file", text)]);
    let served = folder.serve(ALWAYS).await;
    for (old, new) in [
        ("if a:\nb()", "if a:\nc()"),
        ("  if a:\n    b()", "  if a:\n    c()"),
        ("if a: \n\t\tb()", "if a:\n\t\tc()"),
        ("    b()", "    b()\n  c()"),
    ] {
        served.fails("edit_file", edit("file", old, new), "is indented unlike the text").await;
        assert_eq!(folder.read("file"), text);
    }
}

#[tokio::test]
async fn bytes_that_only_begin_like_a_byte_order_mark_are_replaced_with_plain_text() {
    let folder = Folder::with(&[]);
    folder.write("file", b"\xff\xfe\0\0a\0\0\0");
    let write = json!({ "path": "file", "content": "plain" });
    folder.serve(ALWAYS).await.text("write_file", write).await;
    assert_eq!(folder.read("file"), "plain");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_move_to_another_file_system_keeps_everything_and_replaces_nothing() {
    use std::os::unix::fs::MetadataExt;
    let folder = Folder::with(&[("file", "1"), ("taken", "mine"), ("dir/in/deep", "2")]);
    folder.link("dir/link", "in/deep");
    let far = tempfile::tempdir_in("/dev/shm").unwrap();
    let at = |name: &str| far.path().join(name);
    assert_ne!(fs::metadata(&far).unwrap().dev(), fs::metadata(&folder.path).unwrap().dev());
    fs::write(at("taken"), "theirs").unwrap();
    for (name, mode) in [("file", 0o751), ("dir", 0o710)] {
        fs::set_permissions(folder.at(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    let facts = |top: &std::path::Path| {
        let all = ["file", "dir", "dir/in/deep"].map(|name| fs::metadata(top.join(name)).unwrap());
        all.map(|metadata| (metadata.mode(), metadata.modified().unwrap()))
    };
    let before = facts(&folder.path);
    let served = folder.serve(&["--write=always", ".", far.path().to_str().unwrap()]).await;
    let r#move = |name| json!({ "source": name, "destination": at(name) });
    served.fails("move_file", r#move("taken"), "exists already").await;
    for name in ["file", "dir"] {
        served.text("move_file", r#move(name)).await;
    }
    assert_eq!(facts(far.path()), before);
    let texts = ["file", "dir/link", "taken"].map(|name| fs::read_to_string(at(name)).unwrap());
    assert_eq!(texts, ["1", "2", "theirs"]);
    assert!(at("dir/link").is_symlink());
    let counts = [&*folder.path, far.path()].map(|top| fs::read_dir(top).unwrap().count());
    assert_eq!(counts, [1, 3]);
}
