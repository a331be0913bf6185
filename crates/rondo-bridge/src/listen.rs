//! A subscription to what extensions add, such as the changes of tasks. Only new servers have those.

use std::{future::pending, sync::Arc, time::Duration};

use futures_util::future::{join_all, select_all};
use rondo_mcp::{
    BoxFuture, Context, JsonObject, Params, Result, RpcError, Value,
    client::Error,
    model::{ClientCapabilities, SubscriptionFilter, TASKS},
    wire::{
        RawObject,
        names::{meta, method},
    },
};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};

use crate::{
    call::{Call, send},
    link::{LONGEST_BACKOFF, Link, SHORTEST_BACKOFF},
    route::expose_task,
    user::User,
};

const FILTER: &str = "notifications";
const TASK_IDS: &str = "taskIds";
/// The most notifications of one server that wait while another has yet to acknowledge.
const MOST_WAITING: usize = 4096;

/// Listens to each server that `asked` concerns. Gives what they agreed to, and the work of passing
/// on what they send.
pub(crate) async fn listen(
    user: Arc<User>,
    cx: Context,
    mut asked: JsonObject,
) -> Result<(JsonObject, BoxFuture<'static, Result<()>>)> {
    let ids = serde_json::from_value(asked.shift_remove(TASK_IDS).unwrap_or_default());
    let mut ids: Option<Vec<String>> =
        ids.map_err(|_| RpcError::invalid_params(format!("`{TASK_IDS}` must list strings")))?;
    if ids.is_some() && !cx.client_capabilities().tasks() {
        let required = ClientCapabilities::default().with(&["extensions", TASKS]);
        return Err(RpcError::missing_capability(&required).into());
    }
    ids.iter_mut().for_each(|ids| ids.retain(|id| user.may_see_task(&cx, id)));
    let opening = user.links.iter().map(|link| {
        let own = ids.iter().flatten().filter_map(|id| id.strip_prefix(link.backend.name_prefix()));
        let (own, mut filter) = (Vec::from_iter(own), asked.clone());
        filter.extend((!own.is_empty()).then(|| (TASK_IDS.into(), own.into())));
        Stream::open(&cx, link, filter)
    });
    let opened = join_all(opening).await;
    let (mut agreed, mut agreed_ids, mut feeds) = (JsonObject::new(), Vec::new(), Vec::new());
    for (link, opened) in user.links.iter().zip(opened) {
        let (stream, mut members) = match opened.map_err(|error| link.backend.fail(&cx, error)) {
            Ok(Some(opened)) => opened,
            Err(error) if link.backend.prefix.is_none() => return Err(error.into()),
            _ => continue,
        };
        let own = members.shift_remove(TASK_IDS).unwrap_or_default();
        let own = own.as_array().into_iter().flatten().filter_map(Value::as_str);
        agreed_ids.extend(own.map(|id| format!("{}{id}", link.backend.name_prefix())));
        agreed.extend(members);
        feeds.push(Box::pin(stream.feed(user.clone(), cx.clone(), link.clone())));
    }
    agreed.extend(ids.map(|_| (TASK_IDS.into(), agreed_ids.into())));
    let feed = async { if feeds.is_empty() { pending().await } else { select_all(feeds).await.0 } };
    Ok((agreed, Box::pin(feed)))
}

/// A listen on one server.
struct Stream {
    /// Keeps the request open, and fills `heard`.
    request: BoxFuture<'static, !>,
    heard: mpsc::Receiver<Result<Option<Params>, Error>>,
    filter: JsonObject,
}

impl Stream {
    /// Also gives what the server agreed to.
    async fn open(
        cx: &Context,
        link: &Arc<Link>,
        filter: JsonObject,
    ) -> Result<Option<(Self, JsonObject)>, Error> {
        if filter.is_empty() {
            return Ok(None);
        }
        let call = Call::soon(cx, link).await?;
        if !call.server.revision.is_modern() {
            return Ok(None);
        }
        let mut params: RawObject = cx.params().decode()?;
        params.set(FILTER, &filter);
        let (tell, heard) = mpsc::channel(MOST_WAITING);
        let (end, live) = (tell.clone(), call.live.clone());
        let request = (call.request(method::LISTEN, params).timeout(Duration::MAX))
            .on_notification(move |it| _ = tell.try_send(Ok(Some(it.clone()))));
        let request = Box::pin(async move {
            let _not_idle = live;
            end.send(send(request).await.map(|_| None)).await.ok();
            pending().await
        });
        let (mut stream, patience) =
            (Self { request, heard, filter }, link.backend.shared.settings.patience);
        let first =
            timeout(patience, stream.next()).await.map_err(|_| Error::Timeout(patience))??;
        let agreed = first.and_then(|it| it.decode::<RawObject>().ok()?.get(FILTER));
        Ok(agreed.map(|agreed: SubscriptionFilter| (stream, agreed.extra)))
    }

    async fn next(&mut self) -> Result<Option<Params>, Error> {
        tokio::select! {
            biased;
            Some(heard) = self.heard.recv() => heard,
            never = &mut self.request => match never {},
        }
    }

    /// The only server's stream ends the client's. One of several is opened again, for as long as
    /// its server has anything to report on, and never ends those of the others.
    async fn feed(mut self, user: Arc<User>, cx: Context, link: Arc<Link>) -> Result<()> {
        let (filter, mut delay) = (self.filter.clone(), Duration::ZERO);
        'feeding: loop {
            let began = Instant::now();
            let ended = self.forward(&user, &cx, &link).await;
            if link.backend.prefix.is_none() {
                return Ok(ended.map_err(|error| link.backend.fail(&cx, error))?);
            }
            ended.inspect_err(|error| link.backend.report(error)).ok();
            if began.elapsed() > LONGEST_BACKOFF {
                delay = Duration::ZERO;
            }
            self = loop {
                delay = (delay * 2).clamp(SHORTEST_BACKOFF, LONGEST_BACKOFF);
                sleep(delay).await;
                let is_nothing = |member: &Value| member.as_array().is_some_and(Vec::is_empty);
                match Self::open(&cx, &link, filter.clone()).await {
                    Ok(Some((stream, agreed))) if !agreed.values().all(is_nothing) => break stream,
                    Ok(_) => break 'feeding,
                    Err(error) => link.backend.report(&error),
                }
            };
        }
        pending().await
    }

    async fn forward(mut self, user: &User, cx: &Context, link: &Link) -> Result<(), Error> {
        while let Some(heard) = self.next().await? {
            let mut params: RawObject = heard.decode()?;
            if heard.method() == method::TASK_CHANGED {
                expose_task(user, cx, link, &mut params).await;
            }
            params.set_meta(meta::SUBSCRIPTION_ID, Some(cx.id()));
            cx.notify(heard.method(), &params);
        }
        Ok(())
    }
}
