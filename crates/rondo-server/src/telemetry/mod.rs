//! Spans and metrics of requests. They name what was called and how it ended, and never hold what
//! was said: an error's message, too, may quote an argument.

#[cfg(feature = "metrics")]
pub(crate) mod metrics;
mod span;

use std::{borrow::Cow, future::poll_fn};

use rondo_wire::{Request, RpcError, names::method};
pub(crate) use span::of_task as task_span;
use tracing::Span;

use crate::{
    Context, Reply,
    edge::{Origin, Work, poll_guarded},
    engine::Engine,
    reply::Body,
};

/// Has a call's work watched. If nobody watches, it is given back as it is.
pub(crate) fn around(cx: &Context, mut work: Work) -> Work {
    let span = span::of_request(&cx.0.request, &cx.0.origin);
    if span.is_disabled() && !is_measured(cx.engine()) {
        return work;
    }
    span.record("mcp.protocol.version", cx.revision().as_str());
    // Hanging up is how a subscription normally ends.
    let failure = (cx.params().method() != method::LISTEN).then_some(Failure::Cancelled);
    let mut watch = Watch {
        span,
        failure,
        #[cfg(feature = "metrics")]
        timed: (cx.clone(), std::time::Instant::now()),
    };
    let cx = cx.clone();
    Box::pin(async move {
        let result = poll_fn(|task| watch.span.in_scope(|| poll_guarded(&mut work, task))).await;
        watch.end(Failure::of(&cx, &result));
        result
    })
}

/// Notes a request that did not run.
pub(crate) fn refused(engine: &Engine, request: &Request, origin: &Origin, error: &RpcError) {
    let failure = Failure::Code(error.code);
    span::fail(&span::of_request(request, origin), failure);
    if is_measured(engine) {
        #[cfg(feature = "metrics")]
        metrics::observe(engine, &request.params, Some(failure), std::time::Duration::ZERO);
    }
}

fn is_measured(_engine: &Engine) -> bool {
    #[cfg(feature = "metrics")]
    return _engine.server.metrics.is_some();
    #[cfg(not(feature = "metrics"))]
    false
}

/// A call under way. It is reported when this is dropped, so a cancelled one is too.
struct Watch {
    span: Span,
    failure: Option<Failure>,
    #[cfg(feature = "metrics")]
    timed: (Context, std::time::Instant),
}

impl Watch {
    fn end(&mut self, failure: Option<Failure>) {
        self.failure = failure;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // A span is taken to end when it was last left, which for a cancelled call is long ago.
        let _entered = self.span.enter();
        self.failure.inspect(|failure| span::fail(&self.span, *failure));
        #[cfg(feature = "metrics")]
        {
            let (cx, began) = &self.timed;
            metrics::observe(cx.engine(), cx.params(), self.failure, began.elapsed());
        }
    }
}

#[derive(Clone, Copy)]
enum Failure {
    Code(i32),
    Tool,
    Cancelled,
}

impl Failure {
    fn of(cx: &Context, result: &Result<Reply, RpcError>) -> Option<Self> {
        let is_error = match result.as_ref().map(|reply| &reply.body) {
            Err(error) => {
                return Some(Self::Code(
                    error.clone().fit(cx.revision(), cx.params().method()).code,
                ));
            }
            Ok(Body::Tool(result)) => result.is_error,
            Ok(Body::Relayed(members, _)) => members.json("isError") == Some("true"),
            Ok(Body::Object(members)) => members.get("isError") == Some(&true.into()),
            Ok(_) => false,
        };
        is_error.then_some(Self::Tool)
    }

    /// The value of `error.type`.
    fn kind(self) -> Cow<'static, str> {
        match self {
            Self::Code(code) => code.to_string().into(),
            Self::Tool => "tool_error".into(),
            Self::Cancelled => "cancelled".into(),
        }
    }
}
