//! CUPTI's times for a closure's kernels, copies and memsets.

use super::libraries::{self, call};
use crate::gpu::Result;
use libloading::Library;
use std::ffi::c_void;
use std::ptr::{null_mut, slice_from_raw_parts_mut};
use std::sync::{Mutex, OnceLock};

/// `CUPTI_ACTIVITY_KIND_` `MEMCPY`, `MEMSET` and `CONCURRENT_KERNEL`.
const KINDS: [u32; 3] = [1, 2, 10];
const BUFFER_WORDS: usize = 1 << 17;

static CUPTI: OnceLock<&Library> = OnceLock::new();
/// The start and the end of each activity, in nanoseconds.
static ACTIVITIES: Mutex<Vec<(u64, u64)>> = Mutex::new(Vec::new());

/// How the records of all three kinds begin.
#[repr(C)]
struct Record {
    kind: u32,
    details: [u32; 3],
    start: u64,
    end: u64,
}

type Lend = unsafe extern "C" fn(*mut *mut u64, *mut usize, *mut usize);
type TakeBack = unsafe extern "C" fn(*mut c_void, u32, *mut u64, usize, usize);

unsafe extern "C" fn lend(buffer: *mut *mut u64, bytes: *mut usize, most_records: *mut usize) {
    let words = Box::into_raw(vec![0u64; BUFFER_WORDS].into_boxed_slice());
    // SAFETY: CUPTI passes pointers to write through.
    unsafe { (*buffer, *bytes, *most_records) = (words.cast(), 8 * BUFFER_WORDS, 0) };
}

unsafe extern "C" fn take_back(_: *mut c_void, _: u32, buffer: *mut u64, _: usize, used: usize) {
    let (cupti, mut record) = (CUPTI.wait(), null_mut());
    // SAFETY: the buffer is from `lend`, and CUPTI points to whole records in it.
    unsafe {
        while call!(cupti, cuptiActivityGetNextRecord(
            buffer => *mut u64, used => usize, &mut record => *mut *mut Record
        ))
        .is_ok()
        {
            if KINDS.contains(&(*record).kind) {
                ACTIVITIES.lock().unwrap().push(((*record).start, (*record).end));
            }
        }
        drop(Box::from_raw(slice_from_raw_parts_mut(buffer, BUFFER_WORDS)));
    }
}

pub struct Cupti(&'static Library);

impl Cupti {
    /// It slows every later launch in the process.
    pub fn attach() -> Result<Self> {
        let library = libraries::open("libcupti.so.13")?;
        let cupti = *CUPTI.get_or_init(|| library);
        // SAFETY: these are the signatures in cupti_activity.h.
        unsafe {
            call!(cupti, cuptiActivityRegisterCallbacks(lend => Lend, take_back => TakeBack))?;
            KINDS
                .into_iter()
                .try_for_each(|kind| call!(cupti, cuptiActivityEnable(kind => u32)))?;
        }
        Ok(Self(cupti))
    }

    /// Returns the microseconds of each activity since the last call, in order.
    pub fn take_microseconds(&self) -> Result<Vec<f64>> {
        // SAFETY: as in `attach`.
        unsafe { call!(self.0, cuptiActivityFlushAll(0 => u32)) }?;
        let mut activities = std::mem::take(&mut *ACTIVITIES.lock().unwrap());
        activities.sort_unstable();
        Ok(activities.iter().map(|(start, end)| (end - start) as f64 / 1e3).collect())
    }
}
