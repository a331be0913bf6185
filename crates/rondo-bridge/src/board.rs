//! One user's open requests on one server, and the questions that the server asks meanwhile.
//!
//! On a pipe a question names no call. But its answer goes back under the question's own id, so any
//! call of the same user can carry it, and a wrong guess only shows it in the wrong place. Each
//! question has *suspects*, the requests that were open when it came, and one of them is its
//! *carrier*.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rondo_mcp::{
    Context, JsonObject, Params, RpcError, Value,
    client::Client,
    model::{ClientCapabilities, LogMessage, Progress, Question},
    wire::{
        RawObject,
        names::{meta, method},
    },
};
use serde_json::value::RawValue;
use tokio::{
    sync::{Notify, oneshot, watch},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::call::can_ask;

pub(crate) type Answer = Result<Box<RawValue>, RpcError>;

/// Longer arguments are not searched for a hint of which call asks.
const LONGEST_SEARCHED: usize = 4096;
/// How long a server may take to ask for roots once it is told that they have changed.
const ROOTS_WAIT: Duration = Duration::from_secs(1);
/// Nothing tells when a server has taken in its new roots.
const ROOTS_SETTLE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Board {
    table: Mutex<Table>,
    roots: watch::Sender<Roots>,
}

/// What the server knows of the client's roots.
#[derive(Clone, Copy, Default, PartialEq)]
enum Roots {
    #[default]
    Fresh,
    /// They have changed, or it asked when no call was open.
    Stale,
    Announced,
    Asking,
}

#[derive(Default)]
struct Table {
    requests: BTreeMap<u64, Seated>,
    questions: BTreeMap<u64, Open>,
    clock: u64,
}

struct Seated {
    /// The client's latest request for this call.
    cx: Context,
    /// False between rounds.
    is_present: bool,
    is_running: bool,
    /// When it was sent, or last brought an answer.
    moved: u64,
    /// The capability for want of which its question was refused.
    lacked: Option<&'static [&'static str]>,
    wake: Arc<Notify>,
}

struct Open {
    asked: Asked,
    suspects: Vec<u64>,
    carrier: Option<u64>,
    answer: oneshot::Sender<Answer>,
}

/// A server's direct request.
#[derive(Clone)]
pub(crate) struct Asked {
    pub(crate) id: u64,
    pub(crate) request: Params,
    /// `None` for a method that no revision has.
    pub(crate) question: Option<Arc<Question>>,
    pub(crate) withdrawn: CancellationToken,
}

impl Board {
    pub(crate) fn seat(self: &Arc<Self>, cx: &Context) -> Seat {
        let (mut table, wake) = (self.table.lock(), Arc::new(Notify::new()));
        let id = table.tick();
        let (cx, is_present, is_running) = (cx.clone(), true, true);
        let seated =
            Seated { cx, is_present, is_running, moved: id, lacked: None, wake: wake.clone() };
        table.requests.insert(id, seated);
        Seat { board: self.clone(), id, wake }
    }

    /// Gets the answer to a server's request, which came on the stream of `owner` if that is known.
    pub(crate) async fn ask(self: Arc<Self>, request: Params, owner: Option<u64>) -> Answer {
        let question = Question::from_parts(request.method(), request.decode()?).ok().map(Arc::new);
        let is_roots = request.method() == method::LIST_ROOTS;
        let (answer, answered) = oneshot::channel();
        let id = {
            let mut table = self.table.lock();
            let id = table.tick();
            let asked = Asked { id, request, question, withdrawn: CancellationToken::new() };
            let suspects = table.suspects(&asked, owner);
            if !suspects.is_empty() {
                table.questions.insert(id, Open { asked, suspects, carrier: None, answer });
                table.assign();
            } else {
                drop(answer);
            }
            id
        };
        let mut asking = Asking { board: &self, id, roots: is_roots.then_some(Roots::Stale) };
        asking.roots.inspect(|_| self.roots.send_modify(|roots| *roots = Roots::Asking));
        let unable = "No client with an open call can answer this request";
        let answer =
            answered.await.map_err(|_| RpcError::new(RpcError::METHOD_NOT_FOUND, unable))?;
        asking.roots = is_roots.then_some(Roots::Fresh);
        answer
    }

