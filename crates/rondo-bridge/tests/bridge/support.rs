//! Bridges, and the clients and servers on either side.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use rondo_bridge::{Bridge, Settings, Upstream};
use rondo_mcp::{
    Auth, BoxFuture, Caller, Context, Kind, Rejection, Reply, Revision, Server, Value, Verifier,
    client::{
        Answer, Builder, Client, Command, Endpoint, InputRequired, QuestionKind, RawResult,
        Request, Step,
    },
    json,
    model::{ClientCapabilities, Question, TASKS, ToolResult},
    wire::RawObject,
};
use rondo_test_support::{PATIENCE, peer_script, python};

pub(crate) const ERAS: [Revision; 2] = [Revision::LATEST, Revision::LATEST_HANDSHAKE];

pub(crate) fn old_command() -> Command {
    Command::new(python().get_program()).arg("-S").arg(peer_script("old_server.py"))
}

pub(crate) fn old_server(name: &str) -> Upstream {
    Upstream::new(name, old_command())
}

/// Serves on a free port until the test ends, and gives the URL.
pub(crate) async fn serve(server: Server) -> String {
    let bound = server.bind("0").await.unwrap();
    let url = bound.url();
    tokio::spawn(bound.serve());
    url
}

/// A server of 2026-07-28 with no tools listed, whose `script` answers all calls and tasks.
pub(crate) fn scripted(
    script: impl Fn(&Context, Value) -> rondo_mcp::Result<Reply> + Send + Sync + 'static,
) -> Server {
    let server = Server::new("new", "1").revisions(&[Revision::LATEST]).declare(Kind::Tool);
    server.middleware(move |cx, next| {
        let name = cx.params().method();
        let reply = (name == "tools/call" || name.starts_with("tasks/"))
            .then(|| script(&cx, cx.params().arguments().parse().unwrap()));
        async { if let Some(reply) = reply { reply } else { next.run().await } }
    })
}

pub(crate) fn raw(json: impl Into<String>) -> RawObject {
    RawObject::parse(json.into()).unwrap()
}

/// A result that is sent as this text.
pub(crate) fn reply(json: impl ToString) -> rondo_mcp::Result<Reply> {
    Ok(Reply::relayed(raw(json.to_string()), Revision::LATEST))
}

pub(crate) fn with_tasks() -> ClientCapabilities {
    ClientCapabilities::default().with(&["extensions", TASKS])
}

/// A request of a client that has tasks.
pub(crate) async fn tasked(
    client: &Client,
    method: &str,
    params: Value,
) -> rondo_mcp::client::Result<Value> {
    client.request(method, params).capabilities(with_tasks()).send().await?.decode()
}

/// Takes each token as the name of its user.
struct Names;

impl Verifier for Names {
    fn verify<'a>(&'a self, token: &'a str) -> BoxFuture<'a, Result<Caller, Rejection>> {
        Box::pin(async move { Ok(Caller::new("tests", token)) })
    }
}

pub(crate) struct Front {
    pub(crate) url: String,
    pub(crate) bridge: Bridge,
    pub(crate) reports: Arc<Mutex<Vec<String>>>,
}

pub(crate) struct Setup {
    pub(crate) settings: Settings,
    pub(crate) has_users: bool,
}

pub(crate) fn setup(change: impl FnOnce(&mut Settings)) -> Setup {
    let mut settings = Settings::default();
    settings.patience = PATIENCE;
    change(&mut settings);
    Setup { settings, has_users: false }
}

impl Setup {
    pub(crate) fn with_users(self) -> Self {
        Self { has_users: true, ..self }
    }

    pub(crate) async fn single(self, upstream: Upstream) -> Front {
        self.start(|settings| Bridge::single(upstream, settings)).await
    }

    pub(crate) async fn join(self, upstreams: impl IntoIterator<Item = Upstream>) -> Front {
        self.start(|settings| Bridge::join(upstreams, settings)).await
    }

