//! Plays one round: polls the handler until it is done, or has only questions left.

use std::{
    future::poll_fn,
    pin::pin,
    task::{Poll, ready},
};

use rondo_wire::{RawObject, RpcError, model::Question};

use super::{Fact, Journal, Outcome, Round, claim, detach, now};
use crate::{
    Context, Error, InputRequired, Reply, Result,
    dispatch::{dispatch, report},
    reply::Body,
};

pub(crate) enum Played {
    Done(Reply),
    Paused(Box<Pause>),
}

/// A call that needs answers to go on.
pub(crate) struct Pause {
    pub(crate) questions: Vec<(String, Question)>,
    pub(crate) journal: Journal,
    pub(crate) relayed: Option<RawObject>,
}

pub(crate) async fn play(cx: &Context) -> Result<Played, RpcError> {
    let ended = {
        let (mut handler, mut left_behind) = (pin!(dispatch(cx)), None);
        poll_fn(|task| {
            let _entered = cx.enter_handler();
            loop {
                if let Poll::Ready(result) = handler.as_mut().poll(task) {
                    return Poll::Ready(finish(cx, result));
                }
                let Some(mut round) = cx.round_if_begun() else { return Poll::Pending };
                if round.unsaved || round.halted {
                    return Poll::Pending;
                }
                if round.give_turn() {
                    continue;
                }
                if round.has_running_steps() {
                    if round.open.is_empty() && !round.detaching && round.fatal.is_none() {
                        left_behind = None;
                        return Poll::Pending;
                    }
                    drop(round);
                    let watch = left_behind.get_or_insert_with(|| Box::pin(cx.steps_left_behind()));
                    let error = ready!(watch.as_mut().poll(task));
                    return Poll::Ready(Err(cx.round().fatal.take().unwrap_or(error)));
                }
                left_behind = None;
                return match round.fatal.take() {
                    Some(error) => Poll::Ready(Err(error)),
                    None if round.open.is_empty() && round.detaching => {
                        Poll::Ready(Ok(Ended::Detaches))
                    }
                    None if round.open.is_empty() => Poll::Pending,
                    // The questions are taken now, since dropping the handler withdraws them.
                    None => Poll::Ready(Ok(Ended::Asks(Box::new(round.take_questions())))),
                };
            }
        })
        .await
    };
    if cx.round_if_begun().is_some_and(|round| round.may_contradict(cx)) {
        Box::pin(claim::check_answers(cx, !matches!(ended, Ok(Ended::Asks(_))))).await?;
    }
    let played = match ended {
        Ok(Ended::Done(reply)) => Ok(Played::Done(reply)),
        Ok(Ended::Asks(required)) => pause(cx, *required),
        Ok(Ended::Detaches) => Box::pin(detach::make_task(cx)).await.map(Played::Done),
        Err(error) => Err(error),
    };
    played.or_else(|error| report(cx, error).map(Played::Done))
}

enum Ended {
    Done(Reply),
    Asks(Box<InputRequired>),
    Detaches,
}

fn finish(cx: &Context, result: Result<Reply>) -> Result<Ended> {
    if let Some(fatal) = cx.round_if_begun().and_then(|mut round| round.fatal.take()) {
        return Err(fatal);
    }
    Ok(match result? {
        Reply { body: Body::InputRequired(required), .. } => {
            let journal = &mut cx.round().journal;
            journal.asked.clear();
            if journal.entries.is_empty() {
                // The next round replays nothing, so all that it logs is new.
                journal.logs = 0;
            }
            Ended::Asks(required)
        }
        reply => Ended::Done(reply),
    })
}

impl Round {
    fn take_questions(&mut self) -> InputRequired {
        self.journal.asked.clear();
        let mut keyed = Vec::with_capacity(self.open.len());
        for (asked, question) in self.open.drain(..) {
            keyed.push((asked.key.to_string(), *question));
            self.journal.asked.push(asked);
        }
        InputRequired { questions: keyed, state: self.journal.own.take(), relayed: None }
    }
}

fn pause(cx: &Context, required: InputRequired) -> Result<Played> {
    let InputRequired { mut questions, state, relayed } = required;
    if cx.params().target().is_none() {
        return Err(Error::new("Only tools, prompts and resources can ask questions"));
    }
    if (!cx.revision().is_modern() || cx.0.origin.task.is_some())
        && let Some(asked) = relayed.as_ref().and_then(|it| it.get::<RawObject>("inputRequests"))
        && !asked.is_empty()
    {
        return Err(Error::new("A relayed question needs a client of 2026-07-28, outside a task"));
    }
    Question::check_all(questions.iter().map(|(_, question)| question), cx.client_capabilities())?;
    crate::apps::negotiate(cx, &mut questions);
    let (server, mut journal) = (&cx.engine().server, std::mem::take(&mut cx.round().journal));
    journal.entries.retain(|entry| !matches!(entry.fact, Fact::Void));
    journal.own = state;
    check_size(&journal, server.limits.state_bytes)?;
    if journal.expires == 0 {
        journal.home = server.store.id().into();
        journal.expires = now().saturating_add(server.limits.state_lifetime.as_millis() as u64);
    }
    Ok(Played::Paused(Box::new(Pause { questions, journal, relayed })))
}

/// The limit holds wherever the journal lives, so that a tool works for all clients or for none.
pub(super) fn check_size(journal: &Journal, limit: usize) -> Result<()> {
    /// About what an entry's slot, key and digest take.
    const FRAME: usize = 96;
    let sizes = journal.entries.iter().map(|entry| {
        let size = match &entry.fact {
            Fact::Answer(answer) => answer.json.get().len(),
            Fact::Outcome(Outcome::Done(value)) => value.get().len(),
            Fact::Outcome(Outcome::Failed(failure)) => Error(failure.clone()).to_string().len(),
            Fact::Void => 0,
        };
        (size + FRAME, Some(&entry.slot))
    });
    let sizes = sizes.chain(journal.own.iter().map(|own| (own.get().len(), None)));
    if sizes.clone().map(|(size, _)| size).sum::<usize>() <= limit {
        return Ok(());
    }
    let (size, slot) = sizes.max_by_key(|(size, _)| *size).unwrap_or_default();
    let largest = slot.map_or("handler's own state".into(), ToString::to_string);
    let message = format!(
        "The call's state is over its limit of {limit} bytes. The {largest} takes the most, \
         {size} bytes: keep large values elsewhere, and return a reference to them"
    );
    Err(RpcError::internal(message).into())
}
