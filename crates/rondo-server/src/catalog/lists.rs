//! The four lists, in pages.

use std::sync::Arc;

use bytes::Bytes;
use rondo_wire::{
    Base64, RpcError,
    model::{CacheHint, ResourceInfo},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    entry::Entry,
    shelf::{Shelf, cached, encode_entry},
};
use crate::{
    BoxFuture, Context, Reply, Result,
    reply::{Body, Page},
};

pub(super) type Lister =
    Arc<dyn Fn(Context, Listing) -> BoxFuture<'static, Result<Vec<ResourceInfo>>> + Send + Sync>;

/// Which of a template's resources to list. See [`Resource::list`](crate::Resource::list).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing {
    /// The URI to go on after, or `None` to start. It comes from the client.
    pub after: Option<String>,
    /// How many to give. Fewer means that there are no more.
    pub limit: usize,
}

/// Where a page starts.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Cursor {
    /// After the entry with this place.
    After(u64),
    /// After this URI, among the resources of the template with this place.
    Within(u64, String),
}

impl Cursor {
    fn of(cx: &Context) -> Result<Self, RpcError> {
        #[derive(Deserialize)]
        struct Params {
            cursor: Option<String>,
        }
        let Params { cursor: Some(cursor) } = cx.params().decode()? else {
            return Ok(Self::After(0));
        };
        let json = Base64::Url.decode(cursor);
        json.and_then(|json| serde_json::from_slice(&json).ok()).ok_or_else(invalid_cursor)
    }

    fn encode(&self) -> String {
        Base64::Url.encode(json!(self).to_string())
    }
}

fn invalid_cursor() -> RpcError {
    RpcError::invalid_params("Invalid cursor: list again from the start")
}

pub(crate) fn list_tools(cx: &Context) -> Result<Reply> {
    list(cx, &cx.catalog().0.tools, "tools")
}

pub(crate) fn list_prompts(cx: &Context) -> Result<Reply> {
    list(cx, &cx.catalog().0.prompts, "prompts")
}

pub(crate) fn list_templates(cx: &Context) -> Result<Reply> {
    list(cx, &cx.catalog().0.templates, "resourceTemplates")
}

/// Fixed resources come first, then those that each template lists.
pub(crate) async fn list_resources(cx: &Context) -> Result<Reply> {
    let shelves = &cx.catalog().0;
    let listing = shelves.templates.select(0, usize::MAX, |template| template.lister.is_some());
    if listing.is_empty() {
        return list(cx, &shelves.resources, "resources");
    }
    let (mut found, first, mut after) = match Cursor::of(cx)? {
        Cursor::After(place) => (fixed(cx, &shelves.resources, place), 0, None),
        Cursor::Within(place, uri) => (Vec::new(), place, Some(uri)),
    };
    for template in listing.iter().filter(|template| template.place >= first) {
        let after = after.take().filter(|_| template.place == first);
        let limit = page_entries(cx) + 1 - found.len();
        if let Some(lister) = &template.lister
            && limit > 0
            && template.common().is_visible(cx)
            && cx.check_scopes(&template.common().scopes).is_ok()
        {
            for info in lister(cx.clone(), Listing { after, limit }).await?.into_iter().take(limit)
            {
                let encoded = encode_entry(cx.revision(), json!(info));
                found.push((encoded, Cursor::Within(template.place, info.uri)));
            }
        }
    }
    Ok(private(cx, page(cx, "resources", found)))
}

fn list<T: Entry>(cx: &Context, shelf: &Shelf<T>, key: &str) -> Result<Reply> {
    let Cursor::After(place) = Cursor::of(cx)? else { return Err(invalid_cursor().into()) };
    let write = || page(cx, key, fixed(cx, shelf, place));
    Ok(match shelf.pages() {
        Some(pages) => {
            let page = cached(&pages, (cx.revision(), place), write);
            Reply::of(Body::Page(page), None).with_cache(cx.engine().server.cache)
        }
        None => private(cx, write()),
    })
}

/// One entry more than a page holds, if there is one: that shows that another page follows.
fn fixed<T: Entry>(cx: &Context, shelf: &Shelf<T>, after: u64) -> Vec<(Bytes, Cursor)> {
    let items = shelf.visible(cx, after, page_entries(cx) + 1);
    items.iter().map(|item| (item.encoded(cx.revision()), Cursor::After(item.place))).collect()
}

fn page(cx: &Context, key: &str, mut found: Vec<(Bytes, Cursor)>) -> Page {
    let more = found.len() > page_entries(cx);
    found.truncate(page_entries(cx));
    let next = found.last().filter(|_| more).map(|(_, cursor)| cursor.encode());
    let entries: Vec<_> = found.into_iter().map(|(entry, _)| entry).collect();
    Page::new(key, &entries, next.as_deref())
}

fn private(cx: &Context, page: Page) -> Reply {
    Reply::of(Body::Page(page), None).with_cache(CacheHint::private(cx.engine().server.cache.ttl()))
}

fn page_entries(cx: &Context) -> usize {
    cx.engine().limits().page_entries.clamp(1, usize::MAX - 1)
}
