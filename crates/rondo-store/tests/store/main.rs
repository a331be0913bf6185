//! The stores, through the public API, against real databases.

mod contract;
mod opening;
