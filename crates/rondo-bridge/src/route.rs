//! Decides which server a request is for, and under which name.

use std::sync::Arc;

use rondo_mcp::{
    Context, InputRequired, Reply, RpcError,
    wire::{
        RawObject,
        names::{meta, method},
    },
};

use crate::{
    call::{Call, Outcome, QUESTIONS, Result, relay},
    indexes,
    link::Link,
    lists::{self, List},
    names::{self, Alias},
    questions,
    uris::{self, Found},
    user::User,
};

pub(crate) async fn serve(
    user: &User,
    cx: &Context,
    params: RawObject,
) -> rondo_mcp::Result<Reply> {
    match route(user, cx, params).await? {
        Outcome::Done(mut result, revision) => {
            // The server cannot know that it has several users.
            if cx.caller().is_some() && result.json("cacheScope").is_some() {
                result.set("cacheScope", "private");
            }
            Ok(Reply::relayed(signed(user, cx, result), revision))
        }
        Outcome::Asks(round, state) => {
            Ok(InputRequired::relayed(signed(user, cx, round)).state(&state)?.into())
        }
        Outcome::Unanswered(cause) => Err(rondo_mcp::Error::new(cause)),
    }
}

/// A new client's results name the only server or, if they name none, the bridge.
fn signed(user: &User, cx: &Context, mut result: RawObject) -> RawObject {
    if !cx.revision().is_modern() {
        return result;
    }
    let server = only(user).and_then(|link| link.current()).map(|live| live.client.server());
    let mut members: RawObject = result.get("_meta").unwrap_or_default();
    match (server.as_ref().and_then(|it| it.identity.as_ref()), members.json(meta::SERVER_INFO)) {
        (Some(named), None) => members.set(meta::SERVER_INFO, named),
        (None, Some(_)) => drop(members.remove(meta::SERVER_INFO)),
        _ => return result,
    }
    result.set("_meta", &members);
    result
}

/// The server, if the bridge joins none to it.
fn only(user: &User) -> Option<&Arc<Link>> {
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
            let (link, _) = rename(user, cx, List::PROMPTS, &mut params).await?;
            let mut outcome = relay(cx, link, params).await?;
            if let Outcome::Done(result, _) = &mut outcome {
                uris::expose_links(user, cx, link, result).await;
            }
            Ok(outcome)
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
    indexes::check_headers(cx, link, &name).await?;
    let mut outcome = relay(cx, link, params).await?;
    let Outcome::Done(result, _) = &mut outcome else { return Ok(outcome) };
    if result.get("resultType") == Some("task") {
        Box::pin(expose_task(user, cx, link, result)).await;
        if let Some(id) = cx.caller().and(result.get("taskId")) {
            user.own_task(id);
        }
    } else if link.backend.prefix.is_some() {
        Box::pin(uris::expose_links(user, cx, link, result)).await;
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
    user.links.iter().find_map(|link| Some((link, name.strip_prefix(link.backend.name_prefix())?)))
}

/// Gives a task of one of several servers the names that clients use, in all that it holds.
pub(crate) async fn expose_task(user: &User, cx: &Context, link: &Link, task: &mut RawObject) {
    let Some((prefix, id)) = link.backend.prefix.as_ref().zip(task.get::<String>("taskId")) else {
        return;
    };
    task.set("taskId", &format!("{}{id}", prefix.as_str()));
    if let Some(mut asked) = task.get(QUESTIONS) {
        questions::edit_params(&mut asked, |_, params| uris::expose_views(&link.backend, params));
        task.set(QUESTIONS, &asked);
    }
    if let Some(mut result) = task.get("result") {
        uris::expose_links(user, cx, link, &mut result).await;
        task.set("result", &result);
    }
}

async fn task(user: &User, cx: &Context, mut params: RawObject) -> Result<Outcome> {
    let exposed: String = params.get("taskId").unwrap_or_default();
    // A server that users share would list the tasks of all.
    let is_shared_list = cx.caller().is_some() && cx.params().method() == "tasks/list";
    let found =
        strip(user, &exposed).filter(|_| !is_shared_list && user.may_see_task(cx, &exposed));
    let (link, id) = found.ok_or_else(|| RpcError::unknown("task", &exposed))?;
    if id != exposed {
        params.set("taskId", id);
    }
    let mut outcome = relay(cx, link, params).await?;
    if let Outcome::Done(result, _) = &mut outcome {
        expose_task(user, cx, link, result).await;
    }
    Ok(outcome)
}

async fn read(user: &User, cx: &Context, mut params: RawObject) -> Result<Outcome> {
    let exposed: String = params.get("uri").unwrap_or_default();
    let Found { links, uri, alias } = uris::find(user, cx, &exposed).await;
    params.set("uri", &uri);
    let is_sure = links.len() == 1;
    let mut outcome = first_to_know(cx, links, &params).await.map_err(|error| {
        if !is_sure && is_unknown(&error) { RpcError::resource_not_found(&exposed) } else { error }
    })?;
    if let Outcome::Done(result, _) = &mut outcome
        && alias != Alias::default()
        && let Some(mut contents) = result.get::<Vec<RawObject>>("contents")
    {
        for one in &mut contents {
            one.get::<String>("uri").inspect(|uri| one.set("uri", &alias.expose(uri)));
        }
        result.set("contents", &contents);
    }
    Ok(outcome)
}

async fn complete(user: &User, cx: &Context, mut params: RawObject) -> Result<Outcome> {
    let mut reference: RawObject = params.get("ref").unwrap_or_default();
    let links = match reference.get::<String>("uri") {
        Some(exposed) => {
            let Found { links, uri, .. } = uris::find(user, cx, &exposed).await;
            reference.set("uri", &uri);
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
