//! Reads the running kernels' names from a dump of the device.
//!
//! The dump is an ELF file, which NVIDIA's cudacoredump.h describes. It has a table of the running
//! grids, each with its kernel's address, and an ELF file for each module, with names and addresses.

use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::collections::BTreeSet;

const MODULE_SECTION: u32 = 0x8000_0007;
const GRIDS_SECTION: u32 = 0x8000_000c;
/// Where a grid's entry has `functionEntry`.
const ADDRESS_BYTES: std::ops::Range<usize> = 24..32;

/// Returns `None` unless the dump is whole, and names every running kernel.
pub fn running_kernels(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    let dump = ElfFile64::<LittleEndian>::parse(bytes).ok()?;
    // A header that has not been filled in yet lists no section.
    dump.sections().next()?;
    let sections = |kind| {
        dump.sections().filter(move |it| it.elf_section_header().sh_type(LittleEndian) == kind)
    };
    let mut addresses = BTreeSet::new();
    for grids in sections(GRIDS_SECTION) {
        let entry_bytes = grids.elf_section_header().sh_entsize(LittleEndian).max(1);
        for grid in grids.data().ok()?.chunks(entry_bytes as usize) {
            addresses.insert(u64::from_le_bytes(grid.get(ADDRESS_BYTES)?.try_into().ok()?));
        }
    }
    let mut names = Vec::new();
    for module in sections(MODULE_SECTION) {
        let Ok(module) = ElfFile64::<LittleEndian>::parse(module.data().ok()?) else { continue };
        for symbol in module.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
            if addresses.remove(&symbol.address()) {
                names.push(symbol.name_bytes().ok()?.to_vec());
            }
        }
    }
    addresses.is_empty().then_some(names)
}

#[test]
fn rubbish_and_a_dump_with_only_its_header_give_no_answer() {
    let mut header = b"\x7fELF\x02\x01\x01".to_vec();
    header.resize(64, 0);
    for bytes in [&b""[..], b"rubbish", &header] {
        assert_eq!(running_kernels(bytes), None);
    }
}
