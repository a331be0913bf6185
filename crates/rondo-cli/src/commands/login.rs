//! `rondo login` and `rondo logout`.

use std::{env, io::IsTerminal};

use rondo_mcp::client::{
    self, Endpoint,
    oauth::{Credentials, FileStore, OAuth},
};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{
    failure::{Failure, Result},
    login::open_browser,
    output::{note, one_line},
    server::ServerArgs,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Ask for these scopes too
    #[arg(long)]
    scope: Vec<String>,
    /// Print the URL and take the pasted redirect, even if there is a browser
    #[arg(long)]
    no_browser: bool,
    /// A client that is registered already. Its secret, if any, is in RONDO_CLIENT_SECRET
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The client ID metadata document to name the client by
    #[arg(long, value_name = "URL", conflicts_with = "client_id")]
    client_metadata: Option<String>,
    /// The redirect URI that the client is registered with [default: a free port on loopback]
    #[arg(long, value_name = "URL")]
    redirect_uri: Option<String>,
    /// Deal with this issuer only
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// Bind the tokens to a key, even if the server does not ask for that
    #[arg(long)]
    dpop: bool,
    /// Leave out the `resource` parameter, for an issuer that rejects it
    #[arg(long)]
    no_resource: bool,
    /// Let a server on the internet name an issuer on a private network
    #[arg(long)]
    allow_private_addresses: bool,
    #[command(flatten)]
    server: ServerArgs,
}

impl Args {
    pub(crate) async fn run(self) -> Result {
        let (endpoint, store) = endpoint_and_store(&self.server)?;
        let no_browser = self.no_browser;
        let mut oauth = OAuth::user(move |url| visit(url, no_browser)).store(store);
        oauth = oauth.scope(&self.scope.join(" "));
        if let Some(id) = self.client_id {
            oauth = oauth.client(match env::var("RONDO_CLIENT_SECRET").as_deref().map(str::trim) {
                Ok("") | Err(_) => Credentials::public(id),
                Ok(secret) => Credentials::secret(id, secret),
            });
        }
        oauth = self.client_metadata.into_iter().fold(oauth, OAuth::metadata_document);
        oauth = self.redirect_uri.into_iter().fold(oauth, OAuth::redirect_uri);
        oauth = self.issuer.into_iter().fold(oauth, OAuth::issuer);
        if self.dpop {
            oauth = oauth.dpop();
        }
        if self.no_resource {
            oauth = oauth.without_resource();
        }
        if self.allow_private_addresses {
            oauth = oauth.allow_private_addresses();
        }
        let issuer = oauth.log_in(&endpoint).await?;
        note(&format!("Logged in at {}.", one_line(&issuer)));
        Ok(())
    }
}

async fn visit(url: String, no_browser: bool) -> client::Result<Option<String>> {
    if no_browser || !open_browser(&url) {
        note(&format!("Open this address in a browser, and log in:\n{url}"));
    }
    if std::io::stdin().is_terminal() {
        note("If the browser ends at a page that does not load, paste that page's address here.");
    }
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        if !line.trim().is_empty() {
            return Ok(Some(line));
        }
    }
    Ok(None)
}

#[derive(clap::Args)]
pub(crate) struct LogoutArgs {
    #[command(flatten)]
    server: ServerArgs,
}

impl LogoutArgs {
    pub(crate) async fn run(self) -> Result {
        let (endpoint, store) = endpoint_and_store(&self.server)?;
        let had_login = OAuth::user(async |_| Ok(None)).store(store).log_out(&endpoint).await?;
        note(if had_login { "Logged out." } else { "There is no login for this server." });
        Ok(())
    }
}

fn endpoint_and_store(server: &ServerArgs) -> Result<(Endpoint, FileStore)> {
    let endpoint = server.target()?.endpoint().cloned();
    let homeless = "there is no home folder: set RONDO_CREDENTIALS to a folder for logins";
    Ok((
        endpoint.ok_or_else(|| Failure::usage("only a server at a URL has logins"))?,
        FileStore::of_user().ok_or_else(|| Failure::usage(homeless))?,
    ))
}