    async fn start(mut self, make: impl FnOnce(Settings) -> Bridge) -> Front {
        let reports = Arc::new(Mutex::new(Vec::new()));
        let kept = reports.clone();
        self.settings.report = Arc::new(move |line| kept.lock().push(line.to_owned()));
        let bridge = make(self.settings);
        let server = match self.has_users {
            true => bridge.server().auth(Auth::custom(Names)),
            false => bridge.server(),
        };
        Front { url: serve(server).await, bridge, reports }
    }
}

/// A bridge to the old server, with the default settings.
pub(crate) async fn front() -> Front {
    setup(|_| {}).single(old_server("old")).await
}

/// A client that answers each form with its own message.
pub(crate) fn answering(revision: Revision) -> Builder {
    plain(revision).on_question([QuestionKind::Form], |asked| async move {
        Ok(name(message(&asked.question)))
    })
}

pub(crate) fn plain(revision: Revision) -> Builder {
    Client::builder().revision(revision).timeout(PATIENCE).cache(false)
}

impl Front {
    pub(crate) async fn connect(&self, builder: Builder) -> Client {
        builder.connect(&*self.url).await.unwrap()
    }

    pub(crate) fn endpoint_of(&self, user: &str) -> Endpoint {
        Endpoint::new(&self.url).header("authorization", format!("Bearer {user}"))
    }

    pub(crate) async fn user(&self, user: &str) -> Client {
        answering(Revision::LATEST).connect(self.endpoint_of(user)).await.unwrap()
    }
}

pub(crate) fn name(name: &str) -> Answer {
    Answer::accept(json!({ "name": name }))
}

pub(crate) fn message(question: &Question) -> &str {
    match question {
        Question::Form(form) => &form.message,
        other => panic!("not a form: {other:?}"),
    }
}

/// The old server's tools give JSON as their text.
pub(crate) fn value(result: &ToolResult) -> Value {
    result.text().parse().unwrap()
}

pub(crate) async fn call(client: &Client, tool: &str, arguments: Value) -> Value {
    value(&client.call(tool, arguments).await.unwrap())
}

pub(crate) async fn pid(client: &Client) -> u64 {
    call(client, "pid", json!({})).await.as_u64().unwrap()
}

pub(crate) fn is_alive(pid: u64) -> bool {
    let probe = std::process::Command::new("sh").args(["-c", &format!("kill -0 {pid}")]).output();
    probe.unwrap().status.success()
}

/// The lines that the old server has read, and that hold `text`.
pub(crate) async fn seen(client: &Client, text: &str) -> Vec<String> {
    let all: Vec<String> = serde_json::from_value(call(client, "seen", json!({})).await).unwrap();
    all.into_iter().filter(|line| line.contains(text)).collect()
}

pub(crate) async fn verbatim(client: &Client, json: &str) -> rondo_mcp::client::Result<RawResult> {
    client
        .request("tools/call", json!({"name": "verbatim", "arguments": {"json": json}}))
        .send()
        .await
}

pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.expect("it never came to hold");
}

/// A call of 2026-07-28 that has been asked something.
pub(crate) struct Round {
    pub(crate) request: Request<ToolResult>,
    pub(crate) asked: InputRequired,
}

impl Round {
    pub(crate) async fn of(request: Request<ToolResult>) -> Self {
        match request.step().await.unwrap() {
            Step::Input(asked) => Self { request, asked },
            other => panic!("no question: {other:?}"),
        }
    }

    pub(crate) fn messages(&self) -> Vec<String> {
        self.asked.questions().unwrap().iter().map(|(_, one)| message(one).to_owned()).collect()
    }

    /// The retry that gives this name to every question.
    pub(crate) fn answered(&self, given: &str) -> Request<ToolResult> {
        let answers =
            self.asked.questions().unwrap().into_iter().map(|(key, _)| (key, name(given)));
        self.request.clone().resume(&self.asked, answers)
    }
}
