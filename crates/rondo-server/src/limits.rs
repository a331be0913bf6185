//! Every size, count and time that a server bounds.

use std::{num::NonZeroU32, time::Duration};

/// The bounds of a server. Change them with [`Server::limits`](crate::Server::limits).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The largest incoming message, in bytes. 16 MiB.
    pub message_bytes: usize,
    /// The most that all HTTP bodies hold while they arrive, in bytes. One message always fits.
    /// 256 MiB.
    pub arriving_bytes: usize,
    /// The most requests of one caller in a minute, which may all come at once. No limit.
    ///
    /// A caller is an identity or, with none, an address. In an app of your own, a tower layer
    /// gives the address as an [`IpAddr`](std::net::IpAddr) in the request's extensions.
    pub requests_per_minute: Option<NonZeroU32>,
    /// The most messages in a batch of 2025-03-26. 100.
    pub batch_messages: usize,
    /// The most calls under way at once. 4,096.
    pub calls: usize,
    /// The most open streams of change notifications. 16,384.
    pub streams: usize,
    /// The most resources, or tasks, that one stream or session subscribes to. 1,024.
    pub subscribed_resources: usize,
    /// The most entries on one page of a list. 1,000.
    pub page_entries: usize,
    /// The most that a call's steps and answers may hold between rounds, in bytes. 256 KiB.
    pub state_bytes: usize,
    /// How long a call may go on from its first question. 30 minutes.
    pub state_lifetime: Duration,
    /// The most tasks that run at once in this process. Others wait for their turn. 1,024.
    pub running_tasks: usize,
    /// The most unfinished tasks of one user. With no authorization there is one user. 4,096.
    pub open_tasks: usize,
    /// How long a task and its result are kept, from when it is made. 24 hours.
    pub task_lifetime: Duration,
    /// How long work stays claimed by a process that has gone silent. 15 seconds.
    pub lease: Duration,
    /// How long a running step may take to finish once its call is cancelled. 30 seconds.
    pub step_grace: Duration,
    /// How long calls may take to finish once the server shuts down. 5 seconds.
    pub shutdown_grace: Duration,
    /// How long a subscriber may leave its stream unread before it is closed. 1 minute.
    pub stalled_stream: Duration,
    /// The most HTTP sessions of earlier revisions. 10,000.
    pub sessions: usize,
    /// How long such a session is kept with no request and no open stream. 1 hour.
    pub session_idle: Duration,
    /// The most open HTTP connections. 32,768.
    pub connections: usize,
    /// How long an HTTP connection may get nowhere, unless it waits for the server. It is closed
    /// within twice this time. 1 minute.
    pub stalled_connection: Duration,
    /// How long the head of an HTTP request, and then its body, may take to arrive. 30 seconds.
    pub read_timeout: Duration,
    /// How long an HTTP stream stays silent before a comment keeps it open. 15 seconds.
    pub heartbeat: Duration,
}

impl Limits {
    /// Keeps every time short enough to be added to a clock.
    pub(crate) fn bound_times(&mut self) {
        const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);
        for time in [
            &mut self.state_lifetime,
            &mut self.task_lifetime,
            &mut self.lease,
            &mut self.step_grace,
            &mut self.shutdown_grace,
            &mut self.stalled_stream,
            &mut self.session_idle,
            &mut self.stalled_connection,
            &mut self.read_timeout,
            &mut self.heartbeat,
        ] {
            *time = LONGEST.min(*time);
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 16 << 20,
            arriving_bytes: 256 << 20,
            requests_per_minute: None,
            batch_messages: 100,
            calls: 4096,
            streams: 16_384,
            subscribed_resources: 1024,
            page_entries: 1000,
            state_bytes: 256 << 10,
            state_lifetime: Duration::from_secs(30 * 60),
            running_tasks: 1024,
            open_tasks: 4096,
            task_lifetime: Duration::from_secs(24 * 60 * 60),
            lease: Duration::from_secs(15),
            step_grace: Duration::from_secs(30),
            shutdown_grace: Duration::from_secs(5),
            stalled_stream: Duration::from_secs(60),
            sessions: 10_000,
            session_idle: Duration::from_secs(60 * 60),
            connections: 32_768,
            stalled_connection: Duration::from_secs(60),
            read_timeout: Duration::from_secs(30),
            heartbeat: Duration::from_secs(15),
        }
    }
}