    /// Passes a notification to its request or, if it names none, to the likeliest that wants it.
    pub(crate) fn notify(&self, owner: Option<u64>, notification: &Params) -> bool {
        let is_log = notification.method() == method::LOG;
        let level = is_log.then(|| notification.decode().ok().map(|log: LogMessage| log.level));
        let wants = |seated: &&Seated| {
            let least = || seated.cx.log_level();
            seated.is_present
                && level.is_none_or(|level| least().is_some_and(|least| level >= Some(least)))
        };
        let table = self.table.lock();
        let seated = match owner {
            Some(owner) => table.requests.get(&owner).filter(wants),
            None => table.requests.values().rfind(wants),
        };
        let Some(cx) = seated.map(|seated| seated.cx.clone()) else { return false };
        drop(table);
        notification.decode().map(|params| pass(&cx, notification, params)).is_ok()
    }

    pub(crate) fn roots_changed(&self) {
        self.roots.send_replace(Roots::Stale);
    }

    /// Has the server ask for roots again if it missed them, now that a call can carry the question.
    pub(crate) async fn refresh_roots(&self, client: &Client) {
        let announce = |roots: &mut Roots| {
            (*roots == Roots::Stale).then(|| *roots = Roots::Announced).is_some()
        };
        if self.roots.send_if_modified(announce) {
            let mut roots = self.roots.subscribe();
            Box::pin(client.notify(method::ROOTS_CHANGED, ())).await.ok();
            timeout(ROOTS_WAIT, roots.wait_for(|roots| *roots != Roots::Announced)).await.ok();
            roots.wait_for(|roots| *roots != Roots::Asking).await.ok();
            sleep(ROOTS_SETTLE).await;
        }
    }
}

fn pass(cx: &Context, notification: &Params, mut params: RawObject) {
    if notification.method() == method::PROGRESS {
        let is_known = |key| matches!(key, "progress" | "total" | "message" | meta::PROGRESS_TOKEN);
        if params.iter().all(|(key, _)| is_known(key))
            && let Ok(Progress { progress, total, message, .. }) = notification.decode()
        {
            // This way it never goes back from one round to the next.
            return cx.progress(progress, total, &message.unwrap_or_default());
        }
        let Some(token) = cx.params().progress_token() else { return };
        params.set(meta::PROGRESS_TOKEN, &token);
    }
    cx.notify(notification.method(), &params);
}

/// Takes a question off the board when it is answered, or when the server withdraws it.
struct Asking<'a> {
    board: &'a Board,
    id: u64,
    roots: Option<Roots>,
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        let open = self.board.table.lock().questions.remove(&self.id);
        open.inspect(|open| open.asked.withdrawn.cancel());
        self.roots.map(|roots| self.board.roots.send_replace(roots));
    }
}

impl Table {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    /// The open requests whose clients can answer.
    fn suspects(&mut self, asked: &Asked, owner: Option<u64>) -> Vec<u64> {
        let is_open = |(id, seated): &(&u64, &mut Seated)| {
            seated.is_running
                && owner.is_none_or(|owner| owner == **id)
                && (!seated.cx.revision().is_modern()
                    || can_ask(&seated.cx) && asked.question.is_some())
        };
        let lacking =
            |seated: &Seated| asked.question.as_ref()?.lacking(seated.cx.client_capabilities());
        let mut open: Vec<_> = self.requests.iter_mut().filter(is_open).collect();
        // Servers ask for roots of their own accord, so a call that fails says nothing of those.
        if let [(_, only)] = &mut open[..]
            && asked.request.method() != method::LIST_ROOTS
        {
            only.lacked = lacking(only);
        }
        open.iter().filter(|(_, seated)| lacking(seated).is_none()).map(|(id, _)| **id).collect()
    }

    /// Gives each question that has no carrier to a suspect whose client is there.
    fn assign(&mut self) {
        let waiting = self.questions.iter().filter(|(_, open)| open.carrier.is_none());
        for id in Vec::from_iter(waiting.map(|(id, _)| *id)) {
            let carrier = self.likeliest(&self.questions[&id]);
            self.questions.entry(id).and_modify(|open| open.carrier = carrier);
            carrier.inspect(|carrier| self.requests[carrier].wake.notify_one());
        }
    }

