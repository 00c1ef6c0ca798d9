//! Ways to read an address that may not be mapped. None of them can fault.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{with_exposed_provenance, without_provenance_mut};

pub const WORD: usize = size_of::<usize>();

/// Every real page is a whole number of these.
const PAGE: usize = 4096;

pub trait Memory {
    /// Returns `length` bytes, which must be far fewer than a page holds.
    fn view(&mut self, address: usize, length: usize) -> Option<&[u8]>;

    #[inline]
    fn word(&mut self, address: usize) -> Option<usize> {
        word_in(self.view(address, WORD)?, 0)
    }
}

#[inline]
pub fn word_in(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(usize::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

#[inline]
pub fn int_in(bytes: &[u8], offset: usize) -> Option<i32> {
    Some(i32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Has the kernel copy the ranges, up to the first that is not mapped. Returns the count of bytes.
fn copy_ranges(ranges: &[libc::iovec], into: &mut [u8]) -> usize {
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    // The process's own id would not do once its first thread has ended.
    let this = rustix::thread::gettid().as_raw_nonzero().get();
    // SAFETY: the kernel writes only to `into`, and checks the other addresses itself.
    let copied =
        unsafe { libc::process_vm_readv(this, &local, 1, ranges.as_ptr(), ranges.len() as _, 0) };
    copied.try_into().unwrap_or(0)
}

fn range_at(address: usize, length: usize) -> libc::iovec {
    libc::iovec { iov_base: without_provenance_mut::<c_void>(address), iov_len: length }
}

fn copy_into(address: usize, into: &mut [u8]) -> Option<()> {
    (copy_ranges(&[range_at(address, into.len())], into) == into.len()).then_some(())
}

pub fn copy(address: usize, length: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length];
    copy_into(address, &mut bytes).map(|()| bytes)
}

pub fn copy_word(address: usize) -> Option<usize> {
    let mut bytes = [0; WORD];
    copy_into(address, &mut bytes).map(|()| usize::from_ne_bytes(bytes))
}

/// Reads the calling thread's own state in place, from pages that the kernel has read for us once.
///
/// That state cannot change while we read it. The check is for a pointer that is not what we take
/// it for, as in a build with another layout, or after `pthread_exit` has unwound the interpreter.
pub struct InPlace {
    /// The numbers of checked pages, newest first, in sets that the low bits choose.
    checked: [[usize; 4]; Self::SETS],
}

impl InPlace {
    const SETS: usize = 256;

    pub fn new() -> Self {
        Self { checked: [[usize::MAX; 4]; Self::SETS] }
    }

    #[cold]
    fn check(&mut self, page: usize) -> Option<()> {
        let set = &mut self.checked[page % Self::SETS];
        if !set.contains(&page) {
            copy_word(page.checked_mul(PAGE)?)?;
            set.rotate_right(1);
            set[0] = page;
        }
        Some(())
    }
}

impl Memory for InPlace {
    #[inline]
    fn view(&mut self, address: usize, length: usize) -> Option<&[u8]> {
        let page = address / PAGE;
        if self.checked[page % Self::SETS][0] != page {
            self.check(page)?;
        }
        if address % PAGE + length > PAGE {
            self.check(page + 1)?;
        }
        // SAFETY: the pages were mapped, and Python unmaps none that a live frame points to.
        Some(unsafe { std::slice::from_raw_parts(with_exposed_provenance(address), length) })
    }
}

/// A copy of what another thread may be changing.
///
/// A stack lies where it lay a moment ago. So `renew` copies all that the last walk used in one
/// system call, which is quick, and leaves the other thread little time to change it.
#[derive(Default)]
pub struct Snapshot {
    bytes: Vec<u8>,
    /// What `renew` copied, in the order of addresses.
    foreseen: Vec<Piece>,
    /// What was copied on demand since.
    late: Vec<Piece>,
    used: Vec<Range<usize>>,
    ranges: Vec<Range<usize>>,
}

#[derive(Clone, Copy)]
struct Piece {
    address: usize,
    length: usize,
    /// Where it starts in `Snapshot::bytes`.
    offset: usize,
}

impl Piece {
    fn offset_of(&self, wanted: &Range<usize>) -> Option<usize> {
        let is_inside = self.address <= wanted.start && wanted.end <= self.address + self.length;
        is_inside.then(|| self.offset + (wanted.start - self.address))
    }
}

impl Snapshot {
    /// How much is copied on each side of what was used, for frames that have been pushed since.
    const MARGIN: usize = 256;
    /// The kernel's limit for one call.
    const MAX_RANGES: usize = 1024;
    const MAX_BYTES: usize = 16 << 20;

    pub fn renew(&mut self) {
        self.plan();
        let ranges: Vec<_> = self.ranges.iter().map(|it| range_at(it.start, it.len())).collect();
        self.bytes.resize(self.ranges.iter().map(Range::len).sum(), 0);
        let copied = if ranges.is_empty() { 0 } else { copy_ranges(&ranges, &mut self.bytes) };
        self.late.clear();
        self.foreseen.clear();
        let mut offset = 0;
        for range in &self.ranges {
            if offset + range.len() <= copied {
                self.foreseen.push(Piece { address: range.start, length: range.len(), offset });
            }
            offset += range.len();
        }
    }

    /// Joins what was used into a few ranges, which touch no page that was not used.
    fn plan(&mut self) {
        self.used.sort_unstable_by_key(|used| used.start);
        self.ranges.clear();
        for used in self.used.drain(..) {
            let start = used.start.saturating_sub(Self::MARGIN).max(used.start / PAGE * PAGE);
            let end = (used.end + Self::MARGIN).min(used.end.next_multiple_of(PAGE));
            match self.ranges.last_mut() {
                Some(last) if start < last.end + PAGE => last.end = last.end.max(end),
                _ => self.ranges.push(start..end),
            }
        }
        self.ranges.truncate(Self::MAX_RANGES);
    }

    fn find(&self, wanted: &Range<usize>) -> Option<usize> {
        let after = self.foreseen.partition_point(|piece| piece.address <= wanted.start);
        let likely =
            self.foreseen[..after].last().into_iter().chain(self.late.iter().rev().take(8));
        likely.filter_map(|piece| piece.offset_of(wanted)).next()
    }

    fn copy_late(&mut self, wanted: &Range<usize>) -> Option<usize> {
        let address = wanted.start / PAGE * PAGE;
        let length = wanted.end.checked_next_multiple_of(PAGE)? - address;
        let offset = Some(self.bytes.len()).filter(|held| *held < Self::MAX_BYTES)?;
        self.bytes.resize(offset + length, 0);
        copy_into(address, &mut self.bytes[offset..])?;
        self.late.push(Piece { address, length, offset });
        Some(offset + wanted.start - address)
    }
}

impl Memory for Snapshot {
    fn view(&mut self, address: usize, length: usize) -> Option<&[u8]> {
        let wanted = address..address.checked_add(length)?;
        let offset = self.find(&wanted).or_else(|| self.copy_late(&wanted))?;
        self.used.push(wanted);
        self.bytes.get(offset..offset + length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    #[test]
    fn a_wild_address_gives_nothing() {
        for address in [0, 8, PAGE - 4, 1 << 62, usize::MAX - 8, usize::MAX] {
            assert_eq!(InPlace::new().word(address), None);
            assert_eq!(Snapshot::default().word(address), None);
            assert_eq!(copy(address, 16), None);
        }
    }

    #[test]
    fn a_snapshot_stands_still_until_it_is_renewed() {
        let value = AtomicUsize::new(1);
        let address = value.as_ptr().expose_provenance();
        let mut snapshot = Snapshot::default();
        assert_eq!(snapshot.word(address), Some(1));
        value.store(2, SeqCst);
        assert_eq!(snapshot.word(address), Some(1));
        snapshot.renew();
        value.store(3, SeqCst);
        assert_eq!(snapshot.word(address), Some(2));
    }
}
