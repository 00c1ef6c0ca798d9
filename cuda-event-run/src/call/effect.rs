//! What a call does, as its wrapper reads that from the arguments.

use crate::driver;
use crate::queues::endings::Ending;
use crate::sync::IS_ACTIVE;
use cuda_event::sys::{
    CUcontext, CUevent, CUgraphNodeType, CUlaunchAttribute, CUlaunchConfig, CUstream,
};
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::atomic::Ordering::SeqCst;

/// An upload of up to this many bytes can return before the stream's earlier work has finished.
const MAX_ASYNCHRONOUS_UPLOAD: usize = 64 << 10;
/// The launch attributes that record an event: the programmatic one, and the launch's completion.
const EVENT_ATTRIBUTES: [c_uint; 2] = [7, 12];
/// The attribute for programmatic dependent launch.
const EARLY_START_ATTRIBUTE: c_uint = 6;

/// A stream here is never null. A pointer called `made` or `found` is one that the driver writes.
#[derive(Clone, Copy)]
pub enum Effect {
    Starts,
    LooksUp {
        name: *const c_char,
        found: *mut *mut c_void,
    },
    Queues(CUstream, Request),
    WaitsForStream(CUstream),
    WaitsForEvent(CUevent),
    /// Null means the current context.
    WaitsForContext(CUcontext),
    PollsStream(CUstream),
    PollsEvent(CUevent),
    CreatesStream {
        made: *mut CUstream,
        flags: c_uint,
    },
    DestroysStream(CUstream),
    BeginsCapture(CUstream),
    EndsCapture(CUstream),
    CreatesEvent {
        made: *mut CUevent,
        flags: c_uint,
    },
    ImportsEvent(*mut CUevent),
    DestroysEvent(CUevent),
    /// The event is recorded, now or later, at a place that is in no queue.
    RecordsUnseen(CUevent),
    Instantiates {
        made: *mut *mut c_void,
        graph: *mut c_void,
    },
    /// `blamed` is where the driver writes the nodes at which the update fails.
    UpdatesGraph {
        executable: *mut c_void,
        graph: *mut c_void,
        blamed: *mut [*mut c_void],
    },
    DestroysGraph(*mut c_void),
    GetsKernel(*mut *mut c_void),
    UnloadsCode,
    /// The call waits for all the context's work, and meanwhile holds up other threads' calls.
    DrainsContext,
    Ends(Ending),
    /// The call retains this device's primary context, which starts it if need be.
    ClaimsPrimary(c_int),
    MayBlock,
    /// The call only reads something, but it can be the first to return a fault.
    Reads,
}

/// The work that a call queues.
#[derive(Clone, Copy)]
pub enum Request {
    Kernel(*mut c_void),
    /// A kernel whose configuration has attributes.
    KernelWith(*mut c_void, *const [CUlaunchAttribute]),
    Graph(*mut c_void),
    Copy,
    /// A copy whose call returns only after the stream's earlier work.
    BlockingCopy,
    Fill,
    HostFunction,
    Wait(CUevent),
    Record {
        event: CUevent,
        is_external: bool,
    },
    Other,
}

#[inline]
pub fn or_default(stream: CUstream, default: CUstream) -> CUstream {
    if stream.is_null() { default } else { stream }
}

impl Effect {
    /// Whether the call's success tells the program that work has finished.
    #[inline]
    pub fn waits(self) -> bool {
        matches!(
            self,
            Self::WaitsForStream(_)
                | Self::WaitsForEvent(_)
                | Self::WaitsForContext(_)
                | Self::PollsStream(_)
                | Self::PollsEvent(_)
                | Self::Queues(_, Request::BlockingCopy)
        )
    }

    pub fn copies(self) -> bool {
        matches!(self, Self::Queues(_, Request::Copy | Request::BlockingCopy))
    }

    /// Whether the call may block until the device has run out of work. Any copy may, since the
    /// driver stages those that use ordinary host memory.
    pub fn may_drain(self) -> bool {
        let is_poll = matches!(self, Self::PollsStream(_) | Self::PollsEvent(_));
        self.waits() && !is_poll || self.copies() || matches!(self, Self::DrainsContext)
    }

