//! Asks the driver for a dump of the device, and reads the running kernels' names from it.
//!
//! The dump is an ELF file, which NVIDIA's cudacoredump.h describes. It has a table of the running
//! grids, each with its kernel's address, and an ELF file for each module, with names and addresses.

use crate::settings::{DUMP_FILE, DUMP_PIPE};
use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const MODULE_SECTION: u32 = 0x8000_0007;
const GRIDS_SECTION: u32 = 0x8000_000c;
/// Where a grid's entry has `functionEntry`.
const ADDRESS_BYTES: std::ops::Range<usize> = 24..32;
const PATIENCE: Duration = Duration::from_secs(20);
const CHECK_EVERY: Duration = Duration::from_millis(50);

pub struct Dump {
    pipe_path: PathBuf,
    pipe: Option<File>,
    path: PathBuf,
}

impl Dump {
    pub fn prepare() -> Option<Self> {
        Some(Self { pipe_path: our_path(DUMP_PIPE)?, pipe: None, path: our_path(DUMP_FILE)? })
    }

    /// Opens the driver's pipe and removes its name, which the driver would leave behind. Opening
    /// fails until the driver is reading, so call this again later.
    pub fn take_pipe(&mut self) {
        if self.pipe.is_none() {
            let mut options = File::options();
            let opened = options.write(true).custom_flags(libc::O_NONBLOCK).open(&self.pipe_path);
            self.pipe = opened.ok().inspect(|_| _ = fs::remove_file(&self.pipe_path));
        }
    }

    pub fn pipe_path(&self) -> PathBuf {
        self.pipe_path.clone()
    }

    /// This kills the context. The error says why there are no names.
    pub fn running_kernels(self) -> Result<Vec<Vec<u8>>, String> {
        let mut pipe = self.pipe.ok_or("the driver takes no requests for a dump")?;
        pipe.write_all(b"1\n").map_err(|error| format!("the driver gave no dump: {error}"))?;
        let deadline = Instant::now() + PATIENCE;
        let mut last_size = None;
        while Instant::now() < deadline {
            std::thread::sleep(CHECK_EVERY);
            let size = fs::metadata(&self.path).ok().map(|status| status.len());
            // The table of sections is written last, so a dump that can be read is complete.
            let has_settled = std::mem::replace(&mut last_size, size) == size;
            let bytes = has_settled.then(|| fs::read(&self.path).ok()).flatten();
            if let Some(names) = bytes.and_then(|bytes| read_names(&bytes)) {
                let _ = fs::remove_file(&self.path);
                return Ok(names);
            }
        }
        Err(format!("the dump could not be read; cuda-gdb may open {}", self.path.display()))
    }
}

/// Returns the path in one of the driver's variables, as the driver reads it in this process.
fn our_path(variable: &str) -> Option<PathBuf> {
    let pattern = PathBuf::from(std::env::var_os(variable)?);
    let name = std::str::from_utf8(pattern.file_name()?.as_bytes()).ok()?;
    Some(pattern.with_file_name(name.replace("%p", &std::process::id().to_string())))
}

/// Returns `None` unless the dump is whole, and names every running kernel.
fn read_names(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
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
        assert_eq!(read_names(bytes), None);
    }
}
