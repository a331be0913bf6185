//! Finds out which era a server belongs to, and introduces the client to an old one.

use std::{pin::pin, sync::Arc, time::Duration};

use rondo_wire::{
    Revision, RpcError, downgrade,
    model::{Discovery, Implementation, Initialized, ServerCapabilities},
    names::{meta, method},
};
use serde_json::json;

use crate::{
    Error, RawResult, Result, Target,
    connection::{Connection, Context, Outgoing, Session, encode_call},
    error::excerpt,
    transport::{self, Transport},
    watch::Watch,
};

/// How long the probe may go unanswered before `initialize` is sent beside it.
const PATIENCE: Duration = Duration::from_secs(1);
/// Over HTTP silence is rare, and a slow network or a cold start is not.
const PATIENCE_OVER_HTTP: Duration = Duration::from_secs(3);
/// A server that was slow to start reads both at once, and may answer the probe this much later.
const OVERTAKEN: Duration = Duration::from_millis(250);

/// What a server said about itself.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ServerInfo {
    /// Its name and version. A server of 2026-07-28 need not give them.
    pub identity: Option<Implementation>,
    /// The revision in use.
    pub revision: Revision,
    /// The revisions that it named. An old server names only the one in use.
    pub supported_versions: Vec<String>,
    /// What it offers.
    pub capabilities: ServerCapabilities,
    /// Its guidance for the model.
    pub instructions: Option<String>,
    /// The whole result of `server/discover` or `initialize`.
    pub raw: RawResult,
}

impl ServerInfo {
    /// What to call the server in front of a person. It chose this itself.
    pub fn name(&self) -> &str {
        let identity = self.identity.as_ref();
        identity.map_or("The server", |identity| identity.title.as_ref().unwrap_or(&identity.name))
    }
}

enum Probed {
    Modern(Box<ServerInfo>),
    /// The revision to offer in `initialize`.
    Legacy(Revision),
}

enum Found {
    Server(Box<ServerInfo>),
    /// The probe spoiled this process. A new one is to be spoken to in this era only.
    Restart {
        modern: bool,
    },
}

/// Opens a connection. `last` is what the server spoke before, which spares an old one the probe.
pub(crate) async fn connect(
    context: &Arc<Context>,
    target: &Target,
    last: Option<Revision>,
) -> Result<Session> {
    let limit = context.settings.connect_timeout;
    let mut session = transport::open(context, target)?;
    let mut known = context.settings.revision.or(last.filter(|last| !last.is_modern()));
    let server = loop {
        match known {
            Some(Revision::LATEST) => match probe(&session, &Watch::plain(), limit).await? {
                Probed::Modern(server) => break server,
                Probed::Legacy(_) => return Err(mismatch(Revision::LATEST, "an earlier one")),
            },
            Some(offer) => break initialize(&session, offer, limit).await?,
            None => match detect(&session, target.command().is_some()).await? {
                Found::Server(server) => break server,
                Found::Restart { modern } => {
                    drop(session);
                    session = transport::open(context, target)?;
                    known =
                        Some(if modern { Revision::LATEST } else { Revision::LATEST_HANDSHAKE });
                }
            },
        }
    };
    if let Some(forced) = context.settings.revision.filter(|forced| *forced != server.revision) {
        return Err(mismatch(forced, server.revision.as_str()));
    }
    let logs = server.capabilities.has(&["logging"]);
    session.server.get_or_init(|| server.into());
    if !session.is_modern() {
        begin(&session, logs).await?;
    }
    Ok(session)
}

async fn detect(connection: &Arc<Connection>, restartable: bool) -> Result<Found> {
    let limit = connection.settings().connect_timeout;
    // A process that the probe has hung looks like one that is slow to start, until this long.
    let first_limit = if restartable { limit / 2 } else { limit };
    let is_http = matches!(connection.transport, Transport::Http(_));
    let patience = if is_http { PATIENCE_OVER_HTTP } else { PATIENCE };
    let watch = Watch::plain();
    let mut probing = pin!(probe(connection, &watch, limit));
    let initialized = tokio::select! {
        biased;
        probed = &mut probing => match probed? {
            Probed::Modern(server) => return Ok(Found::Server(server)),
            Probed::Legacy(offer) => initialize(connection, offer, first_limit).await,
        },
        _ = watch.expiry(patience, Duration::MAX) => {
            let initializing = initialize(connection, Revision::LATEST_HANDSHAKE, first_limit);
            match both(probing, initializing).await {
                (None, initialized) => initialized,
                (Some(server), _) if is_http => return Ok(Found::Server(server)),
                // It was only slow, and `initialize` may have tied it to the old era.
                (Some(_), initialized) => match probe(connection, &Watch::plain(), limit).await {
                    Ok(Probed::Modern(server)) => Ok(server),
                    _ if restartable => return Ok(Found::Restart { modern: true }),
                    _ => initialized,
                },
            }
        }
    };
    match initialized {
        Err(Error::Disconnected(_) | Error::Unreachable(_) | Error::Timeout(_)) if restartable => {
            Ok(Found::Restart { modern: false })
        }
        initialized => initialized.map(Found::Server),
    }
}

