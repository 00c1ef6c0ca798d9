//! The events that markers use again and again.
//!
//! Creating and destroying an event costs more than recording it, and destroying can block. So when
//! a marker's last clone is dropped, its event goes to its context's [`Pool`], pending or not: the
//! next record replaces the old one. An event in use holds its stream's state, and through that or
//! its owner, the context. An idle one holds neither, or the context would keep itself alive.

use crate::cuda::driver::{Handle, Owner, was_reset};
use crate::cuda::verdict::WaitsAhead;
use crate::os::fork;
use crate::sys::{CUcontext, CUevent};
use crate::wait::{Position, StreamHistory};
use crossbeam_queue::ArrayQueue;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use triomphe::UniqueArc;

const SHARDS: usize = 16;
const UNTIMED_PER_SHARD: usize = 512;
/// The profiler holds two for each scope until it collects.
const TIMED_PER_SHARD: usize = 2048;

/// An event, pooled together with its reference count so that marking does not allocate.
pub(crate) struct PooledEvent {
    pub raw: Handle<CUevent>,
    timed: bool,
    pub complete: AtomicBool,
    /// After an error the event's state is unknown, so it is not reused.
    pub spoiled: AtomicBool,
    pub position: Position,
    pub waits_ahead: WaitsAhead,
    /// `None` in the pool, which must not keep its own context alive.
    pub stream: Option<Arc<StreamState>>,
    /// Keeps the context alive if the stream's state does not.
    pub context_owner: Option<Owner>,
}

impl PooledEvent {
    pub fn new(raw: Handle<CUevent>, timed: bool) -> UniqueArc<Self> {
        UniqueArc::new(Self {
            raw,
            timed,
            complete: AtomicBool::new(false),
            spoiled: AtomicBool::new(false),
            position: Position::default(),
            waits_ahead: WaitsAhead::default(),
            stream: None,
            context_owner: None,
        })
    }

    /// Keeps an event that no marker holds for reuse, or destroys it.
    #[inline]
    pub fn recycle(mut event: UniqueArc<Self>) {
        // One of these two keeps the context alive until the event is in the pool, or destroyed.
        let stream = event.stream.take();
        let _owner = event.context_owner.take();
        if let Some(stream) = stream.as_ref().filter(|_| !fork::in_child()) {
            let pooled = if *event.spoiled.get_mut() {
                Err(event)
            } else {
                stream.pool.shard(stream.shard, event.timed).push(event)
            };
            if let Some(event) = pooled.err().filter(|_| !stream.context_was_reset()) {
                Self::destroy(event);
            }
        }
    }

    /// Destroys the driver's event. The caller keeps its context alive, and has ruled out a reset.
    fn destroy(event: UniqueArc<Self>) {
        // SAFETY: this is the handle's only holder, and is consumed.
        let _ = unsafe { driver!(cuEventDestroy(event.raw.0)) };
    }
}

/// What the driver has said about a stream.
#[derive(Clone, Copy)]
pub(crate) struct StreamIdentity {
    pub id: u64,
    pub is_blocking: bool,
}

/// What a stream's markers share.
pub(crate) struct StreamState {
    pub history: StreamHistory,
    /// It is asked for only if the stream may stand behind a wait that can break.
    pub identity: OnceLock<StreamIdentity>,
    pool: Arc<Pool>,
    shard: usize,
    /// This is set only for a stream of ours. Nobody tells us when another crate's is destroyed,
    /// so its state must not keep the context alive.
    _context_owner: Option<Owner>,
}

impl StreamState {
    pub fn new(pool: Arc<Pool>, context_owner: Option<Owner>) -> Arc<Self> {
        // The serial counts up, so that streams made one after another use different shards.
        static SERIAL: AtomicUsize = AtomicUsize::new(0);
        Arc::new(Self {
            history: StreamHistory::default(),
            identity: OnceLock::new(),
            pool,
            shard: SERIAL.fetch_add(1, Ordering::Relaxed) % SHARDS,
            _context_owner: context_owner,
        })
    }

    #[inline]
    pub fn context_id(&self) -> u64 {
        self.pool.context_id
    }

    /// The caller holds one of the stream's markers, or what that held.
    pub fn context_was_reset(&self) -> bool {
        // SAFETY: a marker keeps its context alive.
        unsafe { was_reset(self.pool.context, self.pool.context_id) }
    }

    #[inline]
    pub fn take_pooled(&self, timed: bool) -> Option<UniqueArc<PooledEvent>> {
        self.pool.shard(self.shard, timed).pop()
    }
}

type Shard = OnceLock<Box<ArrayQueue<UniqueArc<PooledEvent>>>>;

/// One context's idle events: bounded, lock-free, and sharded by stream.
pub(crate) struct Pool {
    context: Handle<CUcontext>,
    context_id: u64,
    /// Each shard has a queue of untimed events, and one of timed events.
    shards: [[Shard; 2]; SHARDS],
}

impl Pool {
    pub fn new(context: Handle<CUcontext>, context_id: u64) -> Arc<Self> {
        Arc::new(Self { context, context_id, shards: Default::default() })
    }

    #[inline]
    fn shard(&self, index: usize, timed: bool) -> &ArrayQueue<UniqueArc<PooledEvent>> {
        let capacity = if timed { TIMED_PER_SHARD } else { UNTIMED_PER_SHARD };
        self.shards[index][usize::from(timed)].get_or_init(|| Box::new(ArrayQueue::new(capacity)))
    }

    /// Destroys every idle event. The caller keeps the context alive.
    pub fn destroy_all(&self) {
        for shard in self.shards.iter().flatten().filter_map(OnceLock::get) {
            std::iter::from_fn(|| shard.pop()).for_each(PooledEvent::destroy);
        }
    }
}
