//! The state of the round that is being played, and the turns that keep replay in order.

use std::{
    cell::Cell,
    collections::BTreeMap,
    future::{pending, poll_fn},
    mem::DropGuard,
    pin::pin,
    sync::Arc,
    task::{Poll, Waker},
};

use foldhash::HashMap;
use rondo_wire::{RpcError, model::Question};

use super::{Asked, Entry, Fact, Journal, Json, Slot, earlier::Earlier, order::Order};
use crate::{Context, Error};

/// A client's answers, by key.
pub(crate) type Answers = BTreeMap<String, Json>;

/// How a round came to be played.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Source {
    /// It is the call's first. Answers that come with it were never asked for.
    #[default]
    First,
    /// The client brought the journal back, and may do so twice.
    Sealed,
    /// The journal never left this process.
    Memory,
    /// The journal is a task's, whose lease this process holds.
    Task,
}

/// A slot that the handler has come to.
pub(super) struct Reached {
    pub(super) slot: Slot,
    /// Where its entry is in the journal, if an earlier round made one.
    position: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Round {
    pub(super) journal: Journal,
    pub(super) answers: Answers,
    pub(super) source: Source,
    pub(super) earlier: Earlier,
    /// How often each name has been reached, as the slot with occurrence 0.
    reached: HashMap<Slot, u32>,
    /// Questions and steps that wait for their turn, by journal position and arrival.
    waiting: BTreeMap<(usize, u64), Waker>,
    arrivals: u64,
    /// The questions that the round will end with.
    pub(super) open: Vec<(Asked, Box<Question>)>,
    /// The questions whose answers came with no state, in case they must be asked after all.
    pub(super) unasked: Vec<(Asked, Box<Question>)>,
    pub(super) running_steps: isize,
    pub(super) order: Order,
    /// Goes up as steps end, and while any running step is polled.
    pub(super) beats: u64,
    /// How many entries are known to hold no answer that is still to be pinned.
    pub(super) pinned: usize,
    /// Ends the call once no step is running. The handler never sees it.
    pub(super) fatal: Option<Error>,
    /// Whether the handler has got further than in the round before.
    pub(super) caught_up: bool,
    /// The round ends with a task, once no step is running.
    pub(super) detaching: bool,
    /// Whether the journal is stored after each step.
    pub(super) saves: bool,
    /// Nothing goes on until the journal is stored.
    pub(crate) unsaved: bool,
    /// Nothing goes on but running steps, since the task passes to another process.
    pub(crate) halted: bool,
    /// See [`Context::relay_error`].
    pub(crate) relayed_error: Option<Box<rondo_wire::RawObject>>,
    logs: u32,
}

impl Round {
    pub(crate) fn resume(journal: Journal, answers: Answers, source: Source) -> Self {
        let ended = journal.entries.iter().filter(|it| matches!(it.fact, Fact::Outcome(_))).count();
        Self {
            earlier: Earlier::of(&journal.entries),
            order: Order::after(ended),
            journal,
            answers,
            source,
            ..Self::default()
        }
    }

    /// Whether `progress` is further than any before it.
    pub(crate) fn advance(&mut self, progress: f64) -> bool {
        let further =
            progress.is_finite() && self.journal.progress.is_none_or(|last| progress > last);
        if further {
            self.journal.progress = Some(progress);
        }
        further
    }

    pub(crate) fn has_running_steps(&self) -> bool {
        self.running_steps > 0
    }

    /// What earlier rounds recorded for a slot.
    pub(super) fn recorded(&mut self, reached: &Reached) -> Option<&mut Fact> {
        Some(&mut self.journal.entries.get_mut(reached.position?)?.fact)
    }

    /// Gives `slot` its occurrence.
    fn reach(&mut self, mut slot: Slot) -> Reached {
        let count = self.reached.entry(slot.clone()).or_default();
        *count += 1;
        let (Slot::Question(_, occurrence) | Slot::Step(_, occurrence) | Slot::Detach(occurrence)) =
            &mut slot;
        *occurrence = *count;
        Reached { position: self.earlier.reach(&self.journal.entries, &slot), slot }
    }

    pub(super) fn record(&mut self, slot: Slot, fact: Fact) {
        self.journal.entries.push(Entry { slot, fact });
    }

