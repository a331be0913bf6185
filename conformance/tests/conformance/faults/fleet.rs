//! Three replicas on one PostgreSQL, behind nginx as the manual configures it.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{array, fs};

use rondo_test_support::{HttpServer, Postgres, Process, root};
use tempfile::TempDir;

pub(super) struct Fleet {
    pub(super) url: String,
    _nginx: Process,
    pub(super) replicas: [HttpServer; 3],
    pub(super) database: Postgres,
    folder: TempDir,
    lease: Duration,
}

impl Fleet {
    pub(super) fn start(lease: Duration) -> Self {
        let (database, folder) = (Postgres::start(), tempfile::tempdir().unwrap());
        let replicas = array::from_fn(|_| replica("127.0.0.1:0", &database, folder.path(), lease));
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let _nginx = nginx(&address, &replicas, folder.path());
        Self { url: format!("http://{address}/mcp"), _nginx, replicas, database, folder, lease }
    }

    /// Kills a replica, and starts another in its place.
    pub(super) fn replace(&mut self, index: usize) {
        let old = &mut self.replicas[index];
        old.process.kill().unwrap();
        old.process.exit_status();
        *old = replica(old.address(), &self.database, self.folder.path(), self.lease);
    }

    pub(super) fn ledger(&self) -> String {
        fs::read_to_string(self.folder.path().join("ledger")).unwrap()
    }
}

fn replica(address: &str, database: &Postgres, folder: &Path, lease: Duration) -> HttpServer {
    let mut command = Command::new(env!("CARGO_BIN_EXE_replica-server"));
    command.args(["--http", address, "--store", &database.url()]);
    command.arg("--lease-seconds").arg(lease.as_secs().to_string());
    HttpServer::start_as_given(command.arg("--ledger").arg(folder.join("ledger")))
}

fn nginx(address: &str, replicas: &[HttpServer], folder: &Path) -> Process {
    let manual = fs::read_to_string(root().join("docs/deployment.md")).unwrap();
    let site = manual.split_once("```nginx").unwrap().1.split_once("```").unwrap().0;
    // Marked first, since a free port may be one of those that are still to be replaced.
    let mut site = site.replace("127.0.0.1:800", "PORT").replace("PORT0", address);
    for (index, replica) in replicas.iter().enumerate() {
        site = site.replace(&format!("PORT{}", index + 1), replica.address());
    }
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temporary = temporary.map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let configuration = format!(
        "daemon off; master_process off; pid nginx.pid; error_log stderr notice;\n\
         events {{ worker_connections 4096; }}\n\
         http {{ access_log off; {temporary} {site} }}"
    );
    fs::write(folder.join("nginx.conf"), configuration).unwrap();
    let program = Some(PathBuf::from("/usr/sbin/nginx")).filter(|path| path.exists());
    let mut command = Command::new(program.unwrap_or("nginx".into()));
    command.arg("-p").arg(folder).args(["-c", "nginx.conf", "-e", "stderr"]);
    let mut process = Process::spawn(command.stdin(Stdio::null()).stderr(Stdio::piped()));
    // It says this once its sockets listen.
    process.wait_for_stderr(|line| line.contains("getrlimit").then_some(()));
    process
}
