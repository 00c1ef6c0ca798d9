//! Reads and changes the dynamic tables of a library that the loader has mapped.
//!
//! This runs in every process, and sometimes before a custom allocator is ready, so it allocates
//! nothing.

use object::NativeEndian;
use object::elf::{self, Dyn64, Rela64};
use std::ffi::{CStr, c_int, c_void};
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::slice;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub struct LoadedObject<'a> {
    base: usize,
    segments: &'a [libc::Elf64_Phdr],
    dynamic: &'a [Dyn64<NativeEndian>],
}

/// A word of an object, which says where a symbol is.
pub struct Reference<'a> {
    pub name: &'a [u8],
    /// The address that the word stands for.
    pub target: usize,
    word: usize,
    /// What the loader adds to the word.
    origin: usize,
}

/// How far the loader's list has been read. Unless an object is unloaded, it only grows at its end.
#[derive(Clone, Copy)]
pub struct Bookmark {
    loads: u64,
    unloads: u64,
    objects: usize,
}

impl Bookmark {
    pub const START: Self = Self { loads: 0, unloads: 0, objects: 0 };
}

/// Calls `visit` with each object, under the loader's lock.
pub fn each_object(visit: impl FnMut(&LoadedObject<'_>)) {
    each_object_since(Bookmark::START, visit);
}

/// Like [`each_object`], but may leave out those from before `earlier`. Returns the next bookmark.
pub fn each_object_since(earlier: Bookmark, mut visit: impl FnMut(&LoadedObject<'_>)) -> Bookmark {
    let (mut now, mut objects) = (earlier, 0);
    while_listed(|info| {
        if info.dlpi_adds == earlier.loads {
            return false;
        }
        objects += 1;
        now = Bookmark { loads: info.dlpi_adds, unloads: info.dlpi_subs, objects };
        if objects > earlier.objects || now.unloads != earlier.unloads {
            // SAFETY: the loader describes a mapped object, and holds its lock.
            if let Some(object) = unsafe { LoadedObject::new(info) } {
                visit(&object);
            }
        }
        true
    });
    now
}

/// Calls `visit` with the loader's description of each object, until it returns false.
fn while_listed(mut visit: impl FnMut(&libc::dl_phdr_info) -> bool) {
    type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
    unsafe extern "C" fn call(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a description, and the pointer that we gave it.
        c_int::from(!unsafe { (*visit.cast::<Visit<'_>>())(&*info) })
    }
    let mut visit: Visit<'_> = &mut visit;
    // SAFETY: the callback gets the pointer that it expects.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

/// # Safety
///
/// That many bytes must be mapped there, and hold values of this type.
unsafe fn table<'a, T>(start: usize, bytes: usize) -> &'a [T] {
    // SAFETY: the caller vouches for the memory.
    unsafe { slice::from_raw_parts(with_exposed_provenance(start), bytes / size_of::<T>()) }
}

/// # Safety
///
/// A value of this type must be mapped there.
unsafe fn read<T>(address: usize) -> T {
    // SAFETY: the caller vouches for the memory.
    unsafe { with_exposed_provenance::<T>(address).read_unaligned() }
}

impl<'a> LoadedObject<'a> {
    /// # Safety
    ///
    /// The object must be mapped for as long as its description is borrowed.
    unsafe fn new(info: &'a libc::dl_phdr_info) -> Option<Self> {
        let base = info.dlpi_addr as usize;
        // SAFETY: the caller vouches for the object, whose headers say where its table is.
        unsafe {
            let segments = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let dynamic = segments.iter().find(|it| it.p_type == libc::PT_DYNAMIC)?;
            let start = base.wrapping_add(dynamic.p_vaddr as usize);
            Some(Self { base, segments, dynamic: table(start, dynamic.p_memsz as usize) })
        }
    }

    fn value(&self, tag: u32) -> Option<usize> {
        let entries = self.dynamic.iter().map(|it| (it.d_tag.get(NativeEndian), it));
        let mut entries = entries.take_while(|(found, _)| *found != u64::from(elf::DT_NULL));
        let (_, entry) = entries.find(|(found, _)| *found == u64::from(tag))?;
        Some(entry.d_val.get(NativeEndian) as usize)
    }

    /// The loader has usually added the base already, but not where the table is read-only.
    fn address(&self, tag: u32) -> Option<usize> {
        self.value(tag).map(|value| if value < self.base { value + self.base } else { value })
    }

    fn string(&self, offset: usize) -> Option<&[u8]> {
        let start = with_exposed_provenance(self.address(elf::DT_STRTAB)? + offset);
        // SAFETY: the offset is from this object's own tables, so a C string is there.
        Some(unsafe { CStr::from_ptr(start) }.to_bytes())
    }

    pub fn soname(&self) -> Option<&[u8]> {
        self.string(self.value(elf::DT_SONAME)?)
    }

    /// Returns a symbol's name, the address of its value, and whether this object defines it.
    fn symbol(&self, index: usize) -> Option<(&[u8], usize, bool)> {
        let start = self.address(elf::DT_SYMTAB)? + index * size_of::<libc::Elf64_Sym>();
        // SAFETY: the index is from this object's own tables.
        let symbol: libc::Elf64_Sym = unsafe { read(start) };
        let value = start + std::mem::offset_of!(libc::Elf64_Sym, st_value);
        Some((self.string(symbol.st_name as usize)?, value, symbol.st_shndx != elf::SHN_UNDEF))
    }

    /// Only the hash tables tell how many symbols there are.
    fn symbol_count(&self) -> Option<usize> {
        // SAFETY: each word that is read lies in one of those tables, as ELF lays them out.
        let word = |start: usize, index: usize| unsafe { read::<u32>(start + 4 * index) } as usize;
        if let Some(hash) = self.address(elf::DT_HASH) {
            return Some(word(hash, 1));
        }
        let hash = self.address(elf::DT_GNU_HASH)?;
        let [buckets, first, filter_words] = [0, 1, 2].map(|index| word(hash, index));
        let buckets_start = hash + 16 + 8 * filter_words;
        let last_chain = (0..buckets).map(|index| word(buckets_start, index)).max()?;
        // The lowest bit marks the end of a chain.
        let ends_chain = |symbol: &usize| word(buckets_start, buckets + symbol - first) & 1 == 1;
        (last_chain >= first).then(|| (last_chain..).find(ends_chain))?.map(|last| last + 1)
    }

    /// Returns the symbols that this object defines. The loader reads them at each look-up.
    pub fn definitions(&self) -> impl Iterator<Item = Reference<'_>> {
        (0..self.symbol_count().unwrap_or(0)).filter_map(|index| {
            let (name, word, is_defined) = self.symbol(index)?;
            is_defined.then(|| Reference::new(name, word, self.base))
        })
    }

    /// Returns the words that the loader has filled in with other objects' addresses.
    pub fn imports(&self) -> impl Iterator<Item = Reference<'_>> {
        let tables = [(elf::DT_RELA, elf::DT_RELASZ), (elf::DT_JMPREL, elf::DT_PLTRELSZ)];
        let tables = tables.into_iter().filter_map(|(start, bytes)| {
            // SAFETY: the object says that its relocations are there.
            Some(unsafe { table::<Rela64<NativeEndian>>(self.address(start)?, self.value(bytes)?) })
        });
        tables.flatten().filter_map(|relocation| {
            let index = Some(relocation.r_sym(NativeEndian, false)).filter(|index| *index != 0)?;
            let (name, ..) = self.symbol(index as usize)?;
            let word = self.base.wrapping_add(relocation.r_offset.get(NativeEndian) as usize);
            // Other relocations can be narrower than a word.
            (name.starts_with(b"cu") && word % size_of::<usize>() == 0)
                .then(|| Reference::new(name, word, 0))
        })
    }

    /// Returns whether the system has let us change the word.
    pub fn point(&self, reference: &Reference<'_>, target: usize) -> bool {
        // SAFETY: this call has no conditions. rustix would panic where /proc cannot be read.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let page = reference.word / page_size * page_size;
        let Some(protection) = self.protection(reference.word, page_size) else { return false };
        let protect = |wanted| {
            // SAFETY: the page is this object's, and keeps all the access that it had.
            protection & libc::PROT_WRITE != 0
                || unsafe { libc::mprotect(with_exposed_provenance_mut(page), page_size, wanted) }
                    == 0
        };
        protect(protection | libc::PROT_WRITE) && {
            // SAFETY: the word is aligned, and now writable. Other threads may be reading it.
            let word =
                unsafe { AtomicUsize::from_ptr(with_exposed_provenance_mut(reference.word)) };
            word.store(target.wrapping_sub(reference.origin), SeqCst);
            protect(protection)
        }
    }

    fn protection(&self, address: usize, page_size: usize) -> Option<c_int> {
        let offset = address.wrapping_sub(self.base);
        let segment = |kind, unit: usize| {
            self.segments.iter().filter(|it| it.p_type == kind).find(|it| {
                let ends = [it.p_vaddr, it.p_vaddr + it.p_memsz];
                let [start, end] = ends.map(|end| end as usize / unit * unit);
                (start..end).contains(&offset)
            })
        };
        // The loader makes that segment's whole pages read-only once it has filled them in.
        if segment(libc::PT_GNU_RELRO, page_size).is_some() {
            return Some(libc::PROT_READ);
        }
        let flags = segment(libc::PT_LOAD, 1)?.p_flags;
        let access = |flag, protection| if flags & flag == 0 { 0 } else { protection };
        Some(
            libc::PROT_READ
                | access(libc::PF_W, libc::PROT_WRITE)
                | access(libc::PF_X, libc::PROT_EXEC),
        )
    }
}

impl<'a> Reference<'a> {
    fn new(name: &'a [u8], word: usize, origin: usize) -> Self {
        // SAFETY: both callers found the word through the object's own tables.
        Self { name, target: origin.wrapping_add(unsafe { read(word) }), word, origin }
    }
}
