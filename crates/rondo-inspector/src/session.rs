//! One page's connection to the server, and the jobs that the page runs on it.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use axum::body::Body;
use parking_lot::Mutex;
use rondo_mcp::{
    JsonObject, Revision, Value,
    client::{Builder, Client, Error, Result, Wire},
    json,
    model::{ClientCapabilities, Implementation, LogLevel, SubscriptionFilter, ToolInfo},
};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::{App, events::Events, questions::Questions};

const MOST_SESSIONS: usize = 16;
const MOST_JOBS: usize = 1024;

tokio::task_local! {
    /// The job that is being polled. It ties messages and questions to their call.
    static JOB: u64;
}

pub(crate) fn current_job() -> Option<u64> {
    JOB.try_get().ok()
}

/// All that a page can choose about its connection.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Switches {
    /// A revision, or `auto`. With none, the launch decides.
    revision: Option<String>,
    capabilities: ClientCapabilities,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Command {
    Start { job: u64, work: Work },
    Cancel { job: u64 },
    Answer { question: String, answer: Value },
    Close {},
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Work {
    /// Any request, through its rounds and its task.
    Request {
        method: String,
        params: JsonObject,
    },
    /// A tool call that a view asks for.
    ViewCall {
        name: String,
        arguments: JsonObject,
    },
    List {
        method: String,
        key: String,
    },
    /// A file of the skill with this entry, verified.
    SkillFile {
        skill: Value,
        uri: String,
    },
    Task(String),
    /// Reports changes until it is cancelled.
    Watch(SubscriptionFilter),
    /// Keeps a sandbox for the view at this URI until it is cancelled.
    View(String),
}

pub(crate) struct Session {
    pub(crate) app: Arc<App>,
    /// The page's origin.
    pub(crate) origin: String,
    pub(crate) events: Events,
    pub(crate) questions: Questions,
    /// The tools as they were last listed.
    pub(crate) tools: Mutex<HashMap<String, ToolInfo>>,
    client: OnceLock<Client>,
    jobs: Mutex<HashMap<u64, CancellationToken>>,
    closing: CancellationToken,
}

/// Connects, and gives the events of the session. It ends when the page stops reading them.
pub(crate) fn open(app: Arc<App>, origin: String, switches: Switches) -> Result<Body, String> {
    let revision = match switches.revision.as_deref() {
        None => app.inspector.revision,
        Some("auto") => None,
        Some(name) => Some(Revision::named(name).ok_or("The revision is unknown")?),
    };
    let (events, body) = Events::new();
    let session = Arc::new(Session {
        origin,
        questions: Questions::new(events.clone(), switches.capabilities),
        events,
        tools: Mutex::default(),
        client: OnceLock::new(),
        jobs: Mutex::default(),
        closing: app.stopping.child_token(),
        app: app.clone(),
    });
    let entry = app.sessions.add(session.clone(), MOST_SESSIONS, "pages")?;
    let opened = json!({
        "session": entry.name,
        "version": env!("CARGO_PKG_VERSION"),
        "revision": revision,
        "revisions": Revision::ALL,
        "serverArguments": app.inspector.server_arguments,
    });
    session.events.send("opened", opened);
    app.running.spawn(async move {
        let cause = tokio::select! {
            cause = session.stay_connected(revision) => cause,
            () = session.closing.cancelled() => "The inspector closed the connection".into(),
            () = session.events.page_gone() => String::new(),
        };
        session.closing.cancel();
        if let Some(client) = session.client.get() {
            client.close().await;
        }
        drop(entry);
        session.events.send("closed", json!({ "cause": cause }));
    });
    Ok(body)
}

impl Session {
    /// Says why the connection failed or ended.
    async fn stay_connected(&self, revision: Option<Revision>) -> String {
        let settings = revision.into_iter().fold(self.settings(), Builder::revision);
        let client = match (self.app.inspector.connect)(settings).await {
            Ok(client) => self.client.get_or_init(|| client),
            Err(cause) => return cause,
        };
        let server = client.server();
        let connected = json!({
            "name": server.name(),
            "identity": server.identity,
            "revision": server.revision,
            "revisions": server.supported_versions,
            "capabilities": server.capabilities,
            "instructions": server.instructions,
        });
        self.events.send("connected", connected);
        client.disconnected().await.to_string()
    }

    fn settings(&self) -> Builder {
        let (wire, stderr) = (self.events.clone(), self.events.clone());
        let questions = self.questions.clone();
        (self.app.inspector.settings.clone())
            .info(Implementation::new("rondo-inspector", env!("CARGO_PKG_VERSION")))
            .cache(false)
            .log_level(LogLevel::Debug)
            .capabilities(self.questions.declared.clone())
            .on_question([], move |asked| {
                let questions = questions.clone();
                async move { questions.ask(&asked.server, asked.key, asked.question).await }
            })
            .on_stderr(move |line| stderr.offer("stderr", json!({ "line": line })))
            .on_wire(move |event| match event {
                Wire::Sent(text) => {
                    wire.offer("wire", json!({ "sent": true, "text": text, "job": current_job() }));
                }
                Wire::Received(text) => wire.offer("wire", json!({ "sent": false, "text": text })),
                Wire::Http { method, status } if status >= 400 => {
                    wire.offer("http", json!({ "method": method, "status": status }));
                }
                _ => {}
            })
    }

    pub(crate) fn client(&self) -> Result<&Client> {
        self.client.get().ok_or_else(|| Error::Unreachable("not connected yet".into()))
    }

    pub(crate) fn obey(self: Arc<Self>, command: Command) -> Result<(), String> {
        match command {
            Command::Start { job, work } => return self.start(job, work),
            Command::Answer { question, answer } => {
                return self.questions.answer(&question, answer);
            }
            Command::Cancel { job } => {
                self.jobs.lock().get(&job).into_iter().for_each(CancellationToken::cancel);
            }
            Command::Close {} => self.closing.cancel(),
        }
        Ok(())
    }

    fn start(self: Arc<Self>, job: u64, work: Work) -> Result<(), String> {
        let cancelled = self.closing.child_token();
        {
            let mut jobs = self.jobs.lock();
            if jobs.len() >= MOST_JOBS || jobs.contains_key(&job) {
                return Err(format!("At most {MOST_JOBS} jobs run at once, each with its own id"));
            }
            jobs.insert(job, cancelled.clone());
        }
        tokio::spawn(JOB.scope(job, async move {
            let outcome = match cancelled.run_until_cancelled(self.work(work)).await {
                Some(Ok(result)) => json!({ "job": job, "result": result }),
                Some(Err(Error::Rpc(error))) => json!({ "job": job, "error": error }),
                Some(Err(error)) => {
                    json!({ "job": job, "error": { "message": error.to_string() } })
                }
                None if self.closing.is_cancelled() => return,
                None => {
                    json!({ "job": job, "error": { "message": "Cancelled", "cancelled": true } })
                }
            };
            self.jobs.lock().remove(&job);
            self.events.send("ended", outcome);
        }));
        Ok(())
    }

    async fn work(&self, work: Work) -> Result<Value> {
        match work {
            Work::Request { method, params } => self.request(&method, params.into()).await,
            Work::ViewCall { name, arguments } => self.call_for_view(&name, arguments).await,
            Work::List { method, key } => self.list(&method, &key).await,
            Work::SkillFile { skill, uri } => self.skill_file(skill, &uri).await,
            Work::Task(id) => self.follow(&id).await,
            Work::Watch(filter) => self.watch(filter).await,
            Work::View(uri) => self.keep_sandbox(&uri).await,
        }
    }
}
