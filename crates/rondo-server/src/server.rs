//! The description of a server, from which each transport starts.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    fmt,
    sync::Arc,
};

use rondo_wire::{
    JsonObject, Notification, Revision,
    model::{CacheHint, Change, Discovery, Icon, Implementation, ServerCapabilities},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    BoxFuture, Caller, Catalog, Context, Kind, Limits, Next, Prompt, Reply, Resource, Result,
    Subscriber, Tool,
    dispatch::{CustomMethod, Introduce, Middleware, is_standard},
    store::{MemoryStore, Store},
    subscriptions::SubscribeHook,
    sync::Signal,
    token,
};

type NotificationHook = Arc<dyn Fn(&Notification, Option<&Caller>) + Send + Sync>;

/// An MCP server for clients of all five revisions.
///
/// Clones share their catalogue, state, store and shutdown, so one server can be on several
/// transports. The methods that add something panic on a mistake, naming the line that made it.
#[derive(Clone)]
#[must_use = "a server does nothing until it is run"]
pub struct Server {
    pub(crate) info: Implementation,
    pub(crate) instructions: Option<String>,
    pub(crate) catalog: Catalog,
    pub(crate) declared: ServerCapabilities,
    pub(crate) revisions: Vec<Revision>,
    pub(crate) cache: CacheHint,
    pub(crate) limits: Limits,
    pub(crate) state: HashMap<TypeId, Arc<dyn Any + Send + Sync>>,
    pub(crate) middleware: Vec<Middleware>,
    pub(crate) methods: HashMap<String, CustomMethod>,
    pub(crate) introduce: Option<Introduce>,
    pub(crate) listen_hook: Option<crate::subscriptions::ListenHook>,
    pub(crate) notification_hooks: Vec<NotificationHook>,
    pub(crate) subscribe_hooks: Vec<SubscribeHook>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) making: crate::tasks::Making,
    pub(crate) state_keys: Vec<[u8; 32]>,
    pub(crate) process_key: [u8; 32],
    pub(crate) at_least_once_steps: bool,
    pub(crate) shutdown: Shutdown,
    #[cfg(feature = "http")]
    pub(crate) allowed: crate::http::Allowed,
    #[cfg(feature = "auth")]
    pub(crate) gate: Option<Arc<crate::auth::Gate>>,
    #[cfg(feature = "metrics")]
    pub(crate) metrics: Option<Arc<crate::telemetry::metrics::Metrics>>,
}

/// What can be added to a server as a `T`: a [`Tool`], a [`Prompt`] or a [`Resource`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `{T}`",
    label = "not an entry",
    note = "mark the function `#[tool]`, `#[prompt]` or `#[resource]`",
    note = "then add `name::tool()`, `name::prompt()` or `name::resource()`, not the function"
)]
pub trait IntoEntry<T> {
    /// The entry.
    fn into_entry(self) -> T;
}

macro_rules! entries {
    ($($entry:ty),+) => {$(
        impl IntoEntry<Self> for $entry {
            fn into_entry(self) -> Self {
                self
            }
        }
    )+};
}

entries!(Tool, Prompt, Resource);

/// Shuts a server down gracefully, on every transport that it serves itself.
#[derive(Clone, Debug, Default)]
pub struct Shutdown(pub(crate) Arc<Signal>);

impl Shutdown {
    /// Refuses new calls, ends subscriptions, and gives running calls
    /// [`shutdown_grace`](Limits::shutdown_grace) to finish.
    pub fn begin(&self) {
        self.0.raise();
    }
}

