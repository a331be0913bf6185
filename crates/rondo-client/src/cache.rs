//! Results that the server allows to be reused, and the definitions of its tools.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use rondo_wire::{
    model::{CacheHint, Change},
    names::method,
};
use tokio::time::Instant;

use crate::{RawResult, catalogue::KnownTools, request::Call};

const MOST_ENTRIES: usize = 4096;
const MOST_BYTES: usize = 64 << 20;

pub(crate) const CACHEABLE: [&str; 6] = [
    method::DISCOVER,
    method::LIST_TOOLS,
    method::LIST_PROMPTS,
    method::LIST_RESOURCES,
    method::LIST_TEMPLATES,
    method::READ_RESOURCE,
];

#[derive(Default)]
pub(crate) struct Cache {
    state: Mutex<State>,
    /// Held while the tools are listed, so that many first calls list them once.
    pub(crate) listing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    entries: HashMap<Key, Entry>,
    bytes: usize,
    /// Grows with each change, so that a result that was overtaken on its way is not kept.
    generation: u64,
    tools_generation: u64,
    tools: Option<(u64, Arc<KnownTools>)>,
}

/// The method and its parameters.
type Key = (&'static str, Vec<u8>);

struct Entry {
    result: RawResult,
    received: Instant,
    hint: CacheHint,
    identity: u64,
}

/// The place of one request's result, as things stood before it was sent.
pub(crate) struct Slot<'a> {
    cache: &'a Cache,
    key: Key,
    generation: u64,
    identity: u64,
}

impl Cache {
    /// `None` unless the method and its parameters alone decide the result.
    pub(crate) fn slot(&self, call: &Call, identity: u64) -> Option<Slot<'_>> {
        let method = CACHEABLE.into_iter().find(|method| *method == call.method)?;
        let is_plain = call.resumed.is_empty() && call.meta.is_empty();
        if !is_plain || call.capabilities.is_some() || !call.client.settings().cache {
            return None;
        }
        let key = (method, call.params.clone().ok()?);
        Some(Slot { cache: self, key, generation: self.state.lock().generation, identity })
    }

    pub(crate) fn invalidate(&self, change: &Change) {
        let stale: &[&str] = match change {
            Change::Tools => &[method::LIST_TOOLS],
            Change::Prompts => &[method::LIST_PROMPTS],
            Change::Resources => &[method::LIST_RESOURCES, method::LIST_TEMPLATES],
            // The URI may be a part of what was read, so no read can be trusted.
            _ => &[method::READ_RESOURCE],
        };
        self.forget(stale);
    }

    pub(crate) fn forget(&self, methods: &[&str]) {
        let mut state = self.state.lock();
        state.generation += 1;
        state.retain(|(method, _), _| !methods.contains(method));
        if methods.contains(&method::LIST_TOOLS) {
            state.tools_generation += 1;
            state.tools = None;
        }
    }

    pub(crate) fn tools(&self, identity: u64) -> Option<Arc<KnownTools>> {
        let state = self.state.lock();
        state.tools.as_ref().filter(|(owner, _)| *owner == identity).map(|(_, all)| all.clone())
    }

    pub(crate) fn tools_generation(&self) -> u64 {
        self.state.lock().tools_generation
    }

    pub(crate) fn keep_tools(&self, tools: Arc<KnownTools>, identity: u64, generation: u64) {
        let mut state = self.state.lock();
        if state.tools_generation == generation {
            state.tools = Some((identity, tools));
        }
    }
}

impl State {
    fn retain(&mut self, mut keep: impl FnMut(&Key, &Entry) -> bool) {
        self.entries.retain(|key, entry| keep(key, entry));
        self.bytes = self.entries.iter().map(|(key, entry)| size(key, &entry.result)).sum();
    }

    fn has_room(&self, bytes: usize) -> bool {
        self.entries.len() < MOST_ENTRIES && self.bytes + bytes <= MOST_BYTES
    }
}

fn size(key: &Key, result: &RawResult) -> usize {
    key.1.len() + result.json().len()
}

impl Slot<'_> {
    pub(crate) fn get(&self) -> Option<RawResult> {
        let state = self.cache.state.lock();
        let entry = state.entries.get(&self.key)?;
        let is_ours = entry.hint.is_public() || entry.identity == self.identity;
        (is_ours && entry.received.elapsed() < entry.hint.ttl()).then(|| entry.result.clone())
    }

    /// `identity` is who the client is now. If that changed on the way, nobody owns the result.
    pub(crate) fn put(self, result: &RawResult, identity: u64) {
        let hint = result.decode::<CacheHint>().unwrap_or_default();
        let bytes = size(&self.key, result);
        let mut state = self.cache.state.lock();
        if let Some(old) = state.entries.remove(&self.key) {
            state.bytes -= size(&self.key, &old.result);
        }
        let is_owned = hint.is_public() || identity == self.identity;
        let is_current = state.generation == self.generation;
        if hint.ttl().is_zero() || !is_owned || !is_current || bytes > MOST_BYTES / 2 {
            return;
        }
        while !state.has_room(bytes) {
            // Dropping the older half keeps the cost of making room low for each entry.
            let mut times: Vec<_> = state.entries.values().map(|entry| entry.received).collect();
            let middle = times.len() / 2;
            let median = *times.select_nth_unstable(middle).1;
            state.retain(|_, entry| entry.received > median);
        }
        // A copy, because the original keeps a whole read buffer alive.
        let result = RawResult(result.json().into(), None);
        state.bytes += bytes;
        state.entries.insert(self.key, Entry { result, received: Instant::now(), hint, identity });
    }
}
