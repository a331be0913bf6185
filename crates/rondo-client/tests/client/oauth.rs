//! Logins against a scripted server that is its own issuer: their limits, and what goes on the wire.

use std::{
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ring::{
    digest::{SHA256, digest},
    signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey},
};
use rondo_client::{
    Client, Endpoint, Result,
    oauth::{CredentialStore, Credentials, FileStore, OAuth},
};
use serde_json::{Value, json};
use url::Url;

use crate::{
    clock::{self, MOMENT},
    limits::padded,
    mock::{Mock, Reply, Seen},
    peer::spawn,
};

const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource/mcp";

fn document(json: Value) -> Reply {
    Reply::new(200, &json.to_string())
}

/// A server that takes any token. `script` answers first, where it has an answer.
async fn guarded(script: impl Fn(&Seen) -> Option<Reply> + Send + Sync + 'static) -> Mock {
    Mock::start(move |seen| {
        let origin = format!("http://{}", seen.header("host").unwrap());
        script(seen).unwrap_or_else(|| match &*seen.path {
            RESOURCE_METADATA | "/hop/0" => document(json!({
                "resource": format!("{origin}/mcp"), "authorization_servers": [origin],
            })),
            "/.well-known/oauth-authorization-server" => document(json!({
                "issuer": origin,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
                "code_challenge_methods_supported": ["S256"],
            })),
            "/register" => document(json!({ "client_id": "new" })),
            "/token" => document(json!({ "access_token": "the-token" })),
            _ if seen.header("authorization").is_none() => Reply::new(401, ""),
            _ => seen.modern(),
        })
    })
    .await
}

fn sent_to(mock: &Mock, path: &str) -> Vec<Seen> {
    mock.all().into_iter().filter(|seen| seen.path == path).collect()
}

fn job() -> OAuth {
    OAuth::client_credentials(Credentials::secret("job", "hush"))
}

/// Where the browser ends once the user has agreed on `page`.
fn approval(page: &str) -> Option<String> {
    let asked: Value = Url::parse(page).unwrap().query_pairs().collect();
    Some(format!("{}?code=c&state={}", asked["redirect_uri"].as_str()?, asked["state"].as_str()?))
}

fn user() -> OAuth {
    OAuth::user(async |page: String| Ok(approval(&page)))
}

fn connect(mock: &Mock, oauth: OAuth) -> impl Future<Output = Result<Client>> + use<> {
    Client::connect(Endpoint::new(&mock.url).oauth(oauth))
}

/// It works if it is `within` the limit, and otherwise fails unsent with this `cause`.
#[track_caller]
fn check<T>(outcome: Result<T>, within: bool, cause: &str) {
    match outcome {
        Ok(_) => assert!(within, "it worked past the limit"),
        Err(error) => {
            assert!(
                !within && !error.may_have_run() && error.to_string().contains(cause),
                "{error}"
            )
        }
    }
}

