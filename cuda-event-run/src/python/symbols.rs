//! Finds the interpreter's symbols in the tables that the loader has mapped.
//!
//! `dlsym` would miss a library that was opened privately. It would also wait for any thread that
//! is running a library's constructor, which may be waiting for us.

use object::NativeEndian;
use object::elf::{self, Dyn64, GnuHashHeader, Sym64};
use std::ffi::{CStr, c_int, c_void};
use std::ptr::with_exposed_provenance;

#[derive(Clone, Copy, Default)]
pub struct Symbols {
    pub this_thread_state: Option<usize>,
    pub runtime: Option<usize>,
    pub code_type: Option<usize>,
    pub at_exit: Option<usize>,
    /// This is new in 3.11.
    pub version: Option<usize>,
    /// This is new in 3.10.
    pub new_ref: Option<usize>,
}

impl Symbols {
    /// Takes each symbol from the first object that defines it, as the loader does. An executable
    /// that is not position-independent has the live copy of a library's variables.
    pub fn of_first_interpreter() -> Self {
        let mut found = Self::default();
        each_object(&mut |object| {
            // SAFETY: the object stays mapped during this call.
            let Some(table) = (unsafe { Table::of(object) }) else { return true };
            for (address, name) in [
                (&mut found.this_thread_state, c"PyGILState_GetThisThreadState"),
                (&mut found.runtime, c"_PyRuntime"),
                (&mut found.code_type, c"PyCode_Type"),
                (&mut found.at_exit, c"Py_AtExit"),
                (&mut found.version, c"Py_Version"),
                (&mut found.new_ref, c"Py_NewRef"),
            ] {
                // SAFETY: as above.
                *address = address.or_else(|| unsafe { table.find(name) });
            }
            found.this_thread_state.is_none()
        });
        found
    }
}

/// Returns a count that grows whenever an object is loaded or unloaded.
pub fn changes() -> u64 {
    let mut count = 0;
    each_object(&mut |object| {
        count = object.dlpi_adds + object.dlpi_subs;
        false
    });
    count
}

type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;

/// Goes on while `visit` returns true.
fn each_object(mut visit: Visit<'_>) {
    unsafe extern "C" fn call(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a description, and the pointer that we gave it.
        unsafe { (!(*visit.cast::<Visit<'_>>())(&*info)).into() }
    }
    // SAFETY: the callback gets the pointer that it expects.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

/// The addresses of an object's dynamic symbols, their names, and their GNU hash table.
struct Table {
    base: usize,
    symbols: usize,
    names: usize,
    hashes: usize,
}

unsafe fn element<T: Copy>(array: usize, index: usize) -> T {
    // SAFETY: the caller knows that the array is that long.
    unsafe { with_exposed_provenance::<T>(array).add(index).read_unaligned() }
}

impl Table {
    unsafe fn of(object: &libc::dl_phdr_info) -> Option<Self> {
        let base = object.dlpi_addr as usize;
        // SAFETY: the loader describes a mapped object.
        let segments =
            unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        let dynamic = segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
        let address = |tag: u32| {
            let indices = 0..dynamic.p_memsz as usize / size_of::<Dyn64<NativeEndian>>();
            let start = base.wrapping_add(dynamic.p_vaddr as usize);
            // SAFETY: the index is inside the segment.
            let mut entries =
                indices.map(|it| unsafe { element::<Dyn64<NativeEndian>>(start, it) });
            let entry = entries.find(|it| it.d_tag.get(NativeEndian) == u64::from(tag))?;
            // The loader adds the base to these entries, unless they are read-only.
            let value = entry.d_val.get(NativeEndian) as usize;
            Some(if value < base { base.wrapping_add(value) } else { value })
        };
        Some(Self {
            base,
            symbols: address(elf::DT_SYMTAB)?,
            names: address(elf::DT_STRTAB)?,
            hashes: address(elf::DT_GNU_HASH)?,
        })
    }

    unsafe fn find(&self, name: &CStr) -> Option<usize> {
        // SAFETY: these are the reads that the loader makes for a look-up in this object.
        unsafe {
            let header: GnuHashHeader<NativeEndian> = element(self.hashes, 0);
            let [bucket_count, first, filters] =
                [header.bucket_count, header.symbol_base, header.bloom_count]
                    .map(|count| count.get(NativeEndian) as usize);
            let buckets = self.hashes + size_of_val(&header) + filters * size_of::<u64>();
            let bucket = (elf::gnu_hash(name.to_bytes()) as usize).checked_rem(bucket_count)?;
            let mut index = element::<u32>(buckets, bucket) as usize;
            while index >= first.max(1) {
                let symbol: Sym64<NativeEndian> = element(self.symbols, index);
                let its_name = self.names + symbol.st_name.get(NativeEndian) as usize;
                if symbol.st_shndx.get(NativeEndian) != elf::SHN_UNDEF
                    && CStr::from_ptr(with_exposed_provenance(its_name)) == name
                {
                    return Some(
                        self.base.wrapping_add(symbol.st_value.get(NativeEndian) as usize),
                    );
                }
                let ends_bucket = element::<u32>(buckets, bucket_count + index - first) & 1 == 1;
                if ends_bucket {
                    break;
                }
                index += 1;
            }
            None
        }
    }
}
