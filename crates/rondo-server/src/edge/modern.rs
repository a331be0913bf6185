//! 2026-07-28: each round is a request of its own, and the journal travels sealed.

use rondo_wire::{RpcError, names::method};

use crate::{
    Context, Reply, catalog,
    journal::{Journal, Played, Round, Source, binding, play, read_answers},
    reply::Body,
};

pub(super) async fn answer(cx: Context) -> Result<Reply, RpcError> {
    if cx.0.origin.is_http() && cx.params().method() == method::CALL_TOOL {
        catalog::check_param_headers(&cx)?;
    }
    let mut bound = None;
    resume(&cx, &mut bound)?;
    match play(&cx).await? {
        Played::Done(reply) => Ok(reply),
        Played::Paused(pause) => {
            let bound = bound.unwrap_or_else(|| binding(&cx));
            let state = cx.engine().sealer.seal(&bound, &pause.journal)?;
            let Some(mut members) = pause.relayed else {
                return Ok(Reply::of(Body::Round { questions: pause.questions, state }, None));
            };
            members.set("resultType", "input_required");
            members.set("requestState", &state);
            Ok(Reply::relayed(members, cx.revision()))
        }
    }
}

/// Leaves the binding in `bound` if it was needed.
fn resume(cx: &Context, bound: &mut Option<Vec<u8>>) -> Result<(), RpcError> {
    let (state, answers) = (cx.params().request_state(), cx.params().input_responses());
    if state.is_none() && answers.is_none() || cx.params().target().is_none() {
        return Ok(());
    }
    let answers = read_answers(answers.unwrap_or("{}")).ok_or_else(|| {
        RpcError::invalid_params("Invalid params: `inputResponses` must be an object")
    })?;
    let (journal, source) = match state {
        Some(state) => {
            (cx.engine().sealer.open(bound.insert(binding(cx)), &state)?, Source::Sealed)
        }
        None => (Journal::default(), Source::First),
    };
    cx.begin_round(Round::resume(journal, answers, source));
    Ok(())
}
