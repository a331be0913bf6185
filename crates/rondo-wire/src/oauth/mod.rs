//! What both sides of OAuth read and write. All but [`Challenge`] needs the feature `oauth`.

#[cfg(feature = "oauth")]
mod address;
mod challenge;
#[cfg(feature = "oauth")]
mod metadata;
#[cfg(feature = "oauth")]
mod tokens;

#[cfg(feature = "oauth")]
pub use address::Zone;
pub use challenge::Challenge;
#[cfg(feature = "oauth")]
pub use metadata::{IssuerMetadata, ResourceMetadata};
#[cfg(feature = "oauth")]
pub use tokens::{Failure, Tokens, basic_credentials};
