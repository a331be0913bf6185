//! What is asked of a token endpoint.

use bytes::Bytes;
use http::{HeaderMap, Method, Response, header};
use rondo_wire::oauth::{IssuerMetadata, Tokens};
use url::Url;

use super::{
    Credentials, Grant, OAuth, consent, credentials::Registration, denied, discovery::Found,
    form::Form, login::Login, signing::Dpop, web::Web,
};
use crate::{Error, Result, error::excerpt};

const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";

/// A failed token request, with the issuer's error code if it has refused for good.
pub(super) struct Failed {
    pub(super) code: Option<String>,
    pub(super) error: Error,
}

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Self { code: None, error }
    }
}

impl From<Failed> for Error {
    fn from(failed: Failed) -> Self {
        failed.error
    }
}

/// Gets new tokens from the start. `earlier` is a login at the same issuer.
pub(super) async fn obtain(oauth: &OAuth, found: &Found, earlier: Option<&Login>) -> Result<Login> {
    let is_fit = |url: Url| url.scheme() == "https" && url.path() != "/";
    if oauth.metadata_document.as_ref().is_some_and(|url| !url.parse().is_ok_and(is_fit)) {
        let cause = "a client ID metadata document needs an https: URL with a path";
        return Err(Error::Invalid(cause.into()));
    }
    let (web, issuer) = (found.web, &found.issuer);
    let token_endpoint = issuer.token_endpoint.clone();
    let mut login = Login {
        issuer: issuer.issuer.clone(),
        token_endpoint: token_endpoint.ok_or_else(|| denied("the issuer has no token endpoint"))?,
        revocation_endpoint: issuer.revocation_endpoint.clone(),
        resource: found.resource.clone(),
        sends_resource: oauth.sends_resource && earlier.is_none_or(|login| login.sends_resource),
        allows_private: oauth.allows_private,
        ..Login::default()
    };
    web.check("the token endpoint", &login.token_endpoint)?;
    let had = earlier.iter().flat_map(|login| &login.scopes);
    for scope in had.chain(&found.scopes).chain(&oauth.scopes) {
        if !login.scopes.contains(scope) {
            login.scopes.push(scope.clone());
        }
    }
    let was_bound = earlier.is_some_and(|login| login.dpop_key.is_some());
    login.dpop_key = (oauth.dpop || found.wants_dpop || was_bound).then(Dpop::generate);
    login.client = known_client(oauth, issuer, earlier).unwrap_or_default();

    let scope = login.scopes.join(" ");
    let assert = |jwt: &str| {
        let mut form = Form::of([("grant_type", JWT_BEARER), ("scope", &scope)]);
        form.add_secret("assertion", jwt.trim());
        form
    };
    let form = match &oauth.grant {
        Grant::User(open) => consent::ask(oauth, open, found, &mut login).await?,
        Grant::Client => Form::of([("grant_type", "client_credentials"), ("scope", &scope)]),
        Grant::Workload(assertion) => assert(&assertion(login.issuer.clone()).await?),
        Grant::Enterprise { endpoint, client, id_token } => {
            let id_token = id_token(String::new()).await?;
            assert(&exchange_identity(endpoint, client, &id_token, &login).await?)
        }
    };
    login.accept(request(web, &login, oauth.client.as_ref(), form).await?);
    if !matches!(oauth.grant, Grant::User(_)) {
        // The application has it, so no store needs to.
        login.client.secret = None;
    }
    Ok(login)
}

/// The client that needs no registering: one that is given, was used before, or is a URL.
fn known_client(
    oauth: &OAuth,
    issuer: &IssuerMetadata,
    earlier: Option<&Login>,
) -> Option<Registration> {
    let used = earlier.map(|login| login.client.clone()).filter(|client| !client.id.is_empty());
    let document = oauth.metadata_document.as_ref().map(Credentials::public);
    let document = document.filter(|_| issuer.client_id_metadata_document_supported == Some(true));
    let at = |client: &Credentials| client.at(issuer);
    oauth.client.as_ref().map(at).or(used).or(document.as_ref().map(at))
}

