//! The user's part: from registering the client to an authorization code.

use http::{HeaderMap, Method, header};
use rondo_wire::oauth::{Failure, IssuerMetadata};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::{
    Credentials, OAuth, Source,
    credentials::{BASIC, NONE, POST, Registration},
    denied,
    discovery::Found,
    form::Form,
    lists,
    login::Login,
    redirect::{Redirect, parameter},
    signing::{Dpop, random, sha256},
};
use crate::{Result, error::excerpt, transport::http::JSON};

/// Has the user log in, and gives the token request that redeems the code.
pub(super) async fn ask(
    oauth: &OAuth,
    open: &Source<Option<String>>,
    found: &Found,
    login: &mut Login,
) -> Result<Form> {
    let issuer = &found.issuer;
    if !lists(&issuer.code_challenge_methods_supported, "S256") {
        let name = excerpt(&issuer.issuer);
        return Err(denied(format!(
            "the issuer {name} does not list PKCE with S256 in its metadata"
        )));
    }
    let endpoint = issuer.authorization_endpoint.as_deref().unwrap_or_default();
    let mut url = found.web.check("the authorization endpoint", endpoint)?;

    let wanted = oauth.redirect_uri.as_ref().or(login.client.redirect_uri.as_ref());
    let redirect = match Redirect::listen(wanted).await {
        Err(_) if oauth.redirect_uri.is_none() => Redirect::listen(None).await?,
        outcome => outcome?,
    };
    // Issuers may hold a client to the port that it registered with.
    let is_outdated = login.client.redirect_uri.as_ref() != Some(&redirect.uri);
    if login.client.id.is_empty() || login.client.is_dynamic && is_outdated {
        login.client = register(oauth, found, &redirect.uri).await?;
    }
    login.client.redirect_uri = Some(redirect.uri.clone());

    let (state, verifier, mut scopes) = (random(), random(), login.scopes.clone());
    const OFFLINE: &str = "offline_access";
    if lists(&issuer.scopes_supported, OFFLINE) && !scopes.iter().any(|scope| scope == OFFLINE) {
        scopes.push(OFFLINE.into());
    }
    let dpop = login.dpop_key.as_deref().and_then(Dpop::load);
    let query = Form::of([
        ("response_type", "code"),
        ("client_id", &login.client.id),
        ("redirect_uri", &redirect.uri),
        ("state", &state),
        ("code_challenge", &sha256(&verifier)),
        ("code_challenge_method", "S256"),
        ("resource", login.resource_parameter()),
        ("scope", &scopes.join(" ")),
        // OpenID Connect ignores `offline_access` without this.
        ("prompt", if scopes.iter().any(|scope| scope == OFFLINE) { "consent" } else { "" }),
        ("dpop_jkt", &dpop.map(|dpop| dpop.thumbprint()).unwrap_or_default()),
    ]);
    let own = url.query().map(|own| format!("{own}&")).unwrap_or_default();
    url.set_query(Some(&(own + &query.encode())));

    let arrived = redirect.arrival(open(url.into()), &state);
    let late = |_| denied(format!("the login was not finished within {:?}", oauth.timeout));
    let arrived = tokio::time::timeout(oauth.timeout, arrived).await.map_err(late)??;
    let mut form =
        Form::of([("grant_type", "authorization_code"), ("redirect_uri", &redirect.uri)]);
    form.add_secret("code", &code(&arrived, issuer)?);
    form.add_secret("code_verifier", &verifier);
    Ok(form)
}

/// Nothing in an answer from another issuer is used or shown, not even its error (RFC 9207).
fn code(arrived: &Url, issuer: &IssuerMetadata) -> Result<String> {
    let is_ours = match parameter(arrived, "iss") {
        Some(named) => named == issuer.issuer,
        None => issuer.authorization_response_iss_parameter_supported != Some(true),
    };
    if !is_ours {
        let name = excerpt(&issuer.issuer);
        return Err(denied(format!("the answer to the login does not name the issuer {name}")));
    }
    let failure = Failure::parse(arrived.query().unwrap_or_default().as_bytes());
    let refused = || denied(format!("the login failed. {}", Form::default().explain(&failure)));
    parameter(arrived, "code").filter(|_| failure.error.is_empty()).ok_or_else(refused)
}

/// Dynamic client registration (RFC 7591).
async fn register(oauth: &OAuth, found: &Found, redirect_uri: &str) -> Result<Registration> {
    #[derive(Deserialize)]
    struct Registered {
        client_id: String,
        client_secret: Option<String>,
        token_endpoint_auth_method: Option<String>,
    }
    let (issuer, name) = (&found.issuer, excerpt(&found.issuer.issuer));
    let closed = || denied(format!("{name} does not let clients register: give a client ID"));
    let endpoint = issuer.registration_endpoint.as_ref().ok_or_else(closed)?;
    let url = found.web.check("the registration endpoint", endpoint)?;
    let methods = &issuer.token_endpoint_auth_methods_supported;
    let method = [NONE, BASIC, POST].into_iter().find(|method| lists(methods, method));
    let request = json!({
        "client_name": oauth.name,
        "application_type": if redirect_uri.starts_with("https:") { "web" } else { "native" },
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method.unwrap_or(NONE),
    });
    let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, JSON)]);
    let response = found.web.send(Method::POST, &url, headers, request.to_string()).await?;
    let Ok(registered) = serde_json::from_slice::<Registered>(response.body()) else {
        let said = Form::default().explain(&Failure::parse(response.body()));
        let status = response.status();
        return Err(denied(format!("{name} did not register the client ({status}). {said}")));
    };
    let mut client = Credentials::public(registered.client_id).at(issuer);
    client.secret = registered.client_secret;
    client.method = registered.token_endpoint_auth_method.unwrap_or(client.method);
    client.is_dynamic = true;
    Ok(client)
}
