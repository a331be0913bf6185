//! The parameters of notifications, and what a subscription asks for.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{JsonObject, RequestId, names::method};

wire_struct! {
    /// How far a call has come.
    Progress {
        /// It grows with each report.
        progress: f64,
    }
    optional {
        /// Where it will end.
        total: f64,
        /// What is happening, for people.
        message: String,
        /// The token of the request. It is filled in when the report is sent.
        progress_token: RequestId,
    }
}

/// How much a log message matters. A graver level compares greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    /// Detail for developers.
    Debug,
    /// Normal operation.
    Info,
    /// Normal, but worth noting.
    Notice,
    /// Something may be wrong.
    Warning,
    /// Something failed.
    Error,
    /// A component failed.
    Critical,
    /// Someone must act now.
    Alert,
    /// The system is unusable.
    Emergency,
}

wire_struct! {
    /// A log message for the client.
    LogMessage {
        /// How much it matters.
        level: LogLevel,
        /// A string, or any other JSON.
        data: Value,
    }
    optional {
        /// Which part of the server speaks.
        logger: String,
    }
}

wire_struct! {
    /// Withdraws a request.
    Cancelled {
        /// The request.
        request_id: RequestId,
    }
    optional {
        /// Why, for logs.
        reason: String,
    }
}

/// The changes that a subscription asks for, or that a server agreed to send.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct SubscriptionFilter {
    /// Changes to the list of tools.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tools_list_changed: bool,
    /// Changes to the list of prompts.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub prompts_list_changed: bool,
    /// Changes to the lists of resources and templates.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resources_list_changed: bool,
    /// Changes to the contents of the resources with these URIs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_subscriptions: Vec<String>,
    /// What extensions add.
    #[serde(flatten)]
    pub extra: JsonObject,
}

impl SubscriptionFilter {
    /// Asks for changes to all three lists.
    pub fn lists() -> Self {
        Self {
            tools_list_changed: true,
            prompts_list_changed: true,
            resources_list_changed: true,
            ..Self::default()
        }
    }

    /// The changes that this asks for.
    pub fn changes(&self) -> impl Iterator<Item = Change> + '_ {
        let lists = [
            self.tools_list_changed.then_some(Change::Tools),
            self.prompts_list_changed.then_some(Change::Prompts),
            self.resources_list_changed.then_some(Change::Resources),
        ];
        let contents = self.resource_subscriptions.iter().cloned().map(Change::Resource);
        lists.into_iter().flatten().chain(contents)
    }
}

/// Something that changed on a server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Change {
    /// The list of tools.
    Tools,
    /// The list of prompts.
    Prompts,
    /// The list of resources or of templates.
    Resources,
    /// The contents of the resource with this URI.
    Resource(String),
}

impl Change {
    /// The notification that announces it.
    pub fn method(&self) -> &'static str {
        match self {
            Self::Tools => method::TOOLS_CHANGED,
            Self::Prompts => method::PROMPTS_CHANGED,
            Self::Resources => method::RESOURCES_CHANGED,
            Self::Resource(_) => method::RESOURCE_UPDATED,
        }
    }
}
