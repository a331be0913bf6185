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
    /// The entries are from before a fetch that failed, and may be wrong.
    is_doubtful: bool,
}

impl Indexes {
    /// Has each list fetched again before it is next used.
    pub(crate) fn outdate(&self) {
        self.kept.lock().values_mut().for_each(|kept| kept.settled = None);
    }

    pub(crate) fn note(&self, list: List, entries: &[(String, RawObject)]) {
        let index = entries.iter().map(|(key, entry)| (key.clone(), Known::of(entry))).collect();
        let kept =
            Kept { index: Arc::new(index), settled: Some(Instant::now()), is_doubtful: false };
        self.kept.lock().insert(list, kept);
    }

    /// What the server last listed, however long ago.
    pub(crate) fn last(&self, list: List) -> Arc<Index> {
        self.kept.lock().entry(list).or_default().index.clone()
    }

    /// Whether to ask the server, for a lookup that began at `asked`.
    fn is_due(&self, list: List, fresh: bool, asked: Instant) -> bool {
        let mut all = self.kept.lock();
        let Kept { settled, is_doubtful, .. } = *all.entry(list).or_default();
        settled.is_none_or(|settled| (fresh || is_doubtful) && settled <= asked)
    }

    fn rest(&self, list: List, until: Instant) {
        let mut all = self.kept.lock();
        let kept = all.entry(list).or_default();
        (kept.settled, kept.is_doubtful) = (Some(until), !kept.index.is_empty());
    }
}

impl Call<'_> {
    /// What is known of a list, or else what the server says now, or else what it last said.
    pub(crate) async fn index(&self, list: List, fresh: bool) -> Arc<Index> {
        let (indexes, asked) = (&self.link.indexes, Instant::now());
        let is_due = || indexes.is_due(list, fresh, asked);
        if is_due() {
            let _alone = indexes.fetching.lock().await;
            let began = Instant::now();
            if is_due()
                && let Err(error) = Box::pin(self.fetch(list)).await
            {
                self.link.backend.report(&error);
                indexes.rest(list, Instant::now() + began.elapsed() * REST);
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
    if is_first
        && (link.current().is_none() || link.indexes.is_due(List::TOOLS, false, Instant::now()))
    {
        Box::pin(Call::new(cx, link).await?.index(List::TOOLS, false)).await;
    }
    let index = link.indexes.last(List::TOOLS);
    let Some(tool) = index.get(tool).filter(|tool| !tool.mirrored.is_empty()) else {
        return Ok(());
    };
    let arguments = serde_json::from_str(cx.params().arguments()).unwrap_or_default();
    let sent = |mirrored: &ParamHeader| cx.header(mirrored.name()).map(str::as_bytes);
    tool.mirrored.iter().try_for_each(|mirrored| mirrored.check(sent(mirrored), &arguments))
}
