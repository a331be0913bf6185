//! The roots of a session of an earlier revision, which hold for all its requests.

use std::{sync::Arc, time::Duration};

use rondo_wire::{
    model::{Root, Roots},
    names::method,
};
use serde_json::json;
use tokio::sync::OnceCell;

use super::{Session, legacy::DirectQuestion};
use crate::{Context, Error, Result, token};

const PATIENCE: Duration = Duration::from_secs(30);

/// Replaced by an empty one when the client says that its roots have changed.
pub(super) type KnownRoots = Arc<OnceCell<Arc<[Root]>>>;

/// Takes on what the store knows of the roots, unless that is nothing and they are being asked for.
pub(super) fn adopt(session: &Session, stored: Option<&Arc<[Root]>>) {
    let mut known = session.roots.lock();
    if known.get() != stored {
        *known = Arc::new(OnceCell::new_with(stored.cloned()));
    }
}

/// Empty if the client has none, or does not tell them.
pub(crate) async fn session_roots(cx: &Context) -> Result<Arc<[Root]>> {
    let has_roots = || !cx.revision().is_modern() && cx.client_capabilities().roots();
    let Some(session) = cx.0.origin.session.as_ref().filter(|_| has_roots()) else {
        return Ok(Arc::default());
    };
    // `None` means that the client does not tell them. A failure of our own must not pass for that.
    let ask = async || -> Result<_, Option<Error>> {
        if !cx.takes_requests() {
            return Err(None);
        }
        let shared = session.shared.get().map(|shared| (shared, shared.roots_changes()));
        let mut question =
            DirectQuestion::send_raw(cx, token::random(), method::LIST_ROOTS, &json!({})).await?;
        let answer = question.answer().await.map_err(|_| None)?;
        let roots = serde_json::from_str::<Roots>(answer.get()).map_err(|_| None)?.roots.into();
        if let Some((shared, changes)) = shared {
            // If they are not stored, they are asked for again.
            shared.set_roots(Some((&roots, changes))).await.ok();
        }
        Ok(roots)
    };
    let known = session.roots.lock().clone();
    match tokio::time::timeout(PATIENCE, known.get_or_try_init(ask)).await {
        Ok(Ok(roots)) => Ok(roots.clone()),
        Ok(Err(failure)) => failure.map_or_else(|| Ok(Arc::default()), Err),
        Err(_) => Err(format!("The client did not list its roots within {PATIENCE:?}").into()),
    }
}
