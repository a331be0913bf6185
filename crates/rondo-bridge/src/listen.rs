//! A subscription to what extensions add, such as the changes of tasks.

use std::time::Duration;

use rondo_mcp::{
    Context, Reply, json,
    model::SubscriptionFilter,
    wire::{RawObject, names::meta},
};

use crate::{
    call::{Call, Result, send},
    route::only,
    user::User,
};

const FILTER: &str = "notifications";

/// Relays a listen whole if it asks for more than the bridge knows, and the only server is new.
/// `None` leaves it to the bridge's own subscriptions, which agree to nothing more.
pub(crate) async fn relay(user: &User, cx: &Context) -> Result<Option<Reply>> {
    let mut params: RawObject = cx.params().decode()?;
    let filter = params.get(FILTER).filter(|asked: &SubscriptionFilter| !asked.extra.is_empty());
    let (Some(link), Some(mut filter)) = (only(user), filter) else { return Ok(None) };
    let call = Call::new(cx, link).await?;
    if !call.server.revision.is_modern() {
        return Ok(None);
    }
    if let Some(ids) = filter.extra.get_mut("taskIds").and_then(|ids| ids.as_array_mut()) {
        ids.retain(|id| id.as_str().is_some_and(|id| user.may_see_task(cx, id)));
        params.set(FILTER, &filter);
    }
    let client = cx.clone();
    let request = call.request(cx.params().method(), params).timeout(Duration::MAX);
    let request = request.on_notification(move |notification| {
        let params = notification.decode().unwrap_or_default();
        client.notify(notification.method(), &readdress(&client, params));
    });
    let result = send(request).await.map_err(|error| call.fail(error))?;
    Ok(Some(Reply::relayed(readdress(cx, result), call.server.revision)))
}

fn readdress(cx: &Context, mut object: RawObject) -> RawObject {
    let mut members: RawObject = object.get("_meta").unwrap_or_default();
    members.set(meta::SUBSCRIPTION_ID, &json!(cx.id()));
    object.set("_meta", &members);
    object
}