    /// Gives the next turn: to the earliest of what is replayed, or else of what is new. One goes
    /// at a time, because `join!` polls its branches in a changing order.
    ///
    /// A call that has failed only lets its running steps end.
    pub(super) fn give_turn(&mut self) -> bool {
        let next = match self.fatal {
            None => self.waiting.first_entry(),
            Some(_) => self.waiting.last_entry().filter(|last| last.key().0 == LAST),
        };
        next.map(|next| next.remove().wake()).is_some()
    }
}

const NEW: usize = LAST - 1;
/// The turn of a step that is about to end.
pub(super) const LAST: usize = usize::MAX;

/// Which code a thread is polling.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Place {
    call: usize,
    in_step: bool,
    /// In blocking work that the handler or its step began.
    on_thread: bool,
}

thread_local!(static PLACE: Cell<Place> = Cell::default());

/// Marks the thread as being in a place, until it is dropped.
pub(super) struct Entered(Place);

impl Drop for Entered {
    fn drop(&mut self) {
        PLACE.set(self.0);
    }
}

impl Context {
    fn place(&self, in_step: bool) -> Place {
        Place { call: Arc::as_ptr(&self.0).addr(), in_step, on_thread: false }
    }

    pub(super) fn enter_handler(&self) -> Entered {
        Entered(PLACE.replace(self.place(false)))
    }

    /// Makes `work` count as part of the code that calls this, on whichever thread it runs.
    pub(crate) fn carry_place<R>(work: impl FnOnce() -> R) -> impl FnOnce() -> R {
        let place = Place { on_thread: true, ..PLACE.get() };
        move || {
            let _entered = Entered(PLACE.replace(place));
            work()
        }
    }

    /// Polls `work` as the inside of a step.
    pub(super) async fn inside_step<F: Future>(&self, work: F) -> F::Output {
        let mut work = pin!(work);
        poll_fn(|task| {
            let _entered = Entered(PLACE.replace(self.place(true)));
            work.as_mut().poll(task)
        })
        .await
    }

    /// Whether a log message is sent for the first time. Steps are never replayed.
    pub(crate) fn is_new_log(&self) -> bool {
        if (Place { on_thread: false, ..PLACE.get() }) != self.place(false) {
            return true;
        }
        let mut round = self.round();
        round.logs += 1;
        let new = round.caught_up || round.logs > round.journal.logs;
        round.journal.logs = round.journal.logs.max(round.logs);
        new
    }

    /// Gives `slot` its occurrence, and waits for its turn.
    ///
    /// Concurrent branches then go on in the order in which they did at first, so that each finds
    /// its own entries, even if they share names.
    pub(super) async fn reach(&self, slot: Slot) -> Reached {
        assert!(
            PLACE.get() == self.place(PLACE.get().in_step),
            "the {slot} is awaited in another task than its handler's: use `join!`, not `spawn`"
        );
        if PLACE.get().in_step {
            return self
                .fail(RpcError::internal(format!("The {slot} is inside a step: move it out")))
                .await;
        }
        let reached = self.round().reach(slot);
        self.turn(reached.position.unwrap_or(NEW)).await;
        reached
    }

    /// Waits for the turn of the entry at this position in the journal.
    pub(super) async fn turn(&self, position: usize) {
        let ticket = {
            let mut round = self.round();
            round.arrivals += 1;
            let ticket = (position, round.arrivals);
            round.waiting.insert(ticket, Waker::noop().clone());
            ticket
        };
        let leave = DropGuard::new((), |()| drop(self.round().waiting.remove(&ticket)));
        poll_fn(|task| match self.round().waiting.get_mut(&ticket) {
            Some(waker) => {
                waker.clone_from(task.waker());
                Poll::Pending
            }
            None => Poll::Ready(()),
        })
        .await;
        DropGuard::dismiss(leave);
    }

    /// Ends the call with an error that the handler cannot swallow.
    pub(super) async fn fail<T>(&self, error: impl Into<Error>) -> T {
        self.round().fatal.get_or_insert(error.into());
        // A step that fails this way can never finish, so the call must not wait for it.
        let in_step = PLACE.get().in_step;
        let counted = |change: isize| {
            let mut round = self.round();
            round.running_steps += change * isize::from(in_step);
        };
        counted(-1);
        let _restore = DropGuard::new((), |()| counted(1));
        pending().await
    }
}
