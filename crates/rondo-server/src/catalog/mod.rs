//! The tools, prompts and resources of a server.

#[macro_use]
mod entry;
mod completion;
mod lists;
mod prompt;
mod resource;
mod shelf;
mod tool;

use std::{
    any::TypeId,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

pub use completion::Completing;
pub(crate) use completion::complete;
use entry::Entry;
pub use lists::Listing;
pub(crate) use lists::{list_prompts, list_resources, list_templates, list_tools};
pub use prompt::Prompt;
pub(crate) use prompt::get_prompt;
pub use resource::Resource;
pub(crate) use resource::{check_watch, is_hidden, is_view, read_resource};
use rondo_wire::model::{Change, VIEW_SCHEME};
use shelf::Shelf;
pub use tool::Tool;
pub(crate) use tool::{call_tool, check_param_headers};

use crate::{SetupError, subscriptions::Hub};

/// A kind of entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// A tool, known by its name.
    Tool,
    /// A prompt, known by its name.
    Prompt,
    /// A resource or a template, known by its URI or its template.
    Resource,
}

impl Kind {
    pub(crate) fn capability(self) -> &'static str {
        match self {
            Self::Tool => "tools",
            Self::Prompt => "prompts",
            Self::Resource => "resources",
        }
    }

    fn change(self) -> Change {
        match self {
            Self::Tool => Change::Tools,
            Self::Prompt => Change::Prompts,
            Self::Resource => Change::Resources,
        }
    }
}

/// Changes what a running server offers, and tells the clients that subscribed.
///
/// Lists keep the order in which entries were added. It is cheap to clone.
#[derive(Clone, Default)]
pub struct Catalog(Arc<Shelves>);

#[derive(Default)]
struct Shelves {
    tools: Shelf<Tool>,
    prompts: Shelf<Prompt>,
    resources: Shelf<Resource>,
    templates: Shelf<Resource>,
    /// By kind. A capability stays declared when its last entry goes.
    declared: [AtomicBool; 3],
    completions: AtomicBool,
    views: AtomicBool,
    hub: Hub,
}

impl Catalog {
    /// Adds a tool, unless its name is bad or taken, or a schema is invalid.
    pub fn add_tool(&self, tool: Tool) -> Result<(), SetupError> {
        self.add(Kind::Tool, &self.0.tools, tool)
    }

    /// Adds a prompt, unless its name is bad or taken, or its arguments are not a struct.
    pub fn add_prompt(&self, prompt: Prompt) -> Result<(), SetupError> {
        self.add(Kind::Prompt, &self.0.prompts, prompt)
    }

    /// Adds a resource or a template, unless its URI is bad or taken, or does not fit its arguments.
    pub fn add_resource(&self, resource: Resource) -> Result<(), SetupError> {
        self.add(Kind::Resource, self.resource_shelf(resource.key()), resource)
    }

    /// Removes an entry, and says whether there was one. Its running calls go on.
    pub fn remove(&self, kind: Kind, key: &str) -> bool {
        let removed = match kind {
            Kind::Tool => self.0.tools.remove(key),
            Kind::Prompt => self.0.prompts.remove(key),
            Kind::Resource => self.resource_shelf(key).remove(key),
        };
        self.announce_if(removed, kind)
    }

    /// Hides an entry or shows it again, in its old place. Says whether that changed anything.
    pub fn set_enabled(&self, kind: Kind, key: &str, enabled: bool) -> bool {
        let changed = match kind {
            Kind::Tool => self.0.tools.set_enabled(key, enabled),
            Kind::Prompt => self.0.prompts.set_enabled(key, enabled),
            Kind::Resource => self.resource_shelf(key).set_enabled(key, enabled),
        };
        self.announce_if(changed, kind)
    }

    /// Tells subscribers of a change that the catalogue cannot see, such as to a resource's contents.
    pub fn announce(&self, change: &Change) {
        self.0.hub.announce(change);
    }

    fn add<T: Entry>(&self, kind: Kind, shelf: &Shelf<T>, mut entry: T) -> Result<(), SetupError> {
        let refuse = |entry: &T, cause: &str| {
            SetupError(format!("cannot add the {} `{}`: {cause}", T::NOUN, entry.key()))
        };
        entry.prepare().map_err(|cause| refuse(&entry, &cause))?;
        let completes = !entry.common().completers.is_empty();
        let is_view = entry.key().starts_with(VIEW_SCHEME);
        if let Some(refused) = shelf.insert(entry) {
            return Err(refuse(&refused, "there is one already"));
        }
        self.declare(kind);
        self.0.completions.fetch_or(completes, Relaxed);
        self.0.views.fetch_or(is_view, Relaxed);
        self.announce(&kind.change());
        Ok(())
    }

    fn announce_if(&self, changed: bool, kind: Kind) -> bool {
        if changed {
            self.announce(&kind.change());
        }
        changed
    }

    fn resource_shelf(&self, key: &str) -> &Shelf<Resource> {
        if key.contains('{') { &self.0.templates } else { &self.0.resources }
    }

    pub(crate) fn declare(&self, kind: Kind) {
        self.0.declared[kind as usize].store(true, Relaxed);
    }

    pub(crate) fn is_declared(&self, kind: Kind) -> bool {
        self.0.declared[kind as usize].load(Relaxed)
    }

    /// Whether a tool or a prompt has this name.
    #[cfg(feature = "metrics")]
    pub(crate) fn has_name(&self, name: &str) -> bool {
        self.0.tools.get(name).is_some() || self.0.prompts.get(name).is_some()
    }

    pub(crate) fn has_completions(&self) -> bool {
        self.0.completions.load(Relaxed)
    }

    pub(crate) fn has_views(&self) -> bool {
        self.0.views.load(Relaxed)
    }

    /// Checks that every view that a tool names can be read.
    pub(crate) fn check_views(&self) -> Result<(), SetupError> {
        let is_view = |template: &Resource| template.key().starts_with(VIEW_SCHEME);
        let templated = !self.0.templates.select(0, 1, is_view).is_empty();
        for tool in self.0.tools.select(0, usize::MAX, |tool| tool.view.is_some()) {
            let (name, view) = (tool.key(), tool.view.as_deref().unwrap_or_default());
            if !view.starts_with(VIEW_SCHEME) || !templated && self.0.resources.get(view).is_none()
            {
                return Err(SetupError(format!(
                    "the tool `{name}` names `{view}`, which is not a view: add one with `Server::view`"
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn hub(&self) -> &Hub {
        &self.0.hub
    }

    /// Checks that every entry has the shared state that it needs.
    pub(crate) fn check_needs(&self, has: impl Fn(&TypeId) -> bool) -> Result<(), SetupError> {
        self.0.tools.check_needs(&has)?;
        self.0.prompts.check_needs(&has)?;
        self.0.resources.check_needs(&has)?;
        self.0.templates.check_needs(&has)
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").finish_non_exhaustive()
    }
}
