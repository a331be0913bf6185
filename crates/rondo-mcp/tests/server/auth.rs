//! The server as a resource server.

use std::time::{SystemTime, UNIX_EPOCH};

use futures_util::future::join_all;
use http::Method;
use rondo_mcp::{
    Auth, BoxFuture, Caller, Context, Rejection, Result, Server, Value, Verifier, json, prompt,
    resource, tool,
};
use rondo_test_support::Issuer;

use crate::wire::{Http, Outgoing, Pipe, call, code, initialize, legacy, modern, text};

pub(crate) const RESOURCE: &str = "https://mcp.example/mcp";
const METADATA: &str = "/.well-known/oauth-protected-resource/mcp";

#[tool]
async fn whoami(cx: &Context) -> String {
    assert_eq!(cx.header("authorization"), None);
    cx.caller().map_or("nobody", |caller| &caller.subject).into()
}

#[tool(scope = "deploy audit")]
async fn deploy() -> &'static str {
    "deployed"
}

#[tool]
async fn remove(cx: &Context, all: bool) -> Result<&'static str> {
    tokio::task::yield_now().await;
    if all {
        cx.require_scope("admin")?;
    }
    Ok("removed")
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Sure {
    ok: bool,
}

#[tool]
async fn confirm(cx: &Context) -> Result<String> {
    let Sure { ok } = cx.ask("sure", "Sure?").await?;
    Ok(ok.to_string())
}

#[prompt(scope = "notes")]
async fn review() -> &'static str {
    "Review"
}

#[resource("notes://today", scope = "notes")]
async fn today() -> &'static str {
    "Notes"
}

pub(crate) fn server() -> Server {
    let tools = [whoami::tool(), deploy::tool(), remove::tool(), confirm::tool()];
    let server = tools.into_iter().fold(Server::new("guarded", "1"), Server::tool);
    let server = server.capability(&["completions"], Default::default());
    server.prompt(review::prompt()).resource(today::resource())
}

async fn start(adjust: impl FnOnce(Auth) -> Auth) -> (Issuer, Http) {
    let issuer = Issuer::start();
    let auth = adjust(Auth::oauth(&issuer.url, RESOURCE).unwrap());
    (issuer, Http::start(server().auth(auth)).await)
}

pub(crate) fn token(issuer: &Issuer, mut claims: Value) -> String {
    claims.as_object_mut().unwrap().entry("aud").or_insert(RESOURCE.into());
    issuer.token(claims)
}

fn bearing(request: Outgoing, token: &str) -> Outgoing {
    request.header("authorization", &format!("Bearer {token}"))
}

/// The subject that a handler sees, or the status of the refusal.
async fn subject(http: &Http, token: &str) -> Result<String, u16> {
    match bearing(http.post(call(1, "whoami", json!({}))), token).outcome().await {
        (200, response) => Ok(text(&response).into()),
        (status, _) => Err(status),
    }
}

fn in_seconds(seconds: i64) -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64 + seconds
}

