//! Callers that come and go, who all use the same ids and progress tokens.

use std::{ops::Range, process::Command, time::Duration};

use http::Method;
use rondo_mcp::{Value, json};
use rondo_test_support::HttpServer;

use super::plan::{Call, Kind, cancellation};
use crate::wire::{Http, Link, Outgoing, call, modern, soon, text};

pub(super) struct Callers {
    pub(super) server: HttpServer,
    http: Http,
}

struct Visit<'a> {
    http: &'a Http,
    session: String,
    link: Link,
}

impl Callers {
    pub(super) fn start(mut server: Command) -> Self {
        let server = HttpServer::start(&mut server);
        let address = server.address().parse().unwrap();
        Self { server, http: Http { address, serving: tokio::spawn(async {}) } }
    }

    /// One caller, with a session and a stream of changes in each era, makes these calls in turn.
    pub(super) async fn visit(&self, numbers: Range<usize>) {
        let http = &self.http;
        let session = http.session("2025-11-25").await;
        let filter = json!({ "notifications": { "toolsListChanged": true } });
        let listen = http.post(modern(0, "subscriptions/listen", filter));
        let streams =
            [listen.send().await, http.request(Method::GET).session(&session).send().await];
        assert!(streams.iter().all(|stream| stream.status == 200));

        let mut visit = Visit { http, session, link: Link::open(http.address).await };
        for (id, number) in numbers.enumerate() {
            visit.call(2 * id, Call::numbered(number)).await;
        }
        // Only this ends the session's calls that lost their connection.
        assert_eq!(http.request(Method::DELETE).session(&visit.session).outcome().await.0, 200);
    }

    /// Waits until no handler is left waiting.
    pub(super) async fn settle(&self) {
        let count = async || self.http.post(call(0, "count_waiting", json!({}))).outcome().await.1;
        soon(async { while text(&count().await) != "0" {} }).await;
    }
}

impl Visit<'_> {
    async fn call(&mut self, id: usize, call: Call) {
        let Some(reply) = self.round(id, call, call.request(id)).await else { return };
        match call.retry(id + 1, &reply) {
            Some(_) if call.kind == Kind::Abandoned => {}
            Some(retry) => call.check(&self.round(id + 1, call, retry).await.unwrap()),
            None => call.check(&reply),
        }
    }

    /// Gives the one reply, unless the call is of a kind that gives up first.
    async fn round(&mut self, id: usize, call: Call, request: Value) -> Option<Value> {
        let request = self.post(call, request);
        let (mut response, mut reply) = match call.kind {
            Kind::Raced if call.is_modern => {
                tokio::time::timeout(Duration::from_micros(100), request.send()).await.ok();
                return None;
            }
            Kind::Raced => {
                let cancel = self.post(call, cancellation(id));
                (tokio::join!(self.link.send(request), cancel.send()).0, None)
            }
            // These hang up, so each has a connection of its own.
            Kind::GivenUp | Kind::Abandoned => (request.send().await, None),
            _ => (self.link.send(request).await, None),
        };
        if call.kind == Kind::ReadSlowly {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        while let Some(message) = response.next().await {
            assert!(reply.is_none(), "after the reply: {message}");
            if message["method"].is_null() {
                assert_eq!(message["id"], id);
                reply = Some(message);
                continue;
            }
            assert_eq!(Call::tagged_in(&message).number, call.number);
            match call.kind {
                Kind::GivenUp | Kind::Abandoned => return None,
                Kind::Answered => {
                    assert_eq!(self.post(call, call.response_to(&message)).outcome().await.0, 202);
                }
                _ => assert_eq!(message["params"]["progressToken"], id),
            }
        }
        assert!(reply.is_some() || call.kind == Kind::Raced, "{call:?} got no reply");
        reply
    }

    fn post(&self, call: Call, message: Value) -> Outgoing {
        let post = self.http.post(message);
        if call.is_modern { post } else { post.session(&self.session) }
    }
}
