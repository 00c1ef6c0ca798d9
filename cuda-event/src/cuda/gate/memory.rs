//! The host memory that held streams watch.

use crate::cuda::capture::Relaxed;
use crate::cuda::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::fork;
use crate::lock::unpoisoned;
use crate::sys::{CU_MEMHOSTREGISTER_DEVICEMAP, CUdeviceptr};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::{fmt, ptr};

const SLOTS: usize = 4096;

/// Each use of a slot has the next turn number, so no word is ever reset.
#[repr(C, align(16))]
struct Slot {
    /// The host writes the turn here to let the stream go.
    gate: AtomicU32,
    /// The stream writes the turn here once it has gone.
    passed: AtomicU32,
}

/// Whole pages, of any size up to 64 KiB, since the driver registers nothing less.
#[repr(C, align(65536))]
struct Pages([Slot; SLOTS]);

/// Our own memory rather than the driver's, so that opening a gate is safe even after a reset.
///
/// It is freed only after its context: unregistering could wait for a held stream.
pub struct GateMemory {
    pages: Box<Pages>,
    on_device: CUdeviceptr,
    /// Slots that no gate holds, each with the turn that its stream must have passed.
    idle: Mutex<VecDeque<(usize, Option<u32>)>>,
}

impl GateMemory {
    /// The caller has entered the context.
    pub(super) fn lease(context: &Context) -> Result<Lease> {
        let words = {
            let mut words = unpoisoned(context.state().gate_words.lock());
            match &*words {
                Some(words) => words.clone(),
                None => words.insert(Arc::new(Self::register()?)).clone(),
            }
        };
        let mut idle = unpoisoned(words.idle.lock());
        for _ in 0..idle.len() {
            let Some((index, awaited)) = idle.pop_front() else { break };
            let slot = &words.pages.0[index];
            if awaited.is_none_or(|turn| slot.passed.load(Ordering::Acquire) == turn) {
                let turn = slot.gate.load(Ordering::Relaxed).wrapping_add(1);
                drop(idle);
                return Ok(Lease { words, index, turn, queued: AtomicBool::new(false) });
            }
            idle.push_back((index, awaited));
        }
        let advice = format!("the context has {SLOTS} gates in use; drop some and let them pass");
        Err(Error::new(ErrorKind::LimitReached, "hold", advice))
    }

    fn register() -> Result<Self> {
        let _relaxed = Relaxed::enter()?;
        let layout = std::alloc::Layout::new::<Pages>();
        // SAFETY: the layout is not empty.
        let zeroed = unsafe { std::alloc::alloc_zeroed(layout) };
        if zeroed.is_null() {
            std::alloc::handle_alloc_error(layout);
        }
        // SAFETY: it was allocated for this type, and zero is a valid atomic.
        let pages = unsafe { Box::from_raw(zeroed.cast::<Pages>()) };
        let (host, mut on_device) = (ptr::from_ref(&*pages).cast_mut().cast(), 0);
        // SAFETY: the pages are ours, hold only atomics, and are freed only once unregistered or
        // after the context.
        unsafe {
            driver!(cuMemHostRegister(host, layout.size(), CU_MEMHOSTREGISTER_DEVICEMAP))?;
            driver!(cuMemHostGetDevicePointer(&mut on_device, host, 0))
                .inspect_err(|_| _ = driver!(cuMemHostUnregister(host)))?;
        }
        Ok(Self {
            pages,
            on_device,
            idle: Mutex::new((0..SLOTS).map(|index| (index, None)).collect()),
        })
    }
}

/// One slot, for one turn.
pub(super) struct Lease {
    words: Arc<GateMemory>,
    index: usize,
    pub turn: u32,
    queued: AtomicBool,
}

impl Lease {
    pub fn gate_word(&self) -> CUdeviceptr {
        self.words.on_device + (self.index * size_of::<Slot>()) as CUdeviceptr
    }

    pub fn passed_word(&self) -> CUdeviceptr {
        self.gate_word() + std::mem::offset_of!(Slot, passed) as CUdeviceptr
    }

    /// Keeps the slot from being reused until the stream has passed it.
    pub fn mark_queued(&self) {
        self.queued.store(true, Ordering::Relaxed);
    }

    pub fn open(&self) {
        self.words.pages.0[self.index].gate.store(self.turn, Ordering::Release);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if fork::in_child() {
            // Freeing pages that the driver kept from the child would crash it.
            return std::mem::forget(self.words.clone());
        }
        let awaited = self.queued.get_mut().then_some(self.turn);
        unpoisoned(self.words.idle.lock()).push_back((self.index, awaited));
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lease").field(&self.index).field(&self.turn).finish()
    }
}
