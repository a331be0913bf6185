//! Questions with no terminal, from servers on the official SDKs.

use std::process::Command;

use crate::support::{Server, rondo, run, script};

/// The flags that a failed run suggests, in order.
fn suggested(stderr: &str) -> Vec<&str> {
    stderr.lines().map(str::trim).filter(|line| line.starts_with("--answer")).collect()
}

/// Runs the command with `flags` pasted into a shell.
fn pasted(server: &Server, args: &str, flags: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("\"$0\" {args} {flags} \"$@\""), env!("CARGO_BIN_EXE_rondo")]);
    run(shell.args(&server.args)).ok()
}

fn stops_and_then_takes_the_flag_it_printed(server: &Server, options: &str) {
    let args = format!("call order dish=soup {options}");
    let stopped = server.run(&args.split_whitespace().collect::<Vec<_>>());
    let stderr = stopped.fails(2, "kitchen asks: How much soup?");
    assert_eq!(pasted(server, &args, suggested(&stderr)[0]), "1 small soup, note: none\n");
}

fn in_both_eras_on_stdio(name: &str) {
    let server = Server::stdio(&script(name));
    stops_and_then_takes_the_flag_it_printed(&server, "--revision 2026-07-28");
    stops_and_then_takes_the_flag_it_printed(&server, "--revision 2025-11-25");
}

#[test]
fn the_typescript_sdk_asks() {
    in_both_eras_on_stdio("asking-server.mjs");
    stops_and_then_takes_the_flag_it_printed(&Server::http(&mut script("asking-server.mjs")), "");
}

#[test]
fn the_python_sdk_asks() {
    in_both_eras_on_stdio("asking_server.py");
    let server = Server::http(&mut script("asking_server.py"));
    stops_and_then_takes_the_flag_it_printed(&server, "--revision 2026-07-28");
    stops_and_then_takes_the_flag_it_printed(&server, "--revision 2025-11-25");
}

#[test]
fn a_server_that_starts_slowly_still_speaks_the_newest_revision() {
    for name in ["asking-server.mjs", "asking_server.py"] {
        let (peer, mut slow) = (script(name), Command::new("sh"));
        slow.args(["-c", "sleep 1.2; exec \"$@\"", "sh"]).arg(peer.get_program());
        let info = Server::stdio(slow.args(peer.get_args())).run(&["info"]).ok();
        assert!(info.contains("Revision      2026-07-28"), "{name}: {info}");
    }
}

#[test]
fn only_a_fitting_answer_under_the_right_key_is_sent() {
    let server = Server::http(&mut script("asking-server.mjs"));
    let order = |answer| server.run(&["call", "order", "dish=soup", "--answer", answer]);
    order(r#"other={"size":"small","count":1}"#).fails(2, "there is no terminal");
    order(r#"details={"size":"small","count":10}"#).fails(2, "`count`");
    order(r#"details={"size":"small","count":1,"nite":"x"}"#).fails(2, "no field `nite`");
    order("details=accept").fails(2, "`size` is required");
    order("details=yes").fails(2, "bad JSON");
    assert_eq!(order("details=decline").ok(), "decline\n");
    assert_eq!(order(r#"details={"action":"cancel"}"#).ok(), "cancel\n");
}

#[test]
fn every_question_of_a_round_gets_a_flag_that_a_shell_takes_as_text() {
    let server = Server::http(&mut script("asking-server.mjs"));
    let stderr = server.run(&["call", "pay"]).fails(2, "https://pay.example/1");
    let flags = suggested(&stderr);
    assert_eq!(pasted(&server, "call pay", &[flags[0], flags[3]].join(" ")), "accept decline\n");
}

#[test]
fn a_certificate_must_be_trusted() {
    let dir = tempfile::tempdir().unwrap();
    let certificate = dir.path().join("kitchen.pem");
    let server = Server::http(script("asking_server.py").arg("--tls").arg(&certificate));
    server.run(&["list"]).fails(3, "certificate");
    let tools = run(server.command(&["list"]).env("SSL_CERT_FILE", &certificate)).ok();
    assert!(tools.starts_with("order\tdish"), "{tools}");
}

#[test]
fn a_redirect_never_leads_from_https_to_http() {
    let dir = tempfile::tempdir().unwrap();
    let certificate = dir.path().join("kitchen.pem");
    let server = Server::http(script("asking_server.py").arg("--tls").arg(&certificate));
    let secure = server.args[1].to_str().unwrap();
    let redirected = |to: &str| {
        let url = secure.replace("/mcp", &format!("/away?to={to}"));
        run(rondo(&["list", "--url", &url]).env("SSL_CERT_FILE", &certificate))
    };
    assert!(redirected(secure).ok().starts_with("order"));
    // Only the scheme differs.
    redirected(&secure.replace("https:", "http:")).fails(3, "a redirect leads to http://");
}

#[test]
fn a_numbered_answer_goes_only_to_that_question_of_an_old_server() {
    let server = Server::stdio(&script("old_server.py"));
    let [first, second] = [r#"--answer=1={"name":"a"}"#, r#"--answer=2={"name":"b"}"#];
    server.run(&["call", "ask_in_turn", second]).fails(2, "asks: First?");
    assert_eq!(server.run(&["call", "ask_in_turn", second, first]).ok(), "[\"a\", \"b\"]\n");
}
