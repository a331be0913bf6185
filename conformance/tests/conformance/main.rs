//! Rondo against the official conformance suite, SDKs and schemas.

mod client;
#[cfg(unix)]
mod faults;
mod official_clients;
mod output_schemas;
mod server;
mod skills;
