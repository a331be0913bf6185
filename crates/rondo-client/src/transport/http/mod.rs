//! Streamable HTTP of every revision, and the HTTP+SSE of 2024-11-05.

mod fetch;
mod mirror;
pub(crate) mod origin;
mod secrets;
mod streams;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, header};
use rondo_wire::{
    Base64, Message, Revision,
    names::{self, method},
};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use url::Url;

pub use self::fetch::{Authorizer, Refusal};
use self::{
    fetch::{Fetch, Place},
    origin::{Body, Origin},
    secrets::Secrets,
};
use crate::{
    Endpoint, Error, RawResult, Result,
    connection::{Connection, Outgoing},
    error::excerpt,
    handshake::is_modern_error,
    watch::Watch,
};

const SESSION_ID: HeaderName = HeaderName::from_static(names::header::SESSION_ID);
const PROTOCOL_VERSION: HeaderName = HeaderName::from_static(names::header::PROTOCOL_VERSION);
pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json");
const ACCEPTED: HeaderValue = HeaderValue::from_static("application/json, text/event-stream");

/// The most that is read of a response with an error status.
const LONGEST_PAGE: usize = 1 << 20;
/// How long a cancellation, or the end of a session, may take to deliver.
const FAREWELL: Duration = Duration::from_secs(2);

pub(crate) struct Http {
    origin: Arc<Origin>,
    place: Place,
    /// What every request carries.
    headers: HeaderMap,
    pub(crate) authorizer: Option<Arc<dyn Authorizer>>,
    session: OnceLock<HeaderValue>,
    /// Where messages go if the server speaks HTTP+SSE.
    old_endpoint: OnceLock<Place>,
    refuses_listening: AtomicBool,
    is_closed: AtomicBool,
    /// Cancellations on their way, which must arrive before the session ends.
    farewells: TaskTracker,
}

