//! The last kernels and graphs that were launched in each stream.

use super::shards::{Shards, lock};
use crate::target::StreamId;
use hashlink::{LinkedHashSet, LruCache};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};

const KEPT_LAUNCHES: usize = 8;
/// Streams and kernels can die with their context, unseen, so each shard has a limit.
const MAX_STREAMS_PER_SHARD: usize = 256;
const MAX_NAMES_PER_SHARD: usize = 4096;
const MAX_LIBRARY_KERNELS: usize = 1 << 18;

static LAUNCHES: LazyLock<Shards<Launches>> = LazyLock::new(Shards::default);
/// The handles that are a `CUkernel`, since the driver names those through another call.
static LIBRARY_KERNELS: LazyLock<Mutex<LinkedHashSet<usize>>> = LazyLock::new(Mutex::default);
/// The watchdog's count of looks, which orders the streams' last launches well enough.
static LOOKS: AtomicU64 = AtomicU64::new(0);

/// A kernel's name as the driver gives it, which is mangled.
pub type Name = Arc<[u8]>;

struct Launches {
    streams: LruCache<StreamId, StreamLog>,
    names: LruCache<usize, Option<Name>>,
}

impl Default for Launches {
    fn default() -> Self {
        let streams = LruCache::new(MAX_STREAMS_PER_SHARD);
        Self { streams, names: LruCache::new(MAX_NAMES_PER_SHARD) }
    }
}

#[derive(Clone, Default)]
struct StreamLog {
    latest_first: VecDeque<Launch>,
    last_look: u64,
}

#[derive(Clone)]
pub struct Launch {
    pub handle: usize,
    pub work: Work,
    /// How many times in a row it was launched.
    pub count: u64,
}

#[derive(Clone, PartialEq)]
pub enum Work {
    Kernel(Option<Name>),
    Graph,
}

impl Launches {
    fn add(&mut self, stream: StreamId, handle: usize, work: Work) {
        let log = self.streams.entry(stream).or_insert_with(StreamLog::default);
        log.last_look = LOOKS.load(Relaxed);
        match log.latest_first.front_mut() {
            Some(last) if last.handle == handle && last.work == work => last.count += 1,
            _ => {
                log.latest_first.truncate(KEPT_LAUNCHES - 1);
                log.latest_first.push_front(Launch { handle, work, count: 1 });
            }
        }
    }
}

pub fn note_graph(stream: StreamId, graph: usize) {
    LAUNCHES.lock(stream.address()).add(stream, graph, Work::Graph);
}

/// `ask_name` is called at a kernel's first launch, and is told whether the handle is a `CUkernel`.
pub fn note_kernel(stream: StreamId, kernel: usize, ask_name: impl FnOnce(bool) -> Option<Name>) {
    let mut launches = LAUNCHES.lock(stream.address());
    let name = match launches.names.peek(&kernel) {
        Some(name) => name.clone(),
        None => {
            drop(launches);
            let is_library_kernel = lock(&LIBRARY_KERNELS).contains(&kernel);
            let name = ask_name(is_library_kernel);
            launches = LAUNCHES.lock(stream.address());
            launches.names.insert(kernel, name.clone());
            name
        }
    };
    launches.add(stream, kernel, Work::Kernel(name));
}

pub fn note_library_kernel(kernel: usize) {
    let mut kernels = lock(&LIBRARY_KERNELS);
    if kernels.insert(kernel) && kernels.len() > MAX_LIBRARY_KERNELS {
        kernels.pop_front();
    }
}

/// Call this when kernels are unloaded, since new ones can get their handles.
pub fn forget_names() {
    LAUNCHES.each().for_each(|mut launches| launches.names.clear());
}

pub fn forget_stream(stream: StreamId) {
    LAUNCHES.lock(stream.address()).streams.remove(&stream);
}

pub fn count_look() {
    LOOKS.fetch_add(1, Relaxed);
}

/// Returns the launches of one stream or of all, with the latest first in both lists.
pub fn latest(wanted: Option<StreamId>) -> Vec<(StreamId, VecDeque<Launch>)> {
    let mut logs = Vec::new();
    for launches in LAUNCHES.each() {
        let all = launches.streams.iter().map(|(stream, log)| (*stream, log.clone()));
        logs.extend(all.filter(|(stream, _)| wanted.is_none_or(|wanted| wanted == *stream)));
    }
    logs.sort_by_key(|(_, log)| std::cmp::Reverse(log.last_look));
    logs.into_iter().map(|(stream, log)| (stream, log.latest_first)).collect()
}
