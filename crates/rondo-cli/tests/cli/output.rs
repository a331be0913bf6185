//! Exit statuses, safe output, saved files, and what is left behind.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use rondo_test_support::{PATIENCE, Process};

use crate::support::{Server, rondo, run};

#[test]
fn each_kind_of_failure_has_its_status() {
    Server::unruly().run(&["call", "fail"]).fails(1, "it broke");
    let ran = Server::unruly().run(&["call", "fail", "--json"]);
    assert!(ran.status == Some(1) && ran.stdout.contains("\"isError\": true"), "{ran:?}");
    Server::unruly().run(&["read", "a:"]).fails(3, "-32601");
    run(&mut rondo(&["info", "--", "no-such-program"])).fails(3, "is not in PATH");
    run(&mut rondo(&["info", "--timeout", "0.2", "--", "sleep", "600"])).fails(3, "200ms");
}

#[test]
fn nothing_from_a_server_reaches_the_terminal_as_a_code() {
    for args in ["info", "list", "list --json", "call escapes", "call fail", "read a:"] {
        let ran = Server::unruly().run(&args.split(' ').chain(["--trace"]).collect::<Vec<_>>());
        let all = ran.stdout + &ran.stderr;
        let is_code = |c: char| c == '\u{202e}' || c.is_control() && !matches!(c, '\n' | '\t');
        assert!(all.contains("[31m") && !all.contains(is_code), "{args}: {all:?}");
    }
    assert!(Server::unruly().run(&["call", "escapes"]).stderr.contains("--json keeps the exact"));
    let tools = Server::unruly().run(&["list", "--json"]).json();
    assert_eq!(tools[0]["description"], "\x1b]0;title\x07\x1b[31m\u{9b}2J\r\u{202e}");
}

#[test]
fn a_server_cannot_choose_where_a_file_is_saved_or_replace_one() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("kept.txt"), "mine").unwrap();
    Server::unruly().run(&["call", "files", "--save", dir.path().to_str().unwrap()]).ok();
    let mut names: Vec<_> = fs::read_dir(&dir).unwrap().map(|e| e.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["_.._b.txt", "kept-2.txt", "kept.txt", "profile.bin"]);
    assert_eq!(fs::read(dir.path().join("kept.txt")).unwrap(), b"mine");
    assert_eq!(fs::read(dir.path().join("kept-2.txt")).unwrap(), [0, 255]);
}

#[test]
fn a_file_that_is_broken_or_cannot_be_saved_loses_nothing_else() {
    let call = |flags: &[&str]| Server::unruly().run(&[&["call", "broken"], flags].concat());
    assert_eq!(call(&[]).ok(), "placed\n[the image/png data is not base64]\n");
    assert_eq!(call(&["--json"]).json()["content"][1]["data"], "data:,");
    let unsaved = Server::unruly().run(&["call", "files", "--json", "--save", "/dev/null/x"]);
    assert!(unsaved.status == Some(3) && unsaved.stderr.contains("cannot save"), "{unsaved:?}");
    assert!(unsaved.stdout.contains("kept.txt"));
}

#[test]
fn completions_name_the_commands() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(run(&mut rondo(&["completions", shell])).ok().contains("watch"));
    }
}

/// The head of the first request that `command` sends to `listener`.
pub(crate) fn first_request(listener: &TcpListener, command: &mut Command) -> String {
    let _client = Process::spawn(command.stderr(Stdio::null()));
    let lines = BufReader::new(listener.accept().unwrap().0).lines().map(Result::unwrap);
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

#[test]
fn headers_are_sent_and_a_proxy_is_used_except_for_loopback() {
    for (url, start) in [
        ("http://127.0.0.1:PORT/mcp", "POST /mcp "),
        // This is the listener too, in a spelling that is not taken for loopback.
        ("http://[::ffff:7f00:1]:PORT/mcp", "POST http://[::ffff:7f00:1]:PORT/mcp "),
        ("https://[::ffff:7f00:1]:PORT/mcp", "CONNECT [::ffff:7f00:1]:PORT "),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port().to_string();
        let mut command =
            rondo(&["info", "-H", "X-Key: a=b", "--url", &url.replace("PORT", &port)]);
        command.env_clear().env("ALL_PROXY", format!("http://127.0.0.1:{port}"));
        let head = first_request(&listener, &mut command);
        assert!(head.starts_with(&start.replace("PORT", &port)), "{head}");
        assert_eq!(head.contains("x-key: a=b"), start.starts_with("POST"), "{head}");
    }
}

#[cfg(unix)]
#[test]
fn a_signal_ends_a_command_whose_output_nobody_reads() {
    use std::io::Read;

    use rustix::process::{Pid, Signal, kill_process};
    let long = tempfile::NamedTempFile::new().unwrap();
    fs::write(&long, "x".repeat(2 << 20)).unwrap();
    let argument = format!("s=@{}", long.path().display());
    // The trace goes to standard error.
    for (signal, flag) in [(Signal::INT, "--json"), (Signal::TERM, "--trace")] {
        let (mut reader, writer) = std::io::pipe().unwrap();
        let mut command = Server::unruly().command(&["call", "arguments", &argument, flag]);
        let mut rondo = Process::spawn(command.stderr(writer.try_clone().unwrap()).stdout(writer));
        drop(command);
        reader.read_exact(&mut vec![0; 100_000]).unwrap();
        kill_process(Pid::from_child(&rondo), signal).unwrap();
        assert_eq!(rondo.exit_status().code(), Some(130), "{flag}");
    }
}

#[cfg(unix)]
#[test]
fn no_child_outlives_the_command_however_it_ends() {
    use rustix::process::{Pid, Signal, kill_process};
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let mut command = Server::unruly().command(&["call", "hang", "--verbose"]);
        let mut rondo = Process::spawn(command.stderr(Stdio::piped()));
        let pids =
            rondo.wait_for_stderr(|line| Some(line.split_once("pids ")?.1.replace(' ', ",")));
        kill_process(Pid::from_child(&rondo), signal).unwrap();
        assert!(!rondo.exit_status().success());
        let deadline = Instant::now() + PATIENCE;
        let states = || run(Command::new("ps").args(["-o", "stat=", "-p", &pids])).stdout;
        while !states().lines().all(|state| state.trim().starts_with('Z')) {
            assert!(Instant::now() < deadline, "{pids} outlived {signal:?}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}
