//! The lists of the servers, as clients see them.

use std::{collections::HashSet, sync::Arc};

use futures_util::future::join_all;
use rondo_mcp::{
    Context, Revision, RpcError, Value,
    client::Error,
    json,
    model::VIEW_SCHEME,
    wire::{RawObject, names::method},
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

impl Call<'_> {
    /// Every entry of a list, from the server.
    pub(crate) async fn fetch(&self, list: List) -> Result<Vec<(String, RawObject)>, Error> {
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
        self.link.indexes.note(list, &entries);
        Ok(entries)
    }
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
        link.indexes.outdate();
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
    for (Link { backend, indexes, .. }, entries) in
        user.links.iter().map(|link| &**link).zip(fetched)
    {
        let Some(prefix) = &backend.prefix else { continue };
        let (mut own, earlier) = (HashSet::new(), templates.len());
        let entries = entries.unwrap_or_else(|error| {
            backend.report(&error);
            // Its URIs stay its own, so that those of the others keep their names.
            let held = indexes.last(list);
            match list {
                List::RESOURCES => taken.extend(held.keys().cloned()),
                List::TEMPLATES => templates.extend(held.keys().map(|key| Template::new(key))),
                _ => {}
            }
            Vec::new()
        });
        for (key, entry) in entries {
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