fn lacking(scope: &str) -> Reply {
    let challenge = format!(r#"Bearer error="insufficient_scope", scope="{scope}""#);
    Reply::new(403, "").header("www-authenticate", &challenge)
}

#[tokio::test]
async fn the_time_for_a_login() {
    let _clock = clock::stop();
    let (mock, limit) = (guarded(|_| None).await, Duration::from_secs(600));
    for time in [limit - MOMENT, limit + MOMENT] {
        let slow = OAuth::user(move |page| async move {
            clock::pass(time).await;
            Ok(approval(&page))
        });
        check(connect(&mock, slow).await, time < limit, "not finished within 600s");
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_the_login_of_another_process() {
    let (folder, url) = (tempfile::tempdir().unwrap(), "http://127.0.0.1/mcp");
    let store = FileStore::new(folder.path());
    for (millis, within) in [(4900, true), (5100, false)] {
        let lock = store.try_lock(url).unwrap().unwrap();
        let other = async {
            tokio::time::sleep(Duration::from_millis(millis)).await;
            drop(lock);
        };
        let oauth = user().store(store.clone()).timeout(Duration::from_secs(5));
        let endpoint = Endpoint::new(url);
        check(tokio::join!(oauth.log_out(&endpoint), other).0, within, "another login");
    }
}

#[tokio::test]
async fn the_time_and_size_of_an_answer_from_the_issuer() {
    let _clock = clock::stop();
    let (limit, mib) = (Duration::from_secs(30), 1 << 20);
    for (time, size, cause) in [
        (limit - MOMENT, mib, ""),
        (limit + MOMENT, 100, "did not answer within 30s"),
        (MOMENT, mib + 1, "limit of 1048576 bytes"),
    ] {
        let held = Arc::new(Mutex::new(None));
        let holding = held.clone();
        let mock = guarded(move |seen| {
            let (reply, feed) = (seen.path == "/token").then(Reply::held)?;
            *holding.lock().unwrap() = Some(feed);
            Some(reply)
        })
        .await;
        let connecting = spawn(connect(&mock, job()));
        clock::wait_for(|| held.lock().unwrap().is_some()).await;
        clock::pass(time).await;
        let tokens = padded(json!({ "access_token": "the-token" }), size);
        held.lock().unwrap().take().unwrap().send(tokens).ok();
        check(connecting.await.unwrap(), cause.is_empty(), cause);
    }
}

#[tokio::test]
async fn the_redirects_to_metadata() {
    for redirects in [5, 6] {
        let mock = guarded(move |seen| {
            let left = match &*seen.path {
                RESOURCE_METADATA => redirects,
                path => path.strip_prefix("/hop/")?.parse::<u8>().unwrap(),
            };
            Some(Reply::new(302, "").header("location", &format!("/hop/{}", left.checked_sub(1)?)))
        })
        .await;
        check(connect(&mock, job()).await, redirects == 5, "more than 5 redirects");
    }
}

#[tokio::test]
async fn the_retries_with_a_new_token() {
    for refusals in [4, 5] {
        let tries = AtomicUsize::new(0);
        let mock = guarded(move |seen| {
            let before = (seen.what() == "x").then(|| tries.fetch_add(1, SeqCst))?;
            Some(if before < refusals {
                lacking(&format!("s{before}"))
            } else {
                seen.ok(json!({}))
            })
        })
        .await;
        check(connect(&mock, job()).await.unwrap().request("x", ()).await, refusals == 4, "403");
        assert_eq!(mock.seen("x").len(), 1 + 4);
    }
}

#[tokio::test]
async fn the_logins_for_a_scope_that_is_not_granted() {
    let _clock = clock::stop();
    let mock = guarded(|seen| (seen.what() == "x").then(|| lacking("admin"))).await;
    let client = connect(&mock, job()).await.unwrap();
    for (time, logins) in [(MOMENT, 2), (Duration::from_secs(60) - MOMENT, 2), (MOMENT, 3)] {
        clock::pass(time).await;
        check(client.request("x", ()).await, false, "insufficient_scope");
        assert_eq!(sent_to(&mock, "/token").len(), logins);
    }
}

#[tokio::test]
async fn every_request_has_the_token_in_its_header_and_nowhere_else() {
    let _clock = clock::stop();
    let mock = guarded(|seen| {
        (seen.path == "/mcp" && seen.header("authorization").is_some()).then(|| seen.legacy())
    })
    .await;
    let client = connect(&mock, user()).await.unwrap();
    client.tools().await.unwrap();
    clock::wait_for(|| sent_to(&mock, "/mcp").iter().any(|seen| seen.verb == "GET")).await;
    client.close().await;
    let requests = sent_to(&mock, "/mcp");
    assert_eq!(requests.last().unwrap().verb, "DELETE");
    assert!(requests[1..].iter().all(|it| it.header("authorization") == Some("Bearer the-token")));
    assert!(mock.all().iter().all(|it| !format!("{}{}", it.path, it.body).contains("the-token")));
}

#[tokio::test]
async fn a_user_with_no_refresh_token_logs_in_again_at_the_registered_redirect() {
    let is_expired = Mutex::new(true);
    let mock = guarded(move |seen| {
        let is_expired =
            (seen.what() == "x").then(|| std::mem::take(&mut *is_expired.lock().unwrap()))?;
        Some(if is_expired { Reply::new(401, "") } else { seen.ok(json!({})) })
    })
    .await;
    let oauth = user().redirect_uri("https://app.example/back");
    connect(&mock, oauth).await.unwrap().request("x", ()).await.unwrap();
    let ([registered], [_, again]) =
        (&sent_to(&mock, "/register")[..], &sent_to(&mock, "/token")[..])
    else {
        panic!("{:?}", mock.all())
    };
    assert_eq!(again.body["grant_type"], "authorization_code");
    assert_eq!(registered.body["redirect_uris"], json!([again.body["redirect_uri"]]));
    assert_eq!(registered.body["application_type"], "web");
}

#[tokio::test]
async fn a_redirect_that_is_unsafe_or_that_the_issuer_refuses_is_explained() {
    let refusal = json!({ "error": "invalid_redirect_uri", "error_description": "Not loopback" });
    let refuse = move |seen: &Seen| {
        (seen.path == "/register").then(|| Reply::new(400, &refusal.to_string()))
    };
    let mock = guarded(refuse).await;
    let plain = user().redirect_uri("http://app.example/back");
    check(connect(&mock, plain).await, false, "http:// is for loopback only");
    check(connect(&mock, user()).await, false, "invalid_redirect_uri: Not loopback");
    assert_eq!(sent_to(&mock, "/register")[0].body["application_type"], "native");
}

#[tokio::test]
async fn a_token_that_an_error_quotes_is_hidden() {
    let error = json!({ "code": -32600, "message": "the-token is odd" });
    for page in ["the-token is odd".into(), json!({ "jsonrpc": "2.0", "error": error }).to_string()]
    {
        let mock = guarded(move |seen| (seen.what() == "x").then(|| Reply::new(400, &page))).await;
        let error = connect(&mock, job()).await.unwrap().request("x", ()).await.unwrap_err();
        assert!(error.to_string().contains("[hidden] is odd"), "{error}");
    }
}

/// The key and the claims of a request's DPoP proof, whose signature is right.
fn proof(seen: &Seen) -> (Value, Value) {
    let bytes = |part: &str| URL_SAFE_NO_PAD.decode(part).unwrap();
    let (signed, signature) = seen.header("dpop").unwrap().rsplit_once('.').unwrap();
    let (header, claims) = signed.split_once('.').unwrap();
    let [mut header, claims]: [Value; 2] =
        [header, claims].map(|part| serde_json::from_slice(&bytes(part)).unwrap());
    let [x, y] = ["x", "y"].map(|name| bytes(header["jwk"][name].as_str().unwrap()));
    let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, [vec![4], x, y].concat());
    key.verify(signed.as_bytes(), &bytes(signature)).unwrap();
    (header["jwk"].take(), claims)
}

#[tokio::test]
async fn a_saved_dpop_login_is_refreshed_with_its_own_key() {
    let refreshed = OnceLock::new();
    let bound = |token| {
        document(json!({ "access_token": token, "token_type": "DPoP", "refresh_token": "again" }))
    };
    let mock = guarded(move |seen| match (seen.body["grant_type"].as_str(), seen.what()) {
        (Some("authorization_code"), _) => Some(bound("first")),
        (Some(_), _) if proof(seen).1["nonce"] != "n" => {
            Some(Reply::new(400, r#"{"error":"use_dpop_nonce"}"#).header("dpop-nonce", "n"))
        }
        (Some(_), _) => refreshed.set(()).ok().map(|()| bound("second")),
        (None, "x") if refreshed.get().is_none() => Some(Reply::new(401, "")),
        (None, "x") => Some(seen.ok(json!({}))),
        _ => None,
    })
    .await;
    let folder = tempfile::tempdir().unwrap();
    let saving = || user().store(FileStore::new(folder.path()));
    connect(&mock, saving().dpop()).await.unwrap();
    connect(&mock, saving()).await.unwrap().request("x", ()).await.unwrap();

    let [login, _, refresh] = &sent_to(&mock, "/token")[..] else { panic!("{:?}", mock.all()) };
    let call = mock.seen("x").pop().unwrap();
    let [(key, _), (refresh_key, asked), (call_key, called)] = [login, refresh, &call].map(proof);
    assert_eq!([refresh_key, call_key], [key.clone(), key]);
    assert_eq!(refresh.body["refresh_token"], "again");
    assert_eq!(refresh.body["resource"], mock.url);
    assert_eq!(asked["htu"], mock.url.replace("/mcp", "/token"));
    assert_eq!((&asked["htm"], asked.get("ath")), (&json!("POST"), None));
    assert_eq!(call.header("authorization"), Some("DPoP second"));
    assert_eq!(called["ath"], URL_SAFE_NO_PAD.encode(digest(&SHA256, b"second")));
}

#[tokio::test]
async fn a_client_that_the_issuer_has_forgotten_is_registered_again() {
    let tokens = AtomicUsize::new(0);
    let mock = guarded(move |seen| match &*seen.path {
        "/token" => match tokens.fetch_add(1, SeqCst) {
            1 => Some(Reply::new(401, r#"{"error":"invalid_client"}"#)),
            count => Some(document(json!({ "access_token": format!("token-{count}") }))),
        },
        _ if seen.what() == "x" && seen.header("authorization") == Some("Bearer token-0") => {
            Some(Reply::new(401, ""))
        }
        _ => (seen.what() == "x").then(|| seen.ok(json!({}))),
    })
    .await;
    let client = connect(&mock, user()).await.unwrap();
    client.request("x", ()).await.unwrap_err();
    client.request("x", ()).await.unwrap();
    assert_eq!(sent_to(&mock, "/register").len(), 2);
}
