//! Servers, through the public API. Each module has one subject.
//!
//! `wire` speaks raw JSON-RPC over a pipe or HTTP. Where the wire is not the point, tests use
//! `rondo_mcp::testing`.

mod wire;

mod tasks;
mod transports;
mod views;
