//! The Skills extension. Nothing is fetched ahead of need, and all that is fetched is verified.

use rondo_wire::{
    RpcError,
    model::{ResourceContents, ResourceInfo},
    skills::{self, Skill, SkillError},
};
use serde::Deserialize;
use serde_json::json;

use crate::{Client, Error, Listing, Result};

impl Client {
    /// Every skill that the server lists. One that is malformed, or over the extension's limits, is
    /// skipped. No file is read.
    pub async fn skills(&self) -> Result<Listing<Skill>> {
        self.check_declared(skills::LIST, &[])?;
        self.list(skills::LIST, "skills").await
    }

    /// The skill whose `SKILL.md` is at `uri`, as it is now. It need not be listed.
    pub async fn skill(&self, uri: &str) -> Result<Skill> {
        #[derive(Deserialize)]
        struct Got {
            skill: Skill,
        }
        self.check_declared(skills::GET, &[])?;
        let Got { skill } = self.request(skills::GET, json!({ "uri": uri })).typed().await?;
        if skill.uri() != uri {
            return Err(Error::Protocol(format!("the server gave another skill than {uri:?}")));
        }
        Ok(skill)
    }

    /// The text of a skill's `SKILL.md`, once its size, digest and front matter are as listed.
    pub async fn load_skill(&self, skill: &Skill) -> Result<String> {
        let bytes = self.read_skill_file(skill, skill.uri()).await?.bytes().unwrap_or_default();
        String::from_utf8(bytes).map_err(|error| Error::unreadable(skill.uri(), error))
    }

    /// One file of a skill, by its URI or its relative path, once it is verified. One that the skill
    /// does not list is not fetched.
    ///
    /// After [`Error::Unverified`], get the [`skill`](Self::skill) again, and have it approved again.
    pub async fn read_skill_file(&self, skill: &Skill, file: &str) -> Result<ResourceContents> {
        let unverified = |error: SkillError| Error::Unverified(error.to_string());
        let uri = skill.resolve(file).map_err(unverified)?;
        let mut contents = self.read(&uri).fresh().await?.contents.into_iter();
        let found = contents.find(|contents| contents.uri == uri).and_then(|mut contents| {
            // Only one of the two is verified, so only that one is kept.
            contents.blob.take_if(|_| contents.text.is_some());
            Some((contents.bytes()?, contents))
        });
        let lacking = || Error::Protocol(format!("the server gave no contents for {uri:?}"));
        let (bytes, contents) = found.ok_or_else(lacking)?;
        skill.verify(&uri, &bytes).map_err(unverified)?;
        Ok(contents)
    }

    /// What is in a directory resource now. That may be more than a skill lists.
    pub async fn read_directory(&self, uri: &str) -> Result<Listing<ResourceInfo>> {
        self.check_declared(skills::READ_DIRECTORY, &["directoryRead"])?;
        self.list_with(skills::READ_DIRECTORY, json!({ "uri": uri }), "resources").await
    }

    /// The extension forbids sending what the server has not declared.
    fn check_declared(&self, method: &str, setting: &[&str]) -> Result<()> {
        let path = [&["extensions", skills::EXTENSION], setting].concat();
        match self.server().capabilities.has(&path) {
            true => Ok(()),
            false => Err(RpcError::method_not_found(method).into()),
        }
    }
}