/// Waits for `initialize`, and also gives a late answer to the probe if that is of the new era.
async fn both(
    mut probing: impl Future<Output = Result<Probed>> + Unpin,
    initializing: impl Future<Output = Result<Box<ServerInfo>>>,
) -> (Option<Box<ServerInfo>>, Result<Box<ServerInfo>>) {
    let mut initializing = pin!(initializing);
    let (probed, initialized) = tokio::select! {
        biased;
        probed = &mut probing => (Some(probed), initializing.await),
        initialized = &mut initializing => {
            let is_modern = matches!(&initialized, Err(Error::Rpc(e)) if is_modern_error(e));
            let wait = if is_modern { Duration::MAX } else { OVERTAKEN };
            (tokio::time::timeout(wait, probing).await.ok(), initialized)
        }
    };
    match probed {
        Some(Ok(Probed::Modern(server))) => (Some(server), initialized),
        _ => (None, initialized),
    }
}

async fn probe(
    connection: &Arc<Connection>,
    watch: &Arc<Watch>,
    limit: Duration,
) -> Result<Probed> {
    let mut may_retry = true;
    loop {
        let (id, method) = (connection.next_id(), method::DISCOVER);
        let request = Outgoing { id, method, is_modern: true, tool: None, mirrored: &[], watch };
        let sent = connection.exchange(request, |params| {
            params.key("_meta").extend_from_slice(&connection.meta);
        });
        let supported: Vec<String> = match watch.within(limit, sent).await {
            Ok(result) => match result.decode::<Discovery>() {
                Ok(found) if newest(&found.supported_versions) == Some(Revision::LATEST) => {
                    return Ok(Probed::Modern(discovered(found, result)));
                }
                Ok(found) => found.supported_versions,
                Err(_) => break,
            },
            Err(Error::Rpc(error)) if error.code == RpcError::UNSUPPORTED_VERSION => {
                let supported = error.data.and_then(|data| data.get("supported").cloned());
                serde_json::from_value(supported.unwrap_or_default()).unwrap_or_default()
            }
            Err(Error::Rpc(error)) if is_modern_error(&error) => return Err(error.into()),
            Err(error @ (Error::Unauthorized(_) | Error::Invalid(_))) => return Err(error),
            Err(error) if connection.settings().revision.is_some() => {
                return Err(match error {
                    Error::Rpc(_) | Error::Http { .. } => Error::Protocol(format!(
                        "the server does not speak MCP {}: {error}",
                        Revision::LATEST
                    )),
                    error => error,
                });
            }
            Err(_) => break,
        };
        match newest(&supported) {
            Some(Revision::LATEST) if std::mem::take(&mut may_retry) => {}
            Some(offer) if !offer.is_modern() => return Ok(Probed::Legacy(offer)),
            _ => return Err(mismatch(Revision::LATEST, &supported.join(", "))),
        }
    }
    Ok(Probed::Legacy(Revision::LATEST_HANDSHAKE))
}

/// Whether only a server of 2026-07-28 or later would answer with this.
pub(crate) fn is_modern_error(error: &RpcError) -> bool {
    (RpcError::UNSUPPORTED_VERSION..=RpcError::HEADER_MISMATCH).contains(&error.code)
}

fn newest(versions: &[String]) -> Option<Revision> {
    versions.iter().filter_map(|name| Revision::named(name)).max()
}

fn discovered(found: Discovery, raw: RawResult) -> Box<ServerInfo> {
    let identity = found.meta.and_then(|mut all| all.remove(meta::SERVER_INFO));
    Box::new(ServerInfo {
        identity: identity.and_then(|identity| serde_json::from_value(identity).ok()),
        revision: Revision::LATEST,
        supported_versions: found.supported_versions,
        capabilities: found.capabilities,
        instructions: found.instructions,
        raw,
    })
}

fn mismatch(wanted: Revision, named: &str) -> Error {
    let named = excerpt(named);
    Error::Protocol(format!("the client asked for MCP {wanted}, but the server speaks {named}"))
}

async fn initialize(
    connection: &Arc<Connection>,
    offer: Revision,
    limit: Duration,
) -> Result<Box<ServerInfo>> {
    let settings = connection.settings();
    let mut info = json!(settings.info);
    downgrade::implementation(offer, &mut info);
    let capabilities = downgrade::client_capabilities(offer, settings.capabilities.clone());
    let params =
        json!({ "protocolVersion": offer, "capabilities": capabilities, "clientInfo": info });
    let send = || connection.call_legacy(method::INITIALIZE, &params, limit);
    let result = match (send().await, &connection.transport) {
        (Err(refusal @ Error::Http { status: 400 | 404 | 405, .. }), Transport::Http(http)) => {
            if !http.open_old_stream(connection, limit).await? {
                return Err(refusal);
            }
            send().await?
        }
        (result, _) => result?,
    };
    let answer: Initialized = result.decode()?;
    let revision = Revision::named(&answer.protocol_version).filter(|named| !named.is_modern());
    Ok(Box::new(ServerInfo {
        identity: Some(answer.server_info),
        revision: revision.ok_or_else(|| mismatch(offer, &answer.protocol_version))?,
        supported_versions: vec![answer.protocol_version],
        capabilities: answer.capabilities,
        instructions: answer.instructions,
        raw: result,
    }))
}

/// Finishes the handshake of an old server.
async fn begin(connection: &Arc<Connection>, logs: bool) -> Result<()> {
    let settings = connection.settings();
    let initialized = encode_call(None, method::INITIALIZED, |_| {});
    Watch::plain().within(settings.connect_timeout, connection.post(initialized)).await?;
    if let Transport::Http(http) = &connection.transport {
        http.listen(connection).await;
    }
    if let Some(level) = settings.log_level.filter(|_| logs) {
        let (params, limit) = (json!({ "level": level }), settings.connect_timeout);
        if let Err(error) = connection.call_legacy(method::SET_LOG_LEVEL, &params, limit).await {
            tracing::warn!(%error, "the server refused the log level");
        }
    }
    Ok(())
}
