//! The Skills extension: what a server says of a skill, and how a client holds it to that.

mod front_matter;

use std::{collections::HashSet, fmt};

pub use front_matter::front_matter;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::JsonObject;

/// The extension's identifier.
pub const EXTENSION: &str = "io.modelcontextprotocol/skills";
/// `skills/list`
pub const LIST: &str = "skills/list";
/// `skills/get`
pub const GET: &str = "skills/get";
/// `resources/directory/read`
pub const READ_DIRECTORY: &str = "resources/directory/read";
/// The type of a resource that is a directory.
pub const DIRECTORY_TYPE: &str = "inode/directory";
/// The file that makes a directory a skill.
pub const INSTRUCTIONS: &str = "SKILL.md";
/// The most files that every host takes in one skill.
pub const MOST_FILES: usize = 512;
/// The most bytes that every host takes in one skill.
pub const MOST_BYTES: u64 = 16 << 20;

/// Why a skill is invalid, or a file is not what its skill lists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SkillError(String);

/// A skill, as `skills/list` and `skills/get` give it. One that exists is well formed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Entry", into = "Entry")]
pub struct Skill {
    uri: String,
    front_matter: JsonObject,
    files: Option<Vec<SkillFile>>,
}

/// One file of a skill.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SkillFile {
    /// What it is read by.
    pub uri: String,
    /// `sha256:` and 64 lower-case hex digits.
    pub digest: String,
    /// Its length in bytes.
    pub size: u64,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    uri: String,
    frontmatter: JsonObject,
    resources: Value,
}

impl SkillFile {
    /// The listing of a file with these bytes.
    pub fn new(uri: impl Into<String>, bytes: &[u8]) -> Self {
        let digest = format!("sha256:{}", hex::encode(Sha256::digest(bytes)));
        Self { uri: uri.into(), digest, size: bytes.len() as u64 }
    }
}

impl Skill {
    /// A skill whose `SKILL.md` is at `uri`. With no `files`, its content is dynamic.
    pub fn new(
        uri: impl Into<String>,
        front_matter: JsonObject,
        files: Option<Vec<SkillFile>>,
    ) -> Result<Self, SkillError> {
        let skill = Self { uri: uri.into(), front_matter, files };
        skill.check().and_then(|()| skill.check_files()).map_err(SkillError)?;
        Ok(skill)
    }

    /// The URI of its `SKILL.md`, which identifies it on its server.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// The URI of its directory.
    pub fn root(&self) -> &str {
        self.uri.rsplit_once('/').unwrap_or_default().0
    }

    /// Its name. Another skill may have the same.
    pub fn name(&self) -> &str {
        self.field("name")
    }

    /// What it does, and when to use it.
    pub fn description(&self) -> &str {
        self.field("description")
    }

    /// Every field that its author wrote.
    pub fn front_matter(&self) -> &JsonObject {
        &self.front_matter
    }

    /// All its files, or `None` if it is dynamic and cannot be verified.
    pub fn files(&self) -> Option<&[SkillFile]> {
        self.files.as_deref()
    }

    /// The URI of one of its files, given that or a path relative to its directory.
    pub fn resolve(&self, file: &str) -> Result<String, SkillError> {
        let inside = self.inside(file).map(Into::into);
        let path = inside.unwrap_or_else(|| file.trim_start_matches("./").to_owned());
        let uri = match &self.files {
            Some(files) => files
                .iter()
                .find(|listed| self.inside(&listed.uri).is_some_and(|listed| listed == path))
                .map(|listed| listed.uri.clone()),
            None if self.inside(file).is_some() => Some(file.into()),
            None => Some(format!("{}/{path}", self.root()))
                .filter(|uri| !file.contains(':') && self.inside(uri).is_some()),
        };
        uri.ok_or_else(|| SkillError(format!("{file:?} is not a file of the skill")))
    }

