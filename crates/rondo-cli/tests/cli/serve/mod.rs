//! `rondo serve`, on real folders.

mod approval;
mod cached;
mod confinement;
mod differential;
mod limits;
mod notifications;
mod official_clients;
mod races;
mod reading;
mod roots;
mod searching;
mod skill_limits;
mod skills;
mod writing;

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use rondo_mcp::{
    Value,
    client::{Builder, Client, Command},
    json,
    model::ToolResult,
};
use rondo_test_support::PATIENCE;
use tempfile::TempDir;

/// A folder to serve. What is beside it, at `../NAME`, is outside.
struct Folder {
    path: PathBuf,
    _around: TempDir,
}

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let around = tempfile::tempdir().unwrap();
        let folder =
            Self { path: around.path().canonicalize().unwrap().join("top"), _around: around };
        fs::create_dir(&folder.path).unwrap();
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path.join(name)).unwrap()
    }

    fn link(&self, name: &str, target: &str) {
        symlink(target, self.path.join(name)).unwrap();
    }

    fn at(&self, name: &str) -> String {
        format!("{}/{name}", self.path.display())
    }

    fn uri(&self, encoded: &str) -> String {
        format!("file://{}", self.at(encoded))
    }

    /// `rondo serve` in this folder.
    fn command(&self, args: &[&str]) -> Command {
        Command::new(env!("CARGO_BIN_EXE_rondo")).arg("serve").args(args).current_dir(&self.path)
    }

    /// `rondo serve` in this folder, with 64 descriptors.
    fn cramped(&self, args: &[&str]) -> Command {
        let script = r#"ulimit -n 64 && exec "$0" serve "$@""#;
        let shell = Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_rondo")]);
        shell.args(args).current_dir(&self.path)
    }

    async fn connect(&self, command: Command) -> Served {
        Served { client: Client::connect(command).await.unwrap(), base: self.at("") }
    }

    async fn serve(&self, args: &[&str]) -> Served {
        self.serve_to(Client::builder(), args).await
    }

    async fn serve_to(&self, builder: Builder, args: &[&str]) -> Served {
        let builder = builder.connect_timeout(PATIENCE).timeout(PATIENCE);
        let client = builder.connect(self.command(args)).await.unwrap();
        Served { client, base: self.at("") }
    }
}

struct Served {
    client: Client,
    base: String,
}

impl Served {
    async fn call(&self, tool: &str, arguments: Value) -> ToolResult {
        self.client.call(tool, arguments).await.unwrap()
    }

    /// The text of a call that must succeed, with paths made relative to the folder.
    async fn text(&self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments).await;
        assert!(!result.is_error, "{}", result.text());
        result.text().replace(&self.base, "")
    }

    async fn fails(&self, tool: &str, arguments: Value, cause: &str) -> String {
        let result = self.call(tool, arguments.clone()).await;
        assert!(result.is_error && result.text().contains(cause), "{arguments}: {}", result.text());
        result.text()
    }

    async fn resource_names(&self) -> Vec<String> {
        self.client.resources().await.unwrap().into_iter().map(|resource| resource.name).collect()
    }
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({ "path": path, "edits": [{ "oldText": old, "newText": new }] })
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(order).collect()
}
