//! Which of several servers a URI leads to.
//!
//! A view's URI always has its server's prefix, since a view need not be listed and must never come
//! from another server. Any other URI stays as it is unless that would lead to another server.

use std::{collections::HashSet, sync::Arc};

use futures_util::future::join_all;
use rondo_mcp::{
    Context, Value,
    model::VIEW_SCHEME,
    wire::{RawObject, UriTemplate},
};

use crate::{
    call::{Call, State},
    link::Link,
    lists::List,
    names::Alias,
    upstream::Backend,
    user::User,
};

/// Where a client's URI leads.
pub(crate) struct Found<'a> {
    /// The servers that may have it, in order.
    pub(crate) links: Vec<&'a Arc<Link>>,
    /// What they call it.
    pub(crate) uri: String,
    pub(crate) alias: Alias,
}

/// A resource or template is that of the server whose alias it has, or else of the first to list
/// it, or else of the first with a template for it, or else of any.
pub(crate) async fn find<'a>(user: &'a User, cx: &'a Context, exposed: &str) -> Found<'a> {
    let plain = |links| Found { links, uri: exposed.into(), alias: Alias::default() };
    for link in &user.links {
        let Some(prefix) = &link.backend.prefix else { return plain(vec![link]) };
        if let Some((uri, alias)) = prefix.own_uri(exposed) {
            return Found { links: vec![link], uri, alias };
        }
    }
    if let Some(State { server, .. }) = cx.request_state() {
        return plain(user.links.iter().filter(|link| link.backend.name() == server).collect());
    }
    let servers = with_resources(user, cx).await;
    for fresh in [false, true] {
        if let Some(link) = first_with(&servers, exposed, fresh).await {
            return plain(vec![link]);
        }
    }
    plain(servers.iter().filter(|(_, call)| call.is_some()).map(|(link, _)| *link).collect())
}

/// A server, and a call to it unless it is down.
type Reached<'a> = (&'a Arc<Link>, Option<Call<'a>>);

/// One that is down is among them, or its URIs would lead to another.
async fn with_resources<'a>(user: &'a User, cx: &'a Context) -> Vec<Reached<'a>> {
    let connect = async |link| (link, Call::soon(cx, link).await.ok());
    let mut all = join_all(user.links.iter().map(connect)).await;
    all.retain(|(_, call)| {
        call.as_ref().is_none_or(|it| it.server.capabilities.has(&["resources"]))
    });
    all
}

async fn first_with<'a>(servers: &[Reached<'a>], uri: &str, fresh: bool) -> Option<&'a Arc<Link>> {
    let fits = |template: &String| {
        template == uri || UriTemplate::parse(template).is_ok_and(|own| own.matches(uri).is_some())
    };
    for list in [List::RESOURCES, List::TEMPLATES] {
        let calls = servers.iter().filter_map(|(_, call)| call.as_ref());
        join_all(Vec::from_iter(calls.map(|call| call.index(list, fresh)))).await;
        let found = servers.iter().map(|(link, _)| *link).find(|link| match list {
            List::RESOURCES => link.indexes.last(list).contains_key(uri),
            _ => link.indexes.last(list).keys().any(fits),
        });
        if found.is_some() {
            return found;
        }
    }
    None
}

/// Gives the prefix to each view that the `_meta` of a tool, a question or a result names.
pub(crate) fn expose_views(backend: &Backend, object: &mut RawObject) {
    fn visit(value: &mut Value, expose: &impl Fn(&str) -> String) {
        match value {
            Value::String(uri) if uri.starts_with(VIEW_SCHEME) => *uri = expose(uri),
            Value::Object(members) => members.values_mut().for_each(|one| visit(one, expose)),
            _ => {}
        }
    }
    if let Some(prefix) = &backend.prefix
        && object.json("_meta").is_some_and(|json| json.contains("ui:"))
        && let Some(mut meta) = object.get::<RawObject>("_meta")
    {
        meta.edit(|meta| visit(meta, &|uri| prefix.expose_uri(uri)));
        object.set("_meta", &meta);
    }
}

/// Makes the views and resources that a tool's or prompt's result names lead to its own server.
pub(crate) async fn expose_links(user: &User, cx: &Context, link: &Link, result: &mut RawObject) {
    let Some(prefix) = &link.backend.prefix else { return };
    expose_views(&link.backend, result);
    let has_links = |key| result.json(key).is_some_and(|json| json.contains("\"uri\""));
    // A server with no resources can only mean those of another.
    let serves =
        link.current().is_some_and(|it| it.client.server().capabilities.has(&["resources"]));
    if !(serves && ["content", "messages"].into_iter().any(has_links)) {
        return;
    }
    let named: HashSet<_> = result.edit(|result| links(result).map(|uri| uri.clone()).collect());
    let (servers, mut astray) = (with_resources(user, cx).await, HashSet::new());
    for uri in named {
        let is_other = |first: &Arc<Link>| first.backend.name() != link.backend.name();
        if uri.starts_with(VIEW_SCHEME)
            || first_with(&servers, &uri, false).await.is_some_and(is_other)
        {
            astray.insert(uri);
        }
    }
    if !astray.is_empty() {
        result.edit(|result| {
            let astray = links(result).filter(|uri| astray.contains(*uri));
            astray.for_each(|uri| *uri = prefix.expose_uri(uri));
        });
    }
}

/// The URIs of a result's links and embedded resources.
fn links(result: &mut Value) -> impl Iterator<Item = &mut String> {
    let blocks = result.as_object_mut().into_iter().flatten().flat_map(|(key, items)| {
        items.as_array_mut().into_iter().flatten().filter_map(|item| match key.as_str() {
            "content" => Some(item),
            "messages" => item.get_mut("content"),
            _ => None,
        })
    });
    blocks.filter_map(|block| {
        let path = match block["type"].as_str()? {
            "resource_link" => "/uri",
            "resource" => "/resource/uri",
            _ => return None,
        };
        if let Value::String(uri) = block.pointer_mut(path)? { Some(uri) } else { None }
    })
}
