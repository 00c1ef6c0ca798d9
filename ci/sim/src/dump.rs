//! The dump that a write to a pipe asks for. It names the running kernels, and kills every context.

use crate::device::Work;
use crate::entry::lock;
use std::ffi::{CStr, OsStr, c_char};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

const SYMBOLS: u32 = 2;
const STRINGS: u32 = 3;
const MODULE: u32 = 0x8000_0007;
const GRIDS: u32 = 0x8000_000c;
const GLOBAL_FUNCTION: u8 = 0x12;
const SPIN_ADDRESS: u64 = 0x7f00_0000_0000;
const FILE: u32 = 5;
const PIPE: u32 = 6;

/// The pipe and the file that have been set, and that no context has taken up yet.
static PATHS: Mutex<(Option<PathBuf>, Option<PathBuf>)> = Mutex::new((None, None));

entry_points! {
    fn cuCoredumpSetAttributeGlobal(_sim, setting: u32, value: *const c_char, _size: usize) {
        // SAFETY: the value of each of these settings is a C string.
        let path = || Some(OsStr::from_bytes(unsafe { CStr::from_ptr(value) }.to_bytes()).into());
        match setting {
            PIPE => PATHS.lock().unwrap().0 = path(),
            FILE => PATHS.lock().unwrap().1 = path(),
            _ => {}
        }
    }
}

/// Starts to listen on the pipe, if one has been set. The driver does so when it makes a context.
pub fn listen() {
    let (Some(pipe), Some(file)) = std::mem::take(&mut *PATHS.lock().unwrap()) else { return };
    let name = std::ffi::CString::new(pipe.as_os_str().as_encoded_bytes()).unwrap();
    // SAFETY: the name is a C string.
    unsafe { libc::mkfifo(name.as_ptr(), 0o600) };
    std::thread::spawn(move || {
        // The driver opens its end some time after the context has been made.
        std::thread::sleep(Duration::from_millis(100));
        let Ok(mut pipe) = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(pipe)
        else {
            return;
        };
        while !matches!(pipe.read(&mut [0]), Ok(1)) {
            std::thread::sleep(Duration::from_millis(5));
        }
        let mut sim = lock();
        let mut first_in_each = sim.streams.values().filter_map(|stream| stream.queue.front());
        let is_spinning = first_in_each.any(|queued| matches!(queued.work, Work::Run { .. }));
        let contexts: Vec<_> = sim.contexts.values().map(|context| context.id).collect();
        contexts.into_iter().for_each(|context| sim.fault(context));
        drop(sim);
        // The program gets time to meet the fault before the dump appears.
        std::thread::sleep(Duration::from_millis(100));
        fs::write(file, dump(is_spinning)).unwrap();
    });
}

fn dump(is_spinning: bool) -> Vec<u8> {
    let symbol = [[1, 0, 0, 0, GLOBAL_FUNCTION, 0, 1, 0], SPIN_ADDRESS.to_le_bytes(), [0; 8]];
    let symbols = [&[0; 24][..], symbol.concat().as_slice()].concat();
    let module = elf(&[(STRINGS, 0, b"\0spin\0"), (SYMBOLS, 24, &symbols)]);
    let grid = [0, 0, 0, SPIN_ADDRESS, 0].map(u64::to_le_bytes).concat();
    elf(&[(STRINGS, 0, b"\0"), (MODULE, 0, &module), (GRIDS, 40, &grid.repeat(is_spinning.into()))])
}

/// Takes each section's type, entry size and bytes. The first must hold the strings.
fn elf(sections: &[(u32, u64, &[u8])]) -> Vec<u8> {
    let mut file = b"\x7fELF\x02\x01\x01".to_vec();
    file.resize(64, 0);
    let mut table = vec![0; 64];
    for &(kind, entry_bytes, bytes) in sections {
        let (offset, size) = (file.len() as u64, bytes.len() as u64);
        let header = [u64::from(kind) << 32, 0, 0, offset, size, 1, 0, entry_bytes];
        table.extend(header.map(u64::to_le_bytes).concat());
        file.extend(bytes);
    }
    let table_offset = file.len() as u64;
    file[0x28..0x30].copy_from_slice(&table_offset.to_le_bytes());
    file[0x3a..0x40].copy_from_slice(&[64, 0, sections.len() as u8 + 1, 0, 1, 0]);
    [file, table].concat()
}
