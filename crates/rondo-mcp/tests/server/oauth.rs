//! The client's logins, against our server and an issuer with the quirks of real ones.

use std::{assert_matches, fs, path::PathBuf, sync::Arc, time::Duration};

use futures_util::future::join_all;
use rondo_mcp::{
    Auth, Value,
    client::{
        Client, Endpoint, Error, Result,
        oauth::{CredentialStore, Credentials, FileStore, OAuth},
    },
    json,
};
use rondo_test_support::Issuer;
use tempfile::TempDir;

use crate::wire::{soon, until};

struct World {
    issuer: Arc<Issuer>,
    url: String,
    /// The origin, which has no slash to add.
    resource: String,
    folder: TempDir,
}

impl World {
    async fn new(quirks: Value) -> Self {
        let issuer = Arc::new(Issuer::start());
        issuer.order("set", quirks);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let resource = format!("http://{}", listener.local_addr().unwrap());
        let auth = Auth::oauth(&issuer.url, &resource).unwrap().scope("mcp");
        let service = crate::auth::server().auth(auth).into_service().unwrap();
        let app = axum::Router::new().fallback_service(service);
        tokio::spawn(async { axum::serve(listener, app).await });
        Self { issuer, url: format!("{resource}/mcp"), resource, folder: TempDir::new().unwrap() }
    }

    fn store(&self) -> FileStore {
        FileStore::new(self.folder.path().join("logins"))
    }

    /// A user whose browser comes back to the client's port.
    fn user(&self) -> OAuth {
        let issuer = self.issuer.clone();
        let open = move |url: String| {
            let issuer = issuer.clone();
            std::thread::spawn(move || issuer.order("visit", json!({ "url": url })));
            async { Ok(None) }
        };
        OAuth::user(open).store(self.store())
    }

    async fn connect(&self, oauth: OAuth) -> Result<Client> {
        soon(Client::connect(Endpoint::new(&self.url).oauth(oauth))).await
    }

    async fn refusal(&self, oauth: OAuth) -> String {
        match self.connect(oauth).await {
            Err(Error::Unauthorized(cause)) => cause,
            other => panic!("not refused: {other:?}"),
        }
    }

    fn saved(&self) -> Value {
        serde_json::from_str(&self.store().load(&self.url).unwrap().unwrap()).unwrap()
    }

    fn change_saved(&self, member: &str, value: Value) {
        let mut saved = self.saved();
        saved["login"][member] = value;
        self.store().save(&self.url, Some(&saved.to_string())).unwrap();
    }

    async fn logged_in(quirks: Value) -> Self {
        let world = Self::new(quirks).await;
        world.connect(world.user()).await.unwrap();
        world
    }

    fn count(&self, kind: &str) -> usize {
        self.issuer.seen(kind).len()
    }
}

#[tokio::test]
async fn logs_in_with_the_resource_as_the_server_names_it() {
    let world = World::logged_in(json!({})).await;
    for kind in ["authorize", "authorization_code"] {
        assert_eq!(world.issuer.seen(kind)[0]["resource"], world.resource);
    }
    let paths: Vec<_> =
        world.issuer.seen("")[..3].iter().map(|seen| seen["path"].clone()).collect();
    assert_eq!(
        paths,
        [
            "/.well-known/oauth-authorization-server/tenant",
            "/.well-known/openid-configuration/tenant",
            "/tenant/.well-known/openid-configuration",
        ]
    );
    world.connect(world.user()).await.unwrap();
    assert_eq!(world.count("authorize"), 1);
}

#[tokio::test]
async fn leaves_out_the_resource_only_when_told_to() {
    let world = World::new(json!({})).await;
    world.issuer.order("set", json!({ "audience": world.resource }));
    world.connect(world.user().without_resource()).await.unwrap();
    world.change_saved("refresh_at", 0.into());
    world.connect(world.user()).await.unwrap();
    for kind in ["authorize", "authorization_code", "refresh_token"] {
        assert_eq!(world.issuer.seen(kind)[0].get("resource"), None);
    }
}

