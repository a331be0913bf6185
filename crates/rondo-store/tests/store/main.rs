//! The stores, through the public API, against real databases.

mod contract;
mod format_1;
mod limits;
mod opening;
