//! The lists of the servers: as clients see them, and as the bridge needs them to route and check.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use rondo_mcp::{
    Context, Revision, RpcError, Schema, Value,
    client::Error,
    json,
    model::VIEW_SCHEME,
    wire::{
        RawObject,
        headers::ParamHeader,
        names::{header, method},
    },
};
use serde_json::value::RawValue;

use crate::{
    call::{Call, Outcome, Result, relay, send},
    link::Link,
    templates::Template,
    upstream::Backend,
    uris,
    user::User,
};

const MOST_PAGES: usize = 1000;
const MOST_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct List {
    method: &'static str,
    capability: &'static str,
    /// The member of a page that holds the entries.
    member: &'static str,
    /// The member that names an entry.
    key: &'static str,
}

impl List {
    pub(crate) const TOOLS: Self = Self::new(method::LIST_TOOLS, "tools", "tools", "name");
    pub(crate) const PROMPTS: Self = Self::new(method::LIST_PROMPTS, "prompts", "prompts", "name");
    pub(crate) const RESOURCES: Self =
        Self::new(method::LIST_RESOURCES, "resources", "resources", "uri");
    pub(crate) const TEMPLATES: Self =
        Self::new(method::LIST_TEMPLATES, "resources", "resourceTemplates", "uriTemplate");

    const fn new(
        method: &'static str,
        capability: &'static str,
        member: &'static str,
        key: &'static str,
    ) -> Self {
        Self { method, capability, member, key }
    }

    pub(crate) fn of(method: &str) -> Option<Self> {
        let all = [Self::TOOLS, Self::PROMPTS, Self::RESOURCES, Self::TEMPLATES];
        all.into_iter().find(|list| list.method == method)
    }
}

/// The entries of a list by name or URI, with what calling a tool needs.
pub(crate) type Index = HashMap<String, Known>;

#[derive(Default)]
pub(crate) struct Known {
    mirrored: Vec<ParamHeader>,
    needs_task: bool,
}

#[derive(Default)]
pub(crate) struct Indexes {
    known: Mutex<HashMap<List, Arc<Index>>>,
    /// Held while a list is fetched, so that a burst of calls fetches it once.
    fetching: tokio::sync::Mutex<()>,
}

impl Indexes {
    pub(crate) fn forget(&self) {
        self.known.lock().clear();
    }

    fn get(&self, list: List) -> Option<Arc<Index>> {
        self.known.lock().get(&list).cloned()
    }
}

