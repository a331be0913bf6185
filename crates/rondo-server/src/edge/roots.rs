//! The roots of a session of an earlier revision, which hold for all its requests.

use std::{sync::Arc, time::Duration};

use rondo_wire::{
    model::{Root, Roots},
    names::method,
};
use serde_json::value::RawValue;
use tokio::sync::OnceCell;

use crate::{Context, Result};

const PATIENCE: Duration = Duration::from_secs(30);

/// Replaced by an empty one when the client says that its roots have changed.
pub(super) type KnownRoots = Arc<OnceCell<Arc<[Root]>>>;

/// Empty if the client has none, or does not tell them.
pub(crate) async fn session_roots(cx: &Context) -> Result<Arc<[Root]>> {
    let has_roots = || !cx.revision().is_modern() && cx.client_capabilities().roots();
    let Some(session) = cx.0.origin.session.as_ref().filter(|_| has_roots()) else {
        return Ok(Arc::default());
    };
    let ask = async || -> Result<_> {
        let answer = cx.request(method::LIST_ROOTS, &RawValue::from_string("{}".into())?).await?;
        Ok(serde_json::from_str::<Roots>(answer.get())?.roots.into())
    };
    let known = session.roots.lock().clone();
    match tokio::time::timeout(PATIENCE, known.get_or_try_init(ask)).await {
        Ok(roots) => Ok(roots.cloned().unwrap_or_default()),
        Err(_) => Err(format!("The client did not list its roots within {PATIENCE:?}").into()),
    }
}
