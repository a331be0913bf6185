//! What the workspace's tests share. Everything here blocks, and panics when it cannot do its job.

pub mod conformance;
mod issuer;
#[cfg(unix)]
mod postgres;
mod process;
mod programs;

pub use issuer::Issuer;
#[cfg(unix)]
pub use postgres::Postgres;
pub use process::{HttpServer, PATIENCE, Process, run};
pub use programs::{
    binary, build_dir, example, node, npm_bin, peer_script, python, root, spec_dir,
};
