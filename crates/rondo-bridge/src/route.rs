//! Decides which server a request is for, and under which name.

use std::sync::Arc;

use futures_util::future::join_all;
use rondo_mcp::{
    Context, Reply, RpcError, json,
    wire::{
        RawObject, UriTemplate,
        names::{meta, method},
    },
};

use crate::{
    call::{Call, Outcome, Result, State, relay},
    link::Link,
    lists::{self, List},
    names::{self, Prefix},
    user::User,
};

pub(crate) async fn serve(user: &User, cx: &Context) -> Result<Reply> {
    let params = RawObject::parse(cx.params().raw())
        .map_err(|error| RpcError::invalid_params(format!("Invalid params: {error}")))?;
    let (mut result, revision) = match route(user, cx, params).await? {
        Outcome::Done(result, revision) => (result, revision),
        Outcome::Asks(required) => return Ok(required.into()),
    };
    // The server cannot know that it has several users.
    if cx.caller().is_some() && result.json("cacheScope").is_some() {
        result.set("cacheScope", "private");
    }
    let mut reply = Reply::relayed(result, revision);
    if cx.revision().is_modern() {
        let server = only(user).and_then(|link| link.current()).map(|live| live.client.server());
        match server.as_ref().and_then(|server| server.identity.as_ref()) {
            Some(named) => {
                _ = reply.meta_mut().entry(meta::SERVER_INFO).or_insert_with(|| json!(named))
            }
            None => _ = reply.meta_mut().shift_remove(meta::SERVER_INFO),
        }
    }
    Ok(reply)
}

/// The server, if the bridge joins none to it.
pub(crate) fn only(user: &User) -> Option<&Arc<Link>> {
    user.links.first().filter(|link| link.backend.prefix.is_none())
}

async fn route(user: &User, cx: &Context, params: RawObject) -> Result<Outcome> {
    match (cx.params().method(), only(user)) {
        (method::CALL_TOOL, _) => call_tool(user, cx, params).await,
        // Boxed, so that a tool call does not carry the room that these need.
        (_, only) => Box::pin(route_other(user, only, cx, params)).await,
    }
}

async fn route_other(
    user: &User,
    only: Option<&Arc<Link>>,
    cx: &Context,
    mut params: RawObject,
) -> Result<Outcome> {
    match (cx.params().method(), List::of(cx.params().method()), only) {
        (name, ..) if name.starts_with("tasks/") => task(user, cx, params).await,
        (_, Some(list), Some(link)) => lists::single(cx, link, list, params).await,
        (_, Some(list), None) => lists::joined(cx, user, list, &params).await,
        (_, None, Some(link)) => relay(cx, link, params).await,
        (method::GET_PROMPT, ..) => {
            relay(cx, rename(user, cx, List::PROMPTS, &mut params).await?.0, params).await
        }
        (method::READ_RESOURCE, ..) => read(user, cx, params).await,
        (method::COMPLETE, ..) => complete(user, cx, params).await,
        _ => first_to_know(cx, user.links.iter().collect(), &params).await,
    }
}

async fn call_tool(user: &User, cx: &Context, mut params: RawObject) -> Result<Outcome> {
    let (link, name) = rename(user, cx, List::TOOLS, &mut params).await?;
    if !link.backend.offers_tool(&name) {
        return Err(RpcError::unknown("tool", &cx.target().unwrap_or_default()));
    }
    lists::check_headers(cx, link, &name).await?;
    let mut outcome = relay(cx, link, params).await?;
    if let Outcome::Done(result, _) = &mut outcome
        && result.get("resultType") == Some("task")
        && let Some(id) = expose_task(link, result)
        && cx.caller().is_some()
    {
        user.own_task(id);
    }
    Ok(outcome)
}

/// Finds the server of the tool or prompt that `params` name, and gives them its own name.
async fn rename<'a>(
    user: &'a User,
    cx: &Context,
    list: List,
    params: &mut RawObject,
) -> Result<(&'a Arc<Link>, String)> {
    let nameless = || RpcError::invalid_params("Invalid params: `name` must be a string");
    let exposed: String = params.get("name").ok_or_else(nameless)?;
    let unknown =
        || RpcError::unknown(if list == List::TOOLS { "tool" } else { "prompt" }, &exposed);
    let (link, rest) = strip(user, &exposed).ok_or_else(unknown)?;
    if link.backend.prefix.is_none() {
        return Ok((link, exposed));
    }
    let mut name = Some(rest.to_owned()).filter(|name| link.backend.expose(name) == exposed);
    if names::is_altered(rest) {
        let call = Call::new(cx, link).await?;
        for fresh in [false, true] {
            if name.is_none() {
                let index = Box::pin(call.index(list, fresh)).await;
                name = index.keys().find(|name| link.backend.expose(name) == exposed).cloned();
            }
        }
    }
    let name = name.ok_or_else(unknown)?;
    params.set("name", &name);
    Ok((link, name))
}

/// The server whose prefix `name` has, and the rest of it.
fn strip<'a, 'n>(user: &'a User, name: &'n str) -> Option<(&'a Arc<Link>, &'n str)> {
    user.links.iter().find_map(|link| Some((link, name.strip_prefix(prefix(link))?)))
}

