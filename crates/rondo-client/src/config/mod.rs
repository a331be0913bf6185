//! Reads the lists of servers that Claude, Cursor and VS Code keep.

mod entry;

use std::{
    env, fmt, fs,
    io::Read,
    path::{Path, PathBuf},
};

use rondo_wire::JsonObject;
use serde_json::Value;

use crate::{Error, Result, Target};

/// `~/.claude.json` also holds a history, and grows large.
const LARGEST_FILE: u64 = 128 << 20;

/// One file of servers. An entry is read only when it is asked for, so a bad one fails alone.
#[derive(Clone)]
pub struct Config {
    path: PathBuf,
    /// The project that the file belongs to, or else the working directory.
    workspace: PathBuf,
    servers: JsonObject,
    inputs: Value,
}

impl Config {
    /// Reads a file that has `mcpServers` or `servers`. Comments and trailing commas are allowed.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let config = Self::load(path.as_ref())?;
        if config.servers.is_empty() {
            let cause = "it has no servers under `mcpServers` or `servers`";
            return Err(invalid(&config.path, cause));
        }
        Ok(config)
    }

    /// The files that the three programs use, of the working directory and the user, that exist.
    pub fn usual_paths() -> Vec<PathBuf> {
        let home = env::home_dir().unwrap_or_default();
        let settings = match env::consts::OS {
            "macos" => home.join("Library/Application Support"),
            "windows" => env::var_os("APPDATA").map_or(home.join("AppData/Roaming"), Into::into),
            _ => env::var_os("XDG_CONFIG_HOME").map_or(home.join(".config"), Into::into),
        };
        let project = [".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json"].map(PathBuf::from);
        let user = [".claude.json", ".cursor/mcp.json"].map(|name| home.join(name));
        let programs =
            ["Claude/claude_desktop_config.json", "Code/User/mcp.json", "Code/User/settings.json"];
        let all = project.into_iter().chain(user).chain(programs.map(|name| settings.join(name)));
        all.filter(|path| path.is_file()).collect()
    }

    /// The one of the [usual files](Self::usual_paths) that has a server of this name. Files that
    /// disagree on it are an error, so that a checkout cannot stand in for the user's own server.
    pub fn find(name: &str) -> Result<Self> {
        let (mut found, mut notes) = (None::<Self>, String::new());
        for path in Self::usual_paths() {
            match (Self::load(&path), &found) {
                (Err(error), _) => notes += &format!("\n  {error}"),
                (Ok(config), _) if !config.servers.contains_key(name) => {
                    notes += &format!("\n  {}: {}", path.display(), config.summary());
                }
                (Ok(config), None) => found = Some(config),
                (Ok(config), Some(first))
                    if entry::same(&first.servers[name], &config.servers[name]) => {}
                (Ok(_), Some(first)) => {
                    let (first, second) = (first.path.display(), path.display());
                    return Err(Error::Invalid(format!(
                        "{first} and {second} define the server {name:?} differently: name the file to use"
                    )));
                }
            }
        }
        found.ok_or_else(|| {
            Error::Invalid(format!(
                "no file of Claude, Cursor or VS Code has a server {name:?}{notes}"
            ))
        })
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The names of its servers, in order, but for those that are marked as disabled.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let is_on = |entry: &Value| entry["disabled"] != true && entry["enabled"] != false;
        self.servers.iter().filter(move |(_, entry)| is_on(entry)).map(|(name, _)| name.as_str())
    }

    /// The server of this name, with its variables filled in. An error never quotes a value.
    pub fn target(&self, name: &str) -> Result<Target> {
        let unknown = || format!("there is no server {name:?}; {}", self.summary());
        let entry = self.servers.get(name).ok_or_else(|| invalid(&self.path, unknown()))?;
        self.read_entry(entry)
            .map_err(|cause| invalid(&self.path, format!("server {name:?}: {cause}")))
    }

    /// The entry of this name as it is written, for members that a program adds of its own.
    pub fn entry(&self, name: &str) -> Option<&Value> {
        self.servers.get(name)
    }

    fn summary(&self) -> String {
        match self.names().collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => "it has none".into(),
            names => format!("it has {names}"),
        }
    }

    fn load(path: &Path) -> Result<Self> {
        let text = read_text(path).map_err(|cause| invalid(path, cause))?;
        let root: Value = jsonc_parser::parse_to_serde_value(&text, &Default::default())
            .map_err(|error| invalid(path, error))?;
        let here = env::current_dir().unwrap_or_default();
        let lists = [
            &root["mcpServers"],
            &root["servers"],
            // VS Code's settings.json, and the servers that Claude Code keeps for one project.
            &root["mcp"]["servers"],
            &root["mcp.servers"],
            &root["projects"][&*here.to_string_lossy()]["mcpServers"],
        ];
        let servers = lists.into_iter().filter_map(Value::as_object).flat_map(Clone::clone);
        let inputs = root.get("inputs").unwrap_or(&root["mcp"]["inputs"]).clone();
        let workspace = project_of(&here.join(path)).unwrap_or_else(|| here.clone());
        Ok(Self { path: path.into(), workspace, servers: servers.collect(), inputs })
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("path", &self.path).finish_non_exhaustive()
    }
}

fn project_of(file: &Path) -> Option<PathBuf> {
    let folder = file.parent()?;
    let project = if folder.ends_with(".vscode") || folder.ends_with(".cursor") {
        folder.parent().filter(|project| Some(*project) != env::home_dir().as_deref())?
    } else {
        file.ends_with(".mcp.json").then_some(folder)?
    };
    Some(project.into())
}

fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(format!("it is larger than the limit of {LARGEST_FILE} bytes"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into()),
        _ => Err("it is not UTF-8 text; save it as UTF-8".into()),
    }
}

fn invalid(path: &Path, cause: impl fmt::Display) -> Error {
    Error::Invalid(format!("{}: {cause}", path.display()))
}