#[tokio::test]
async fn a_metadata_document_needs_https_and_a_path() {
    let world = World::new(json!({})).await;
    for url in ["http://example.com/client.json", "https://example.com", "id"] {
        let outcome = world.connect(world.user().metadata_document(url)).await;
        assert_matches!(outcome, Err(Error::Invalid(_)), "{url}: {outcome:?}");
    }
    world.connect(world.user().metadata_document("https://example.com/client.json")).await.unwrap();
}

#[tokio::test]
async fn parallel_clients_share_one_login_and_one_refresh() {
    let world = World::new(json!({ "delay": 100 })).await;
    let connect_all = async || {
        let shared = Endpoint::new(&world.url).oauth(world.user());
        let own = (0..5).map(|_| Endpoint::new(&world.url).oauth(world.user()));
        let all = own.chain(vec![shared; 5]).map(Client::connect);
        soon(join_all(all)).await.into_iter().for_each(|client| drop(client.unwrap()));
    };
    connect_all().await;
    // Once by the clock, and once because the server refuses the token.
    world.change_saved("refresh_at", 0.into());
    connect_all().await;
    world.change_saved("access_token", "revoked".into());
    connect_all().await;
    assert_eq!((world.count("authorize"), world.count("refresh_token")), (1, 2));
}

#[tokio::test]
async fn an_outage_of_the_issuer_erases_nothing() {
    let world = World::logged_in(json!({})).await;
    world.change_saved("refresh_at", 0.into());
    let outage = json!([503, { "error": "invalid_grant" }]);
    world.issuer.order("set", json!({ "refresh_token_answer": outage }));
    world.connect(world.user()).await.expect("the old token still works");
    world.change_saved("access_token", "expired".into());
    let before = world.saved();
    assert_matches!(world.connect(world.user()).await, Err(Error::Unreachable(_)));
    assert_eq!(world.saved(), before);
    for (status, error) in [(404, "Not Found"), (408, "Request Timeout"), (200, "unavailable")] {
        world.issuer.order("set", json!({ "refresh_token_answer": [status, { "error": error }] }));
        assert_matches!(world.connect(world.user()).await, Err(Error::Unreachable(_)));
        assert_eq!(world.saved(), before);
    }
    world.issuer.order("set", json!({ "refresh_token_answer": null }));
    world.connect(world.user()).await.unwrap();
    assert_eq!(world.count("authorize"), 1);
}

#[tokio::test]
async fn a_cancelled_request_does_not_lose_the_rotated_token() {
    let world = World::logged_in(json!({})).await;
    world.issuer.order("set", json!({ "delay": 500 }));
    world.change_saved("refresh_at", 0.into());
    tokio::select! {
        _ = world.connect(world.user()) => {}
        () = until(|| world.count("refresh_token") == 1) => {}
    }
    world.connect(world.user()).await.unwrap();
    assert_eq!((world.count("authorize"), world.count("refresh_token")), (1, 1));
}

#[tokio::test]
async fn closing_waits_until_a_rotated_token_is_saved() {
    let world = World::logged_in(json!({ "tokens": { "expires_in": 1 } })).await;
    let client = world.connect(world.user()).await.unwrap();
    world.issuer.order("set", json!({ "delay": 1000 }));
    let (before, refreshes) = (world.saved(), world.count("refresh_token"));
    tokio::select! {
        _ = async { while client.call("whoami", ()).await.is_ok() {} } => panic!("a call failed"),
        () = until(|| world.count("refresh_token") > refreshes) => {}
    }
    client.close().await;
    assert_ne!(world.saved()["login"]["refresh_token"], before["login"]["refresh_token"]);
}

#[tokio::test]
async fn copes_with_form_bodies_no_rotation_and_errors_with_status_200() {
    let world = World::logged_in(json!({ "form": true, "rotates": false })).await;
    let refresh_token = world.saved()["login"]["refresh_token"].clone();
    world.issuer.order("set", json!({ "tokens": { "expires_in": 0 } }));
    world.change_saved("refresh_at", 0.into());
    world.connect(world.user()).await.unwrap().call("whoami", ()).await.unwrap();
    assert_eq!(world.saved()["login"]["refresh_token"], refresh_token);
    assert_eq!(world.count("refresh_token"), 1);

    let dead = json!([200, { "error": "invalid_grant" }]);
    world.issuer.order("set", json!({ "refresh_token_answer": dead }));
    world.change_saved("access_token", "expired".into());
    world.connect(world.user()).await.unwrap();
    assert_eq!((world.count("authorize"), world.count("register")), (2, 1));
}

