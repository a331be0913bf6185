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

/// Moves `dir` to another file system, and writes `late` in `dir/z` after the move was checked and
/// before that is copied. Gives the call's result, the source and the other file system.
#[cfg(target_os = "linux")]
async fn move_with_a_late_file(
    late: &str,
) -> (rondo_mcp::model::ToolResult, Folder, tempfile::TempDir) {
    let deadline = std::time::Instant::now() + rondo_test_support::PATIENCE;
    loop {
        let folder = Folder::with(&[(".gitignore", "secret"), ("dir/z/early", "")]);
        fs::File::create(folder.at("dir/slow")).unwrap().set_len(16 << 20).unwrap();
        folder.write(&format!("../staged/{late}"), "late");
        let far = tempfile::tempdir_in("/dev/shm").unwrap();
        let served = folder.serve(&["--write=always", ".", far.path().to_str().unwrap()]).await;
        let r#move = json!({ "source": "dir", "destination": far.path().join("dir") });
        let moving = tokio::spawn(served.client.call("move_file", r#move).into_future());
        let draft = || fs::read_dir(&far).unwrap().next().map(|entry| entry.unwrap().path());
        while draft().is_none() && !moving.is_finished() {
            tokio::task::yield_now().await;
        }
        let top = late.split('/').next().unwrap();
        let is_written =
            fs::rename(folder.at(&format!("../staged/{top}")), folder.at(&format!("dir/z/{top}")));
        let is_in_time = is_written.is_ok()
            && draft().is_some_and(|draft| !draft.join("z").exists() && draft.exists());
        let result = moving.await.unwrap().unwrap();
        if is_in_time {
            return (result, folder, far);
        }
        assert!(std::time::Instant::now() < deadline, "the copy was never caught");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn what_comes_during_a_move_is_copied_only_if_it_is_served_and_is_never_lost() {
    // `dir` and `z` are two of the levels.
    let [deepest, too_deep] = [126, 127].map(|levels| "d/".repeat(levels) + "file");
    for (late, cause) in [
        ("secret", Some("uncover")),
        (".hidden", Some("uncover")),
        (&too_deep, Some("more than 128 directories deep")),
        (&deepest, None),
    ] {
        let (result, folder, far) = move_with_a_late_file(late).await;
        assert_eq!(result.is_error, cause.is_some(), "{}", result.text());
        assert!(result.text().contains(cause.unwrap_or_default()), "{}", result.text());
        let tops = [&*folder.path, far.path()];
        let [kept, left] = if result.is_error { tops } else { [tops[1], tops[0]] };
        assert_eq!(fs::read_to_string(kept.join("dir/z").join(late)).unwrap(), "late");
        assert!(kept.join("dir/z/early").exists() && !left.join("dir").exists());
        assert_eq!(fs::read_dir(&far).unwrap().count(), usize::from(!result.is_error));
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn setuid_and_setgid_stay_only_with_their_owner_and_group() {
    use std::{
        io::Write,
        os::unix::fs::{MetadataExt, chown},
    };

    use rondo_mcp::client::{Client, Command};
    let (folder, far) = (Folder::with(&[]), tempfile::tempdir_in("/dev/shm").unwrap());
    let mut cases = vec![(None, None, 0o6755)];
    let mut command = Command::new(env!("CARGO_BIN_EXE_rondo"));
    if fs::metadata(&folder.path).unwrap().uid() == 0 {
        cases.extend([(Some(12345), None, 0o755), (None, Some(12345), 0o755)]);
        // Like any other user, this server cannot give a file away.
        let without_chown = ["--bounding-set=-chown", "--inh-caps=-chown"];
        command = Command::new("setpriv").args(without_chown).arg(env!("CARGO_BIN_EXE_rondo"));
    } else {
        writeln!(std::io::stderr(), "Not tested, for want of root: another's setuid file").unwrap();
    }
    let command = command.args(["serve", "--write=always"]).arg(&folder.path).arg(far.path());
    let served =
        super::Served { client: Client::connect(command).await.unwrap(), base: folder.at("") };
    for (owner, group, mode) in cases {
        for name in ["edited", "moved"] {
            folder.write(name, "old");
            chown(folder.at(name), owner, group).unwrap();
            fs::set_permissions(folder.at(name), fs::Permissions::from_mode(0o6755)).unwrap();
        }
        let moved = far.path().join("moved");
        served.text("edit_file", edit("edited", "old", "new")).await;
        served.text("move_file", json!({ "source": "moved", "destination": moved })).await;
        for path in [folder.path.join("edited"), moved] {
            assert_eq!(fs::metadata(&path).unwrap().mode() & 0o7777, mode, "{owner:?} {group:?}");
            fs::remove_file(path).unwrap();
        }
    }
}
