//! The Skills extension: its requests, over folders of skills.

mod shelf;

use std::path::Path;

use rondo_wire::{Base64, JsonObject, RpcError, model::CacheHint, skills};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use shelf::Shelf;

use crate::{Context, NoArgs, Resource, Result, Server, SetupError, folders::Folders};

/// Each entry lists all its skill's files, so a page holds fewer than that of another list.
const PAGE_SKILLS: usize = 100;

/// Folders of [Agent Skills](https://agentskills.io), to publish with [`Server::skills`].
///
/// Each directory with a `SKILL.md` is a skill, at any depth. Files are read when they are asked
/// for, so edits show at once.
#[derive(Clone, Debug)]
pub struct Skills(Shelf);

impl Skills {
    /// Opens folders, and checks that they hold skills and that each is valid.
    pub fn open(paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self, SetupError> {
        let shelf = Shelf::new(Folders::open(paths)?);
        shelf.check().map_err(|error| SetupError(error.to_string()))?;
        Ok(Self(shelf))
    }
}

#[derive(Deserialize)]
struct Paged {
    cursor: Option<String>,
}

#[derive(Deserialize)]
struct Aimed {
    uri: String,
    cursor: Option<String>,
}

impl Server {
    /// Publishes skills as `skill://` resources, with the Skills extension and its directory reads.
    #[track_caller]
    pub fn skills(self, Skills(shelf): Skills) -> Self {
        let files = Resource::new("skill://{+path}", "skills", |cx, NoArgs {}| {
            on_shelf(cx, |cx, shelf| shelf.read(&cx.target().unwrap_or_default()))
        });
        let files = files.description("The files of the server's skills").list(|cx, page| {
            on_shelf(cx, move |_, shelf| shelf.resources(page.after.as_deref(), page.limit))
        });
        let settings = JsonObject::from_iter([("directoryRead".into(), true.into())]);
        self.state(shelf)
            .resource(files)
            .extension(skills::EXTENSION, settings)
            .method(skills::LIST, |cx, paged| on_shelf(cx, |_, shelf| list(shelf, paged)))
            .method(skills::GET, |cx, aimed| on_shelf(cx, |_, shelf| get(shelf, aimed)))
            .method(skills::READ_DIRECTORY, |cx, aimed| {
                on_shelf(cx, |cx, shelf| read_directory(cx, shelf, aimed))
            })
    }
}

async fn on_shelf<T: Send + 'static>(
    cx: Context,
    work: impl FnOnce(&Context, &Shelf) -> Result<T> + Send + 'static,
) -> Result<T> {
    cx.blocking(|cx| work(cx, &cx.state::<Shelf>())).await
}

fn list(shelf: &Shelf, Paged { cursor }: Paged) -> Result<Value> {
    let found = shelf.skills(after(cursor)?)?.take(PAGE_SKILLS + 1).collect();
    Ok(page(json!(CacheHint::default()), "skills", found, PAGE_SKILLS, |skill| skill.uri()))
}

fn get(shelf: &Shelf, Aimed { uri, .. }: Aimed) -> Result<Value> {
    let mut result = json!(CacheHint::default());
    result["skill"] = json!(shelf.skill(&uri)?);
    Ok(result)
}

fn read_directory(cx: &Context, shelf: &Shelf, Aimed { uri, cursor }: Aimed) -> Result<Value> {
    let (after, most) = (after(cursor)?, cx.engine().limits().page_entries.max(1));
    let mut children = shelf.children(&uri)?.ok_or_else(|| RpcError::unknown("directory", &uri))?;
    children.retain(|child| child.uri > after);
    Ok(page(json!({}), "resources", children, most, |child| &child.uri))
}

/// The URI that a page starts after.
fn after(cursor: Option<String>) -> Result<String, RpcError> {
    let Some(cursor) = cursor else { return Ok(String::new()) };
    let uri = Base64::Url.decode(cursor).and_then(|uri| String::from_utf8(uri).ok());
    uri.filter(|uri| uri.starts_with(shelf::SCHEME))
        .ok_or_else(|| RpcError::invalid_params("Invalid cursor: list again from the start"))
}

fn page<T: Serialize>(
    mut result: Value,
    key: &str,
    items: Vec<T>,
    most: usize,
    uri: fn(&T) -> &str,
) -> Value {
    result[key] = json!(items[..items.len().min(most)]);
    if items.len() > most {
        result["nextCursor"] = Base64::Url.encode(uri(&items[most - 1])).into();
    }
    result
}