fn prefix(link: &Link) -> &str {
    link.backend.prefix.as_ref().map_or("", Prefix::as_str)
}

fn expose_task(link: &Link, result: &mut RawObject) -> Option<String> {
    let id = format!("{}{}", prefix(link), result.get::<String>("taskId")?);
    result.set("taskId", &id);
    Some(id)
}

async fn task(user: &User, cx: &Context, mut params: RawObject) -> Result<Outcome> {
    let exposed: String = params.get("taskId").unwrap_or_default();
    // This also keeps a list of tasks, which names none, from those who share a server.
    let found = strip(user, &exposed).filter(|_| user.may_see_task(cx, &exposed));
    let (link, id) = found.ok_or_else(|| RpcError::unknown("task", &exposed))?;
    if id != exposed {
        params.set("taskId", id);
    }
    let mut outcome = relay(cx, link, params).await?;
    if let Outcome::Done(result, _) = &mut outcome {
        expose_task(link, result);
    }
    Ok(outcome)
}

/// The servers that may have a resource or a template, and its URI there. That is the first to
/// list it, or else the first with a template for it, or else any.
pub(crate) async fn owners<'a, 'u>(
    user: &'a User,
    cx: &'a Context,
    uri: &'u str,
) -> (Vec<&'a Arc<Link>>, &'u str) {
    let aliased = |link: &'a Arc<Link>| match &link.backend.prefix {
        Some(prefix) => Some((vec![link], uri.strip_prefix(&prefix.for_uris())?)),
        None => Some((vec![link], uri)),
    };
    if let Some(found) = user.links.iter().find_map(aliased) {
        return found;
    }
    if let Some(State { server, .. }) = cx.request_state() {
        return (user.links.iter().filter(|link| link.backend.name() == server).collect(), uri);
    }
    let connect = async |link| Some(Call::on(cx, link, link.live_soon(cx).await.ok()?));
    let mut calls =
        Vec::from_iter(join_all(user.links.iter().map(connect)).await.into_iter().flatten());
    calls.retain(|call| call.server.capabilities.has(&["resources"]));
    let fits = |template: &String| {
        template == uri || UriTemplate::parse(template).is_ok_and(|own| own.matches(uri).is_some())
    };
    for fresh in [false, true] {
        for list in [List::RESOURCES, List::TEMPLATES] {
            let indexes = join_all(calls.iter().map(|call| call.index(list, fresh))).await;
            let found = indexes.iter().position(|index| match list {
                List::RESOURCES => index.contains_key(uri),
                _ => index.keys().any(fits),
            });
            if let Some(at) = found {
                return (vec![calls[at].link], uri);
            }
        }
    }
    (calls.iter().map(|call| call.link).collect(), uri)
}

async fn read(user: &User, cx: &Context, mut params: RawObject) -> Result<Outcome> {
    let exposed: String = params.get("uri").unwrap_or_default();
    let (links, uri) = owners(user, cx, &exposed).await;
    params.set("uri", uri);
    let is_sure = links.len() == 1;
    let mut outcome = first_to_know(cx, links, &params).await.map_err(|error| {
        if !is_sure && is_unknown(&error) { RpcError::resource_not_found(&exposed) } else { error }
    })?;
    let alias = &exposed[..exposed.len() - uri.len()];
    if let Outcome::Done(result, _) = &mut outcome
        && !alias.is_empty()
        && let Some(mut contents) = result.get::<Vec<RawObject>>("contents")
    {
        for one in &mut contents {
            one.get::<String>("uri").inspect(|uri| one.set("uri", &format!("{alias}{uri}")));
        }
        result.set("contents", &contents);
    }
    Ok(outcome)
}

async fn complete(user: &User, cx: &Context, mut params: RawObject) -> Result<Outcome> {
    let mut reference: RawObject = params.get("ref").unwrap_or_default();
    let links = match reference.get::<String>("uri") {
        Some(exposed) => {
            let (links, uri) = owners(user, cx, &exposed).await;
            reference.set("uri", uri);
            links
        }
        None => vec![rename(user, cx, List::PROMPTS, &mut reference).await?.0],
    };
    params.set("ref", &reference);
    first_to_know(cx, links, &params).await
}

/// Asks one server after another, for as long as each says that it has no such thing.
async fn first_to_know(
    cx: &Context,
    links: Vec<&Arc<Link>>,
    params: &RawObject,
) -> Result<Outcome> {
    let (mut outcome, is_sure) =
        (Err(RpcError::method_not_found(cx.params().method())), links.len() == 1);
    for link in links {
        if !is_sure && link.live_soon(cx).await.is_err() {
            continue;
        }
        outcome = relay(cx, link, params.clone()).await;
        let is_read = cx.params().method() == method::READ_RESOURCE;
        match &outcome {
            Err(error)
                if error.code == RpcError::METHOD_NOT_FOUND || is_read && is_unknown(error) => {}
            _ => break,
        }
    }
    outcome
}

/// Servers have many ways to say that a resource does not exist.
fn is_unknown(error: &RpcError) -> bool {
    let codes =
        [RpcError::METHOD_NOT_FOUND, RpcError::INVALID_PARAMS, RpcError::RESOURCE_NOT_FOUND];
    codes.contains(&error.code)
}