impl Call<'_> {
    /// Every entry of a list, from the server.
    async fn fetch(&self, list: List) -> Result<Vec<(String, RawObject)>, Error> {
        let pages = async {
            let (mut entries, mut params, mut bytes) = (Vec::new(), json!({}), 0);
            for _ in 0..MOST_PAGES {
                let page = send(self.request(list.method, &params)).await?;
                entries.extend(read_entries(list, &page));
                bytes += page.json(list.member).map_or(0, str::len);
                match page.get::<String>("nextCursor") {
                    _ if bytes > MOST_BYTES => break,
                    None => return Ok(entries),
                    Some(cursor) if params["cursor"] == cursor => break,
                    Some(cursor) => params["cursor"] = cursor.into(),
                }
            }
            let (name, mib) = (list.method, MOST_BYTES >> 20);
            Err(Error::Protocol(format!(
                "its {name} does not end within {MOST_PAGES} pages and {mib} MiB"
            )))
        };
        let patience = self.link.backend.shared.settings.patience;
        let fetched = match self.server.capabilities.has(&[list.capability]) {
            true => tokio::time::timeout(patience, pages).await,
            false => Ok(Ok(Vec::new())),
        };
        let entries = match fetched.unwrap_or(Err(Error::Timeout(patience))) {
            Err(Error::Rpc(error)) if error.code == RpcError::METHOD_NOT_FOUND => Vec::new(),
            entries => entries?,
        };
        let index = entries.iter().map(|(key, entry)| (key.clone(), Known::of(entry))).collect();
        self.live.indexes.known.lock().insert(list, Arc::new(index));
        Ok(entries)
    }

    /// What is known of a list, or else what the server says now. One that cannot be had is empty.
    pub(crate) async fn index(&self, list: List, fresh: bool) -> Arc<Index> {
        let indexes = &self.live.indexes;
        let before = indexes.get(list);
        if let Some(index) = before.as_ref().filter(|_| !fresh) {
            return index.clone();
        }
        let _alone = indexes.fetching.lock().await;
        if indexes.get(list).as_ref().map(Arc::as_ptr) == before.as_ref().map(Arc::as_ptr)
            && let Err(error) = Box::pin(self.fetch(list)).await
        {
            self.link.backend.report(&error);
        }
        indexes.known.lock().entry(list).or_default().clone()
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
    let index = match link.current().and_then(|live| live.indexes.get(List::TOOLS)) {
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

/// The entries of a page that have a name or a URI.
fn read_entries(list: List, page: &RawObject) -> Vec<(String, RawObject)> {
    let entries: Vec<&RawValue> = page.get(list.member).unwrap_or_default();
    let objects = entries.into_iter().filter_map(|entry| RawObject::parse(entry.get()).ok());
    objects.filter_map(|entry| Some((entry.get(list.key)?, entry))).collect()
}

/// A tool as clients get it, if they do.
fn offer_tool(backend: &Backend, name: &str, mut tool: RawObject) -> Option<RawObject> {
    if tool.get::<Value>("execution").is_some_and(|hints| hints["taskSupport"] == "required") {
        tool.remove("execution");
    }
    backend.offers_tool(name).then_some(tool)
}

/// One page of the only server's list.
pub(crate) async fn single(
    cx: &Context,
    link: &Arc<Link>,
    list: List,
    params: RawObject,
) -> Result<Outcome> {
    let mut outcome = relay(cx, link, params).await?;
    if let (List::TOOLS, Outcome::Done(page, _)) = (list, &mut outcome) {
        link.current().inspect(|live| live.indexes.forget());
        let has_tasks =
            page.json(list.member).is_some_and(|tools| tools.contains("\"taskSupport\""));
        if has_tasks || link.backend.has_tool_lists() {
            let offer = |(name, tool): (String, _)| offer_tool(&link.backend, &name, tool);
            let offered = read_entries(list, page).into_iter().filter_map(offer);
            page.set(list.member, &offered.collect::<Vec<_>>());
        }
    }
    Ok(outcome)
}

/// The lists of all servers that answer, on one page.
pub(crate) async fn joined(
    cx: &Context,
    user: &User,
    list: List,
    params: &RawObject,
) -> Result<Outcome> {
    if params.json("cursor").is_some_and(|cursor| cursor != "null") {
        return Err(RpcError::invalid_params("Invalid params: the cursor is unknown"));
    }
    let fetch = async |link| Call::soon(cx, link).await?.fetch(list).await;
    let fetched = join_all(user.links.iter().map(fetch)).await;
    let (mut all, mut taken, mut templates) = (Vec::new(), HashSet::new(), Vec::new());
    for (Link { backend, .. }, entries) in user.links.iter().map(|link| &**link).zip(fetched) {
        let Some(prefix) = &backend.prefix else { continue };
        let (mut own, earlier) = (HashSet::new(), templates.len());
        for (key, entry) in entries.inspect_err(|error| backend.report(error)).unwrap_or_default() {
            let overlaps = list == List::TEMPLATES && {
                templates.push(Template::new(&key));
                let new = &templates[templates.len() - 1];
                templates[..earlier].iter().any(|other| other.overlaps(new))
            };
            let (entry, exposed) = match list {
                _ if !own.insert(key.clone()) => continue,
                List::TOOLS => (offer_tool(backend, &key, entry), backend.expose(&key)),
                List::PROMPTS => (Some(entry), backend.expose(&key)),
                _ if key.starts_with(VIEW_SCHEME) || overlaps || taken.contains(&key) => {
                    (Some(entry), prefix.expose_uri(&key))
                }
                _ => (Some(entry), key),
            };
            if let Some(mut entry) = entry.filter(|_| taken.insert(exposed.clone())) {
                entry.set(list.key, &exposed);
                uris::expose_views(backend, &mut entry);
                all.push(entry);
            }
        }
    }
    let mut page = RawObject::default();
    page.set(list.member, &all);
    Ok(Outcome::Done(page, Revision::LATEST))
}
