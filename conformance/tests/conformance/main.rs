//! Rondo against the official conformance suite, SDKs and schemas.

mod client;
mod official_clients;
mod output_schemas;
mod server;
mod skills;
