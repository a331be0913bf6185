//! What the bridge remembers of a server's lists, to route and check. It outlasts the connection.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use rondo_mcp::{
    Context, Schema, Value,
    wire::{RawObject, headers::ParamHeader, names::header},
};
use tokio::time::Instant;

use crate::{
    call::{Call, Result},
    link::Link,
    lists::List,
};

/// After a failure, a list is left alone for this many times as long as the failure took.
const REST: u32 = 3;

/// The entries of a list by name or URI, with what calling a tool needs.
pub(crate) type Index = HashMap<String, Known>;

pub(crate) struct Known {
    mirrored: Vec<ParamHeader>,
    needs_task: bool,
}

#[derive(Default)]
pub(crate) struct Indexes {
    kept: Mutex<HashMap<List, Kept>>,
    /// Held while a list is fetched, so that a burst of calls fetches it once.
    fetching: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Kept {
    index: Arc<Index>,
    /// The time as of which asking the server again would tell no more.
    settled: Option<Instant>,
}

impl Indexes {
    /// Has each list fetched again before it is next used.
    pub(crate) fn outdate(&self) {
        self.kept.lock().values_mut().for_each(|kept| kept.settled = None);
    }

    pub(crate) fn note(&self, list: List, entries: &[(String, RawObject)]) {
        let index = entries.iter().map(|(key, entry)| (key.clone(), Known::of(entry))).collect();
        let kept = Kept { index: Arc::new(index), settled: Some(Instant::now()) };
        self.kept.lock().insert(list, kept);
    }

    /// What the server last listed, however long ago.
    pub(crate) fn last(&self, list: List) -> Arc<Index> {
        self.kept.lock().entry(list).or_default().index.clone()
    }

    fn current(&self, list: List) -> Option<Arc<Index>> {
        self.settled(list).map(|_| self.last(list))
    }

    fn settled(&self, list: List) -> Option<Instant> {
        self.kept.lock().get(&list)?.settled
    }
}

impl Call<'_> {
    /// What is known of a list, or else what the server says now, or else what it last said.
    pub(crate) async fn index(&self, list: List, fresh: bool) -> Arc<Index> {
        let (indexes, asked) = (&self.link.indexes, Instant::now());
        let is_due = || indexes.settled(list).is_none_or(|settled| fresh && settled <= asked);
        if is_due() {
            let _alone = indexes.fetching.lock().await;
            let began = Instant::now();
            if is_due()
                && let Err(error) = Box::pin(self.fetch(list)).await
            {
                self.link.backend.report(&error);
                let rested = Instant::now() + began.elapsed() * REST;
                indexes.kept.lock().entry(list).or_default().settled = Some(rested);
            }
        }
        indexes.last(list)
    }

    /// Whether a tool of 2025-11-25 runs only as a task.
    pub(crate) async fn needs_task(&self, params: &RawObject) -> bool {
        let name: String = params.get("name").unwrap_or_default();
        self.index(List::TOOLS, false).await.get(&name).is_some_and(|tool| tool.needs_task)
    }
}

impl Known {
    fn of(entry: &RawObject) -> Self {
        let marked = entry.json("inputSchema").filter(|schema| schema.contains("x-mcp-header"));
        let schema = marked.and_then(|_| entry.get::<Schema>("inputSchema"));
        let execution: Value = entry.get("execution").unwrap_or_default();
        Self {
            mirrored: schema.and_then(|schema| ParamHeader::all(&schema).ok()).unwrap_or_default(),
            needs_task: execution["taskSupport"] == "required",
        }
    }
}

/// Checks the `Mcp-Param-*` headers of a call, which end at the bridge, against its arguments.
pub(crate) async fn check_headers(cx: &Context, link: &Arc<Link>, tool: &str) -> Result<()> {
    // A retry has the arguments that were checked, and its call may be held on a child that is gone.
    let is_first = cx.params().request_state().is_none();
    if !cx.revision().is_modern() || cx.header(header::METHOD).is_none() {
        return Ok(());
    }
    let index = match link.current().and_then(|_| link.indexes.current(List::TOOLS)) {
        None if is_first => Box::pin(Call::new(cx, link).await?.index(List::TOOLS, false)).await,
        known => known.unwrap_or_default(),
    };
    let Some(tool) = index.get(tool).filter(|tool| !tool.mirrored.is_empty()) else {
        return Ok(());
    };
    let arguments = serde_json::from_str(cx.params().arguments()).unwrap_or_default();
    let sent = |mirrored: &ParamHeader| cx.header(mirrored.name()).map(str::as_bytes);
    tool.mirrored.iter().try_for_each(|mirrored| mirrored.check(sent(mirrored), &arguments))
}
