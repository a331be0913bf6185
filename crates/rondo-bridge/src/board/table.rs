//! Which request carries which question.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use rondo_mcp::{
    Context, JsonObject, Value,
    model::Question,
    wire::{RawObject, names::method},
};
use tokio::sync::{Notify, oneshot};

use super::{Answer, Asked};
use crate::call::can_ask;

/// Longer arguments are not searched for a hint of which call asks.
const LONGEST_SEARCHED: usize = 4096;

#[derive(Default)]
pub(super) struct Table {
    pub(super) requests: BTreeMap<u64, Seated>,
    pub(super) questions: BTreeMap<u64, Open>,
    clock: u64,
}

pub(super) struct Seated {
    /// The client's latest request for this call.
    pub(super) cx: Context,
    /// False between rounds.
    pub(super) is_present: bool,
    pub(super) is_running: bool,
    /// When it was sent, or last brought an answer.
    pub(super) moved: u64,
    pub(super) answers: u32,
    /// The capability for want of which its question was refused.
    pub(super) lacked: Option<&'static [&'static str]>,
    /// The text of the error that it failed with, for a client that comes back later.
    pub(super) error: Option<Box<RawObject>>,
    wake: Arc<Notify>,
}

pub(super) struct Open {
    pub(super) asked: Asked,
    pub(super) carrier: Option<u64>,
    pub(super) answer: oneshot::Sender<Answer>,
    suspects: Vec<u64>,
    /// Whether it is too early to choose among several suspects.
    is_in_doubt: bool,
}

impl Seated {
    pub(super) fn new(cx: Context, moved: u64, wake: Arc<Notify>) -> Self {
        Self {
            cx,
            is_present: true,
            is_running: true,
            moved,
            answers: 0,
            lacked: None,
            error: None,
            wake,
        }
    }

    fn could_be_asked(&self, asked: &Asked) -> bool {
        self.is_running
            && match self.cx.revision().is_modern() {
                true => can_ask(&self.cx) && asked.question.is_some(),
                false => self.cx.takes_requests(),
            }
    }

    fn lacking(&self, asked: &Asked) -> Option<&'static [&'static str]> {
        asked.question.as_ref()?.lacking(self.cx.client_capabilities())
    }
}

impl Table {
    pub(super) fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    /// Adds a question. With no suspect it is refused, by dropping `answer`.
    pub(super) fn open(
        &mut self,
        asked: Asked,
        owner: Option<u64>,
        answer: oneshot::Sender<Answer>,
    ) {
        let open = self.requests.iter_mut().filter(|(id, seated)| {
            owner.is_none_or(|owner| owner == **id) && seated.could_be_asked(&asked)
        });
        let (able, mut unable): (Vec<_>, Vec<_>) =
            open.partition(|(_, seated)| seated.lacking(&asked).is_none());
        unable.retain(|(_, seated)| seated.is_present && can_ask(&seated.cx));
        // A call that waits for an answer seldom asks again, and its client may never return.
        if able.iter().any(|(_, seated)| seated.is_present) || unable.is_empty() && !able.is_empty()
        {
            let suspects = able.into_iter().map(|(id, _)| *id).collect();
            let open = Open { asked, carrier: None, answer, suspects, is_in_doubt: true };
            self.questions.insert(open.asked.id, open);
            self.assign();
        } else if let [(_, only)] = &mut unable[..]
            // Servers ask for roots of their own accord, so a call that fails says nothing of those.
            && asked.request.method() != method::LIST_ROOTS
        {
            only.lacked = only.lacking(&asked);
        }
    }

    pub(super) fn stop_doubting(&mut self, question: u64) {
        self.questions.entry(question).and_modify(|open| open.is_in_doubt = false);
        self.assign();
    }

    /// Gives each question that has no carrier to a suspect whose client is there.
    pub(super) fn assign(&mut self) {
        let waiting = self.questions.iter().filter(|(_, open)| open.carrier.is_none());
        for id in Vec::from_iter(waiting.map(|(id, _)| *id)) {
            let carrier = self.likeliest(&self.questions[&id]);
            self.questions.entry(id).and_modify(|open| open.carrier = carrier);
            carrier.inspect(|carrier| self.requests[carrier].wake.notify_one());
        }
    }

    /// A question often names an argument of its call. Failing that it comes from the tool that
    /// moved last, whose calls ask their questions in the order in which they came.
    fn likeliest(&self, open: &Open) -> Option<u64> {
        let seated = open.suspects.iter().filter_map(|id| self.requests.get_key_value(id));
        let mut present = seated.filter(|(_, seated)| seated.is_present);
        if present.clone().nth(1).is_none() {
            return present.next().map(|(id, _)| *id);
        } else if open.is_in_doubt {
            return None;
        }
        let mut carriers = Vec::from_iter(self.questions.values().filter_map(|open| open.carrier));
        carriers.sort_unstable();
        let is_free = |id: &u64| carriers.binary_search(id).is_err();
        let (_, last) = present.clone().max_by_key(|(id, seated)| (is_free(id), seated.moved))?;
        let text = match open.asked.question.as_deref() {
            Some(Question::Form(form)) => &form.message,
            Some(Question::Url(page)) => &page.message,
            _ => open.asked.request.message(),
        };
        let rank = |(id, Seated { cx, moved, answers, .. }): &(&u64, &Seated)| {
            let is_alike = cx.target() == last.cx.target();
            (can_ask(cx), mentioned(cx, text), is_free(id), is_alike, Reverse((*answers, *moved)))
        };
        present.max_by_key(rank).map(|(id, _)| *id)
    }

    pub(super) fn pass_on(&mut self, id: u64, question: u64) {
        let open = self.questions.get_mut(&question).filter(|open| open.carrier == Some(id));
        open.map(|open| open.carrier.take());
        self.release(id, false);
    }

    /// Takes a request out of every question. One that nobody can carry any more is refused.
    pub(super) fn release(&mut self, id: u64, is_over: bool) {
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