impl Http {
    pub(super) fn new(endpoint: &Endpoint) -> Result<Self> {
        let mut url = Url::parse(&endpoint.url).map_err(|error| {
            Error::Invalid(format!("the URL is not like http://HOST/PATH: {error}"))
        })?;
        let origin = Origin::new(&url)?;
        let mut headers = HeaderMap::with_capacity(12);
        headers.insert(header::ACCEPT, ACCEPTED);
        let from_url = take_credentials(&mut url).map(|basic| ("authorization".into(), basic));
        for (name, value) in from_url.iter().chain(&endpoint.headers) {
            let name = HeaderName::try_from(name)
                .map_err(|_| Error::Invalid("a header's name has invalid characters".into()))?;
            let mut value = HeaderValue::try_from(value.trim())
                .map_err(|_| Error::Invalid(format!("the header {name} has invalid characters")))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(Self {
            place: Place { target: origin.target(&url)?, url },
            origin: origin.into(),
            headers,
            authorizer: endpoint.authorizer.clone(),
            session: OnceLock::new(),
            old_endpoint: OnceLock::new(),
            refuses_listening: false.into(),
            is_closed: false.into(),
            farewells: TaskTracker::new(),
        })
    }

    pub(super) fn identity(&self) -> u64 {
        self.authorizer.as_ref().map_or(0, |authorizer| authorizer.identity())
    }

    pub(super) fn can_listen(&self) -> bool {
        !self.refuses_listening.load(Relaxed)
    }

    /// Sends a request and reads its answer. Over HTTP+SSE that comes another way, so there this
    /// ends only if it fails.
    pub(crate) async fn request(
        &self,
        connection: &Arc<Connection>,
        request: &Outgoing<'_>,
        message: Bytes,
    ) -> Result<RawResult> {
        let mirrored = match request.tool {
            _ if !request.is_modern => Vec::new(),
            Some(tool) if request.mirrored.is_empty() => mirror::of_call(tool)?,
            _ => mirror::headers(&message, request.mirrored)?,
        };
        let response = self.send(connection, message, &mirrored, Some(request.watch)).await?;
        if !response.status().is_success() {
            return Err(self.failure(connection, response, Some(request)).await);
        }
        if self.old_endpoint.get().is_some() {
            response.into_body().discard();
            return std::future::pending().await;
        }
        if request.method == method::INITIALIZE
            && let Some(id) = response.headers().get(SESSION_ID)
        {
            self.session.get_or_init(|| id.clone());
        }
        if streams::is_stream(&response) {
            return Box::pin(self.read_answer(connection, request, response.into_body())).await;
        }
        let status = response.status().as_u16();
        let body = response.into_body().collect(connection.settings().max_message_size).await?;
        connection.receive(body.clone(), Some(request.id)).unwrap_or_else(|| {
            let body = excerpt(&String::from_utf8_lossy(&body));
            Err(Error::Protocol(format!("the HTTP {status} response holds no answer: {body:?}")))
        })
    }

    /// Sends a notification or a response.
    pub(crate) async fn post(&self, connection: &Arc<Connection>, message: Bytes) -> Result<()> {
        let mirrored =
            if connection.is_modern() { mirror::headers(&message, &[])? } else { vec![] };
        let response = self.send(connection, message, &mirrored, None).await?;
        if !response.status().is_success() {
            return Err(self.failure(connection, response, None).await);
        }
        response.into_body().discard();
        Ok(())
    }

    pub(crate) fn post_later(&self, connection: &Arc<Connection>, message: Bytes) {
        let this = connection.clone();
        connection.context.spawn(self.farewells.track_future(async move {
            if let Some(http) = this.http() {
                timeout(FAREWELL, http.post(&this, message)).await.ok();
            }
        }));
    }

    /// Ends the session, if there is one.
    pub(crate) fn close(&self, connection: &Arc<Connection>) {
        let is_lost = connection.cause() == Some(&Error::SessionLost);
        if self.is_closed.swap(true, Relaxed) || self.session.get().is_none() || is_lost {
            return;
        }
        self.farewells.close();
        let this = connection.clone();
        connection.context.spawn(async move {
            let Some(http) = this.http() else { return };
            http.farewells.wait().await;
            let headers = &|headers: &mut HeaderMap| http.name_session(&this, headers);
            let (method, place, body) = (Method::DELETE, &http.place, Bytes::new());
            let fetch = Fetch { method, place, headers, body, watch: None };
            timeout(FAREWELL, http.fetch(this.settings(), fetch)).await.ok();
        });
    }

    async fn send(
        &self,
        connection: &Connection,
        body: Bytes,
        mirrored: &[(HeaderName, HeaderValue)],
        watch: Option<&Arc<Watch>>,
    ) -> Result<Response<Body>> {
        connection.settings().tap_sent(&body);
        let headers = &|headers: &mut HeaderMap| {
            headers.insert(header::CONTENT_TYPE, JSON);
            if mirrored.is_empty() {
                self.name_session(connection, headers);
            }
            for (name, value) in mirrored {
                headers.insert(name, value.clone());
            }
        };
        let place = self.old_endpoint.get().unwrap_or(&self.place);
        let fetch = Fetch { method: Method::POST, place, headers, body, watch };
        self.fetch(connection.settings(), fetch).await
    }

    fn name_session(&self, connection: &Connection, headers: &mut HeaderMap) {
        if let Some(id) = self.session.get() {
            headers.insert(SESSION_ID, id.clone());
        }
        if let Some(revision) = connection.revision() {
            headers.insert(PROTOCOL_VERSION, version(revision));
        }
    }

    /// Whether `status` says that the server has forgotten this client.
    fn is_session_lost(&self, connection: &Connection, status: StatusCode) -> bool {
        let has_session = self.session.get().is_some() || self.old_endpoint.get().is_some();
        status == StatusCode::NOT_FOUND && has_session && !connection.is_modern()
    }

    /// What a response with an error status means.
    async fn failure(
        &self,
        connection: &Connection,
        response: Response<Body>,
        request: Option<&Outgoing<'_>>,
    ) -> Error {
        if self.is_session_lost(connection, response.status()) {
            connection.retire(Error::SessionLost);
            return Error::SessionLost;
        }
        let (mut head, body) = response.into_parts();
        let (status, sent) = (head.status.as_u16(), head.extensions.remove().unwrap_or_default());
        let page = body.collect(LONGEST_PAGE).await.unwrap_or_default();
        if !page.is_empty() {
            connection.settings().tap_received(&page);
        }
        let error = match Message::parse(page.clone()) {
            Ok(Message::Response(response)) => response.into_result().err(),
            _ => None,
        };
        let sent = [&sent, &self.headers];
        let quote = |text: &str| excerpt(&Secrets::all(&sent).hide(text));
        let is_initialize = request.is_some_and(|request| request.method == method::INITIALIZE);
        match error {
            Some(mut error) if !is_initialize || is_modern_error(&error) => {
                let secrets = Secrets::likely(&sent);
                if let Some(request) = request {
                    request.watch.show_error(&page, |error| secrets.hide_in(error));
                }
                error.message = secrets.hide(&error.message);
                error.data.iter_mut().for_each(|data| secrets.hide_in(data));
                Error::Rpc(error)
            }
            // The status of this refusal decides whether HTTP+SSE is tried.
            Some(error) => Error::Http { status, body: quote(&error.to_string()) },
            None => Error::Http { status, body: quote(&String::from_utf8_lossy(&page)) },
        }
    }
}

fn version(revision: Revision) -> HeaderValue {
    HeaderValue::from_static(revision.as_str())
}

/// Moves the user and password of a URL into the value of an `Authorization` header.
fn take_credentials(url: &mut Url) -> Option<String> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    url.set_username("").and(url.set_password(None)).ok().filter(|()| pair != ":")?;
    let pair: Vec<u8> = percent_encoding::percent_decode_str(&pair).collect();
    Some(format!("Basic {}", Base64::Standard.encode(pair)))
}