    /// A question often names an argument of its call. Failing that it comes from the tool that
    /// moved last, whose calls ask in the order in which they came.
    fn likeliest(&self, open: &Open) -> Option<u64> {
        let seated = open.suspects.iter().filter_map(|id| self.requests.get_key_value(id));
        let present: Vec<_> = seated.filter(|(_, seated)| seated.is_present).collect();
        if present.len() < 2 {
            return present.first().map(|(id, _)| **id);
        }
        let mut carriers = Vec::from_iter(self.questions.values().filter_map(|open| open.carrier));
        carriers.sort_unstable();
        let is_free = |id: &u64| carriers.binary_search(id).is_err();
        let (_, last) = present.iter().max_by_key(|(id, seated)| (is_free(id), seated.moved))?;
        let text = match open.asked.question.as_deref() {
            Some(Question::Form(form)) => &form.message,
            Some(Question::Url(page)) => &page.message,
            _ => open.asked.request.message(),
        };
        let rank = |(id, Seated { cx, moved, .. }): &&(&u64, &Seated)| {
            let is_alike = cx.target() == last.cx.target();
            (can_ask(cx), mentioned(cx, text), is_free(id), is_alike, Reverse(*moved))
        };
        present.iter().max_by_key(rank).map(|(id, _)| **id)
    }

    /// Takes a request out of every question. One that nobody can carry any more is refused.
    fn release(&mut self, id: u64, is_over: bool) {
        self.questions.retain(|_, open| {
            open.suspects.retain(|suspect| *suspect != id);
            if open.carrier == Some(id) && is_over {
                open.carrier = None;
            }
            open.carrier.is_some() || !open.suspects.is_empty()
        });
        self.assign();
    }
}

/// How many bytes of a call's text arguments `text` holds.
fn mentioned(cx: &Context, text: &str) -> usize {
    let arguments = Some(cx.params().arguments()).filter(|json| json.len() <= LONGEST_SEARCHED);
    let arguments = arguments.and_then(|json| serde_json::from_str::<JsonObject>(json).ok());
    let values = arguments.iter().flat_map(JsonObject::values).filter_map(Value::as_str);
    values.filter(|value| value.len() > 2 && text.contains(value)).map(str::len).sum()
}

/// A request's place on the board, until it is dropped.
pub(crate) struct Seat {
    pub(crate) board: Arc<Board>,
    pub(crate) id: u64,
    wake: Arc<Notify>,
}

impl Seat {
    /// The unanswered questions that it carries.
    pub(crate) fn carried(&self) -> Vec<Asked> {
        let table = self.board.table.lock();
        let own = table.questions.values().filter(|open| open.carrier == Some(self.id));
        own.map(|open| open.asked.clone()).collect()
    }

    /// Waits until it may have been given a question.
    pub(crate) async fn woken(&self) {
        self.wake.notified().await;
    }

    /// Answers a question, if it carries it.
    pub(crate) fn answer(&self, id: u64, answer: Answer) {
        let mut table = self.board.table.lock();
        if table.questions.get(&id).is_some_and(|open| open.carrier == Some(self.id)) {
            table.questions.remove(&id).map(|open| open.answer.send(answer));
            let now = table.tick();
            table.requests.entry(self.id).and_modify(|seated| seated.moved = now);
        }
    }

    /// The client is back with this request or, with none, has left between rounds.
    pub(crate) fn attend(&self, cx: Option<&Context>) {
        let mut table = self.board.table.lock();
        table.requests.entry(self.id).and_modify(|seated| {
            seated.is_present = cx.is_some();
            cx.inspect(|cx| seated.cx = (*cx).clone());
        });
        table.assign();
    }

    /// The server has answered the request, so no open question is its own. Gives the capability
    /// that it lacked, if any.
    pub(crate) fn finish(&self) -> Option<ClientCapabilities> {
        let mut table = self.board.table.lock();
        let seated = table.requests.get_mut(&self.id)?;
        seated.is_running = false;
        let lacked = seated.lacked;
        table.release(self.id, false);
        lacked.map(|path| ClientCapabilities::default().with(path))
    }

    /// Leaves the questions that it carries to their other suspects.
    pub(crate) fn hand_back(&self) {
        self.board.table.lock().release(self.id, true);
    }
}

impl Drop for Seat {
    /// The question of a call that was given up is not put to the user again under another.
    fn drop(&mut self) {
        let mut table = self.board.table.lock();
        let seated = table.requests.remove(&self.id);
        for (_, open) in table.questions.extract_if(.., |_, open| open.carrier == Some(self.id)) {
            let cause = "The call was cancelled, or expired before this was answered";
            open.answer.send(Err(RpcError::internal(cause))).ok();
        }
        table.release(self.id, true);
        // The last hold on a request may end a session, whose hooks take locks of their own.
        drop((table, seated));
    }
}
