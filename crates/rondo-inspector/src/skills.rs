//! Reading a skill's file for the page, verified as any client would.

use rondo_mcp::{
    Value,
    client::{Error, Result},
    json,
    serde_json::from_value,
};

use crate::session::Session;

impl Session {
    pub(crate) async fn skill_file(&self, entry: Value, uri: &str) -> Result<Value> {
        let invalid = |cause| Error::Protocol(format!("The skill is not valid: {cause}"));
        let skill = from_value(entry).map_err(invalid)?;
        Ok(json!(self.client()?.read_skill_file(&skill, uri).await?))
    }
}
