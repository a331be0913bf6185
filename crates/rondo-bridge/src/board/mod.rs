//! One user's open requests on one server, and the questions that the server asks meanwhile.
//!
//! On a pipe a question names no call. But its answer goes back under the question's own id, so any
//! call of the same user can carry it, and a wrong guess only shows it in the wrong place. Each
//! question has *suspects*, the requests that were open when it came, and one of them is its
//! *carrier*.

mod table;

use std::{pin::pin, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rondo_mcp::{
    Context, Params, RpcError,
    client::{Client, RawResult, Request},
    model::{ClientCapabilities, LogMessage, Progress, Question},
    wire::{
        RawObject,
        names::{meta, method},
    },
};
use tokio::{
    sync::{Notify, oneshot, watch},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use self::table::{Open, Seated, Table};
use crate::questions::Answer;

/// How long a question with several suspects waits for the quick ones among them to finish.
const DOUBT: Duration = Duration::from_millis(100);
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
        table.requests.insert(id, Seated::new(cx.clone(), id, wake.clone()));
        Seat { board: self.clone(), id, wake }
    }

    /// Passes the notifications of a request, and the text of its error, to whoever is at `seat`.
    pub(crate) fn attach(
        self: &Arc<Self>,
        seat: u64,
        request: Request<RawResult>,
    ) -> Request<RawResult> {
        let (hearing, failing) = (self.clone(), self.clone());
        request.on_notification(move |it| _ = hearing.notify(Some(seat), it)).on_error(
            move |error| {
                if let Some(seated) = failing.table.lock().requests.get_mut(&seat) {
                    seated.cx.relay_error(error.clone());
                    seated.error = Some(Box::new(error));
                }
            },
        )
    }

    /// Gets the answer to a server's request, which came on the stream of `owner` if that is known.
    pub(crate) async fn ask(self: Arc<Self>, request: Params, owner: Option<u64>) -> Answer {
        let question = Question::from_parts(request.method(), request.decode()?).ok().map(Arc::new);
        let is_roots = request.method() == method::LIST_ROOTS;
        let unable = match question {
            Some(_) => "No client with an open call can answer this request",
            None => {
                "No client with an open call takes this request. One of 2026-07-28 takes only \
                 elicitation, sampling and roots"
            }
        };
        let (answer, answered) = oneshot::channel();
        let id = {
            let mut table = self.table.lock();
            let id = table.tick();
            let asked = Asked { id, request, question, withdrawn: CancellationToken::new() };
            table.open(asked, owner, answer);
            id
        };
        let mut asking = Asking { board: &self, id, roots: is_roots.then_some(Roots::Stale) };
        asking.roots.inspect(|_| self.roots.send_modify(|roots| *roots = Roots::Asking));
        let mut answered = pin!(answered);
        let answer = match timeout(DOUBT, &mut answered).await {
            Ok(answer) => answer,
            Err(_) => {
                self.table.lock().stop_doubting(id);
                answered.await
            }
        };
        let answer = answer.map_err(|_| RpcError::new(RpcError::METHOD_NOT_FOUND, unable))?;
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

    /// Whether a client's progress is about one of this server's open requests.
    pub(crate) fn awaits_progress(&self, report: &Params) -> bool {
        let token = report.decode().ok().and_then(|report: Progress| report.progress_token);
        let is_named = |open: &Open| open.asked.request.progress_token() == token;
        token.is_some() && self.table.lock().questions.values().any(is_named)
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
            table.requests.entry(self.id).and_modify(|seated| {
                seated.moved = now;
                seated.answers += 1;
            });
        }
    }

    /// The client is back with this request or, with none, has left between rounds.
    pub(crate) fn attend(&self, cx: Option<&Context>) {
        let mut table = self.board.table.lock();
        table.requests.entry(self.id).and_modify(|seated| {
            seated.is_present = cx.is_some();
            cx.inspect(|cx| seated.cx = (*cx).clone());
            seated.error.iter().for_each(|error| seated.cx.relay_error((**error).clone()));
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

    /// Leaves one question, which cannot reach its client, to the other suspects.
    pub(crate) fn pass_on(&self, question: u64) {
        self.board.table.lock().pass_on(self.id, question);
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
