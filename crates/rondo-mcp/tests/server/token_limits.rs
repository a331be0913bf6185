//! The limits on checking tokens, at and past each.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use bytes::Bytes;
use http_body_util::Full;
use rondo_mcp::{Auth, BoxFuture, Caller, HttpService, Rejection, Server, Value, Verifier, json};
use rondo_test_support::Issuer;
use tower_service::Service;

use crate::{
    auth::{RESOURCE, token},
    clock::{self, MOMENT},
    wire::legacy,
};

const SECOND: Duration = Duration::from_secs(1);

fn guarded(auth: Auth) -> HttpService {
    Server::new("guarded", "1").auth(auth).into_service().unwrap()
}

fn trusting(issuer: &Issuer) -> HttpService {
    guarded(Auth::oauth(&issuer.url, RESOURCE).unwrap())
}

fn status(service: &HttpService, token: &str) -> impl Future<Output = u16> + use<> {
    let request = http::Request::post("/mcp")
        .header("host", "localhost")
        .header("content-type", "application/json")
        .header("authorization", format!("Bearer {token}"))
        .body(Full::<Bytes>::from(legacy(1, "ping", json!({})).to_string()));
    let response = service.clone().call(request.unwrap());
    async { response.await.unwrap().status().as_u16() }
}

/// Takes every token, and counts them.
#[derive(Clone, Default)]
struct Counting(Arc<AtomicUsize>);

impl Verifier for Counting {
    fn verify<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<Caller, Rejection>> {
        self.0.fetch_add(1, SeqCst);
        Box::pin(async { Ok(Caller::new("keys", "anyone")) })
    }
}

#[tokio::test]
async fn the_size_of_a_token() {
    let service = guarded(Auth::custom(Counting::default()));
    for (size, expected) in [(16 << 10, 200), ((16 << 10) + 1, 401)] {
        assert_eq!(status(&service, &"a".repeat(size)).await, expected);
    }
}

#[tokio::test]
async fn the_tokens_that_are_remembered() {
    let (_clock, verifier) = (clock::stop(), Counting::default());
    let service = guarded(Auth::custom(verifier.clone()));
    let checks = async |tokens: std::ops::Range<u32>| {
        for token in tokens {
            assert_eq!(status(&service, &token.to_string()).await, 200);
        }
        verifier.0.swap(0, SeqCst)
    };
    assert_eq!([checks(0..10_000).await, checks(0..10_000).await], [10_000, 0]);
    assert_eq!(checks(10_000..10_001).await, 1);
    assert!(checks(0..200).await > 0, "about a quarter of them made room");
    for (time, expected) in [(60 * SECOND - MOMENT, 0), (MOMENT, 1)] {
        clock::pass(time).await;
        assert_eq!(checks(10_000..10_001).await, expected);
    }
}

#[tokio::test]
async fn the_age_of_the_keys() {
    let (issuer, _clock) = (Issuer::start(), clock::stop());
    let service = trusting(&issuer);
    let (fresh, stale) = (5 * 60 * SECOND, 24 * 60 * 60 * SECOND);
    let after = async |time| {
        clock::pass(time).await;
        (status(&service, &token(&issuer, json!({}))).await, issuer.seen("keys").len())
    };
    assert_eq!(after(MOMENT).await, (200, 1));
    assert_eq!(after(fresh - MOMENT).await, (200, 1));
    assert_eq!(after(MOMENT).await, (200, 2));
    issuer.order("set", json!({ "keys_answer": [500, {}] }));
    assert_eq!(after(stale - MOMENT).await, (200, 3));
    assert_eq!(after(MOMENT).await, (503, 3));
}

#[tokio::test]
async fn the_fetches_of_the_keys() {
    let (issuer, _clock) = (Issuer::start(), clock::stop());
    let service = trusting(&issuer);
    for (time, expected) in [
        (MOMENT, (200, 1)),
        (MOMENT, (200, 2)),
        (10 * SECOND - MOMENT, (401, 2)),
        (MOMENT, (200, 3)),
    ] {
        clock::pass(time).await;
        issuer.order("rotate", "ES256".into());
        let status = status(&service, &token(&issuer, json!({}))).await;
        assert_eq!((status, issuer.seen("keys").len()), expected);
    }
}

#[tokio::test]
async fn the_time_size_and_keys_of_an_answer_from_the_issuer() {
    let (issuer, _clock) = (Issuer::start(), clock::stop());
    let key = issuer.order("keys", Value::Null)["keys"][0].take();
    let (limit, mib) = (10 * SECOND, 1 << 20);
    for (time, size, keys, expected) in [
        (limit - MOMENT, mib, 100, 200),
        (limit + MOMENT, mib, 100, 503),
        (MOMENT, mib + 1, 100, 503),
        (MOMENT, mib, 101, 503),
    ] {
        let mut answer = json!({ "keys": vec![&key; keys], "padding": "" });
        answer["padding"] = "x".repeat(size - answer.to_string().len()).into();
        issuer.order("set", json!({ "keys_answer": [200, answer] }));
        issuer.order("hold", "keys".into());
        let before = issuer.seen("keys").len();
        let checking = tokio::spawn(status(&trusting(&issuer), &token(&issuer, json!({}))));
        clock::wait_for(|| issuer.seen("keys").len() > before).await;
        clock::pass(time).await;
        issuer.order("hold", Value::Null);
        assert_eq!(checking.await.unwrap(), expected, "{time:?}, {size} bytes, {keys} keys");
    }
}

#[tokio::test]
async fn the_introspections_at_once() {
    let (issuer, _clock) = (Issuer::start(), clock::stop());
    let service =
        guarded(Auth::oauth(&issuer.url, RESOURCE).unwrap().introspection("id", "secret"));
    issuer.order("opaque", json!({ "token": "ours", "claims": { "aud": RESOURCE } }));
    issuer.order("hold", "introspect".into());
    let checks: Vec<_> = (0..256).map(|_| tokio::spawn(status(&service, "ours"))).collect();
    clock::wait_for(|| issuer.seen("introspect").len() == 256).await;
    assert_eq!(status(&service, "ours").await, 503);
    issuer.order("hold", Value::Null);
    for check in checks {
        assert_eq!(check.await.unwrap(), 200);
    }
}
