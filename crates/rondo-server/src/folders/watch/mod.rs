//! Change notifications. A thread watches while anyone is subscribed.
//!
//! An event from the system only makes the thread look again, through the same confinement as a
//! read. Subscribers hear of what it then sees, so what is not served never causes a notification.

mod tree;

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use notify::{EventKind, event::ModifyKind};
use parking_lot::{Condvar, Mutex};
use rondo_wire::{RpcError, model::Change, names::method};
use tokio::sync::oneshot;
use tree::Tree;

use super::{Facts, Folders, Problem, path_of_uri};
use crate::{Catalog, Context, Result, Subscriber};

/// Events that come within this time count as one.
const SETTLE: Duration = Duration::from_millis(30);
/// Subscribed files are also looked at this often, for the system may have no watch to give.
const POLL: Duration = Duration::from_secs(2);
/// With more changed paths than this, everything is looked at again.
const MOST_EVENTS: usize = 4096;

#[derive(Clone)]
pub(super) struct Watching(Arc<Shared>);

struct Shared {
    folders: Folders,
    catalog: Catalog,
    state: Mutex<State>,
    woken: Condvar,
}

#[derive(Default)]
struct State {
    running: bool,
    /// Whether there is news for the thread.
    stirred: bool,
    next_id: u64,
    files: HashMap<u64, Arc<File>>,
    list_subscribers: usize,
    events: Events,
    /// Those who wait until the thread has caught up.
    waiting: Vec<oneshot::Sender<()>>,
}

#[derive(Default)]
struct Events {
    /// The paths that changed, and whether each came or went.
    paths: HashMap<PathBuf, bool>,
    /// Some were lost.
    overflowed: bool,
}

/// One subscription to one file.
struct File {
    uri: String,
    path: PathBuf,
    folders: Folders,
    subscriber: Subscriber,
    seen: Mutex<Option<(PathBuf, Facts)>>,
}

/// Ends a subscription when it is dropped.
pub(super) struct Guard(Watching, Option<u64>);

impl Watching {
    pub(super) fn new(folders: Folders, catalog: Catalog) -> Self {
        Self(Arc::new(Shared { folders, catalog, state: Mutex::default(), woken: Condvar::new() }))
    }

    pub(super) async fn subscribe(
        self,
        cx: Context,
        change: Change,
        subscriber: Subscriber,
    ) -> Result<Option<Guard>> {
        let file = match change {
            Change::Resources => None,
            Change::Resource(uri) => {
                let Some(path) = path_of_uri(&uri) else { return Ok(None) };
                let folders = self.0.folders.for_call(&cx).await?;
                let file = File { uri, path, folders, subscriber, seen: Mutex::default() };
                let Some(file) = cx.blocking(|_| file.begin()).await? else { return Ok(None) };
                Some(Arc::new(file))
            }
            _ => return Ok(None),
        };
        let guard = self.add(file)?;
        // A handshake subscribes unasked, and must not take longer for a larger tree.
        if cx.params().method() != method::INITIALIZE {
            self.caught_up().await;
        }
        Ok(Some(guard))
    }

    fn add(&self, file: Option<Arc<File>>) -> Result<Guard> {
        let mut state = self.0.state.lock();
        if !state.running {
            let watching = self.clone();
            std::thread::Builder::new().name("rondo-watch".into()).spawn(|| watching.run())?;
            state.running = true;
        }
        state.next_id += 1;
        let id = file.is_some().then_some(state.next_id);
        state.list_subscribers += usize::from(id.is_none());
        state.files.extend(id.zip(file));
        self.stir(&mut state);
        Ok(Guard(self.clone(), id))
    }

    /// Waits until all that is subscribed to is watched.
    pub(super) async fn caught_up(&self) {
        let (sender, done) = oneshot::channel();
        {
            let mut state = self.0.state.lock();
            if !state.running {
                return;
            }
            state.waiting.push(sender);
            self.stir(&mut state);
        }
        done.await.ok();
    }

    fn stir(&self, state: &mut State) {
        state.stirred = true;
        self.0.woken.notify_one();
    }

    fn record(&self, event: notify::Result<notify::Event>) {
        let Ok(event) = event else { return };
        let mut state = self.0.state.lock();
        let events = &mut state.events;
        events.overflowed |= event.need_rescan() || events.paths.len() >= MOST_EVENTS;
        let in_place = matches!(
            event.kind,
            EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_) | ModifyKind::Any)
        );
        if !events.overflowed {
            for path in event.paths {
                *events.paths.entry(path).or_default() |= !in_place;
            }
        }
        self.stir(&mut state);
    }

    fn run(self) {
        let recorder = self.clone();
        let mut tree = Tree::new(self.0.folders.clone(), move |event| recorder.record(event));
        let mut polled = Instant::now();
        loop {
            let mut state = self.0.state.lock();
            self.0.woken.wait_while_until(&mut state, |state| !state.stirred, polled + POLL);
            if state.waiting.is_empty() && !state.events.paths.is_empty() {
                parking_lot::MutexGuard::unlocked(&mut state, || std::thread::sleep(SETTLE));
            }
            state.stirred = false;
            let (events, waiting) =
                (std::mem::take(&mut state.events), std::mem::take(&mut state.waiting));
            let lists = state.list_subscribers > 0;
            if !lists && state.files.is_empty() {
                state.running = false;
                return;
            }
            let files: Vec<_> = state.files.values().cloned().collect();
            drop(state);

            let directories: BTreeSet<_> =
                files.iter().filter_map(|file| file.directory()).collect();
            let newly_watched = tree.watch_also(directories);
            if tree.update(lists, &events) {
                self.0.catalog.announce(&Change::Resources);
            }
            let due = polled.elapsed() >= POLL;
            for file in files {
                file.check(&events, due || events.overflowed, &newly_watched);
            }
            if due {
                polled = Instant::now();
            }
            drop(waiting);
        }
    }
}

impl File {
    /// `None` leaves a URI outside the folders to whatever else the server has.
    fn begin(self) -> Result<Option<Self>> {
        match self.folders.locate(&self.path) {
            Ok(_) => *self.seen.lock() = self.look(),
            Err(error) if matches!(error.problem(), Problem::Outside) => return Ok(None),
            Err(_) => return Err(RpcError::resource_not_found(&self.uri).into()),
        }
        Ok(Some(self))
    }

    fn look(&self) -> Option<(PathBuf, Facts)> {
        // A directory's times would tell of changes to what it does not serve.
        let entry = self.folders.find(&self.path).ok().filter(|entry| !entry.is_dir())?;
        Some((entry.path().into(), Facts { accessed: None, ..entry.facts().ok()? }))
    }

    fn directory(&self) -> Option<PathBuf> {
        self.seen.lock().as_ref()?.0.parent().map(Path::to_owned)
    }

    fn check(&self, events: &Events, due: bool, newly_watched: &BTreeSet<PathBuf>) {
        let unwatched = self.directory().is_some_and(|parent| newly_watched.contains(&parent));
        let mut seen = self.seen.lock();
        let named = seen.as_ref().is_some_and(|(real, _)| events.paths.contains_key(real));
        if due || named || unwatched || events.paths.contains_key(&self.path) {
            let now = self.look();
            // Two writes can be closer together than the clock of the file system can tell.
            if named || now != *seen {
                self.subscriber.notify(Change::Resource(self.uri.clone()));
            }
            *seen = now;
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let mut state = self.0.0.state.lock();
        match self.1 {
            Some(id) => drop(state.files.remove(&id)),
            None => state.list_subscribers -= 1,
        }
        self.0.stir(&mut state);
    }
}
