//! The roots of a session of an earlier revision, which hold for all its requests.

use std::{sync::Arc, time::Duration};

use rondo_wire::{
    model::{Root, Roots},
    names::method,
};
use serde_json::value::RawValue;
use tokio::sync::OnceCell;

use super::Session;
use crate::{Context, Result};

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
    let ask = async || -> Result<_> {
        let answer = cx.request(method::LIST_ROOTS, &RawValue::from_string("{}".into())?).await?;
        let roots = serde_json::from_str::<Roots>(answer.get())?.roots.into();
        if let Some(shared) = session.shared.get() {
            shared.set_roots(Some(&roots)).await?;
        }
        Ok(roots)
    };
    let known = session.roots.lock().clone();
    match tokio::time::timeout(PATIENCE, known.get_or_try_init(ask)).await {
        Ok(roots) => Ok(roots.cloned().unwrap_or_default()),
        Err(_) => Err(format!("The client did not list its roots within {PATIENCE:?}").into()),
    }
}
