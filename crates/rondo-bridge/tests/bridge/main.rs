//! A bridge on HTTP, between real clients and real children or servers.

mod crossing;
mod exact;
mod interrupted;
mod joined;
mod limits;
mod new_servers;
mod questions;
mod resilience;
mod support;
mod users;
