//! What clients and servers declare. Both are kept whole, so that nothing unknown is lost.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::JsonObject;

macro_rules! capabilities {
    ($(#[$attribute:meta])* $name:ident) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize)]
        #[serde(transparent)]
        pub struct $name(pub JsonObject);

        impl $name {
            /// The value at a path of keys, such as `["elicitation", "url"]`, unless it is `null`
            /// or `false`.
            pub fn get(&self, path: &[&str]) -> Option<&Value> {
                get(&self.0, path)
            }

            /// Whether a capability is declared.
            pub fn has(&self, path: &[&str]) -> bool {
                self.get(path).is_some()
            }

            /// The settings of an extension, if it is declared.
            pub fn extension(&self, id: &str) -> Option<&Value> {
                self.get(&["extensions", id])
            }

            /// Declares a capability, keeping the settings that it has already.
            #[must_use]
            pub fn with(mut self, path: &[&str]) -> Self {
                object_at(&mut self.0, path);
                self
            }

            /// Takes back the Tasks extension, which no revision before 2026-07-28 can have.
            pub fn remove_tasks(&mut self) {
                if let Some(Value::Object(extensions)) = self.0.get_mut("extensions")
                    && extensions.shift_remove(super::TASKS).is_some()
                    && extensions.is_empty()
                {
                    self.0.shift_remove("extensions");
                }
            }

            /// Sets the value at a path of keys.
            pub fn set(&mut self, path: &[&str], value: Value) {
                if let Some((key, parents)) = path.split_last() {
                    object_at(&mut self.0, parents).insert((*key).into(), value);
                }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            /// Anything but an object declares nothing.
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Ok(match Value::deserialize(deserializer)? {
                    Value::Object(declared) => Self(declared),
                    _ => Self::default(),
                })
            }
        }
    };
}

capabilities! {
    /// What a client can do.
    ClientCapabilities
}

capabilities! {
    /// What a server offers.
    ServerCapabilities
}

impl ClientCapabilities {
    /// Whether the client shows forms. An `elicitation` that names no mode means that it does.
    pub fn forms(&self) -> bool {
        self.has(&["elicitation", "form"]) || self.has(&["elicitation"]) && !self.urls()
    }

    /// Whether the client offers to open URLs.
    pub fn urls(&self) -> bool {
        self.has(&["elicitation", "url"])
    }

    /// Whether the client lends its model.
    pub fn sampling(&self) -> bool {
        self.has(&["sampling"])
    }

    /// Whether the client lists its roots.
    pub fn roots(&self) -> bool {
        self.has(&["roots"])
    }
}

fn get<'a>(root: &'a JsonObject, path: &[&str]) -> Option<&'a Value> {
    let (first, rest) = path.split_first()?;
    let value = rest.iter().try_fold(root.get(*first)?, |value, key| value.get(key))?;
    (!matches!(value, Value::Null | Value::Bool(false))).then_some(value)
}

fn object_at<'a>(root: &'a mut JsonObject, path: &[&str]) -> &'a mut JsonObject {
    path.iter().fold(root, |parent, key| {
        let child = parent.entry(*key).or_insert(Value::Null);
        if !child.is_object() {
            *child = JsonObject::new().into();
        }
        child.as_object_mut().expect("it was just made an object")
    })
}
