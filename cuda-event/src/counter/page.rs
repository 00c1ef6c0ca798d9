//! The memory that holds a counter's [`Word`]s, which the device can reach too.

use crate::cuda::driver::Relaxed;
use crate::cuda::{BorrowedStream, Context};
use crate::error::{Error, ErrorKind, Result};
use crate::os::fork;
use crate::sys::{
    CU_MEMHOSTREGISTER_DEVICEMAP, CUdeviceptr, CUstreamBatchMemOpParams, CUstreamBatchMemOpType,
    CUstreamWaitValue_flags,
};
use crate::wait::drop_later;
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::mm::{MapFlags, ProtFlags};
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::os::fd::OwnedFd;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};

/// The driver registers whole pages, and this is a whole number of them on every system.
const BYTES: usize = 65_536;
/// The device compares cyclically, so no greater word would free every wait.
pub(super) const FREES_EVERY_WAIT: u64 = i64::MAX as u64;
pub(super) const MAX_VALUE: u64 = FREES_EVERY_WAIT - 1;

/// The words of a page.
#[derive(Clone, Copy)]
pub(super) enum Word {
    /// The writer's device stores each signal here.
    Value,
    /// No greater value is to be believed. A queued signal cannot be taken back, so the writer's
    /// host lowers this instead. The reader first sets it to `FREES_EVERY_WAIT`.
    Ceiling,
    /// The `Failure` that lowered the ceiling.
    Failure,
}

/// Why a writer that is still there has ended its counter.
#[derive(Clone, Copy)]
pub(super) enum Failure {
    BrokenWait = 1,
    DeviceLost = 2,
    FailedSignal = 3,
}

impl Failure {
    pub fn describe(word: u64) -> &'static str {
        match word {
            _ if word == Self::BrokenWait as u64 => {
                "the writer's next signal stood behind a broken wait"
            }
            _ if word == Self::DeviceLost as u64 => "the writer's device has faulted, or was reset",
            _ if word == Self::FailedSignal as u64 => "the writer's driver failed during a signal",
            _ => "the writer has given up",
        }
    }
}

pub(super) fn system(call: &'static str, error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::System, call, error.to_string())
}

pub(super) fn check_value(value: u64, call: &'static str) -> Result<()> {
    if value > MAX_VALUE {
        let advice = format!("a counter's values are at most {MAX_VALUE}, not {value}");
        return Err(Error::new(ErrorKind::InvalidArgument, call, advice));
    }
    Ok(())
}

pub(super) fn create_file() -> Result<OwnedFd> {
    let create = || {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = rustix::fs::memfd_create("cuda-event counter", flags)?;
        rustix::fs::ftruncate(&file, BYTES as u64)?;
        let seals = SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL;
        rustix::fs::fcntl_add_seals(&file, seals).map(|()| file)
    };
    create().map_err(|error| system("making a counter's file", error))
}

/// Returns what is wrong with a peer's file. Reading one that has shrunk would crash this process.
pub(super) fn fault_in(file: &OwnedFd) -> Option<&'static str> {
    let seals = rustix::fs::fcntl_get_seals(file).unwrap_or(SealFlags::empty());
    if !seals.contains(SealFlags::SHRINK | SealFlags::SEAL) {
        Some("its file is not sealed")
    } else if seals.intersects(SealFlags::WRITE | SealFlags::FUTURE_WRITE) {
        Some("its file cannot be written")
    } else if !rustix::fs::fstat(file).is_ok_and(|status| status.st_size == BYTES as i64) {
        Some("its file is of the wrong size")
    } else {
        None
    }
}

/// It must be kept until every stream that uses it has passed that work.
pub(super) struct Page(ManuallyDrop<Mapping>);

struct Mapping {
    address: usize,
    on_device: CUdeviceptr,
    is_registered: bool,
    context: Context,
}