#[tokio::test]
async fn refuses_an_issuer_that_differs_lacks_pkce_or_names_a_bad_url() {
    let world = World::new(json!({})).await;
    let slashed = format!("{}/", world.issuer.url);
    for (metadata, cause) in [
        (json!({ "issuer": slashed }), "names another issuer"),
        (json!({ "code_challenge_methods_supported": null }), "PKCE"),
        (json!({ "code_challenge_methods_supported": ["plain"] }), "PKCE"),
        (json!({ "authorization_endpoint": "javascript:void(0)" }), "must start with https://"),
    ] {
        world.issuer.order("set", json!({ "metadata": metadata }));
        let refusal = world.refusal(world.user()).await;
        assert!(refusal.contains(cause), "{refusal}");
    }
    let redirect = json!([302, {}, { "location": "javascript:void(0)" }]);
    world.issuer.order("set", json!({ "metadata_answer": redirect }));
    assert!(world.refusal(world.user()).await.contains("a redirect to"));
    assert_eq!(world.count("authorize"), 0);

    let redirect = json!({ "iss": slashed, "error": "e", "error_description": "Call us" });
    world
        .issuer
        .order("set", json!({ "metadata_answer": null, "metadata": {}, "redirect": redirect }));
    let refusal = world.refusal(world.user()).await;
    assert!(refusal.contains("does not name the issuer") && !refusal.contains("Call us"));
    assert_eq!(world.count("authorization_code"), 0);
}

#[tokio::test]
async fn shows_a_new_issuer_nothing_from_the_old_one() {
    let world = World::logged_in(json!({})).await;
    let move_away = || {
        world.change_saved("issuer", "https://old.example".into());
        world.change_saved("access_token", "old".into());
    };
    move_away();
    world.connect(world.user()).await.unwrap();
    assert_eq!((world.count("register"), world.count("refresh_token")), (2, 0));

    let known = || world.user().client(Credentials::secret("known", "secret"));
    world.connect(known()).await.unwrap();
    move_away();
    assert!(world.refusal(known()).await.contains("has changed its issuer"));
    assert!(known().log_in(&Endpoint::new(&world.url)).await.is_err());
    assert!(world.refusal(known().issuer("https://old.example")).await.contains("issuer is"));
    assert_eq!(world.count("authorize"), 3);
}

#[tokio::test]
async fn steps_up_with_old_and_new_scopes_and_then_gives_up() {
    let world = World::new(json!({})).await;
    let client = world.connect(world.user().scope("notes")).await.unwrap();
    for outcome in join_all((0..5).map(|_| client.call("deploy", ()).into_future())).await {
        outcome.unwrap();
    }
    world.issuer.order("set", json!({ "scope": "mcp" }));
    for _ in 0..3 {
        let refused = client.call("remove", json!({ "all": true })).await;
        assert_matches!(refused, Err(Error::Unauthorized(_)));
    }
    let asked: Vec<_> = world.issuer.seen("authorize").iter().map(|a| a["scope"].clone()).collect();
    assert_eq!(asked, ["mcp notes", "mcp notes deploy audit", "mcp notes deploy audit admin"]);
}

#[tokio::test]
async fn does_not_loop_on_a_token_that_the_server_refuses() {
    let world = World::new(json!({ "audience": "other" })).await;
    assert!(world.refusal(world.user().without_resource()).await.contains("audience"));
    assert_eq!((world.count("authorize"), world.count("refresh_token")), (1, 0));
}

#[tokio::test]
async fn takes_only_the_redirect_of_this_login() {
    let world = World::new(json!({ "redirect": { "state": "another" } })).await;
    let issuer = world.issuer.clone();
    let pasting = OAuth::user(move |url| {
        let ended = issuer.order("visit", json!({ "url": url, "stop": true }));
        async move { Ok(Some(format!(" {}\r\n", ended.as_str().unwrap()))) }
    });
    assert!(world.refusal(pasting.clone()).await.contains("not the address"));
    let brief = world.user().timeout(Duration::from_secs(1));
    assert!(world.refusal(brief).await.contains("not finished"));
    world.issuer.order("set", json!({ "redirect": {} }));
    world.connect(pasting).await.unwrap();
}

