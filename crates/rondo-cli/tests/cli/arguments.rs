//! From the command line to a tool's arguments.

use std::{fs, io::Write, process::Stdio};

use rondo_mcp::json;
use rondo_test_support::Process;

use crate::support::{Ran, Server, rondo, run};

fn call(arguments: &[&str]) -> Ran {
    Server::unruly().run(&[&["call", "arguments"], arguments].concat())
}

#[test]
fn values_are_typed_by_the_schema() {
    let typed = call(&["s=007", "n=007", "on=true", "ids=1", "ids=2", "ref=0.5"]).json();
    assert_eq!(typed, json!({ "s": "007", "n": 7, "on": true, "ids": [1, 2], "ref": 0.5 }));
    let typed = call(&["s=a=b", "n=9007199254740993", "on=no", "ids=4"]).json();
    assert_eq!(typed, json!({ "s": "a=b", "n": 9007199254740993_i64, "on": false, "ids": [4] }));
    let typed = call(&["s=@@true", "ids=[1,2]", "ref:=null", "other:=1"]).json();
    assert_eq!(typed, json!({ "s": "@true", "ids": [1, 2], "ref": null, "other": 1 }));
}

#[test]
fn lists_and_choices_are_typed_too() {
    let typed = call(&["ids=007", "ids=8", "paths=a", "paths=b", "level=2"]).json();
    assert_eq!(typed, json!({ "ids": [7, 8], "paths": ["a", "b"], "level": 2 }));
    let typed = call(&["ids=007", r#"paths=["a"]"#, r#"s=["a"]"#]).json();
    assert_eq!(typed, json!({ "ids": [7], "paths": ["a"], "s": r#"["a"]"# }));
    let typed = call(&["paths=[123]", "pair=007", "pair=007"]).json();
    assert_eq!(typed, json!({ "paths": "[123]", "pair": [7, "007"] }));
}

#[test]
fn numbers_keep_all_their_digits() {
    const LONG: &str = "123456789012345678901";
    for form in ["n=N", "n:=N", "{\"n\":\n[N]}", "ids=[N]", "ids=N", "ids=1 ids=N"] {
        let sent = call(&Vec::from_iter(form.replace('N', LONG).split(' '))).ok();
        assert!(sent.contains(LONG), "{form}: {sent}");
    }
}

#[test]
fn values_and_whole_arguments_come_from_json_files_and_standard_input() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("in.json");
    fs::write(&file, "\u{feff}{\"n\": 1}\r\n").unwrap();
    let at = format!("@{}", file.display());
    assert_eq!(call(&[&format!("s={at}")]).json(), json!({ "s": "{\"n\": 1}\r\n" }));
    assert_eq!(call(&[&at, "s=x"]).json(), json!({ "n": 1, "s": "x" }));
    // As Windows PowerShell saves.
    fs::write(&file, b"\xff\xfe\xe9\0").unwrap();
    assert_eq!(call(&[&format!("s={at}")]).json(), json!({ "s": "é" }));
    fs::write(&file, b"\xe9").unwrap();
    call(&[&format!("s={at}")]).fails(2, "in.json\" is not text");
    assert_eq!(call(&[r#"{"n":"5"}"#]).json(), json!({ "n": "5" }));

    let mut command = Server::unruly().command(&["call", "arguments", "-"]);
    let mut piped = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    piped.stdin.take().unwrap().write_all(b"{\"n\":2}").unwrap();
    assert_eq!(std::io::read_to_string(piped.stdout.take().unwrap()).unwrap(), "{\"n\": 2}\n");
}

#[test]
fn mistakes_are_named() {
    call(&["s"]).fails(2, "`s` is not KEY=VALUE");
    call(&["s=@scope/package"]).fails(2, "Write @@");
    call(&["{oops"]).fails(2, "bad JSON");
    call(&["s=a", "s=b"]).fails(2, "given twice");
    call(&["idss=1"]).fails(2, "Did you mean `ids`?");
    Server::unruly().run(&["call", "argumnets"]).fails(2, "Did you mean `arguments`?");
    Server::unruly().run(&["info", "-H", "A: b"]).fails(2, "--header needs a URL");
    run(&mut rondo(&["info"])).fails(2, "name a server");
    run(&mut rondo(&["info", "--url", "localhost:80"])).fails(2, "http://");
    run(&mut rondo(&["info", "--revision", "1999"])).fails(2, "2024-11-05");
}
