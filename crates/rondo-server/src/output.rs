//! What handlers may return.

use rondo_wire::{
    Schema,
    model::{Content, PromptMessage, PromptResult, ReadResult, ResourceContents, ToolResult},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Reply, Result, derive};

/// Structured output. A tool that returns it gets an output schema, and the same JSON as text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Json<T>(pub T);

/// What a tool may return.
#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    label = "not a tool's output",
    note = "return a string, a number, `Content`, `Vec<Content>`, `ToolResult` or a `Result` of one",
    note = "for your own type, derive `Serialize` and `JsonSchema` and return `Json<YourType>`"
)]
pub trait ToolOutput {
    /// The schema of the structured output, if there is any.
    fn output_schema() -> Option<Schema> {
        None
    }

    /// Turns the value into the tool's reply.
    fn into_reply(self) -> Result<Reply>;
}

/// What a prompt may return. A string or a `Content` is one message from the user.
#[diagnostic::on_unimplemented(
    message = "a prompt cannot return `{Self}`",
    label = "not a prompt's output",
    note = "return a string, `Content`, `Vec<PromptMessage>`, `PromptResult` or a `Result` of one"
)]
pub trait PromptOutput {
    /// Turns the value into the prompt's reply.
    fn into_reply(self) -> Result<Reply>;
}

/// What a resource may return. `None` means that it does not exist.
#[diagnostic::on_unimplemented(
    message = "a resource cannot return `{Self}`",
    label = "not a resource's output",
    note = "return a string, `Vec<u8>`, `ResourceContents`, or an `Option` or `Result` of one",
    note = "for your own type, derive `Serialize` and return `Json<YourType>`"
)]
pub trait ResourceOutput {
    /// Turns the value into the resource's reply. An empty `uri` stands for the one that was read.
    fn into_reply(self) -> Result<Reply>;
}

macro_rules! outputs {
    ($trait:ident: $($($type:ty),+ => |$value:ident| $reply:expr;)+) => {
        $($(
            #[diagnostic::do_not_recommend]
            impl $trait for $type {
                fn into_reply(self) -> Result<Reply> {
                    let $value = self;
                    Ok($reply.into())
                }
            }
        )+)+
    };
}

outputs! { ToolOutput:
    Reply, ToolResult, crate::InputRequired => |reply| reply;
    () => |_nothing| ToolResult::default();
    String, &'static str => |text| ToolResult::new([Content::text(text)]);
    Content => |content| ToolResult::new([content]);
    Vec<Content> => |content| ToolResult::new(content);
    bool, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, f32, f64 =>
        |value| ToolResult::new([Content::text(value.to_string())]);
}

outputs! { PromptOutput:
    Reply, PromptResult, crate::InputRequired => |reply| reply;
    String, &'static str, Content => |content| PromptResult::new([PromptMessage::user(content)]);
    PromptMessage => |message| PromptResult::new([message]);
    Vec<PromptMessage> => |messages| PromptResult::new(messages);
}

outputs! { ResourceOutput:
    Reply, ReadResult, crate::InputRequired => |reply| reply;
    String, &'static str => |text| ReadResult::new([ResourceContents::text("", text)]);
    Vec<u8>, &'static [u8] => |bytes| ReadResult::new([ResourceContents::blob("", bytes)]);
    ResourceContents => |contents| ReadResult::new([contents]);
    Vec<ResourceContents> => |contents| ReadResult::new(contents);
}

impl<T: Serialize + JsonSchema> ToolOutput for Json<T> {
    fn output_schema() -> Option<Schema> {
        Some(derive::output::<T>())
    }

    fn into_reply(self) -> Result<Reply> {
        Ok(ToolResult::structured(&self.0)?.into())
    }
}

impl<T: Serialize> ResourceOutput for Json<T> {
    fn into_reply(self) -> Result<Reply> {
        let contents = ResourceContents::text("", serde_json::to_string(&self.0)?);
        contents.with_mime_type("application/json").into_reply()
    }
}

impl<T: ResourceOutput> ResourceOutput for Option<T> {
    fn into_reply(self) -> Result<Reply> {
        self.map_or_else(|| Ok(ReadResult::new([]).into()), T::into_reply)
    }
}

// These take only our own error, so that `Ok(..)` in a closure needs no type annotation.
impl<T: ToolOutput> ToolOutput for Result<T> {
    fn output_schema() -> Option<Schema> {
        T::output_schema()
    }

    fn into_reply(self) -> Result<Reply> {
        self?.into_reply()
    }
}

impl<T: PromptOutput> PromptOutput for Result<T> {
    fn into_reply(self) -> Result<Reply> {
        self?.into_reply()
    }
}

impl<T: ResourceOutput> ResourceOutput for Result<T> {
    fn into_reply(self) -> Result<Reply> {
        self?.into_reply()
    }
}
