//! Servers, through the public API. Each module has one subject.
//!
//! `wire` speaks raw JSON-RPC over a pipe or HTTP. Where the wire is not the point, tests use
//! `rondo_mcp::testing`.

#[path = "../../../../tests/support/clock.rs"]
mod clock;
mod probe;
mod unsteady;
mod wire;

mod auth;
mod authoring;
mod concurrent_steps;
mod examples;
mod fixed_limits;
mod in_process;
mod jsonrpc;
mod limits;
mod lists;
mod long_results;
mod manual;
mod mistakes;
mod oauth;
mod overload;
mod process;
mod questions;
mod races;
mod replicas;
mod requirements;
mod revisions;
mod schemas;
mod sealing;
mod skills;
mod soak;
mod steps;
mod streamable;
mod subscriptions;
mod task_client;
mod task_limits;
mod tasks;
mod telemetry;
mod token_limits;
mod transports;
mod views;
