//! Turns one entry of a file into a target.

use std::{env, path::MAIN_SEPARATOR_STR};

use serde_json::Value;

use super::{Config, read_text};
use crate::{Command, Endpoint, Target};

type Result<T> = std::result::Result<T, String>;

const URL_KEYS: [&str; 3] = ["url", "serverUrl", "httpUrl"];

/// Whether two entries lead to the same server.
pub(super) fn same(one: &Value, other: &Value) -> bool {
    let keys = ["command", "args", "env", "envFile", "cwd", "headers"].into_iter().chain(URL_KEYS);
    let is_empty = |value: &Value| matches!(&*value.to_string(), "null" | "[]" | "{}");
    keys.map(|key| (&one[key], &other[key])).all(|(a, b)| a == b || is_empty(a) && is_empty(b))
}

impl Config {
    pub(super) fn read_entry(&self, entry: &Value) -> Result<Target> {
        let url = URL_KEYS.into_iter().find(|key| !entry[key].is_null());
        let kind = entry["type"].as_str().map(|kind| kind.to_lowercase().replace(['-', '_'], ""));
        match (kind.as_deref(), url, entry["command"].is_null()) {
            (None, Some(_), false) => Err("it has both `command` and `url`, and no `type`".into()),
            (None | Some("stdio"), _, false) => self.command(entry),
            (None | Some("http" | "streamablehttp" | "sse"), Some(key), _) => {
                let endpoint = Endpoint::new(self.text(key, &entry[key])?);
                let headers = self.pairs("headers", entry)?.into_iter();
                Ok(headers.fold(endpoint, |all, (name, value)| all.header(name, value)).into())
            }
            (None, ..) => Err("it needs `command` or `url`".into()),
            (Some("stdio"), ..) => Err("it needs `command`".into()),
            (Some("http" | "streamablehttp" | "sse"), ..) => Err("it needs `url`".into()),
            _ => Err("its `type` must be stdio, http or sse".into()),
        }
    }

    fn command(&self, entry: &Value) -> Result<Target> {
        let program = self.path_text("command", &entry["command"])?;
        // Cursor takes a whole command line here. A path with spaces is not one.
        let mut command = match program.trim().split_once(' ') {
            Some((name, rest)) if !name.contains(['/', '\\']) => {
                if rest.contains(['"', '\'']) {
                    return Err("`command` has quoted arguments; move them to `args`".into());
                }
                Command::new(name).args(rest.split_whitespace())
            }
            _ => Command::new(program.trim()),
        };
        match &entry["args"] {
            Value::Null => {}
            Value::Array(args) => {
                let args = args.iter().map(|arg| self.text("args", arg));
                command = command.args(args.collect::<Result<Vec<_>>>()?);
            }
            _ => return Err("`args` must be an array".into()),
        }
        for (name, value) in self.env_file(entry)?.into_iter().chain(self.pairs("env", entry)?) {
            command = command.env(name, value);
        }
        let dir = match &entry["cwd"] {
            Value::Null => self.workspace.clone(),
            dir => self.workspace.join(self.path_text("cwd", dir)?),
        };
        Ok(command.current_dir(dir).into())
    }

    fn env_file(&self, entry: &Value) -> Result<Vec<(String, String)>> {
        if entry["envFile"].is_null() {
            return Ok(Vec::new());
        }
        let path = self.workspace.join(self.path_text("envFile", &entry["envFile"])?);
        let text = read_text(&path).map_err(|cause| format!("{}: {cause}", path.display()))?;
        let lines = (1..).zip(text.lines().map(str::trim));
        let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let unreadable = |number| format!("{}: line {number} is not NAME=VALUE", path.display());
        lines.map(|(number, line)| assignment(line).ok_or_else(|| unreadable(number))).collect()
    }

    fn pairs(&self, key: &str, entry: &Value) -> Result<Vec<(String, String)>> {
        match &entry[key] {
            Value::Null => Ok(Vec::new()),
            Value::Object(all) => all
                .iter()
                .filter(|(_, value)| !value.is_null())
                .map(|(name, value)| {
                    Ok((name.clone(), self.text(&format!("{key}.{name}"), value)?))
                })
                .collect(),
            _ => Err(format!("`{key}` must be an object")),
        }
    }

    fn path_text(&self, key: &str, value: &Value) -> Result<String> {
        let text = self.text(key, value)?;
        Ok(match (text.strip_prefix("~/"), env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest).display().to_string(),
            _ => text,
        })
    }

    /// A value as text, with each `${...}` filled in.
    fn text(&self, key: &str, value: &Value) -> Result<String> {
        let mut rest = match value {
            Value::String(text) => text.as_str(),
            // The editors read `8080.0` as 8080.
            Value::Number(number)
                if let Some(float) = number.as_f64()
                    && number.is_f64() =>
            {
                return Ok(float.to_string());
            }
            Value::Number(_) | Value::Bool(_) => return Ok(value.to_string()),
            _ => return Err(format!("`{key}` must be text")),
        };
        let mut filled = String::new();
        while let Some((before, after)) = rest.split_once("${")
            && let Some((name, after)) = after.split_once('}')
        {
            filled += before;
            filled += &self.variable(name).map_err(|cause| format!("`{key}` needs {cause}"))?;
            rest = after;
        }
        Ok(filled + rest)
    }

    fn variable(&self, name: &str) -> Result<String> {
        let (name, default) = name.split_once(":-").map_or((name, None), |(n, d)| (n, Some(d)));
        if let Some(id) = name.strip_prefix("input:") {
            return self.input(id);
        }
        let name = match name {
            "workspaceFolder" | "workspaceRoot" => return Ok(self.workspace.display().to_string()),
            "workspaceFolderBasename" => {
                return Ok(self.workspace.file_name().unwrap_or_default().display().to_string());
            }
            "userHome" => return Ok(env::home_dir().unwrap_or_default().display().to_string()),
            "pathSeparator" | "/" => return Ok(MAIN_SEPARATOR_STR.into()),
            _ => name.trim_prefix("env:"),
        };
        let value = env::var(name).ok().filter(|value| !value.is_empty() || default.is_none());
        value
            .or(default.map(Into::into))
            .ok_or_else(|| format!("the variable {name}, which is not set"))
    }

    /// VS Code prompts for an input and keeps it in its own store, which is closed to others.
    fn input(&self, id: &str) -> Result<String> {
        let name = id.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let name = format!("RONDO_INPUT_{name}");
        let declared = self.inputs.as_array().into_iter().flatten().find(|input| input["id"] == id);
        let default = declared.and_then(|input| input["default"].as_str()).map(Into::into);
        env::var(&name).ok().or(default).ok_or_else(|| format!("the input {id:?}: set {name}"))
    }
}

/// One line of an `envFile`. Nothing is substituted, since passwords hold `$` too.
fn assignment(line: &str) -> Option<(String, String)> {
    let (name, written) = line.trim_prefix("export ").split_once('=')?;
    let value = written.trim();
    let value = match value.chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let (quoted, rest) = value[1..].split_once(quote)?;
            let is_whole = rest.is_empty() || rest.trim_start().starts_with('#');
            let quoted = is_whole.then_some(quoted)?;
            if quote == '"' { quoted.replace("\\n", "\n") } else { quoted.into() }
        }
        _ => written.split(" #").next()?.split("\t#").next()?.trim().into(),
    };
    Some((name.trim().into(), value))
}