impl Server {
    /// A server with this name and version, and nothing to offer yet.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self::with_info(Implementation::new(name, version))
    }

    /// A server with a full identity.
    pub fn with_info(info: Implementation) -> Self {
        Self {
            info,
            instructions: None,
            catalog: Catalog::default(),
            declared: ServerCapabilities::default(),
            revisions: Revision::ALL.into(),
            cache: CacheHint::default(),
            limits: Limits::default(),
            state: HashMap::new(),
            middleware: Vec::new(),
            methods: HashMap::new(),
            introduce: None,
            listen_hook: None,
            notification_hooks: Vec::new(),
            subscribe_hooks: Vec::new(),
            store: Arc::new(MemoryStore::new()),
            making: Default::default(),
            state_keys: Vec::new(),
            process_key: token::random_bytes(),
            at_least_once_steps: false,
            shutdown: Shutdown::default(),
            #[cfg(feature = "http")]
            allowed: crate::http::Allowed::default(),
            #[cfg(feature = "auth")]
            gate: None,
            #[cfg(feature = "metrics")]
            metrics: None,
        }
    }

    /// The server's name for people.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.info.title = Some(title.into());
        self
    }

    /// Adds a picture for user interfaces. It is sent with every result, so prefer a URL to data.
    pub fn icon(mut self, icon: impl Into<Icon>) -> Self {
        self.info.icons.get_or_insert_default().push(icon.into());
        self
    }

    /// Guidance for the model on how to use the server.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.instructions = Some(instructions.into());
        self
    }

    /// Adds a tool.
    #[track_caller]
    pub fn tool(self, tool: impl IntoEntry<Tool>) -> Self {
        expect_valid(self.catalog.add_tool(tool.into_entry()));
        self
    }

    /// Adds a prompt.
    #[track_caller]
    pub fn prompt(self, prompt: impl IntoEntry<Prompt>) -> Self {
        expect_valid(self.catalog.add_prompt(prompt.into_entry()));
        self
    }

    /// Adds a resource or a template.
    #[track_caller]
    pub fn resource(self, resource: impl IntoEntry<Resource>) -> Self {
        expect_valid(self.catalog.add_resource(resource.into_entry()));
        self
    }

    /// Declares a capability whose first entry is added later. One with entries needs no declaring.
    pub fn declare(self, kind: Kind) -> Self {
        self.catalog.declare(kind);
        self
    }

    /// Declares any capability, at a path such as `["experimental", "name"]`.
    pub fn capability(mut self, path: &[&str], settings: JsonObject) -> Self {
        self.declared.set(path, settings.into());
        self
    }

    /// Declares an extension, such as `com.example/search`. Add its requests with
    /// [`method`](Self::method).
    #[track_caller]
    pub fn extension(self, id: &str, settings: JsonObject) -> Self {
        assert!(
            rondo_wire::names::is_extension_id(id),
            "the extension `{id}` needs a prefix and a plain name, as in `com.example/search`"
        );
        self.capability(&["extensions", id], settings)
    }

    /// Adds a request of your own. Its result must be written as an object.
    #[track_caller]
    pub fn method<P, R, F>(
        mut self,
        name: &str,
        handler: impl Fn(Context, P) -> F + Send + Sync + 'static,
    ) -> Self
    where
        P: DeserializeOwned,
        R: Serialize,
        F: Future<Output = Result<R>> + Send + 'static,
    {
        assert!(
            !is_standard(name),
            "`{name}` is the protocol's own method; middleware can change it"
        );
        let method: CustomMethod = Arc::new(move |cx| {
            let work = handler(cx.clone(), cx.params().decode()?);
            Ok(Box::pin(async { Reply::new(&work.await?) }))
        });
        assert!(
            self.methods.insert(name.into(), method).is_none(),
            "the method `{name}` is added twice"
        );
        self
    }

    /// Wraps every request of 2026-07-28, known or not, and its like in earlier revisions, where
    /// `resources/subscribe` is shown as a listen. The first one added is the outermost.
    ///
    /// It may refuse the request, answer it itself, or change the reply. Like a handler it runs
    /// from the top in every round, may ask questions, and is dropped when a round ends with one.
    pub fn middleware<F>(
        mut self,
        wrap: impl Fn(Context, Next) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Reply>> + Send + 'static,
    {
        self.middleware.push(Arc::new(move |cx, next| Box::pin(wrap(cx, next))));
        self
    }

    /// Changes what `server/discover` and `initialize` say, for a server that learns it late or
    /// for each caller. An identity in the `_meta` stands in for the server's own.
    pub fn introduce<F>(
        mut self,
        change: impl Fn(Context, Discovery) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Discovery>> + Send + 'static,
    {
        self.introduce = Some(Arc::new(move |cx, own| Box::pin(change(cx, own))));
        self
    }

    /// Sees every notification from a client. It must not block.
    pub fn on_notification(
        mut self,
        hook: impl Fn(&Notification, Option<&Caller>) + Send + Sync + 'static,
    ) -> Self {
        self.notification_hooks.push(Arc::new(hook));
        self
    }

    /// Runs when a client subscribes to a change, to start watching for it.
    ///
    /// What the hook returns is dropped when the subscription ends. An error refuses it.
    pub fn on_subscribe<G, F>(
        mut self,
        hook: impl Fn(Context, Change, Subscriber) -> F + Send + Sync + 'static,
    ) -> Self
    where
        G: Send + 'static,
        F: Future<Output = Result<G>> + Send + 'static,
    {
        self.subscribe_hooks.push(Arc::new(move |cx, change, subscriber| -> BoxFuture<'_, _> {
            let guard = hook(cx, change, subscriber);
            Box::pin(async { Ok(Box::new(guard.await?) as Box<dyn Send>) })
        }));
        self
    }

    /// For relays: serves what a `subscriptions/listen` asks for beyond changes, such as `taskIds`,
    /// in place of this server's own tasks.
    ///
    /// The hook gets those members of the filter. It gives the ones that it agrees to, and work that
    /// starts after the acknowledgement and calls [`Context::notify`]. The stream ends with it.
    pub fn on_listen<F>(
        mut self,
        hook: impl Fn(Context, rondo_wire::JsonObject) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(rondo_wire::JsonObject, BoxFuture<'static, Result<()>>)>>,
        F: Send + 'static,
    {
        self.listen_hook = Some(Arc::new(move |cx, asked| Box::pin(hook(cx, asked))));
        self
    }

    /// Shares a value with all calls, which get it as [`State<T>`](crate::State).
    pub fn state<T: Send + Sync + 'static>(mut self, state: T) -> Self {
        self.state.insert(TypeId::of::<T>(), Arc::new(state));
        self
    }

    /// Serves only these revisions. Others are refused with -32022.
    #[track_caller]
    pub fn revisions(mut self, revisions: &[Revision]) -> Self {
        assert!(!revisions.is_empty(), "a server needs at least one revision");
        self.revisions =
            Revision::ALL.into_iter().filter(|known| revisions.contains(known)).collect();
        self
    }

    /// How long clients may keep the lists and the discovery result. The default is not at all.
    /// A list that depends on the caller is never public.
    pub fn cache(mut self, hint: CacheHint) -> Self {
        self.cache = hint;
        self
    }

    /// Changes limits. A time of over ten years, such as `Duration::MAX`, is taken as ten years.
    pub fn limits(mut self, change: impl FnOnce(&mut Limits)) -> Self {
        change(&mut self.limits);
        self.limits.bound_times();
        self
    }

    /// Where tasks are kept and steps are claimed. The default is this process's memory.
    pub fn store(mut self, store: impl Store) -> Self {
        self.store = Arc::new(store);
        self
    }

    /// The keys of `requestState`, instead of `RONDO_STATE_KEY`. The first seals and all open.
    pub fn state_keys(mut self, keys: impl IntoIterator<Item = [u8; 32]>) -> Self {
        self.state_keys = keys.into_iter().collect();
        self
    }

    /// Runs the steps of a call that began on another store, instead of refusing them. A round
    /// that is sent to two stores then runs its steps twice, with the same idempotency keys.
    pub fn at_least_once_steps(mut self) -> Self {
        self.at_least_once_steps = true;
        self
    }

    /// The handle that changes tools, prompts and resources while the server runs.
    pub fn catalog(&self) -> Catalog {
        self.catalog.clone()
    }

    /// The handle that shuts the server down.
    pub fn shutdown(&self) -> Shutdown {
        self.shutdown.clone()
    }
}

#[track_caller]
fn expect_valid(added: Result<(), crate::SetupError>) {
    if let Err(error) = added {
        panic!("{error}");
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("info", &self.info).finish_non_exhaustive()
    }
}
