//! Between the transports and dispatch: decides each request's revision, runs it, and writes its
//! answer as that revision has it. Only this module tells revisions apart.

mod admit;
mod answer;
pub(crate) mod batch;
mod legacy;
mod modern;
mod origin;
mod relayed;
#[cfg(feature = "files")]
mod roots;
mod session;
mod shared;

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    task::{self, Poll, Waker},
};

#[cfg(feature = "http")]
pub(crate) use admit::{check_load, check_named, is_stateless};
pub(crate) use answer::Answer;
pub(crate) use origin::Origin;
use rondo_wire::{Notification, Request, RequestId, RpcError, model::Cancelled, names::method};
#[cfg(feature = "files")]
pub(crate) use roots::session_roots;
pub(crate) use session::{Handshake, Session};
#[cfg(feature = "http")]
pub(crate) use shared::Shared;

use crate::{BoxFuture, Context, Reply, engine::Engine, sync::Counted, telemetry};

pub(crate) type Work = BoxFuture<'static, Result<Reply, RpcError>>;

pub(crate) enum Started {
    /// It did not run.
    Refused(RequestId, RpcError),
    Done(Answer),
    Running(Running),
}

/// A call that has to wait for something.
pub(crate) struct Running {
    pub(crate) cx: Context,
    work: Work,
    counted: Counted,
}

/// Runs a request as far as it goes without waiting. Most finish, and never need a task.
pub(crate) fn start(engine: &Arc<Engine>, request: Request, origin: Origin) -> Started {
    let revision = match admit::admit(engine, &request, &origin) {
        Ok(revision) => revision,
        Err(error) => {
            telemetry::refused(engine, &request, &origin, &error);
            return Started::Refused(request.id, error);
        }
    };
    let cx = Context::new(engine.clone(), request, origin, revision);
    let work: Work = if revision.is_modern() {
        Box::pin(modern::answer(cx.clone()))
    } else {
        Box::pin(legacy::answer(cx.clone()))
    };
    let mut work = telemetry::around(&cx, work);
    match poll_guarded(&mut work, &mut task::Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Started::Done(Answer::new(cx, result)),
        Poll::Pending => {
            if let Some(session) = &cx.0.origin.session {
                session.register(&cx);
            }
            let listens = cx.params().method() == method::LISTEN;
            let counted = if listens { engine.streams.enter() } else { engine.calls.enter() };
            Started::Running(Running { cx, work, counted })
        }
    }
}

impl Running {
    /// Finishes the call in a task of its own. A cancelled call delivers `None`.
    pub(crate) fn spawn(self, deliver: impl FnOnce(Option<Answer>) + Send + 'static) {
        let Self { cx, mut work, counted } = self;
        let attending = shared::Shared::attend(&cx);
        tokio::spawn(async move {
            let result = tokio::select! {
                biased;
                result = poll_fn(|task| poll_guarded(&mut work, task)) => Some(result),
                () = stopped(&cx) => None,
                () = cx.engine().expired.raised() => {
                    Some(Err(RpcError::internal("The server shut down before the call finished")))
                }
            };
            drop(attending);
            // The handler's destructors are its own code too.
            catch_unwind(AssertUnwindSafe(|| drop(work))).ok();
            if let Some(session) = &cx.0.origin.session {
                session.forget(&cx);
            }
            let result = result.filter(|_| !cx.is_cancelled());
            if cx.engine().expired.is_raised() {
                cx.0.cancel.raise();
            }
            deliver(result.map(|result| Answer::new(cx, result)));
            drop(counted);
        });
    }
}

/// A panic fails its own call only, and its text stays on the server.
pub(crate) fn poll_guarded<T>(
    work: &mut BoxFuture<'_, Result<T, RpcError>>,
    task: &mut task::Context<'_>,
) -> Poll<Result<T, RpcError>> {
    catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(task)))
        .unwrap_or_else(|_| Poll::Ready(Err(RpcError::internal("Internal error"))))
}

/// Waits for the call to be cancelled, and then for its running steps.
pub(crate) async fn stopped(cx: &Context) {
    cx.cancelled().await;
    // Steps are polled by the same task just before this, so it needs no waker of its own.
    let idle =
        poll_fn(|_| match cx.round_if_begun().is_some_and(|round| round.has_running_steps()) {
            true => Poll::Pending,
            false => Poll::Ready(()),
        });
    Box::pin(tokio::time::timeout(cx.engine().limits().step_grace, idle)).await.ok();
}

/// Takes a client's notification, and gives the id of the request that it cancels, if any.
pub(crate) fn notice(
    engine: &Engine,
    notification: &Notification,
    origin: &Origin,
) -> Option<RequestId> {
    for hook in &engine.server.notification_hooks {
        catch_unwind(AssertUnwindSafe(|| hook(notification, origin.caller.as_deref()))).ok();
    }
    #[cfg(feature = "files")]
    if notification.params.method() == method::ROOTS_CHANGED {
        *origin.session.as_ref()?.roots.lock() = Arc::default();
    }
    if notification.params.method() != method::CANCELLED {
        return None;
    }
    let Cancelled { request_id, .. } = notification.params.decode().ok()?;
    origin.session.as_ref()?.cancel(&request_id);
    Some(request_id)
}
