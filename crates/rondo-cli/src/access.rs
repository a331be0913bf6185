//! Who may use a command that serves HTTP.

use std::env::{self, VarError};

use rondo_mcp::{Auth, Server};

use crate::failure::{Failure, Result};

const TOKEN: &str = "RONDO_TOKEN";
const SECRET: &str = "RONDO_INTROSPECTION_SECRET";

#[derive(clap::Args)]
#[command(next_help_heading = "Authorization")]
pub(crate) struct AccessArgs {
    /// Take only tokens from this OAuth issuer. For one fixed token, set RONDO_TOKEN instead
    #[arg(long, value_name = "URL", requires_all = ["resource", "http"])]
    issuer: Option<String>,
    /// The URL at which clients reach this server, which tokens must be issued for
    #[arg(long, value_name = "URL", requires = "issuer")]
    resource: Option<String>,
    /// Also take tokens for this audience
    #[arg(long, requires = "issuer")]
    audience: Vec<String>,
    /// A scope that every token needs
    #[arg(long, requires = "issuer")]
    scope: Vec<String>,
    /// Ask the issuer about tokens, as this client. Its secret is in RONDO_INTROSPECTION_SECRET
    #[arg(long, value_name = "CLIENT_ID", requires = "issuer")]
    introspect: Option<String>,
    /// Listen beyond loopback with no token, because something in front provides authorization
    #[arg(long, requires = "http", conflicts_with = "issuer")]
    external_auth: bool,
}

impl AccessArgs {
    /// Whether requests will come with tokens.
    pub(crate) fn is_guarded(&self) -> bool {
        self.issuer.is_some() || env::var_os(TOKEN).is_some()
    }

    /// Guards a server that is to listen at `address`, or refuses to leave it open.
    pub(crate) async fn apply(self, server: Server, address: &str) -> Result<Server> {
        let is_external = self.external_auth;
        match self.auth()? {
            Some(auth) => Ok(server.auth(auth)),
            None if is_external || is_loopback(address).await? => Ok(server),
            None => Err(Failure::usage(format!(
                "anyone who can reach {address} could use this server. Give --issuer and \
                 --resource, or set {TOKEN}, or give --external-auth if a proxy checks requests"
            ))),
        }
    }

    fn auth(self) -> Result<Option<Auth>> {
        let (issuer, resource) = match (self.issuer.zip(self.resource), env::var(TOKEN)) {
            (None, Err(VarError::NotPresent)) => return Ok(None),
            (None, token) => {
                let auth = Auth::token(&token.unwrap_or_default());
                return auth.map(Some).map_err(|error| Failure::usage(format!("{TOKEN}: {error}")));
            }
            (Some(_), Ok(token)) if !token.is_empty() => {
                return Err(Failure::usage(format!("give --issuer or set {TOKEN}, but not both")));
            }
            (Some(urls), _) => urls,
        };
        let auth = Auth::oauth(&issuer, &resource).map_err(Failure::usage)?;
        let auth =
            self.audience.into_iter().fold(auth, Auth::audience).scope(&self.scope.join(" "));
        let Some(client) = self.introspect else { return Ok(Some(auth)) };
        let unset = |_| Failure::usage(format!("--introspect needs its secret in {SECRET}"));
        Ok(Some(auth.introspection(client, env::var(SECRET).map_err(unset)?.trim())))
    }
}

async fn is_loopback(address: &str) -> Result<bool> {
    match tokio::net::lookup_host(address).await {
        Ok(mut all) => Ok(all.all(|address| address.ip().is_loopback())),
        Err(_) if address.trim_start_matches(':').parse::<u16>().is_ok() => Ok(true),
        Err(error) => Err(Failure::usage(format!("cannot listen on {address}: {error}"))),
    }
}
