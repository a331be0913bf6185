//! All that belongs to one user. Nothing in it is ever handed to another.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rondo_mcp::{Caller, Context};
use tokio::time::Instant;

use crate::{link::Link, upstream::Backend};

const MOST_TASKS: usize = 10_000;
/// How long a task is remembered after its user last asked about it.
const TASK_MEMORY: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub(crate) struct User {
    /// One for each server, in order.
    pub(crate) links: Vec<Arc<Link>>,
    /// A remote server takes all users for one, so the bridge must know whose each task is.
    tasks: Mutex<HashMap<String, Instant>>,
}

impl User {
    pub(crate) fn own_task(&self, id: String) {
        let mut tasks = self.tasks.lock();
        if tasks.len() >= MOST_TASKS
            && let Some(oldest) = tasks.values().min().copied()
        {
            tasks.retain(|_, used| *used > oldest);
        }
        tasks.insert(id, Instant::now());
    }

    pub(crate) fn may_see_task(&self, cx: &Context, id: &str) -> bool {
        cx.caller().is_none()
            || self.tasks.lock().get_mut(id).map(|used| *used = Instant::now()).is_some()
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    /// An issuer and a subject.
    Named(String, String),
    /// The one user that there is with no authorization.
    Anonymous,
    /// Whoever comes next. Its children have served nobody yet.
    Next,
}

pub(crate) struct Users {
    backends: Vec<Arc<Backend>>,
    known: Mutex<HashMap<Identity, Arc<User>>>,
}

impl Users {
    pub(crate) fn new(backends: Vec<Arc<Backend>>) -> Self {
        Self { backends, known: Mutex::default() }
    }

    pub(crate) fn get(&self, caller: Option<&Caller>) -> Arc<User> {
        let identity = caller.map_or(Identity::Anonymous, |caller| {
            Identity::Named(caller.issuer.clone(), caller.subject.clone())
        });
        let mut known = self.known.lock();
        if let Some(user) = known.get(&identity) {
            return user.clone();
        }
        let user = known.remove(&Identity::Next).unwrap_or_else(|| self.new_user());
        known.insert(identity, user.clone());
        user
    }

    /// What the next new user will get.
    pub(crate) fn next(&self) -> Arc<User> {
        self.known.lock().entry(Identity::Next).or_insert_with(|| self.new_user()).clone()
    }

    fn new_user(&self) -> Arc<User> {
        let links = self.backends.iter().cloned().map(Link::new).collect();
        Arc::new(User { links, tasks: Mutex::default() })
    }

    /// Stops what is idle, and forgets the users of whom nothing is left.
    pub(crate) fn sweep(&self) {
        self.known.lock().retain(|_, user| {
            user.links.iter().for_each(|link| link.stop_if_idle());
            let mut tasks = user.tasks.lock();
            tasks.retain(|_, used| used.elapsed() < TASK_MEMORY);
            let is_needed = |link: &Arc<Link>| Arc::strong_count(link) > 1 || !link.is_idle();
            Arc::strong_count(user) > 1 || !tasks.is_empty() || user.links.iter().any(is_needed)
        });
    }

    pub(crate) fn stop_all(&self) {
        let users = std::mem::take(&mut *self.known.lock());
        users.values().flat_map(|user| &user.links).for_each(|link| link.stop());
    }
}