#[tokio::test]
async fn a_program_gets_tokens_again_and_its_errors_quote_no_secret() {
    let world = World::new(json!({})).await;
    let job = || OAuth::client_credentials(Credentials::secret("job", "hush")).store(world.store());
    world.connect(job()).await.unwrap().call("deploy", ()).await.unwrap();
    assert!(
        !world.saved().to_string().contains("hush") && !format!("{:?}", job()).contains("hush")
    );
    world.change_saved("access_token", "expired".into());
    let answer = json!([401, { "error": "invalid_client", "error_description": "hush is wrong" }]);
    world.issuer.order("set", json!({ "client_credentials_answer": answer }));
    assert!(world.refusal(job()).await.ends_with("invalid_client: [hidden] is wrong"));
}

#[tokio::test]
async fn a_program_signs_its_assertion_with_an_rsa_key() {
    let world = World::new(json!({})).await;
    let pem = world.issuer.order("clientKey", Value::Null);
    let client = Credentials::private_key("job", pem.as_str().unwrap(), Some("one")).unwrap();
    world.connect(OAuth::client_credentials(client)).await.unwrap();
    assert!(Credentials::private_key("job", "not a key", None).is_err());
}

#[tokio::test]
async fn a_store_that_cannot_be_read_matters_only_where_a_token_is_wanted() {
    let world = World::new(json!({})).await;
    fs::write(world.folder.path().join("logins"), "a file").unwrap();
    let open = crate::wire::Http::start(crate::auth::server()).await;
    let endpoint = Endpoint::new(format!("http://{}/mcp", open.address));
    Client::connect(endpoint.oauth(world.user())).await.unwrap();
    assert!(world.refusal(world.user()).await.contains("the saved login cannot be"));
}

#[tokio::test]
async fn a_subscription_outlives_its_token() {
    let world = World::new(json!({ "lifetime": 3 })).await;
    let client = world.connect(world.user()).await.unwrap();
    let mut filter = rondo_mcp::model::SubscriptionFilter::default();
    filter.tools_list_changed = true;
    let mut changes = client.subscribe(filter).await.unwrap();
    // The gap between the two streams is reported as a change.
    assert!(format!("{:?}", soon(changes.next()).await).contains("Tools"));
    assert!(world.count("refresh_token") >= 1 && world.count("authorize") == 1);
}

/// What the first release saved. It must open in every later one.
#[tokio::test]
async fn opens_a_login_of_format_1_and_leaves_a_later_one_alone() {
    let world = World::logged_in(json!({})).await;
    let fixture = include_str!("fixtures/login-1.json")
        .replace("https://login.example", &world.issuer.url)
        .replace("https://mcp.example", &world.resource)
        .replace("the-refresh-token", world.saved()["login"]["refresh_token"].as_str().unwrap());
    world.store().save(&world.url, Some(&fixture)).unwrap();
    world.connect(world.user()).await.unwrap();
    assert_eq!(world.issuer.seen("refresh_token")[0]["client_secret"], "the-secret");
    assert_eq!(world.count("authorize"), 1);

    let later = r#"{"version":2,"login":[]}"#;
    world.store().save(&world.url, Some(later)).unwrap();
    assert!(world.refusal(world.user()).await.contains("format 2"));
    assert_eq!(world.saved().to_string(), later);
}

#[test]
fn files_keep_their_names_and_are_the_users_alone() {
    let temporary = TempDir::new().unwrap();
    let folder = temporary.path().join("logins");
    FileStore::new(&folder).save("https://mcp.example/mcp", Some("{}")).unwrap();
    let file: PathBuf = folder.join("b1b747a21dbf8cf489c9454f642df5eb.json");
    assert_eq!(fs::read_to_string(&file).unwrap(), "{}");
    #[cfg(unix)]
    for (path, mode) in [(folder, 0o700), (file, 0o600)] {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, mode);
    }
}
