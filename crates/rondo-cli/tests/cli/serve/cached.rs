//! A small read is tried from memory first, on the connection's own thread.
#![cfg(target_os = "linux")]

use std::{fs, sync::mpsc, time::Duration};

use rondo_files::FileServer;
use rondo_mcp::{
    client::{Client, in_process},
    folders::Folders,
    json,
};
use rondo_test_support::PATIENCE;
use rustix::fs::{Advice, fadvise};

use super::{Folder, Served};

/// The first read brings into memory what the later ones need.
async fn reads(served: &Served, path: &str) -> Option<String> {
    let mut texts = Vec::new();
    for _ in 0..3 {
        let result = served.call("read_text_file", json!({ "path": path })).await;
        texts.push((!result.is_error).then(|| result.text()));
    }
    texts.dedup();
    assert_eq!(texts.len(), 1, "{path}");
    texts.remove(0)
}

#[tokio::test]
async fn every_change_counts_at_once_for_a_file_that_was_just_read() {
    let folder = Folder::with(&[("a/b/note", "old"), ("../.git/HEAD", ""), ("../out/note", "")]);
    let command = folder.command(&[]).env("HOME", folder.at("..")).env("XDG_CONFIG_HOME", "");
    let served = folder.connect(command).await;
    // Only what has not changed for two seconds is remembered of a directory.
    tokio::time::sleep(Duration::from_millis(2100)).await;
    for rules in [
        "../.config/git/ignore",
        "../.git/info/exclude",
        "../.gitignore",
        ".gitignore",
        "a/.git/info/exclude",
        "a/b/.gitignore",
    ] {
        assert_eq!(reads(&served, "a/b/note").await.unwrap(), "old");
        for (pattern, expected) in [("note", None), ("nope", Some("old")), ("note", None)] {
            folder.write(rules, pattern);
            assert_eq!(reads(&served, "a/b/note").await.as_deref(), expected, "{rules}");
        }
        fs::remove_file(folder.at(rules)).unwrap();
    }
    folder.write("a/b/note", "new");
    assert_eq!(reads(&served, "a/b/note").await.unwrap(), "new");
    fs::rename(folder.at("a/b"), folder.at("a/.b")).unwrap();
    for target in ["../../out", ".b"] {
        folder.link("a/b", target);
        assert_eq!(reads(&served, "a/b/note").await, None);
        fs::remove_file(folder.at("a/b")).unwrap();
    }
}

#[tokio::test]
async fn a_file_that_is_only_partly_in_memory_is_read_whole() {
    let text: String = (0..6000).map(|n| format!("{n:09}\n")).collect();
    let folder = Folder::with(&[]);
    let served = folder.serve(&[]).await;
    let file = fs::File::create(folder.at("file")).unwrap();
    // Written in pages, it can leave memory in pages.
    text.as_bytes()
        .chunks(4096)
        .for_each(|page| std::io::Write::write_all(&mut &file, page).unwrap());
    file.sync_all().unwrap();
    for kept in [32 << 10, 0] {
        fadvise(&file, kept, None, Advice::DontNeed).unwrap();
        assert_eq!(reads(&served, "file").await.unwrap(), text);
    }
}

#[test]
fn only_a_small_read_goes_on_while_every_other_thread_is_busy() {
    let memory = tempfile::tempdir_in("/dev/shm").unwrap();
    fs::create_dir(memory.path().join("in")).unwrap();
    for (name, size) in [("in/small", 64 << 10), ("in/large", (64 << 10) + 1)] {
        fs::write(memory.path().join(name), "x".repeat(size)).unwrap();
    }
    // The user's own excludes would be on another file system.
    let folders = Folders::open([memory.path()]).unwrap().with_ignored(true);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.max_blocking_threads(1).enable_all().build().unwrap().block_on(async {
        let server = in_process(FileServer::new(folders).into_server());
        let client = Client::builder().timeout(PATIENCE).connect(server).await.unwrap();
        let (release, held) = mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || held.recv());
        let read = |path| client.call("read_text_file", json!({ "path": path })).into_future();
        let mut large = tokio::spawn(read("in/large"));
        assert_eq!(read("in/small").await.unwrap().text().len(), 64 << 10);
        client.read(&format!("file://{}/in/small", memory.path().display())).await.unwrap();
        assert!(tokio::time::timeout(Duration::from_millis(50), &mut large).await.is_err());
        drop(release);
        assert_eq!(large.await.unwrap().unwrap().text().len(), (64 << 10) + 1);
    });
}
