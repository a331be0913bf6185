use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Instant,
};

use rondo_mcp::{client::Client, json};
use rondo_test_support::{HttpServer, PATIENCE};

use super::Folder;
use crate::support::rondo;

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_during_a_write_leaves_the_old_or_the_new_file() {
    let versions = ["old ", "new "].map(|word| word.repeat(500_000));
    let (mut caught, deadline) = (0, Instant::now() + PATIENCE);
    while caught < 3 {
        let folder = Folder::with(&[("file", &versions[0])]);
        let is_writing = || fs::read_dir(&folder.path).unwrap().count() > 1;
        let mut server = HttpServer::start(rondo(&["serve", "--write=always"]).arg(&folder.path));
        let client = Client::connect(&*server.url).await.unwrap();
        let write = client.call("write_file", json!({ "path": "file", "content": versions[1] }));
        let write = tokio::spawn(write.into_future());
        while !is_writing() && !write.is_finished() {
            thread::yield_now();
        }
        server.process.kill().unwrap();
        server.process.wait().unwrap();
        assert!(versions.contains(&folder.read("file")), "the file is torn");
        // A draft that is left shows that the kill came in the middle of the write.
        caught += usize::from(is_writing());
        assert_eq!(folder.serve(&[]).await.resource_names().await, ["file"]);
        assert!(Instant::now() < deadline, "only {caught} kills came in time");
    }
}

#[tokio::test]
async fn swapping_in_links_never_gets_a_read_or_a_write_out() {
    let folder = Folder::with(&[
        ("dir/file", "inside"),
        ("file", "inside"),
        (".hidden/file", "secret"),
        ("../out/file", "secret"),
    ]);
    let stop = Arc::new(AtomicBool::new(false));
    let swapper = thread::spawn({
        let (stop, top, deadline) = (stop.clone(), folder.path.clone(), Instant::now() + PATIENCE);
        move || {
            let swaps = [("dir", "../out"), ("file", "../out/file"), ("dir", ".hidden")];
            let going = |_: &_| !stop.load(Relaxed) && Instant::now() < deadline;
            for (name, target) in swaps.iter().cycle().take_while(going) {
                fs::rename(top.join(name), top.join(".aside")).unwrap();
                // The server may have made a file there meanwhile.
                std::os::unix::fs::symlink(target, top.join(name)).ok();
                thread::yield_now();
                if *name == "dir" {
                    fs::remove_file(top.join(name)).unwrap();
                }
                fs::rename(top.join(".aside"), top.join(name)).unwrap();
                thread::yield_now();
            }
        }
    });
    let served = folder.serve(&["--write=always"]).await;
    let mut outcomes = [0, 0];
    while outcomes.iter().any(|count| *count < 200) {
        assert!(!swapper.is_finished(), "the race was not run: {outcomes:?}");
        for path in ["dir/file", "file"] {
            for (tool, arguments) in [
                ("read_text_file", json!({ "path": path })),
                ("grep", json!({ "pattern": "." })),
                ("write_file", json!({ "path": path, "content": format!("{outcomes:?}") })),
                ("write_file", json!({ "path": format!("{path}-new"), "content": "" })),
            ] {
                let result = served.call(tool, arguments).await;
                assert!(!result.text().contains("secret"), "{tool}: {}", result.text());
                outcomes[usize::from(result.is_error)] += 1;
            }
        }
    }
    stop.store(true, Relaxed);
    swapper.join().unwrap();
    for directory in ["../out", ".hidden"] {
        assert_eq!(folder.read(&format!("{directory}/file")), "secret");
        assert_eq!(fs::read_dir(folder.at(directory)).unwrap().count(), 1);
    }
}
