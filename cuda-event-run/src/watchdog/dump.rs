//! Asks the driver for a dump of the device, and reads the running kernels' names from it.
//!
//! While dumps are enabled, a fault writes one too, and the program gets another error or none. So
//! they are enabled only now. The driver reads those settings when it makes a context, so we make one.
//!
//! The dump is an ELF file, which NVIDIA's cudacoredump.h describes. It has a table of the running
//! grids, each with its kernel's address, and an ELF file for each module, with names and addresses.

use crate::driver::calls;
use crate::sync;
use cuda_event::sys::CUresult;
use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::collections::BTreeSet;
use std::ffi::{c_int, c_uint};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

const MODULE_SECTION: u32 = 0x8000_0007;
const GRIDS_SECTION: u32 = 0x8000_000c;
/// Where a grid's entry has `functionEntry`.
const ADDRESS_BYTES: std::ops::Range<usize> = 24..32;
const PATIENCE: Duration = Duration::from_secs(20);
const CHECK_EVERY: Duration = Duration::from_millis(50);

// The values of `CUcoredumpSettings`.
const ON_EXCEPTION: c_uint = 1;
const DUMP_HOST: c_uint = 2;
const LIGHTWEIGHT: c_uint = 3;
const ON_REQUEST: c_uint = 4;
const FILE: c_uint = 5;
const PIPE: c_uint = 6;
const FLAGS: c_uint = 7;
/// A kernel's name needs only its code, and the exit is left to us.
const SKIP_MEMORY_AND_ABORT: u32 = 0x3f;

type Names = Vec<Vec<u8>>;

/// This kills the context, and leaves no file. The error says why there are no names.
pub fn running_kernels(device: c_int) -> Result<Names, String> {
    let folder = tempfile::Builder::new().prefix("cuda-event-").tempdir();
    let folder = folder.map_err(|error| format!("there is no folder for a dump: {error}"))?;
    let (path, (sender, outcome)) = (folder.path().to_owned(), std::sync::mpsc::channel());
    // The driver may be too stuck to answer.
    sync::spawn("cuda-event-dump", move || _ = sender.send(dump_in(&path, device)));
    outcome.recv_timeout(PATIENCE).unwrap_or_else(|_| Err("the driver gave no dump in time".into()))
}

fn dump_in(folder: &Path, device: c_int) -> Result<Names, String> {
    let (pipe, file) = (folder.join("pipe"), folder.join("dump"));
    enable(&pipe, &file, device).map_err(|code| {
        format!("the driver would not set up a dump: {}", code.name().unwrap_or("an unknown error"))
    })?;
    // This fails until the driver is reading.
    let open = || File::options().write(true).custom_flags(libc::O_NONBLOCK).open(&pipe).ok();
    let asked = keep_trying(open).write_all(b"1\n");
    asked.map_err(|error| format!("the driver took no request for a dump: {error}"))?;
    let mut last_size = None;
    Ok(keep_trying(|| {
        let size = fs::metadata(&file).ok()?.len();
        // The table of sections is written last, so a dump that can be read is complete.
        let has_settled = last_size.replace(size) == Some(size);
        read_names(&has_settled.then(|| fs::read(&file).ok())??)
    }))
}

fn keep_trying<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(outcome) => return outcome,
            None => std::thread::sleep(CHECK_EVERY),
        }
    }
}

fn enable(pipe: &Path, file: &Path, device: c_int) -> Result<(), CUresult> {
    let set = |setting, value: &[u8]| {
        let (mut value, mut size) = (value.to_vec(), value.len());
        // SAFETY: the pointers are to locals, and the size is the value's.
        unsafe {
            calls::cuCoredumpSetAttributeGlobal(setting, value.as_mut_ptr().cast(), &mut size)
        }
    };
    set(PIPE, &[pipe.as_os_str().as_bytes(), b"\0"].concat())?;
    set(FILE, &[file.as_os_str().as_bytes(), b"\0"].concat())?;
    // Before CUDA 12.5, two settings did the flags' job.
    set(FLAGS, &SKIP_MEMORY_AND_ABORT.to_ne_bytes())
        .or_else(|_| set(LIGHTWEIGHT, &[1]).and_then(|()| set(DUMP_HOST, &[0])))?;
    set(ON_REQUEST, &[1])?;
    set(ON_EXCEPTION, &[1])?;
    // SAFETY: the pointer is to a local.
    unsafe { calls::cuCtxCreate_v2(&mut std::ptr::null_mut(), 0, device) }
}

/// Returns `None` unless the dump is whole, and names every running kernel.
fn read_names(bytes: &[u8]) -> Option<Names> {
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
