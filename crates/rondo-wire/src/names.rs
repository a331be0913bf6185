//! The protocol's method names and reserved `_meta` keys, and its rules for other names.

macro_rules! names {
    ($($constant:ident = $name:literal,)*) => {
        $(#[doc = concat!("`", $name, "`")] pub const $constant: &str = $name;)*
    };
}

/// Requests and notifications.
pub mod method {
    names! {
        DISCOVER = "server/discover",
        LIST_TOOLS = "tools/list",
        CALL_TOOL = "tools/call",
        LIST_PROMPTS = "prompts/list",
        GET_PROMPT = "prompts/get",
        LIST_RESOURCES = "resources/list",
        LIST_TEMPLATES = "resources/templates/list",
        READ_RESOURCE = "resources/read",
        COMPLETE = "completion/complete",
        LISTEN = "subscriptions/listen",
        ELICIT = "elicitation/create",
        SAMPLE = "sampling/createMessage",
        LIST_ROOTS = "roots/list",
        ACKNOWLEDGED = "notifications/subscriptions/acknowledged",
        CANCELLED = "notifications/cancelled",
        PROGRESS = "notifications/progress",
        LOG = "notifications/message",
        TOOLS_CHANGED = "notifications/tools/list_changed",
        PROMPTS_CHANGED = "notifications/prompts/list_changed",
        RESOURCES_CHANGED = "notifications/resources/list_changed",
        RESOURCE_UPDATED = "notifications/resources/updated",
    }

    // The Tasks extension.
    names! {
        GET_TASK = "tasks/get",
        UPDATE_TASK = "tasks/update",
        CANCEL_TASK = "tasks/cancel",
        TASK_CHANGED = "notifications/tasks",
    }

    // Only revisions before 2026-07-28 have these.
    names! {
        INITIALIZE = "initialize",
        INITIALIZED = "notifications/initialized",
        PING = "ping",
        SET_LOG_LEVEL = "logging/setLevel",
        SUBSCRIBE = "resources/subscribe",
        UNSUBSCRIBE = "resources/unsubscribe",
        ROOTS_CHANGED = "notifications/roots/list_changed",
    }
}

/// Keys of `_meta`.
pub mod meta {
    names! {
        PROTOCOL_VERSION = "io.modelcontextprotocol/protocolVersion",
        CLIENT_INFO = "io.modelcontextprotocol/clientInfo",
        CLIENT_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities",
        LOG_LEVEL = "io.modelcontextprotocol/logLevel",
        SERVER_INFO = "io.modelcontextprotocol/serverInfo",
        SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId",
        PROGRESS_TOKEN = "progressToken",
    }
}

/// HTTP headers, in lower case.
pub mod header {
    names! {
        PROTOCOL_VERSION = "mcp-protocol-version",
        METHOD = "mcp-method",
        NAME = "mcp-name",
        PARAM_PREFIX = "mcp-param-",
        SESSION_ID = "mcp-session-id",
    }
}

/// Whether `id` can name an extension: it is a `_meta` key with a prefix, as `com.example/search` is.
pub fn is_extension_id(id: &str) -> bool {
    let is_word = |word: &str, marks: &[char]| {
        word.trim_matches(marks) == word
            && word.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(&c))
    };
    let is_label = |label: &str| {
        label.starts_with(|c: char| c.is_ascii_alphabetic()) && is_word(label, &['-'])
    };
    id.split_once('/').is_some_and(|(prefix, name)| {
        prefix.split('.').all(is_label) && is_word(name, &['-', '_', '.'])
    })
}

/// Whether `uri` starts with a scheme and a colon.
pub fn has_scheme(uri: &str) -> bool {
    uri.split_once(':').is_some_and(|(scheme, _)| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    })
}
