//! Kernels' names. Each is asked for at its first launch, since the kernel may be unloaded later.

use crate::driver::{self, Handle};
use crate::naming::is_communication;
use crate::sync::lock;
use hashlink::LinkedHashSet;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex};

/// We are not told which kernels an unloaded library had, so only this many are remembered.
const MAX_LIBRARY_KERNELS: usize = 1 << 18;

/// Each distinct name is kept once and for good, so that a launch copies only a pointer.
static NAMES: LazyLock<Mutex<FxHashSet<&'static [u8]>>> = LazyLock::new(Mutex::default);
/// The handles that are a `CUkernel`, since the driver names those through another call.
static LIBRARY_KERNELS: LazyLock<Mutex<LinkedHashSet<Handle>>> = LazyLock::new(Mutex::default);
static UNLOADS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, PartialEq)]
pub struct Kernel {
    pub handle: Handle,
    /// As the driver gives it, which is mangled.
    pub name: Option<&'static [u8]>,
    /// Whether it exchanges data with other ranks.
    pub is_communication: bool,
    /// Whether this launch may start before the stream's last kernel has ended.
    pub may_start_early: bool,
}

/// The kernels that one thread has launched since code was last unloaded.
#[derive(Default)]
pub struct KnownKernels {
    unloads: u64,
    names: FxHashMap<Handle, (Option<&'static [u8]>, bool)>,
}

impl KnownKernels {
    /// # Safety
    ///
    /// The handle must be one that has just been launched.
    #[inline]
    pub unsafe fn get(&mut self, handle: Handle) -> Kernel {
        let unloads = UNLOADS.load(SeqCst);
        if std::mem::replace(&mut self.unloads, unloads) != unloads {
            self.names.clear();
        }
        let (name, is_communication) = *self.names.entry(handle).or_insert_with(|| {
            let is_library_kernel = lock(&LIBRARY_KERNELS).contains(&handle);
            // SAFETY: the caller vouches for the handle.
            let name = unsafe { driver::kernel_name(handle, is_library_kernel) }.map(keep);
            (name, name.is_some_and(|name| is_communication(&String::from_utf8_lossy(name))))
        });
        Kernel { handle, name, is_communication, may_start_early: false }
    }
}

fn keep(name: Box<[u8]>) -> &'static [u8] {
    let mut names = lock(&NAMES);
    let kept = names.get(&*name).copied().unwrap_or_else(|| Box::leak(name));
    names.insert(kept);
    kept
}

pub fn note_library_kernel(kernel: Handle) {
    let mut kernels = lock(&LIBRARY_KERNELS);
    if kernels.insert(kernel) && kernels.len() > MAX_LIBRARY_KERNELS {
        kernels.pop_front();
    }
}

/// Call this when kernels are unloaded, since new ones can get their handles.
pub fn forget_handles() {
    UNLOADS.fetch_add(1, SeqCst);
}
