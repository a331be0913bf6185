//! How servers, clients, tools, prompts and resources describe themselves.

use super::Annotations;
use crate::{JsonObject, Schema};

wire_struct! {
    /// The name and version of a client or server. It is self-reported, so prove nothing by it.
    Implementation {
        /// The name for programs.
        name: String,
        /// Any version string.
        #[serde(default)]
        version: String,
    }
    optional {
        /// The name for people.
        title: String,
        /// What it is for.
        description: String,
        /// Its home page.
        website_url: String,
        /// Pictures for a user interface.
        icons: Vec<Icon>,
    }
    keeps extra
}

wire_struct! {
    /// A picture for a user interface.
    Icon {
        /// An `https:` or `data:` URI.
        src: String,
    }
    optional {
        /// Such as `image/png`.
        mime_type: String,
        /// Such as `48x48`, or `any`.
        sizes: Vec<String>,
        /// The background that it suits: `light` or `dark`.
        theme: String,
    }
}

impl From<&str> for Icon {
    fn from(src: &str) -> Self {
        Self::new(src)
    }
}

wire_struct! {
    /// A tool, as `tools/list` gives it.
    ToolInfo {
        /// What it is called by.
        name: String,
        /// The schema of its arguments.
        input_schema: Schema,
    }
    optional {
        /// The name for people.
        title: String,
        /// What it does, for the model.
        description: String,
        /// The schema of its structured output.
        output_schema: Schema,
        /// Hints on how it behaves.
        annotations: ToolAnnotations,
        /// Pictures for a user interface.
        icons: Vec<Icon>,
    }
    has meta: JsonObject;
    keeps extra
}

wire_struct! {
    /// Hints on how a tool behaves. A client trusts them only as far as it trusts the server.
    #[derive(Default)]
    ToolAnnotations {}
    optional {
        /// The name for people.
        title: String,
        /// It changes nothing.
        read_only_hint: bool,
        /// It may delete or overwrite.
        destructive_hint: bool,
        /// Calling it again with the same arguments changes nothing more.
        idempotent_hint: bool,
        /// It reaches things outside a closed domain, such as the web.
        open_world_hint: bool,
    }
    keeps extra
}

wire_struct! {
    /// A prompt, as `prompts/list` gives it.
    PromptInfo {
        /// What it is called by.
        name: String,
    }
    optional {
        /// The name for people.
        title: String,
        /// What it is for.
        description: String,
        /// What it takes.
        arguments: Vec<PromptArgument>,
        /// Pictures for a user interface.
        icons: Vec<Icon>,
    }
    has meta: JsonObject;
    keeps extra
}

wire_struct! {
    /// One argument of a prompt. Its value is always a string.
    PromptArgument {
        /// Its key.
        name: String,
    }
    optional {
        /// The name for people.
        title: String,
        /// What it means.
        description: String,
        /// Whether it must be given.
        required: bool,
    }
    keeps extra
}

wire_struct! {
    /// A resource, as `resources/list` or a link gives it.
    ResourceInfo {
        /// What it is read by.
        uri: String,
        /// A short name, such as a file name.
        name: String,
    }
    optional {
        /// The name for people.
        title: String,
        /// What it holds.
        description: String,
        /// The type of its contents.
        mime_type: String,
        /// Its length in bytes.
        size: u64,
        /// Hints on how to use it.
        annotations: Annotations,
        /// Pictures for a user interface.
        icons: Vec<Icon>,
    }
    has meta: JsonObject;
    keeps extra
}

wire_struct! {
    /// A family of resources, as `resources/templates/list` gives it.
    TemplateInfo {
        /// An RFC 6570 template.
        uri_template: String,
        /// A short name.
        name: String,
    }
    optional {
        /// The name for people.
        title: String,
        /// What its resources hold.
        description: String,
        /// The type of their contents, if they all have the same.
        mime_type: String,
        /// Hints on how to use them.
        annotations: Annotations,
        /// Pictures for a user interface.
        icons: Vec<Icon>,
    }
    has meta: JsonObject;
    keeps extra
}
