//! Answers one HTTP request.

use std::sync::{Arc, atomic::AtomicUsize};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, header};
use http_body::Body;
use rondo_wire::{
    Message, Params, Revision, RpcError,
    names::{header as mcp, method},
    split_batch,
};

use super::{
    body::{self, Events, HttpBody},
    guard::{Accepts, check_content_type},
    response::{Pending, Refusal, Response, Whole, empty, event_stream},
    sessions::{Sessions, try_later},
};
use crate::{
    Caller, Context, caller,
    edge::{self, Answer, Origin, Session, Shared, Started, batch},
    engine::Engine,
    outbox::{Framing, Outbox},
    token,
};

pub(super) struct Endpoint {
    pub(super) engine: Arc<Engine>,
    sessions: Sessions,
    /// Whether it may be listening on loopback.
    pub(super) local: bool,
    /// The bytes of the bodies that are arriving.
    arriving: AtomicUsize,
}

impl Endpoint {
    pub(super) fn new(engine: Arc<Engine>, local: bool) -> Self {
        engine.join_others();
        Self { engine, sessions: Sessions::default(), local, arriving: AtomicUsize::new(0) }
    }

    pub(super) async fn respond<B: Body>(&self, request: Request<B>) -> Response {
        #[cfg(feature = "auth")]
        if let Some(metadata) = self.metadata(&request) {
            return metadata;
        }
        let allowed = &self.engine.server.allowed;
        let checked = allowed
            .check_host(request.headers(), request.uri(), self.local)
            .and_then(|()| allowed.check_origin(request.headers()));
        let page = match checked {
            Ok(page) => page,
            Err(refusal) => return refusal.into_response(),
        };
        let mut response = match page {
            Some(_) if request.method() == Method::OPTIONS => preflight(request.headers()),
            _ => self.route(request).await.unwrap_or_else(Refusal::into_response),
        };
        if let Some(page) = page {
            let headers = response.headers_mut();
            headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, page);
            let exposed = HeaderValue::from_static("mcp-session-id, retry-after, www-authenticate");
            headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
            headers.insert(header::VARY, HeaderValue::from_static("origin"));
        }
        response
    }

    async fn route<B: Body>(&self, request: Request<B>) -> Result<Response, Refusal> {
        let (mut head, body) = request.into_parts();
        let caller = head.extensions.remove::<Caller>().map(Arc::new);
        #[cfg(feature = "auth")]
        let caller = match &self.engine.server.gate {
            Some(gate) => Some(gate.admit(&mut head.headers).await?),
            None => caller,
        };
        let accepts = Accepts::of(&head.headers);
        if head.method == Method::POST {
            check_content_type(&head.headers)?;
        }
        let origin = Origin {
            caller,
            address: head.extensions.get().copied(),
            answer_only: !accepts.events,
            headers: Some(head.headers),
            ..Origin::default()
        };
        if head.method == Method::POST {
            let body = body::read(body, self.engine.limits(), &self.arriving).await?;
            if self.engine.is_durable() {
                Box::pin(self.fetch_session(&origin)).await?;
            }
            return self.post(body, origin, accepts).await;
        }
        Box::pin(self.get_or_delete(head.method, origin, accepts)).await
    }

    async fn get_or_delete(
        &self,
        method: Method,
        origin: Origin,
        accepts: Accepts,
    ) -> Result<Response, Refusal> {
        self.fetch_session(&origin).await?;
        let modern = self.check_version(&origin)?;
        match (method, self.session(&origin)) {
            (Method::GET, Ok(Some((_, session)))) if !modern => {
                self.stream_changes(session, &origin, accepts).await
            }
            (Method::DELETE, Ok(Some((id, session)))) if !modern => {
                if let Some(shared) = session.shared.get() {
                    shared.end().await.map_err(try_later)?;
                }
                self.sessions.remove(id);
                Ok(empty(StatusCode::OK))
            }
            (Method::GET | Method::DELETE, Err(unknown)) if !modern => Err(unknown),
            _ => {
                let cause = "Send MCP messages with POST. GET and DELETE need a session";
                let mut response =
                    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, cause).into_response();
                response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("POST"));
                Ok(response)
            }
        }
    }

    async fn post(
        &self,
        body: Bytes,
        mut origin: Origin,
        accepts: Accepts,
    ) -> Result<Response, Refusal> {
        if let Some(messages) = split_batch(&body, self.engine.limits().batch_messages) {
            self.join_session(&mut origin, None)?;
            let pending = Pending::new(&origin);
            let finish = pending.clone();
            batch::start_all(&self.engine, messages?, &origin)?
                .spawn(|responses| finish.finish(responses.into()));
            return Ok(Box::pin(pending.respond(accepts, self.engine.limits(), None)).await);
        }
        let request = match Message::parse(body)? {
            Message::Request(request) => request,
            Message::Notification(notification) => {
                self.check_version(&origin)?;
                self.join_session(&mut origin, Some(&notification.params))?;
                edge::notice(&self.engine, &notification, &origin);
                if let Some(shared) = origin.session.as_ref().and_then(|it| it.shared.get())
                    && notification.params.method() == method::ROOTS_CHANGED
                {
                    Box::pin(shared.set_roots(None)).await?;
                }
                return Ok(empty(StatusCode::ACCEPTED));
            }
            Message::Response(response) => {
                self.check_version(&origin)?;
                self.join_session(&mut origin, None)?;
                if let Some(delivery) = origin.session.and_then(|session| session.deliver(response))
                {
                    delivery.await.unwrap_or(Ok(())).map_err(try_later)?;
                }
                return Ok(empty(StatusCode::ACCEPTED));
            }
        };
        let name = request.params.method();
        if !accepts.events && (!accepts.json || name == method::LISTEN) {
            return Err(not_acceptable().with_id(Some(request.id)));
        }
        let request = if name == method::LISTEN { detach(request, &mut origin) } else { request };
        let new_session = self
            .join_session(&mut origin, Some(&request.params))
            .map_err(|refusal| refusal.with_id(Some(request.id.clone())))?;
        // A handshake that fails leaves no session.
        let begun = new_session.clone().map(|id| (self.sessions.clone(), id));
        let settle = move |answer: Option<&Answer>| {
            if let Some((sessions, id)) = begun
                && answer.is_none_or(|answer| answer.result.is_err())
            {
                sessions.remove(&id);
            }
        };
        let mut response = match edge::start(&self.engine, request, origin) {
            Started::Refused(id, error) => {
                settle(None);
                return Err(Refusal::from(error).with_id(Some(id)));
            }
            Started::Done(mut answer) => {
                settle(Some(&answer));
                Whole::from(&mut answer).into_response(accepts, answer.cx.0.origin.outbox.get())
            }
            Started::Running(running) => {
                let pending = Pending::new(&running.cx.0.origin);
                // Before 2026-07-28, a lost connection does not cancel its call.
                let cancels = running.cx.revision().is_modern().then(|| running.cx.clone());
                let finish = pending.clone();
                running.spawn(|mut answer| {
                    settle(answer.as_ref());
                    finish.finish(answer.as_mut().map(Whole::from).unwrap_or_default())
                });
                Box::pin(pending.respond(accepts, self.engine.limits(), cancels)).await
            }
        };
        let kept = new_session.filter(|id| self.sessions.has(id));
        if let Some(id) = kept.and_then(|id| HeaderValue::try_from(id).ok()) {
            response.headers_mut().insert(mcp::SESSION_ID, id);
        }
        Ok(response)
    }

    /// Refuses a version header that is not served, and says whether it names a modern revision.
    fn check_version(&self, origin: &Origin) -> Result<bool, RpcError> {
        let Some(named) = origin.header(mcp::PROTOCOL_VERSION)? else { return Ok(false) };
        Ok(edge::check_named(&self.engine, &String::from_utf8_lossy(named))?.is_modern())
    }

    /// Puts a message in the session that it names or, for a handshake, in a new one, whose id it
    /// gives. A message of 2026-07-28 has no session, whatever it names.
    fn join_session(
        &self,
        origin: &mut Origin,
        params: Option<&Params>,
    ) -> Result<Option<String>, Refusal> {
        let handshake = params.is_some_and(|params| params.method() == method::INITIALIZE);
        if !handshake
            && origin.headers.as_ref().is_none_or(|headers| !headers.contains_key(mcp::SESSION_ID))
        {
            return Ok(None);
        }
        let in_header = origin.header(mcp::PROTOCOL_VERSION)?;
        if params.is_some_and(|params| edge::is_stateless(params, in_header)) {
            return Ok(None);
        }
        if !handshake {
            origin.session = self.session(origin)?.map(|(_, session)| session);
            return Ok(None);
        }
        let (id, owner) = (token::random(), caller::owner(origin.caller.as_deref()));
        let session = origin.session.insert(Sessions::make(&self.engine, &id, &owner));
        self.sessions.add(&id, session.clone(), owner, self.engine.limits())?;
        Ok(Some(id))
    }

    /// Reads the session that a request names from the store, if it is kept there.
    async fn fetch_session(&self, origin: &Origin) -> Result<(), RpcError> {
        let id =
            origin.header(mcp::SESSION_ID).ok().flatten().and_then(|id| str::from_utf8(id).ok());
        let Some(id) = id.filter(|_| self.check_version(origin) == Ok(false)) else {
            return Ok(());
        };
        self.sessions.fetch(&self.engine, id, caller::owner(origin.caller.as_deref())).await
    }

    /// The session that a request names, with its id.
    fn session<'a>(&self, origin: &'a Origin) -> Result<Option<(&'a str, Arc<Session>)>, Refusal> {
        let Some(id) = origin.header(mcp::SESSION_ID)? else { return Ok(None) };
        let id = str::from_utf8(id).unwrap_or_default();
        match self.sessions.find(id, &caller::owner(origin.caller.as_deref()), self.engine.limits())
        {
            Some(session) => Ok(Some((id, session))),
            None => Err(Refusal::new(
                StatusCode::NOT_FOUND,
                "The session is unknown or has ended: send `initialize` again",
            )),
        }
    }

    /// Stands in for the requests with which a session subscribed in other processes.
    fn subscriber(&self, session: &Arc<Session>, origin: &Origin, revision: Revision) -> Context {
        let message = br#"{"jsonrpc":"2.0","id":0,"method":"resources/subscribe"}"#;
        let Ok(Message::Request(request)) = Message::parse(Bytes::from_static(message)) else {
            unreachable!("it is a request")
        };
        let origin = Origin { session: Some(session.clone()), answer_only: true, ..origin.clone() };
        Context::new(self.engine.clone(), request, origin, revision)
    }

    /// The stream on which a session of an earlier revision gets its change notifications.
    async fn stream_changes(
        &self,
        session: Arc<Session>,
        origin: &Origin,
        accepts: Accepts,
    ) -> Result<Response, Refusal> {
        if !accepts.events {
            return Err(not_acceptable());
        }
        edge::check_load(&self.engine, method::LISTEN, origin)?;
        let following = match session.shared.get().and(session.handshake()) {
            Some(handshake) => {
                Shared::follow(self.subscriber(&session, origin, handshake.revision)).await
            }
            None => None,
        };
        let caller = origin.caller.clone();
        let (engine, outbox) = (self.engine.clone(), Arc::new(Outbox::new(Framing::Events)));
        let (mut events, counted) =
            (Events::new(outbox.clone(), engine.limits()), engine.streams.enter());
        events.of_session = true;
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = outbox.closed() => {}
                () = session.ended.raised() => {}
                () = caller::expiry(caller.as_deref()) => {}
                () = engine.closing.raised() => {}
                () = session.subscription.forward(&outbox, None, engine.limits()) => {}
            }
            session.touch();
            outbox.close();
            drop((following, counted));
        });
        // Some proxies and clients wait for a first byte before they pass the head on.
        Ok(event_stream(HttpBody::stream(Bytes::from_static(b":\n\n"), events)))
    }
}

/// Copies a request out of its connection's read buffer, which an open stream would otherwise keep.
fn detach(request: rondo_wire::Request, origin: &mut Origin) -> rondo_wire::Request {
    for value in origin.headers.iter_mut().flat_map(HeaderMap::values_mut) {
        *value = HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone());
    }
    rondo_wire::Request { params: request.params.detached(), ..request }
}

fn not_acceptable() -> Refusal {
    Refusal::new(
        StatusCode::NOT_ACCEPTABLE,
        "Accept should list application/json and text/event-stream",
    )
}

pub(super) fn preflight(asked: &HeaderMap) -> Response {
    let mut response = empty(StatusCode::NO_CONTENT);
    let headers = response.headers_mut();
    headers.insert(
        header::ACCESS_CONTROL_ALLOW_METHODS,
        HeaderValue::from_static("POST, GET, DELETE"),
    );
    if let Some(names) = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    response
}
