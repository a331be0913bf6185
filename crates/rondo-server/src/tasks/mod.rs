//! Tasks: calls whose journal lives in the store, and which any process can take on.
//!
//! A task is one record, and every change to it is a write on the version that was read. So the
//! first final state stays, and a process that has lost a task cannot write to it.
//!
//! | The task | Its record's lease |
//! |---|---|
//! | runs | is renewed by its worker |
//! | waits for a worker, or has lost it | has run out, so the record is due |
//! | waits for answers, or is over | none |

mod call;
mod create;
mod listen;
mod methods;
mod record;
mod schedule;
mod worker;

use std::sync::Arc;

pub(crate) use create::{Making, create};
pub(crate) use listen::Followed;
pub(crate) use methods::{cancel, get, update};
use parking_lot::Mutex;
use rondo_wire::{
    RpcError,
    model::{ClientCapabilities, TASKS},
};
pub(crate) use schedule::Scheduler;
use tokio::sync::Notify;

use crate::Context;

const LONGEST_STATUS: usize = 1024;

/// Refuses a client that has not declared the extension.
pub(crate) fn require(cx: &Context) -> Result<(), RpcError> {
    if cx.client_capabilities().tasks() {
        return Ok(());
    }
    Err(RpcError::missing_capability(&ClientCapabilities::default().with(&["extensions", TASKS])))
}

/// The latest progress of a task's handler, on its way to the worker.
#[derive(Clone, Default)]
pub(crate) struct Status(Arc<(Mutex<Option<String>>, Notify)>);

impl Status {
    pub(crate) fn report(&self, done: f64, total: Option<f64>, message: &str) {
        *self.0.0.lock() = Some(match (message, total) {
            ("", Some(total)) => format!("{done} of {total}"),
            ("", None) => done.to_string(),
            _ => status_message(message),
        });
        self.0.1.notify_one();
    }

    async fn reported(&self) {
        self.0.1.notified().await;
    }

    fn take(&self) -> Option<String> {
        self.0.0.lock().take()
    }
}

fn status_message(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_STATUS)].into()
}
