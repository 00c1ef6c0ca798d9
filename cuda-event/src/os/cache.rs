//! A hint to the processor's cache.

const LINE_BYTES: usize = 64;

/// Starts fetching a `T` that this thread will write, and that another core may have used last.
///
/// Otherwise the write stalls the next atomic instruction, until that core has given the memory up.
#[inline]
pub fn prepare_to_write<T>(place: *const T) {
    let offsets = (0..size_of::<T>()).step_by(LINE_BYTES).chain([size_of::<T>() - 1]);
    offsets.for_each(|offset| fetch_line(place.cast::<u8>().wrapping_add(offset)));
}

/// The intrinsic would fetch only for reading, unless the whole build had the feature `prfchw`.
#[cfg(target_arch = "x86_64")]
#[inline]
fn fetch_line(byte: *const u8) {
    // SAFETY: the instruction changes nothing, and never faults, whatever the address.
    unsafe { std::arch::asm!("prefetchw [{}]", in(reg) byte, options(nostack, readonly)) }
}

#[cfg(not(target_arch = "x86_64"))]
fn fetch_line(_: *const u8) {}