/// Has a company's identity provider turn an ID token into a grant for the server's issuer.
async fn exchange_identity(
    endpoint: &str,
    client: &Credentials,
    id_token: &str,
    login: &Login,
) -> Result<String> {
    let mut form = Form::of([
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
        ("requested_token_type", "urn:ietf:params:oauth:token-type:id-jag"),
        ("subject_token_type", "urn:ietf:params:oauth:token-type:id_token"),
        ("audience", &login.issuer),
        ("scope", &login.scopes.join(" ")),
    ]);
    form.add_secret("subject_token", id_token.trim());
    let provider = Login {
        issuer: endpoint.into(),
        token_endpoint: endpoint.into(),
        client: client.at(&IssuerMetadata::default()),
        dpop_key: None,
        ..login.clone()
    };
    Ok(request(Web::ANYWHERE, &provider, Some(client), form).await?.access_token)
}

pub(super) async fn refresh(oauth: &OAuth, web: Web, login: &Login) -> Result<Tokens, Failed> {
    let mut form = Form::of([("grant_type", "refresh_token")]);
    form.add_secret("refresh_token", login.refresh_token.as_deref().unwrap_or_default());
    request(web, login, oauth.client.as_ref(), form).await
}

/// Asks the issuer to end the login (RFC 7009), if it has a way to.
pub(super) async fn revoke(oauth: &OAuth, web: Web, login: &Login) -> Result<()> {
    let token = login.refresh_token.as_ref().or(login.access_token.as_ref());
    if let Some((endpoint, token)) = login.revocation_endpoint.as_ref().zip(token) {
        let mut form = Form::of([("token", token)]);
        let client = oauth.client.as_ref();
        let status =
            post(web, endpoint, login, client, &mut form, HeaderMap::new()).await?.status();
        if !status.is_success() {
            return Err(denied(format!("{} answered {status}", excerpt(&login.issuer))));
        }
    }
    Ok(())
}

async fn request(
    web: Web,
    login: &Login,
    client: Option<&Credentials>,
    mut asked: Form,
) -> Result<Tokens, Failed> {
    asked.add("resource", login.resource_parameter());
    let (endpoint, dpop) = (&login.token_endpoint, login.dpop_key.as_deref().and_then(Dpop::load));
    let mut nonce: Option<String> = None;
    loop {
        let (mut form, mut headers) = (asked.clone(), HeaderMap::new());
        if let Some(dpop) = &dpop {
            headers.insert("dpop", dpop.proof("POST", endpoint, None, nonce.as_deref()));
        }
        let response = post(web, endpoint, login, client, &mut form, headers).await?;
        let failure = match Tokens::parse(response.body()) {
            Ok(tokens) => return Ok(tokens),
            Err(failure) => failure,
        };
        if failure.error == "use_dpop_nonce" && nonce.is_none() {
            nonce = Some(nonce_in(response.headers()).unwrap_or_default());
            continue;
        }
        let (status, issuer) = (response.status(), excerpt(&login.issuer));
        let said = format!("{issuer} gave no token ({status}). {}", form.explain(&failure));
        // A gateway's page may have an `error` too. Some issuers refuse with 200 or 403.
        let is_refusal = matches!(status.as_u16(), 400 | 401)
            || matches!(status.as_u16(), 200 | 403)
                && ["grant", "token", "client", "scope", "access", "code", "request"]
                    .iter()
                    .any(|word| failure.error.contains(word));
        let is_passing = !is_refusal
            || matches!(&*failure.error, "server_error" | "temporarily_unavailable" | "slow_down");
        return Err(match said.trim_end() {
            said if is_passing => Error::Unreachable(said.into()).into(),
            said => Failed { code: Some(failure.error), error: denied(said) },
        });
    }
}

pub(super) fn nonce_in(headers: &HeaderMap) -> Option<String> {
    Some(headers.get("dpop-nonce")?.to_str().ok()?.into())
}

async fn post(
    web: Web,
    endpoint: &str,
    login: &Login,
    client: Option<&Credentials>,
    form: &mut Form,
    mut headers: HeaderMap,
) -> Result<Response<Bytes>> {
    let url = web.check("the endpoint", endpoint)?;
    if let Some(basic) = login.client.authenticate(client, &login.issuer, form) {
        headers.insert(header::AUTHORIZATION, basic.try_into().expect("Base64 is ASCII"));
    }
    headers.insert(header::CONTENT_TYPE, Form::TYPE);
    web.send(Method::POST, &url, headers, form.encode()).await
}
