//! The progress bar. There is at most one, and it makes way for all other output.

use std::sync::{Mutex, MutexGuard, PoisonError};

use indicatif::{ProgressBar, ProgressStyle};
use rondo_mcp::model::Progress;

use crate::output::one_line;

const STEPS: u64 = 1000;

struct State {
    bar: Option<ProgressBar>,
    pauses: usize,
}

fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> = Mutex::new(State { bar: None, pauses: 0 });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Shows a report, if standard error is a terminal.
pub(crate) fn show(report: Progress) {
    let mut state = state();
    if state.pauses > 0 {
        return;
    }
    let bar = state.bar.get_or_insert_with(|| ProgressBar::new(STEPS));
    let message = one_line(report.message.as_deref().unwrap_or_default());
    if let Some(total) = report.total.filter(|total| *total > 0.0) {
        bar.set_style(style("[{bar:30}] {percent:>3}% {wide_msg}"));
        bar.set_position((report.progress / total * STEPS as f64) as u64);
        bar.set_message(message);
    } else {
        bar.set_style(style("{spinner} {wide_msg}"));
        bar.set_message(format!("{} {message}", report.progress));
    }
    bar.tick();
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("a valid template").progress_chars("=> ")
}

pub(crate) fn clear() {
    if let Some(bar) = state().bar.take() {
        bar.finish_and_clear();
    }
}

/// Prints with the bar out of the way.
pub(crate) fn hidden<T>(print: impl FnOnce() -> T) -> T {
    let bar = state().bar.clone();
    match bar {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// Keeps the bar off the screen until it is dropped.
pub(crate) struct Pause(());

pub(crate) fn pause() -> Pause {
    state().pauses += 1;
    clear();
    Pause(())
}

impl Drop for Pause {
    fn drop(&mut self) {
        state().pauses -= 1;
    }
}
