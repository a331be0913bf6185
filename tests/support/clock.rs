//! A clock that moves only when a test says so, while sockets go on working. Test binaries include
//! this file by its path, which keeps tokio's `test-util` out of every other build.

use std::{
    sync::mpsc,
    time::{Duration, Instant},
};

use rondo_test_support::PATIENCE;
use tokio::task::{spawn_blocking, yield_now};

/// More than a timer is rounded by.
pub(crate) const MOMENT: Duration = Duration::from_millis(5);

/// Stops the clock for as long as the value lives.
pub(crate) fn stop() -> impl Sized {
    tokio::time::pause();
    // A paused clock jumps to the next timer whenever all tasks wait, unless a blocking one runs.
    let (stopped, over) = mpsc::channel::<()>();
    spawn_blocking(move || over.recv_timeout(PATIENCE));
    stopped
}

/// Moves the clock on, and lets the timers that are due take effect.
pub(crate) async fn pass(time: Duration) {
    tokio::time::advance(time).await;
    for _ in 0..20 {
        yield_now().await;
    }
}

/// Waits for a condition in real time.
pub(crate) async fn wait_for(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "the condition never held");
        spawn_blocking(|| std::thread::sleep(MOMENT)).await.unwrap();
    }
}
