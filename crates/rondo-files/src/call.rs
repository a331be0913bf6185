//! What every tool starts from.

use rondo_mcp::{
    Context, Error, Result, RpcError, Tool, ToolOutput,
    folders::{Entry, FileError, Folders, Problem, path_of_uri},
    model::Change,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{FileServer, output::Page};

/// One call, with the folders as its client may see them.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) cx: Context,
    pub(crate) folders: Folders,
    pub(crate) result_bytes: usize,
}

impl Call {
    pub(crate) async fn of(cx: &Context) -> Result<Self> {
        let settings = cx.state::<FileServer>();
        let folders = settings.folders.for_call(cx).await?;
        Ok(Self { cx: cx.clone(), folders, result_bytes: settings.result_bytes })
    }

    pub(crate) fn find(&self, path: &str) -> Result<Entry> {
        self.folders.find(path).map_err(|error| self.explain(error))
    }

    /// Adds where to look instead, to an error about a path outside the folders.
    pub(crate) fn explain(&self, error: FileError) -> Error {
        match error.problem() {
            Problem::Outside => Error::new(format!("{error}. {}", self.allowed())),
            _ => error.into(),
        }
    }

    pub(crate) fn allowed(&self) -> String {
        let paths: Vec<_> =
            self.folders.paths().iter().map(|path| path.to_string_lossy()).collect();
        if paths.is_empty() {
            return "No directory is allowed, because none of the client's roots overlaps the \
                    served folders. `--no-roots` serves them all the same."
                .into();
        }
        format!("Allowed directories:\n{}", paths.join("\n"))
    }

    pub(crate) fn page(&self, offset: Option<usize>) -> Page {
        Page::new(offset.unwrap_or(0), self.result_bytes)
    }
}

/// A tool that changes nothing, and runs where it may block.
pub(crate) fn reading<A, R>(name: &str, title: &str, run: fn(&Call, A) -> Result<R>) -> Tool
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
    R: ToolOutput + Send + 'static,
{
    let tool = Tool::new(name, move |cx: Context, arguments| async move {
        let call = Call::of(&cx).await?;
        cx.blocking(move |_| run(&call, arguments)).await
    });
    read_only(tool, title)
}

pub(crate) fn read_only(tool: Tool, title: &str) -> Tool {
    tool.title(title).read_only(true).open_world(false)
}

/// Refuses a subscription to a file outside the folders, which no other resource here could have.
pub(crate) async fn check_subscription(cx: Context, change: Change) -> Result<()> {
    let Change::Resource(uri) = change else { return Ok(()) };
    let Some(path) = path_of_uri(&uri) else { return Ok(()) };
    let call = Call::of(&cx).await?;
    let found = cx.blocking(move |_| call.folders.locate(path).is_ok()).await;
    found.ok_or_else(|| RpcError::resource_not_found(&uri).into())
}
