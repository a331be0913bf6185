//! Folders as `file://` resources.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use rondo_wire::{
    RpcError,
    model::{ResourceContents, ResourceInfo},
    names::method,
};

use super::{Encoding, Entry, Folders, Problem, path_of_uri, uri, walk::Bookmark, watch::Watching};
use crate::{
    Completing, Context, Error, Listing, NoArgs, Resource, ResourceOutput, Result, Server,
    error::Failure,
};

impl Server {
    /// Serves the files in `folders` as `file://` resources, which clients can list, read and
    /// subscribe to. Each folder gets a template whose `path` completes.
    #[track_caller]
    pub fn files(mut self, folders: Folders) -> Self {
        let watching = Watching::new(folders.clone(), self.catalog());
        for top in folders.paths() {
            self = self.resource(template(&folders, top, &watching));
        }
        let respelled = folders.clone();
        self.on_subscribe(move |cx, change, subscriber| {
            watching.clone().subscribe(cx, change, subscriber)
        })
        // A URI has many spellings, and a template matches only one.
        .middleware(move |cx, next| {
            let folders =
                (cx.params().method() == method::READ_RESOURCE).then(|| respelled.clone());
            async move {
                match (next.run().await, folders) {
                    (Err(Error(Failure::Protocol(error))), Some(folders))
                        if error.is_resource_not_found() =>
                    {
                        read(cx, folders).await?.ok_or(error)?.into_reply()
                    }
                    (reply, _) => reply,
                }
            }
        })
    }
}

fn template(folders: &Folders, top: &Path, watching: &Watching) -> Resource {
    let base = uri::uri_of(&top.to_string_lossy());
    let template = format!("{}/{{+path}}", base.trim_suffix('/'));
    let name = top.file_name().unwrap_or(top.as_os_str()).to_string_lossy();
    let reading = folders.clone();
    let [listing, completing] = [(); 2].map(|()| (folders.clone(), top.to_owned()));
    let (watching, bookmark) = (watching.clone(), Arc::<Mutex<Bookmark>>::default());
    Resource::new(template, name, move |cx, NoArgs {}| read(cx, reading.clone()))
        .description(format!("The files in {}", top.display()))
        .list(move |cx, page| {
            let (folders, top) = listing.clone();
            let (watching, bookmark) = (watching.clone(), bookmark.clone());
            async move {
                let narrowed = folders.for_call(&cx).await?;
                // What changes after this list must not slip past a watcher that is still starting.
                watching.caught_up().await;
                cx.blocking(move |_| list(&folders, &narrowed, &top, &page, &bookmark)).await
            }
        })
        .complete("path", move |cx, typed| {
            let (folders, top) = completing.clone();
            async move {
                let folders = folders.for_call(&cx).await?;
                Ok(cx.blocking(move |_| complete(&folders, &top, &typed)).await)
            }
        })
}

async fn read(cx: Context, folders: Folders) -> Result<Option<ResourceContents>> {
    let uri = cx.target().unwrap_or_default().into_owned();
    let Some(path) = path_of_uri(&uri) else { return Ok(None) };
    let folders = folders.for_call(&cx).await?;
    let read = folders.soon(&cx, move |folders| {
        let file = folders.find(&path)?;
        let bytes = file.read()?;
        Ok(file.labelled(match Encoding::decode(&bytes) {
            Some(text) => ResourceContents::text(&uri, text),
            None => ResourceContents::blob(&uri, bytes),
        }))
    });
    match read.await {
        Ok(contents) => Ok(Some(contents)),
        Err(error) => match error.problem() {
            Problem::Outside | Problem::NotFound => Ok(None),
            Problem::Io(_) => Err(error.into()),
            _ => Err(RpcError::invalid_params(error.to_string()).into()),
        },
    }
}

impl Entry {
    /// Gives contents of this file the type that its name suggests, unless they belie it.
    pub(crate) fn labelled(&self, contents: ResourceContents) -> ResourceContents {
        let plain = if contents.text.is_some() { "text/plain" } else { "application/octet-stream" };
        let fits = |suggested: &&str| match contents.text {
            Some(_) => *suggested != "application/octet-stream",
            None => !suggested.starts_with("text/"),
        };
        let mime_type = self.mime_type().filter(fits).unwrap_or(plain);
        contents.with_mime_type(mime_type)
    }

    pub(crate) fn describe(&self, uri: String, name: &str) -> ResourceInfo {
        let mut info = ResourceInfo::new(uri, name);
        info.mime_type = self.mime_type().map(String::from);
        info.size = self.facts().ok().map(|facts| facts.size);
        info
    }
}

fn list(
    all: &Folders,
    seen: &Folders,
    top: &Path,
    page: &Listing,
    bookmark: &Mutex<Bookmark>,
) -> Result<Vec<ResourceInfo>> {
    let after = page.after.as_deref().and_then(path_of_uri);
    // A file is listed once, under the innermost folder and the outermost root that hold it.
    let owner = |path: &Path| all.paths().iter().filter(|top| path.starts_with(top)).max().cloned();
    let mut starts: Vec<&PathBuf> =
        seen.paths().iter().filter(|start| owner(start).as_deref() == Some(top)).collect();
    starts.sort();
    starts.dedup_by(|inner, outer| inner.starts_with(outer));
    let known = std::mem::take(&mut *bookmark.lock());
    let (mut found, fresh) = (Vec::new(), Bookmark::default());
    for start in starts {
        let (last, known) = match after.as_ref().map(|after| (after, after.strip_prefix(start))) {
            Some((_, Ok(last))) => (last, &known),
            Some((after, _)) if after > start => continue,
            _ => (Path::new(""), &fresh),
        };
        let mut walk = match seen.find(start).and_then(|start| start.walk_after(last, known)) {
            Err(error) if error.is_passed_over() => continue,
            walk => walk?,
        };
        while found.len() < page.limit
            && let Some(entry) = walk.next().transpose()?
        {
            let path = Path::new(entry.path());
            if !entry.is_dir() {
                let name = path.strip_prefix(top).unwrap_or(path).to_string_lossy();
                found.push(entry.describe(entry.uri(), &name));
            } else if all.paths().iter().any(|other| other == path) {
                walk.prune();
            }
        }
        if found.len() == page.limit {
            *bookmark.lock() = walk.bookmark();
            break;
        }
    }
    Ok(found)
}

/// Suggests the next name, as a shell does.
fn complete(folders: &Folders, top: &Path, typed: &Completing) -> Vec<String> {
    let (directory, begun) = typed.value.split_at(typed.value.rfind('/').map_or(0, |at| at + 1));
    let path = top.join(directory.trim_start_matches('/'));
    let entries = folders.find(path).and_then(|directory| directory.list()).unwrap_or_default();
    let begun = begun.to_lowercase();
    let fitting = entries.iter().filter(|entry| entry.name().to_lowercase().starts_with(&begun));
    fitting
        .map(|entry| {
            format!("{directory}{}{}", entry.name(), if entry.is_dir() { "/" } else { "" })
        })
        .collect()
}
