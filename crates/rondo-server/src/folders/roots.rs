//! A client's roots, as a narrowing of the folders.

use std::{path::PathBuf, sync::Arc};

use super::{Folders, path_of_uri};
use crate::{Context, Result, edge};

impl Folders {
    /// The folders as this call's client may see them.
    ///
    /// After [`with_roots`](Self::with_roots), a client before 2026-07-28 that has roots gets only
    /// what is both in the folders and in its roots. It is asked once, and again when they change.
    pub async fn for_call(&self, cx: &Context) -> Result<Self> {
        let roots = if self.roots { edge::session_roots(cx).await? } else { Arc::default() };
        if roots.is_empty() {
            return Ok(self.clone());
        }
        let folders = self.clone();
        let paths = roots.iter().filter_map(|root| path_of_uri(&root.uri)).collect();
        Ok(cx.blocking(move |_| folders.within(paths)).await)
    }

    fn within(self, roots: Vec<PathBuf>) -> Self {
        let mut tops = Vec::new();
        for root in roots {
            let inside = self.find(&root).ok().map(|entry| PathBuf::from(entry.path));
            let around = self.opened.folders.iter().filter_map(|folder| {
                let path = PathBuf::from(&folder.path);
                (path.starts_with(&root) || folder.alias.starts_with(&root)).then_some(path)
            });
            for top in inside.into_iter().chain(around) {
                if !tops.contains(&top) {
                    tops.push(top);
                }
            }
        }
        Self { tops: tops.into(), ..self }
    }
}
