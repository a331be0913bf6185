//! Where a server keeps what must outlive a request: in memory or, with the feature `sqlite` or
//! `postgres`, in a database that `open` connects to.

pub use rondo_server::store::*;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use rondo_store::*;