#[tokio::test]
async fn says_where_to_get_a_token() {
    let (issuer, http) = start(|auth| auth.scope("mcp")).await;
    for request in [http.post(call(1, "whoami", json!({}))), http.request(Method::GET)] {
        let response = request.header("host", "mcp.example").send().await;
        assert_eq!(response.status, 401);
        assert_eq!(
            response.header("www-authenticate"),
            format!(r#"Bearer scope="mcp", resource_metadata="https://mcp.example{METADATA}""#)
        );
    }
    let expected = json!({
        "resource": RESOURCE, "authorization_servers": [issuer.url],
        "scopes_supported": ["mcp"], "bearer_methods_supported": ["header"],
    });
    let service = server().auth(Auth::oauth(&issuer.url, RESOURCE).unwrap().scope("mcp"));
    let app = axum::Router::new().route_service(METADATA, service.into_service().unwrap());
    let (mounted, root) = (Http::mount(app).await, METADATA.trim_end_matches("/mcp"));
    for (http, path) in [(&http, METADATA), (&http, root), (&mounted, METADATA)] {
        assert_eq!(http.request(Method::GET).path(path).outcome().await, (200, expected.clone()));
    }
    assert_eq!(subject(&http, &token(&issuer, json!({}))).await, Err(403));
}

#[tokio::test]
async fn needs_issuer_audience_expiry_and_signature() {
    let (issuer, http) = start(|auth| auth.audience("api://mcp")).await;
    for aud in [json!(RESOURCE), json!(["other", format!("{RESOURCE}/")]), json!("api://mcp")] {
        assert_eq!(subject(&http, &token(&issuer, json!({ "aud": aud }))).await.unwrap(), "alice");
    }
    let mut bad = [
        json!({ "aud": "https://mcp.example/other" }),
        json!({ "aud": null }),
        json!({ "iss": format!("{}/", issuer.url) }),
        json!({ "iss": null }),
        json!({ "exp": in_seconds(-1) }),
        json!({ "exp": null }),
        json!({ "exp": 1e300 }),
        json!({ "nbf": in_seconds(600) }),
        json!({ "sub": null }),
        json!({ "cnf": { "jkt": "a" } }),
    ]
    .map(|claims| token(&issuer, claims))
    .to_vec();
    for header in [
        json!({ "alg": "none" }),
        json!({ "alg": "HS256" }),
        json!({ "typ": "oauth-id-jag+jwt" }),
        json!({ "crit": ["b64"] }),
    ] {
        let signed =
            issuer.order("sign", json!({ "header": header, "claims": { "aud": RESOURCE } }));
        bad.push(signed.as_str().unwrap().into());
    }
    // The claims of one token with the signature of another, which has been accepted.
    let [alice, bob] = ["alice", "bob"].map(|sub| token(&issuer, json!({ "sub": sub })));
    assert_eq!(subject(&http, &alice).await.unwrap(), "alice");
    bad.push([bob.rsplit_once('.').unwrap().0, alice.rsplit_once('.').unwrap().1].join("."));
    bad.extend(["opaque".into(), "a".repeat(20_000)]);
    for (place, token) in bad.iter().enumerate() {
        let response = bearing(http.post(call(1, "whoami", json!({}))), token).send().await;
        assert_eq!(response.status, 401, "token {place}");
        let challenge = response.header("www-authenticate");
        assert!(challenge.contains(r#"error="invalid_token""#) && !challenge.contains(token));
    }
}

#[tokio::test]
async fn takes_every_common_algorithm() {
    let issuer = Issuer::start();
    for alg in ["RS256", "RS512", "PS256", "ES256", "ES384", "EdDSA"] {
        issuer.order("rotate", alg.into());
        let http = Http::start(server().auth(Auth::oauth(&issuer.url, RESOURCE).unwrap())).await;
        assert_eq!(subject(&http, &token(&issuer, json!({}))).await, Ok("alice".into()), "{alg}");
    }
}

#[tokio::test]
async fn follows_a_rotation_and_bounds_its_fetches() {
    let (issuer, http) = start(|auth| auth).await;
    let [first, old @ ..] = [(); 21].map(|()| token(&issuer, json!({})));
    let outcomes = join_all((0..20).map(|_| subject(&http, &first))).await;
    assert!(outcomes.iter().all(Result::is_ok));
    assert_eq!(issuer.seen("keys").len(), 1);

    issuer.order("rotate", "ES256".into());
    let (new, rotated) = (token(&issuer, json!({})), std::time::Instant::now());
    assert!(subject(&http, &new).await.is_ok());
    for token in old {
        assert_eq!(subject(&http, &token).await, Err(401));
    }
    assert!(issuer.seen("keys").len() as u64 <= 2 + rotated.elapsed().as_secs() / 10);
}

#[tokio::test]
async fn an_issuer_that_is_down_or_misnamed_does_not_make_tokens_invalid() {
    for quirk in [json!({ "keys_answer": [500, {}] }), json!({ "metadata": { "issuer": "other" } })]
    {
        let (issuer, http) = start(|auth| auth).await;
        issuer.order("set", quirk);
        assert_eq!(subject(&http, &token(&issuer, json!({}))).await, Err(503));
    }
}

#[tokio::test]
async fn challenges_for_the_scopes_of_each_entry() {
    let (issuer, http) =
        start(|auth| auth.implies("ops", "deploy audit").implies("root", "ops")).await;
    let plain = token(&issuer, json!({ "scope": "audit" }));
    let full = token(&issuer, json!({ "scp": ["root", "notes", "admin"] }));
    let completion = json!({
        "ref": { "type": "ref/prompt", "name": "review" }, "argument": { "name": "a", "value": "" },
    });
    let listen = json!({ "notifications": { "resourceSubscriptions": ["notes://today"] } });
    for (request, scope) in [
        (call(1, "deploy", json!({})), "deploy audit"),
        (legacy(1, "tools/call", json!({ "name": "deploy" })), "deploy audit"),
        (call(1, "remove", json!({ "all": true })), "admin"),
        (modern(1, "prompts/get", json!({ "name": "review" })), "notes"),
        (modern(1, "completion/complete", completion), "notes"),
        (modern(1, "resources/read", json!({ "uri": "notes://today" })), "notes"),
        (modern(1, "subscriptions/listen", listen), "notes"),
    ] {
        let response = bearing(http.post(request.clone()), &plain).send().await;
        assert_eq!(response.status, 403, "{request}");
        let start =
            format!(r#"Bearer error="insufficient_scope", scope="{scope}", resource_metadata="#);
        assert!(response.header("www-authenticate").starts_with(&start), "{request}");
        let mut response = bearing(http.post(request.clone()), &full).send().await;
        assert!(response.next().await.unwrap()["error"].is_null(), "{request}");
    }
    let listed = bearing(http.post(modern(1, "tools/list", json!({}))), &plain).outcome().await.1;
    assert_eq!(listed["result"]["tools"][1]["name"], "deploy");
    let mut pipe = Pipe::open(server().auth(Auth::token("secret").unwrap()));
    assert_eq!(text(&pipe.exchange(call(1, "deploy", json!({}))).await), "deployed");
}

#[tokio::test]
async fn state_and_sessions_belong_to_the_user_and_not_to_the_token() {
    let (issuer, http) = start(|auth| auth).await;
    let [alice, refreshed, bob] =
        ["alice", "alice", "bob"].map(|sub| token(&issuer, json!({ "sub": sub })));
    let mut retry = call(1, "confirm", json!({}));
    let asked = bearing(http.post(retry.clone()), &alice).outcome().await.1;
    retry["params"]["requestState"] = asked["result"]["requestState"].clone();
    retry["params"]["inputResponses"] =
        json!({ "sure": { "action": "accept", "content": { "ok": true } } });
    assert_eq!(code(&bearing(http.post(retry.clone()), &bob).outcome().await.1), -32602);
    assert_eq!(text(&bearing(http.post(retry), &refreshed).outcome().await.1), "true");

    let hello = bearing(http.post(initialize("2025-11-25")), &alice).send().await;
    let ping = || http.post(legacy(1, "ping", json!({}))).session(hello.header("mcp-session-id"));
    assert_eq!(bearing(ping(), &bob).send().await.status, 404);
    assert_eq!(ping().send().await.status, 401);
    assert_eq!(bearing(ping(), &refreshed).send().await.status, 200);
}

#[tokio::test]
async fn streams_end_when_their_token_expires() {
    let (issuer, http) = start(|auth| auth).await;
    let lasting = token(&issuer, json!({}));
    let hello = bearing(http.post(initialize("2025-11-25")), &lasting).send().await;
    let listen = json!({ "notifications": { "toolsListChanged": true } });
    let requests = || {
        let changes = http.request(Method::GET).session(hello.header("mcp-session-id"));
        [http.post(modern(1, "subscriptions/listen", listen.clone())), changes]
    };
    // A loaded machine may need a longer life to open them in time.
    for life in [2, 20] {
        let (end, mut ended) = (in_seconds(life), 0);
        let brief = token(&issuer, json!({ "exp": end }));
        let streams = join_all(requests().map(|request| bearing(request, &brief).send())).await;
        for stream in streams.into_iter().filter(|stream| stream.status == 200) {
            crate::wire::soon(stream.messages()).await;
            assert!(in_seconds(1) >= end);
            ended += 1;
        }
        if ended == 2 {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            assert_eq!(subject(&http, &brief).await, Err(401));
            for request in requests() {
                assert_eq!(bearing(request, &lasting).send().await.status, 200);
            }
            return;
        }
    }
    panic!("the streams never opened");
}

#[tokio::test]
async fn asks_the_issuer_once_about_an_opaque_token() {
    let (issuer, http) = start(|auth| auth.introspection("server", "s:cret")).await;
    let claims = json!({ "aud": RESOURCE, "iss": null, "sub": null, "client_id": "job" });
    issuer.order("opaque", json!({ "token": "ours", "claims": claims }));
    issuer.order("opaque", json!({ "token": "theirs", "claims": { "aud": "other" } }));
    for _ in 0..3 {
        assert_eq!(subject(&http, "ours").await.unwrap(), "client:job");
    }
    let [asked] = &issuer.seen("introspect")[..] else { panic!("not asked once") };
    assert_eq!(asked["authorization"], "Basic c2VydmVyOnMlM0FjcmV0");
    assert_eq!(subject(&http, "theirs").await, Err(401));
    assert_eq!(subject(&http, "unknown").await, Err(401));
}

#[tokio::test]
async fn a_fixed_token_has_every_scope() {
    let http = Http::start(server().auth(Auth::token("secret\n").unwrap())).await;
    let request = || http.post(call(1, "deploy", json!({})));
    assert_eq!(request().header("authorization", "bearer secret").send().await.status, 200);
    for wrong in ["Bearer secre", "Bearer ", "Basic secret", "secret"] {
        assert_eq!(request().header("authorization", wrong).send().await.status, 401);
    }
    assert_eq!(request().send().await.header("www-authenticate"), "Bearer");
    assert_eq!(http.request(Method::GET).path(METADATA).send().await.status, 404);
    assert!(Auth::token(" ").is_err());
    assert!(Auth::oauth("http://login.example", RESOURCE).is_err());
}

#[tokio::test]
async fn a_token_counts_only_in_one_authorization_header() {
    let http = Http::start(server().auth(Auth::token("secret").unwrap())).await;
    let request = || http.post(call(1, "deploy", json!({})));
    assert_eq!(request().path("/mcp?access_token=secret").send().await.status, 401);
    let mut twice = bearing(request(), "secret");
    twice.request.headers_mut().append("authorization", "Bearer secret".parse().unwrap());
    assert_eq!(twice.send().await.status, 400);
}

#[tokio::test]
async fn a_verifier_of_ones_own_names_the_caller() {
    struct Keys;
    impl Verifier for Keys {
        fn verify<'a>(&'a self, token: &'a str) -> BoxFuture<'a, Result<Caller, Rejection>> {
            let name = token.split_once('-').map(|(name, _)| Caller::new("keys", name));
            Box::pin(async { name.ok_or(Rejection::Invalid("No such key".into())) })
        }
    }
    let http = Http::start(server().auth(Auth::custom(Keys))).await;
    // Tokens that end alike are still told apart.
    for name in ["carol", "david", "carol"] {
        assert_eq!(subject(&http, &format!("{name}-{}", "0".repeat(64))).await.unwrap(), name);
    }
    assert_eq!(subject(&http, "key").await, Err(401));
}
