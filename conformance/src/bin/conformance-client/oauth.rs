//! How the client is set up for each `auth/` scenario: what a user would have been given.

use std::future::ready;

use rondo_mcp::{
    Value,
    client::{
        self, Error,
        oauth::{Credentials, OAuth},
    },
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

pub(crate) fn settings(scenario: &str, context: &Value) -> client::Result<OAuth> {
    let text = |name: &str| context[name].as_str().unwrap_or_default().to_owned();
    let with_secret = Credentials::secret(text("client_id"), text("client_secret"));
    let oauth = match scenario {
        "auth/basic-cimd" => OAuth::user(browse)
            .metadata_document("https://conformance-test.local/client-metadata.json"),
        "auth/pre-registration" => OAuth::user(browse).client(with_secret),
        "auth/client-credentials-basic" => OAuth::client_credentials(with_secret),
        "auth/client-credentials-jwt" => {
            let client =
                Credentials::private_key(text("client_id"), &text("private_key_pem"), None);
            OAuth::client_credentials(client?)
        }
        "auth/enterprise-managed-authorization" => {
            let (client, token) =
                (Credentials::public(text("idp_client_id")), text("idp_id_token"));
            OAuth::enterprise(text("idp_token_endpoint"), client, move || ready(Ok(token.clone())))
                .client(with_secret)
        }
        "auth/wif-jwt-bearer" => {
            let jwt = text("valid_jwt");
            OAuth::workload(move |_| ready(Ok(jwt.clone())))
        }
        _ => OAuth::user(browse),
    };
    Ok(context["issuer"].as_str().into_iter().fold(oauth, OAuth::issuer))
}

/// The suite's issuers redirect at once, with no page for a user.
async fn browse(url: String) -> client::Result<Option<String>> {
    let (host, path) = url.trim_start_matches("http://").split_once('/').unwrap_or_default();
    let mut response = String::new();
    let exchange = async {
        let mut socket = TcpStream::connect(host).await?;
        socket
            .write_all(format!("GET /{path} HTTP/1.0\r\nhost: {host}\r\n\r\n").as_bytes())
            .await?;
        socket.read_to_string(&mut response).await
    };
    exchange.await.map_err(|error| Error::Unreachable(error.to_string()))?;
    let location = response.lines().find_map(|line| line.strip_prefix("Location: "));
    location.map(|url| Some(url.into())).ok_or(Error::Unauthorized("no redirect".into()))
}
