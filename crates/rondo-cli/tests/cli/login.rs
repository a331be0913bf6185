//! Logins, and servers that want them.

use std::{
    fs,
    io::Write,
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rondo_mcp::{Value, json};
use rondo_test_support::{HttpServer, Issuer, PATIENCE, Process, example};
use tempfile::TempDir;

use crate::support::{Ran, rondo, run};

/// A guarded server, and a user whose `BROWSER` notes each URL for the test to visit.
struct World {
    issuer: Issuer,
    server: HttpServer,
    home: TempDir,
}

impl World {
    fn new(issuer: Issuer, mut server: Command) -> Self {
        // The server must know its URL before it listens.
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let resource = format!("http://{address}/mcp");
        server.args(["--issuer", &issuer.url, "--resource", &resource, "--http"]);
        let server = HttpServer::start_as_given(server.arg(address.to_string()));
        let home = TempDir::new().unwrap();
        let browser = home.path().join("browser");
        fs::write(&browser, "echo \"$1\" >> \"$0.log\"\n").unwrap();
        Self { issuer, server, home }
    }

    fn headless(&self, args: &[&str]) -> Command {
        let mut command = rondo(args);
        command.args(["--url", &self.server.url]).env_clear().env("SSH_CONNECTION", "1");
        command.env("RONDO_CREDENTIALS", self.home.path().join("logins"));
        command
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.headless(args);
        command.env("BROWSER", format!("/bin/sh {}", self.home.path().join("browser").display()));
        command
    }

    fn windows(&self) -> Vec<String> {
        let log = fs::read_to_string(self.home.path().join("browser.log")).unwrap_or_default();
        log.lines().map(String::from).collect()
    }

    /// Waits for the window with this number, and gives its URL.
    fn window(&self, window: usize) -> String {
        let deadline = Instant::now() + PATIENCE;
        while self.windows().len() <= window {
            assert!(Instant::now() < deadline, "no page opened");
            thread::sleep(Duration::from_millis(10));
        }
        self.windows().remove(window)
    }

    /// Logs in at the window with this number.
    fn visit(&self, window: usize) {
        self.issuer.order("visit", json!({ "url": self.window(window) }));
    }

    /// Runs a command that opens one page.
    fn approve(&self, mut command: Command) -> Ran {
        let window = self.windows().len();
        let running = thread::spawn(move || run(&mut command));
        self.visit(window);
        running.join().unwrap()
    }

    fn file(&self) -> Option<std::path::PathBuf> {
        let all = fs::read_dir(self.home.path().join("logins")).unwrap();
        all.map(|entry| entry.unwrap().path()).find(|path| path.extension().unwrap() == "json")
    }

    fn saved(&self) -> Value {
        fs::read_to_string(self.file().unwrap()).unwrap().parse().unwrap()
    }
}

fn serve(folder: &TempDir) -> Command {
    let mut command = rondo(&["serve"]);
    command.arg(folder.path()).env_remove("RONDO_TOKEN");
    command
}

#[test]
fn a_login_at_a_real_provider_is_refreshed_widened_and_ended() {
    const SHORT: u64 = 6;
    let world = World::new(Issuer::start_script("oidc.mjs"), Command::new(example("deploy")));
    let list = || run(&mut world.command(&["list", "--trace"]));
    list().fails(3, "rondo login");

    world.issuer.order("lifetime", SHORT.into());
    world.approve(world.command(&["login"])).ok();
    assert_eq!(fs::metadata(world.file().unwrap()).unwrap().permissions().mode() & 0o777, 0o600);
    world.issuer.order("lifetime", 3600.into());
    let first = world.saved()["login"].clone();
    let traced = list();
    for token in ["access_token", "refresh_token"] {
        assert!(!traced.stderr.contains(first[token].as_str().unwrap()));
    }
    assert!(traced.ok().starts_with("deploy"));

    // Once the token has expired, ten processes refresh it once. The provider would end the whole
    // login if a refresh token were used twice.
    thread::sleep(Duration::from_secs(SHORT));
    thread::scope(|scope| {
        for process in [(); 10].map(|()| scope.spawn(list)) {
            process.join().unwrap().ok();
        }
    });
    assert_eq!((world.issuer.seen("refresh_token").len(), world.windows().len()), (1, 1));
    assert_ne!(world.saved()["login"]["refresh_token"], first["refresh_token"]);

    let deploy =
        ["call", "deploy", "service=api", "--answer", r#"confirm={"ok":false,"strategy":"all"}"#];
    run(&mut world.headless(&deploy)).fails(3, "rondo login --scope \"deploy offline_access\"");
    assert_eq!(world.approve(world.command(&deploy)).ok(), "api was not deployed\n");

    // A token that the server refuses is replaced, by one that a new key has signed.
    let (fetches, mut saved) = (world.issuer.seen("/jwks").len(), world.saved());
    world.issuer.order("rotate", Value::Null);
    saved["login"]["access_token"] = "lost".into();
    fs::write(world.file().unwrap(), saved.to_string()).unwrap();
    run(&mut world.command(&deploy)).ok();
    assert_eq!((world.issuer.seen("/jwks").len(), world.windows().len()), (fetches + 1, 2));

    let refresh_token = world.saved()["login"]["refresh_token"].clone();
    assert_eq!(world.issuer.order("knows", refresh_token.clone()), true);
    run(&mut world.command(&["logout"])).ok();
    assert_eq!((world.file(), world.issuer.order("knows", refresh_token)), (None, false.into()));
    list().fails(3, "rondo login");
}

#[test]
fn a_logout_says_if_the_login_was_not_revoked() {
    let world = World::new(Issuer::start_script("oidc.mjs"), Command::new(example("deploy")));
    world.approve(world.command(&["login"])).ok();
    let mut saved = world.saved();
    let issuer = saved["login"]["revocation_endpoint"].as_str().unwrap();
    saved["login"]["revocation_endpoint"] = format!("{issuer}/gone").into();
    fs::write(world.file().unwrap(), saved.to_string()).unwrap();
    run(&mut world.command(&["logout"])).fails(0, "could not be revoked");
    assert_eq!(world.file(), None);
}

#[test]
fn a_machine_with_no_browser_takes_the_pasted_redirect() {
    let folder = TempDir::new().unwrap();
    let mut server = serve(&folder);
    server.args(["--scope", "files"]);
    let world = World::new(Issuer::start(), server);
    run(&mut world.headless(&["login", "--client-metadata", "id"])).fails(2, "https: URL");
    let mut login = world.headless(&["login", "--client-id", "known"]);
    login.env("RONDO_CLIENT_SECRET", "hush").stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut login = Process::spawn(&mut login);
    let url = login.wait_for_stderr(|line| line.starts_with("http").then(|| line.to_owned()));
    let ended = world.issuer.order("visit", json!({ "url": url, "stop": true }));
    write!(login.stdin.as_mut().unwrap(), "\n{} \r\n", ended.as_str().unwrap()).unwrap();
    assert!(login.exit_status().success());
    assert_eq!(
        world.issuer.seen("authorization_code")[0]["authorization"],
        "Basic a25vd246aHVzaA=="
    );
    assert!(!run(&mut world.headless(&["list"])).ok().is_empty());

    let config = folder.path().join("servers.json");
    fs::write(&config, json!({ "mcpServers": { "far": { "url": world.server.url } } }).to_string())
        .unwrap();
    let mut bridged =
        rondo(&["list", "-e", "RONDO_CREDENTIALS", "--", env!("CARGO_BIN_EXE_rondo")]);
    bridged.args(["bridge", "--config"]).arg(config);
    bridged.env("RONDO_CREDENTIALS", world.home.path().join("logins"));
    assert!(run(&mut bridged).ok().starts_with("far"));
}

#[test]
fn the_page_of_a_login_reaches_the_browser_through_no_shell() {
    let folder = TempDir::new().unwrap();
    let world = World::new(Issuer::start(), serve(&folder));
    let page = format!("{}/$(true)'$HOME';true", world.issuer.url);
    world.issuer.order("set", json!({ "metadata": { "authorization_endpoint": page } }));
    let _login =
        Process::spawn(world.command(&["login"]).stdin(Stdio::piped()).stderr(Stdio::null()));
    let opened = world.window(0);
    assert!(opened.starts_with(&page) && opened.contains("&state="), "{opened}");
}

#[test]
fn processes_whose_login_has_ended_open_one_window() {
    let folder = TempDir::new().unwrap();
    let world = World::new(Issuer::start(), serve(&folder));
    world.issuer.order("set", json!({ "tokens": { "access_token": "expired" } }));
    world.approve(world.command(&["login"])).ok();
    world.issuer.order("set", json!({ "tokens": {} }));
    world.issuer.order("forget", Value::Null);
    let list = || run(&mut world.command(&["list"]));
    thread::scope(|scope| {
        let processes = [(); 10].map(|()| scope.spawn(list));
        world.visit(1);
        processes.into_iter().for_each(|process| drop(process.join().unwrap().ok()));
    });
    assert_eq!((world.issuer.seen("refresh_token").len(), world.windows().len()), (1, 2));
}

#[cfg(target_os = "linux")]
#[test]
fn a_login_goes_to_the_keychain_if_there_is_one() {
    use std::io::{BufRead, BufReader};

    let folder = TempDir::new().unwrap();
    let world = World::new(Issuer::start(), serve(&folder));
    let (home, socket) = (world.home.path(), world.home.path().join("bus"));
    let bus = format!("unix:path={}", socket.display());
    let at_home = |mut command: Command| {
        command.env_remove("RONDO_CREDENTIALS").env("DBUS_SESSION_BUS_ADDRESS", &bus);
        command.envs(["HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR"].map(|name| (name, home)));
        command
    };
    let on_disk = || {
        let files = fs::read_dir(home.join("rondo/credentials")).unwrap();
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect::<String>()
    };
    world.approve(at_home(world.command(&["login"]))).ok();
    assert!(on_disk().contains("refresh_token"));

    // A bus of the test's own, which starts no service by itself.
    let rules = r#"<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>"#;
    let config = format!(r#"<listen>{bus}</listen><policy context="default">{rules}</policy>"#);
    fs::write(home.join("bus.conf"), format!("<busconfig>{config}</busconfig>")).unwrap();
    let mut daemon = at_home(Command::new("dbus-daemon"));
    daemon.args(["--nofork", "--print-address", "--config-file"]).arg(home.join("bus.conf"));
    let mut daemon = Process::spawn(daemon.stdout(Stdio::piped()));
    BufReader::new(daemon.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let mut keyring = at_home(Command::new("gnome-keyring-daemon"));
    keyring.args(["--foreground", "--unlock", "--components=secrets"]).stdin(Stdio::piped());
    let mut keyring = Process::spawn(keyring.stdout(Stdio::null()));
    keyring.stdin.take().unwrap().write_all(b"password").unwrap();

    let deadline = Instant::now() + PATIENCE;
    while on_disk().contains("token") {
        assert!(Instant::now() < deadline, "the keychain never took the login");
        world.approve(at_home(world.command(&["login"]))).ok();
    }
    assert_eq!(on_disk(), r#"{"version":1,"keychain":true}"#);
    run(&mut at_home(world.command(&["list"]))).ok();
    run(&mut at_home(world.command(&["logout"]))).ok();
    assert_eq!((on_disk().as_str(), world.issuer.seen("revoke").len()), ("", 1));
}

#[test]
fn serve_takes_a_fixed_token_from_the_environment() {
    let folder = TempDir::new().unwrap();
    let server = HttpServer::start(serve(&folder).env("RONDO_TOKEN", "secret"));
    let list = |header| run(&mut rondo(&["list", "--url", &server.url, "-H", header]));
    list("Authorization: Bearer secret").ok();
    list("Authorization: Bearer guess").fails(3, "401");
    run(serve(&folder).args(["--http", "0"]).env("RONDO_TOKEN", "")).fails(2, "RONDO_TOKEN");
}

#[test]
fn serve_refuses_to_listen_beyond_loopback_with_no_authorization() {
    let folder = TempDir::new().unwrap();
    // An address for documentation, which no machine has: nothing here can end up listening.
    let mut beyond = serve(&folder);
    run(beyond.args(["--http", "192.0.2.1:0"])).fails(2, "--external-auth");
    run(beyond.arg("--external-auth")).fails(3, "cannot listen on 192.0.2.1");
}