impl Page {
    /// The file must have no [fault](fault_in).
    pub fn map(context: &Context, file: &OwnedFd) -> Result<Self> {
        let (_entered, _relaxed) = (context.enter()?, Relaxed::enter()?);
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the system chooses the address, and the seals keep the file this long.
        let address =
            unsafe { rustix::mm::mmap(null_mut(), BYTES, access, MapFlags::SHARED, file, 0) }
                .map_err(|error| system("mapping a counter's file", error))?;
        let context = context.clone();
        let mapping =
            Mapping { address: address as usize, on_device: 0, is_registered: false, context };
        let mut page = Self(ManuallyDrop::new(mapping));
        // SAFETY: the mapping is ours, and outlives its registration.
        unsafe {
            driver!(cuMemHostRegister(address, BYTES, CU_MEMHOSTREGISTER_DEVICEMAP))?;
            page.0.is_registered = true;
            driver!(cuMemHostGetDevicePointer(&mut page.0.on_device, address, 0))?;
        }
        Ok(page)
    }

    /// The caller has checked for a fork, whose child lacks registered pages.
    pub fn word(&self, word: Word) -> &AtomicU64 {
        // SAFETY: the mapping is aligned, lives as long as `self`, and is used only as these words.
        unsafe { AtomicU64::from_ptr((self.0.address as *mut u64).add(word as usize)) }
    }

    pub fn on_device(&self, word: Word) -> CUdeviceptr {
        self.0.on_device + (word as usize * size_of::<u64>()) as CUdeviceptr
    }

    /// Makes `stream` wait for the value, and then for the ceiling, to be `value` or more.
    ///
    /// # Safety
    ///
    /// The page must be kept until the stream has passed this wait.
    pub unsafe fn queue_wait(&self, stream: BorrowedStream<'_>, value: u64) -> Result<()> {
        let mut waits = [Word::Value, Word::Ceiling].map(|word| {
            let mut wait = CUstreamBatchMemOpParams { pad: [0; 6] };
            wait.waitValue.operation = CUstreamBatchMemOpType::CU_STREAM_MEM_OP_WAIT_VALUE_64;
            wait.waitValue.address = self.on_device(word);
            wait.waitValue.__bindgen_anon_1.value64 = value;
            wait.waitValue.flags = CUstreamWaitValue_flags::CU_STREAM_WAIT_VALUE_GEQ.0;
            wait
        });
        // SAFETY: the stream is borrowed from its keeper, and the caller keeps the page.
        unsafe {
            driver!(cuStreamBatchMemOp(stream.as_raw(), waits.len() as u32, waits.as_mut_ptr(), 0))
        }
    }

    /// Tells the reader that no value above `last_good` will come, whatever the device stores.
    pub fn end_at(&self, last_good: u64, failure: Failure) {
        self.word(Word::Failure).store(failure as u64, Ordering::SeqCst);
        self.word(Word::Ceiling).fetch_min(last_good, Ordering::SeqCst);
    }

    /// Fails if work in `stream` cannot use the page.
    pub fn check_stream(&self, stream: BorrowedStream<'_>, call: &'static str) -> Result<()> {
        stream.refuse_capture(call)?;
        if stream.context()? != self.0.context {
            let advice = "the stream is of another context than the counter; make one there";
            return Err(Error::new(ErrorKind::WrongContext, call, advice));
        }
        Ok(())
    }
}

impl Drop for Page {
    /// Unregistering waits for the whole device, so it is left to the callback thread.
    fn drop(&mut self) {
        if !fork::in_child() {
            // SAFETY: the field is not used again.
            drop_later(unsafe { ManuallyDrop::take(&mut self.0) });
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let address = self.address as *mut c_void;
        let unregister = || {
            let _entered = self.context.enter()?;
            // SAFETY: the page is registered, and no queued work uses it.
            unsafe { driver!(cuMemHostUnregister(address)) }
        };
        // The driver would refuse the next mapping at an address that it still knows.
        if !self.is_registered || self.context.was_reset() || unregister().is_ok() {
            // SAFETY: nothing refers to the mapping any more.
            let _ = unsafe { rustix::mm::munmap(address, BYTES) };
        }
    }
}
