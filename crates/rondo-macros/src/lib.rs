//! `#[tool]`, `#[prompt]` and `#[resource]`: sugar over Rondo's builders.
//!
//! Applications use them through `rondo-mcp`.

mod expand;
mod options;
mod parameters;

use expand::Kind;
use proc_macro::TokenStream;

/// Makes a function a tool. `name::tool()` gives the `Tool`, and the function stays as it is.
///
/// The doc comment becomes the description, and the parameters become the arguments. A function
/// that is not `async` runs on a thread where it may block.
///
/// | Parameter | Is |
/// |---|---|
/// | `cx: &Context` | The call |
/// | `db: State<Db>` | Shared state, which start-up checks is there |
/// | `#[args] query: Query` | All arguments as one struct |
/// | any other | One argument. It may have a doc comment, `#[serde(..)]` and `#[schemars(..)]` |
/// | `#[header("Region")] region: String` | An argument that HTTP clients mirror in a header |
///
/// Each option calls the method of `Tool` with its name: `name = ".."`, `title = ".."`,
/// `description = ".."`, `icon = ".."`, `visible = function`, `resumable`, `view = "ui://.."`,
/// `app_only`, and the hints `read_only`, `destructive`, `idempotent` and `open_world`, each of
/// which may be `= false`.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, function: TokenStream) -> TokenStream {
    expand::expand(Kind::Tool, options.into(), function.into()).into()
}

/// Makes a function a prompt. `name::prompt()` gives the `Prompt`.
///
/// It is written as a [`tool`](macro@tool) is, without the hints. `#[complete(function)]` on a
/// parameter suggests values for it.
#[proc_macro_attribute]
pub fn prompt(options: TokenStream, function: TokenStream) -> TokenStream {
    expand::expand(Kind::Prompt, options.into(), function.into()).into()
}

/// Makes a function a resource or a template. `name::resource()` gives the `Resource`.
///
/// The URI comes first, as in `#[resource("notes://{id}", mime_type = "text/markdown")]`, and its
/// variables are the parameters. Otherwise it is written as a [`prompt`](macro@prompt) is, with the
/// further options `mime_type`, `cache` and `list`.
#[proc_macro_attribute]
pub fn resource(options: TokenStream, function: TokenStream) -> TokenStream {
    expand::expand(Kind::Resource, options.into(), function.into()).into()
}