    /// Checks the bytes that were read from `uri`: their size, digest and any front matter.
    pub fn verify(&self, uri: &str, bytes: &[u8]) -> Result<(), SkillError> {
        let read = SkillFile::new(self.resolve(uri)?, bytes);
        let listed = self.files.iter().flatten().find(|listed| listed.uri == read.uri);
        let fault = match listed {
            Some(listed) if listed.size != read.size => {
                format!("has {} bytes, but is listed with {}", read.size, listed.size)
            }
            Some(listed) if listed.digest != read.digest => {
                "does not have its listed digest".into()
            }
            None if read.size > MOST_BYTES => format!("is over the limit of {MOST_BYTES} bytes"),
            _ if read.uri == self.uri
                && !same(&front_matter(bytes)?.into(), &self.front_matter.clone().into()) =>
            {
                "has other front matter than is listed".into()
            }
            _ => return Ok(()),
        };
        Err(SkillError(format!("{uri:?} {fault}")))
    }

    fn field(&self, key: &str) -> &str {
        self.front_matter.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    /// The decoded path of `uri` in the skill's directory.
    fn inside<'a>(&self, uri: &'a str) -> Option<std::borrow::Cow<'a, str>> {
        let path = uri.strip_prefix(self.root())?.strip_prefix('/')?;
        let path = percent_decode_str(path).decode_utf8().ok()?;
        path.split(['/', '\\']).all(|name| !matches!(name, "" | "." | "..")).then_some(path)
    }

    fn check(&self) -> Result<(), String> {
        let name = self.name();
        let is_word = |word: &str| {
            !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() && !c.is_uppercase())
        };
        if name.chars().count() > 64 || !name.split('-').all(is_word) {
            return Err(
                "its `name` must be 1 to 64 lower-case letters, digits and single hyphens \
                        between them"
                    .into(),
            );
        }
        if self.description().trim().is_empty() {
            return Err("its front matter has no `description`".into());
        }
        let directory = self.root().rsplit('/').next().unwrap_or_default();
        let directory = percent_decode_str(directory).decode_utf8_lossy();
        if self.inside(&self.uri).is_none_or(|file| file != INSTRUCTIONS) {
            return Err(format!("its URI does not end with /{INSTRUCTIONS}"));
        }
        if directory != name {
            return Err(format!("its name is {name:?}, but its directory's is {directory:?}"));
        }
        Ok(())
    }

    fn check_files(&self) -> Result<(), String> {
        let Some(files) = &self.files else { return Ok(()) };
        let bytes = files.iter().fold(0, |sum, file| file.size.saturating_add(sum));
        if files.len() > MOST_FILES || bytes > MOST_BYTES {
            return Err(format!(
                "it is over the limit of {MOST_FILES} files or {MOST_BYTES} bytes"
            ));
        }
        let is_hex = |digits: &str| {
            digits.len() == 64 && digits.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
        };
        let mut seen = HashSet::new();
        for SkillFile { uri, digest, .. } in files {
            let fault = match self.inside(uri).map(|path| seen.insert(path)) {
                None => "is outside its directory",
                Some(false) => "is listed twice",
                _ if !digest.strip_prefix("sha256:").is_some_and(is_hex) => "has no SHA-256 digest",
                _ => continue,
            };
            return Err(format!("its file {uri:?} {fault}"));
        }
        match files.iter().any(|file| file.uri == self.uri) {
            true => Ok(()),
            false => Err(format!("its files lack its {INSTRUCTIONS}")),
        }
    }
}

/// Equality in which `1.0` is `1`, since some languages cannot tell them apart.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

impl TryFrom<Entry> for Skill {
    type Error = SkillError;

    fn try_from(Entry { uri, frontmatter, resources }: Entry) -> Result<Self, SkillError> {
        let files = (resources != "dynamic").then(|| serde_json::from_value(resources)).transpose();
        let unreadable = |error| SkillError(format!("its `resources` are unreadable: {error}"));
        Self::new(uri, frontmatter, files.map_err(unreadable)?)
    }
}

impl From<Skill> for Entry {
    fn from(Skill { uri, front_matter, files }: Skill) -> Self {
        let resources = files.map_or("dynamic".into(), |files| serde_json::json!(files));
        Self { uri, frontmatter: front_matter, resources }
    }
}

impl fmt::Display for SkillError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for SkillError {}