    /// # Safety
    ///
    /// `config` must be null, or valid for the driver's call.
    #[inline]
    pub unsafe fn launch(
        config: *const CUlaunchConfig,
        kernel: *mut c_void,
        default: CUstream,
    ) -> Self {
        // SAFETY: the caller vouches for the pointer.
        let Some(config) = (unsafe { config.as_ref() }) else { return Self::MayBlock };
        let count = if config.attrs.is_null() { 0 } else { config.numAttrs as usize };
        let attributes = std::ptr::slice_from_raw_parts(config.attrs, count);
        Self::Queues(or_default(config.hStream, default), Request::KernelWith(kernel, attributes))
    }

    /// `answer` is null or a list of words, of which those in `nodes` can name a node.
    pub fn update(
        executable: *mut c_void,
        graph: *mut c_void,
        answer: *mut *mut c_void,
        nodes: std::ops::Range<usize>,
    ) -> Self {
        let first = if answer.is_null() { answer } else { answer.wrapping_add(nodes.start) };
        let blamed = std::ptr::slice_from_raw_parts_mut(first, nodes.len());
        Self::UpdatesGraph { executable, graph, blamed }
    }

    /// # Safety
    ///
    /// `parameters` must be null, or a `CUgraphNodeParams`.
    pub unsafe fn set_node(parameters: *mut c_void) -> Self {
        #[repr(C)]
        struct Start {
            kind: CUgraphNodeType,
            reserved: [c_uint; 3],
            event: CUevent,
        }
        // SAFETY: the caller vouches for the pointer, and a record node's parameters start so.
        match unsafe { parameters.cast::<Start>().as_ref() } {
            Some(node) if node.kind == CUgraphNodeType::CU_GRAPH_NODE_TYPE_EVENT_RECORD => {
                Self::RecordsUnseen(node.event)
            }
            _ => Self::MayBlock,
        }
    }
}

impl Request {
    fn copy(blocks: bool) -> Self {
        if blocks { Self::BlockingCopy } else { Self::Copy }
    }

    pub fn download(bytes: usize) -> Self {
        Self::copy(bytes > 0)
    }

    pub fn upload(bytes: usize) -> Self {
        Self::copy(bytes > MAX_ASYNCHRONOUS_UPLOAD)
    }

    pub fn copy_to(destination: u64, bytes: usize) -> Self {
        Self::copy(bytes > 0 && IS_ACTIVE.load(SeqCst) && driver::is_pageable(destination))
    }
}

/// Returns the events that a launch's attributes record.
///
/// # Safety
///
/// The attributes must be those of the call under way.
pub unsafe fn events_in(attributes: *const [CUlaunchAttribute]) -> impl Iterator<Item = CUevent> {
    // SAFETY: the caller vouches for the list, and both these values start with an event.
    unsafe { values_in(attributes, &EVENT_ATTRIBUTES) }
}

/// # Safety
///
/// The attributes must be those of the call under way.
pub unsafe fn allows_early_start(attributes: *const [CUlaunchAttribute]) -> bool {
    // SAFETY: the caller vouches for the list, and this value is an `int`.
    unsafe { values_in(attributes, &[EARLY_START_ATTRIBUTE]) }.any(|allowed: c_int| allowed != 0)
}

/// # Safety
///
/// The list must be valid, and the value of each attribute with one of the ids must start with a `T`.
unsafe fn values_in<T>(
    attributes: *const [CUlaunchAttribute],
    ids: &'static [c_uint],
) -> impl Iterator<Item = T> {
    const VALUE_OFFSET: usize = 8;
    // SAFETY: the caller vouches for the list, and an attribute starts with its id.
    (0..attributes.len()).filter_map(move |index| unsafe {
        let attribute = attributes.cast::<CUlaunchAttribute>().add(index);
        let is_wanted = ids.contains(&*attribute.cast::<c_uint>());
        is_wanted.then(|| attribute.byte_add(VALUE_OFFSET).cast::<T>().read())
    })
}
