//! A throwaway PostgreSQL server, from the system's package.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::{Process, run};

/// A server of its own in a temporary folder, reached by a socket there. It is gone once dropped.
#[derive(Debug)]
pub struct Postgres {
    process: Option<Process>,
    folder: TempDir,
    /// Whom it runs as, since it refuses to run as root.
    user: Option<(u32, u32)>,
}

impl Postgres {
    /// Makes an empty server and waits until it takes connections.
    pub fn start() -> Self {
        let id = |arguments: &[&str]| {
            let output = run(Command::new("id").args(arguments)).stdout;
            String::from_utf8_lossy(&output).trim().parse::<u32>().expect("the id of a user")
        };
        let user = (id(&["-u"]) == 0).then(|| (id(&["-u", "nobody"]), id(&["-g", "nobody"])));
        let folder = tempfile::tempdir().expect("a temporary folder");
        std::os::unix::fs::chown(folder.path(), user.map(|(user, _)| user), None)
            .expect("a folder for the server's user");
        let mut server = Self { process: None, folder, user };
        let made = run(server.command("initdb").args([
            "--pgdata=data",
            "--username=postgres",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        ]));
        assert!(made.status.success(), "initdb: {}", String::from_utf8_lossy(&made.stderr));
        server.resume();
        server
    }

    /// The URL of its database.
    pub fn url(&self) -> String {
        format!("postgres://postgres@localhost/postgres?host={}", self.folder.path().display())
    }

    /// Runs SQL, and gives the rows with `|` between their columns.
    pub fn query(&self, sql: &str) -> String {
        let mut psql = self.command("psql");
        psql.args(["--no-psqlrc", "--no-align", "--tuples-only", "--username=postgres", "--host"]);
        let output = run(psql.arg(self.folder.path()).args(["--command", sql]));
        assert!(output.status.success(), "psql: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    /// Ends the server as a crash would, keeping its data.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.signal("QUIT");
            process.exit_status();
        }
    }

    /// Starts the server on its data, and waits until it takes connections.
    pub fn resume(&mut self) {
        let mut command = self.command("postgres");
        command.args(["-D", "data", "-c", "listen_addresses=", "-k"]).arg(self.folder.path());
        let mut process = Process::spawn(command.stdin(Stdio::null()).stderr(Stdio::piped()));
        process.wait_for_stderr(|line| line.contains("ready to accept connections").then_some(()));
        self.process = Some(process);
    }

    /// Debian keeps these programs out of `PATH`, in a folder for each version.
    fn command(&self, program: &str) -> Command {
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let paths = versions.map(|version| version.path().join("bin").join(program));
        let path = paths.filter(|path| path.exists()).max().unwrap_or(PathBuf::from(program));
        let mut command = Command::new(path);
        command.current_dir(self.folder.path()).env_remove("PGPORT");
        if let Some((user, group)) = self.user {
            command.uid(user).gid(group);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}
