//! The protocol's data types, in the shape of 2026-07-28.
//!
//! Fields are public, and structs may gain fields: make one with `new` or `default`, then set
//! what else it needs. A field named `extra` keeps the members that this version does not know.

/// Declares a struct whose `optional` fields are left out of the JSON when they are `None`.
macro_rules! wire_struct {
    (
        $(#[$attribute:meta])*
        $name:ident {
            $($(#[$field_attribute:meta])* $field:ident: $type:ty,)*
        }
        $(optional {
            $($(#[$optional_attribute:meta])* $optional:ident: $optional_type:ty,)*
        })?
        $(has $meta:ident: $meta_type:ty;)?
        $(keeps $extra:ident)?
    ) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        $(#[$attribute])*
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_attribute])* pub $field: $type,)*
            $($(
                $(#[$optional_attribute])*
                #[serde(default, skip_serializing_if = "Option::is_none")]
                pub $optional: Option<$optional_type>,
            )*)?
            $(
                /// Data of extensions.
                #[serde(default, rename = "_meta", skip_serializing_if = "Option::is_none")]
                pub $meta: Option<$meta_type>,
            )?
            $(
                /// Members that have no field of their own.
                #[serde(flatten)]
                pub $extra: $crate::JsonObject,
            )?
        }

        impl $name {
            /// Makes one from its required fields.
            pub fn new($($field: impl Into<$type>),*) -> Self {
                Self {
                    $($field: $field.into(),)*
                    $($($optional: None,)*)?
                    $($meta: None,)?
                    $($extra: $crate::JsonObject::new(),)?
                }
            }
        }
    };
}

mod apps;
mod capabilities;
mod content;
mod listing;
mod notifications;
mod questions;
mod results;
mod tasks;

pub use apps::*;
pub use capabilities::*;
pub use content::*;
pub use listing::*;
pub use notifications::*;
pub use questions::*;
pub use results::*;
pub use tasks::*;
