//! Servers from the files of Claude, Cursor and VS Code.

use std::{fs, net::TcpListener, path::PathBuf, process::Command};

use rondo_mcp::{Value, json};
use rondo_test_support::{peer_script, python};

use crate::{
    output::first_request,
    support::{Ran, rondo, run},
};

/// A home folder with a project in it.
struct Home(tempfile::TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        fs::create_dir(home.path("project")).unwrap();
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = rondo(args);
        command.current_dir(self.path("project")).env("HOME", self.path(""));
        command
            .env_remove("XDG_CONFIG_HOME")
            .env("TOKEN", "hunter2")
            .env("RONDO_INPUT_API_KEY", "k");
        command
    }

    /// What the server `name` was started with.
    fn context(&self, name: &str, more: &[&str]) -> Ran {
        run(self.command(&["call", "context", "--server", name]).args(more))
    }
}

fn entry(arg: &str) -> Value {
    let args = json!([peer_script("unruly_server.py"), "plain", arg]);
    json!({ "command": python().get_program().to_str(), "args": args })
}

#[test]
fn files_are_read_as_people_save_them() {
    let home = Home::new();
    let entry = entry("https://x.example/a//b");
    let loose = format!("// mine\r\n{{ /* all */ \"servers\": {{ \"s\": {entry}, }},\r\n}}\r\n");
    let wide = "\u{feff}".encode_utf16().chain(loose.encode_utf16()).flat_map(u16::to_le_bytes);
    let files: [Vec<u8>; 4] = [
        json!({ "mcpServers": { "s": entry } }).to_string().into(),
        json!({ "editor.tabSize": 2, "mcp": { "servers": { "s": entry } } }).to_string().into(),
        format!("\u{feff}{loose}").into(),
        wide.collect(),
    ];
    for file in files {
        home.write("project/f.json", file);
        let context = home.context("s", &["--config", "f.json"]).json();
        assert_eq!(context["args"], json!(["https://x.example/a//b"]));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn each_programs_file_is_found_and_a_clash_is_not_guessed() {
    let home = Home::new();
    let files = [
        "project/.mcp.json",
        "project/.cursor/mcp.json",
        "project/.vscode/mcp.json",
        ".cursor/mcp.json",
        ".config/Claude/claude_desktop_config.json",
        ".config/Code/User/mcp.json",
    ];
    for file in files {
        let servers = json!({ file: entry(file), "same": entry("same"), "clash": entry(file) });
        home.write(file, json!({ "mcpServers": servers }).to_string());
    }
    let project = home.path("project").display().to_string();
    let local = json!({ "projects": { project: { "mcpServers": { "local": entry("local") } } } });
    home.write(".claude.json", local.to_string());
    home.write(".config/Code/User/settings.json", "{ broken");
    for name in files.into_iter().chain(["same", "local"]) {
        assert_eq!(home.context(name, &[]).json()["args"], json!([name]));
    }
    home.context("clash", &[]).fails(2, "differently");
    assert!(home.context("none", &[]).fails(2, "it has local").contains("settings.json"));
}

#[test]
fn variables_are_filled_in() {
    let home = Home::new();
    let mut server = entry("${workspaceFolder}${/}x");
    server["envFile"] = "${workspaceFolder}/.env".into();
    server["env"] = json!({
        "GIVEN_A": "${TOKEN} ${env:TOKEN} ${UNSET:-else} ${input:api-key} ${input:port} $5",
        "GIVEN_N": 8080.0,
    });
    let inputs = json!([{ "id": "port", "type": "promptString", "default": "80" }]);
    home.write(
        "other/.env",
        "\u{feff}# note\r\nGIVEN_F=\"a b\"\r\nGIVEN_N=1\r\nGIVEN_P=p$w d\\x\r\n\
         GIVEN_C= # your key\r\nGIVEN_T=v#1\t# note\r\n",
    );
    home.write(
        "other/.vscode/mcp.json",
        json!({ "inputs": inputs, "servers": { "s": server } }).to_string(),
    );
    let context =
        home.context("s", &["--config", "../other/.vscode/mcp.json", "-e", "GIVEN_E=e"]).json();
    let env = json!({
        "GIVEN_A": "hunter2 hunter2 else k 80 $5",
        "GIVEN_N": "8080",
        "GIVEN_F": "a b",
        "GIVEN_P": "p$w d\\x",
        "GIVEN_C": "",
        "GIVEN_T": "v#1",
        "GIVEN_E": "e",
    });
    assert_eq!(context["env"], env);
    assert_eq!(context["cwd"], json!(home.path("other")));
    assert!(context["args"][0].as_str().unwrap().ends_with("other/x"));
}

#[test]
fn a_url_works_with_any_type_that_names_http() {
    let home = Home::new();
    for kind in [json!(null), json!("http"), json!("streamable-http"), json!("sse")] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/a//b", listener.local_addr().unwrap());
        let server = json!({ "type": kind, "url": url, "headers": { "X-Key": "${TOKEN}" } });
        home.write("project/.mcp.json", json!({ "mcpServers": { "s": server } }).to_string());
        let head = first_request(&listener, &mut home.command(&["info", "--server", "s"]));
        assert!(head.starts_with("POST /a//b ") && head.contains("x-key: hunter2"), "{head}");
    }
}

#[test]
fn a_bad_entry_fails_alone_by_name_and_without_its_secrets() {
    let home = Home::new();
    let servers = json!({
        "good": entry("good"),
        "unset": { "command": "x", "env": { "A": "hunter2", "B": "hunter2${UNSET}" } },
        "typed": { "command": "x", "args": "--key hunter2" },
        "empty": 7,
        "input": { "command": "x", "args": ["${input:pat}"] },
        "hung": { "command": "sh", "args": ["-c", "sleep 600", "hunter2"] },
    });
    home.write("project/.mcp.json", json!({ "mcpServers": servers }).to_string());
    home.context("good", &[]).ok();
    for (name, status, cause) in [
        ("unset", 2, "UNSET, which is not set"),
        ("typed", 2, "`args` must be an array"),
        ("empty", 2, "`command` or `url`"),
        ("input", 2, "set RONDO_INPUT_PAT"),
        ("hung", 3, "did not answer"),
    ] {
        let error = home.context(name, &["--timeout", "0.2"]).fails(status, cause);
        assert!(error.contains(name) && !error.contains("hunter2"), "{error}");
    }
}
