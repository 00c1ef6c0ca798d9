//! Tells whether a code object may have been freed, so that its address may now be another's.
//!
//! Before 3.12 nothing in a code object sets it apart from the one that had its address before, and
//! to look at each would double the memory that a launch touches. So we put a function of ours in
//! front of the one that frees them, in their type's `tp_dealloc`.
//!
//! A clock counts the code objects that have been freed. Our function stamps the object's slot with
//! a time later than any that has been read so far, and then moves the clock on. Both happen before
//! the memory is freed. So code that was alive after time `t` is still there if its slot is not
//! later than `t`, and nothing has been freed while the clock stands still. Objects share slots,
//! which only makes us read some of them again.

use std::ffi::{c_int, c_void};
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

const SLOT_BITS: u32 = 13;

static LAST_FREED: [AtomicU64; 1 << SLOT_BITS] = [const { AtomicU64::new(0) }; 1 << SLOT_BITS];

/// Each launch reads the first two of these, so they share a cache line.
#[repr(align(32))]
struct Shared {
    clock: AtomicU64,
    /// How often an interpreter has been finalised. Its library may then be unloaded.
    endings: AtomicU64,
    /// The address of the `tp_dealloc` that we have taken over, or 0.
    field: AtomicUsize,
    pythons_function: AtomicUsize,
}

static SHARED: Shared = Shared {
    clock: AtomicU64::new(0),
    endings: AtomicU64::new(0),
    field: AtomicUsize::new(0),
    pythons_function: AtomicUsize::new(0),
};

#[derive(Clone, Copy, PartialEq)]
pub struct Time(u64);

#[inline]
pub fn now() -> Time {
    Time(SHARED.clock.load(SeqCst))
}

pub fn may_be_freed(code: usize, alive_after: Time) -> bool {
    slot_of(code).load(SeqCst) > alive_after.0
}

#[inline]
pub fn endings() -> u64 {
    SHARED.endings.load(SeqCst)
}

fn slot_of(code: usize) -> &'static AtomicU64 {
    &LAST_FREED[code.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - SLOT_BITS)]
}

type Free = unsafe extern "C-unwind" fn(*mut c_void);
pub type AtExit = unsafe extern "C" fn(extern "C" fn()) -> c_int;

/// Python may end a daemon thread from inside its function, by unwinding.
unsafe extern "C-unwind" fn free_code(code: *mut c_void) {
    slot_of(code.addr()).fetch_max(now().0 + 1, SeqCst);
    SHARED.clock.fetch_add(1, SeqCst);
    let function = with_exposed_provenance::<()>(SHARED.pythons_function.load(SeqCst));
    // SAFETY: this is the function that Python meant to call.
    unsafe { std::mem::transmute::<*const (), Free>(function)(code) }
}

#[inline]
fn our_function() -> usize {
    (free_code as *const ()).expose_provenance()
}

#[inline]
unsafe fn field_at<'a>(address: usize) -> &'a AtomicUsize {
    // SAFETY: the caller knows that an aligned, writable word is there.
    unsafe { AtomicUsize::from_ptr(with_exposed_provenance_mut(address)) }
}

/// Starts to watch, unless we do already. That lasts until the interpreter is finalised.
///
/// # Safety
///
/// `field` must be the address of `PyCode_Type.tp_dealloc`, and `at_exit` must be `Py_AtExit`, in
/// an interpreter that is running.
pub unsafe fn watch(field: usize, at_exit: AtExit) {
    if SHARED.field.compare_exchange(0, field, SeqCst, SeqCst).is_ok() {
        // SAFETY: the caller vouches for both, and `Py_AtExit` needs no GIL.
        unsafe {
            SHARED.pythons_function.store(field_at(field).load(SeqCst), SeqCst);
            field_at(field).store(our_function(), SeqCst);
            at_exit(stop_watching);
        }
    }
}

/// Another profiler may take the field over in its turn, and we cannot tell whether it calls us.
///
/// # Safety
///
/// `field` must be as for [`watch`].
#[inline]
pub unsafe fn is_watching(field: usize) -> bool {
    // SAFETY: the caller vouches for the address.
    unsafe { field_at(field) }.load(SeqCst) == our_function()
}

extern "C" fn stop_watching() {
    // SAFETY: the interpreter that has this field is calling us.
    let field = unsafe { field_at(SHARED.field.load(SeqCst)) };
    let pythons = SHARED.pythons_function.load(SeqCst);
    if field.compare_exchange(our_function(), pythons, SeqCst, SeqCst).is_ok() {
        SHARED.field.store(0, SeqCst);
    }
    SHARED.endings.fetch_add(1, SeqCst);
}
