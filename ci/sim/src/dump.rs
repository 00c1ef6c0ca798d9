//! The file in which the driver describes the device, as far as it names the running kernel.

use std::path::PathBuf;

const SYMBOLS: u32 = 2;
const STRINGS: u32 = 3;
const MODULE: u32 = 0x8000_0007;
const GRIDS: u32 = 0x8000_000c;
const GLOBAL_FUNCTION: u8 = 0x12;
const KERNEL_ADDRESS: u64 = 0x7f00_0000_0000;

pub fn path_in(variable: &str) -> Option<PathBuf> {
    Some(std::env::var(variable).ok()?.replace("%p", &std::process::id().to_string()).into())
}

/// Writes a dump, if the environment names a file and no tool.
pub fn write(running: Option<&str>) {
    if path_in("CUDA_INJECTION64_PATH").is_some() {
        return;
    }
    let Some(file) = path_in("CUDA_COREDUMP_FILE") else { return };
    let symbol = [[1, 0, 0, 0, GLOBAL_FUNCTION, 0, 1, 0], KERNEL_ADDRESS.to_le_bytes(), [0; 8]];
    let symbols = [&[0; 24][..], symbol.concat().as_slice()].concat();
    let names = format!("\0{}\0", running.unwrap_or_default());
    let module = elf(&[(STRINGS, 0, names.as_bytes()), (SYMBOLS, 24, &symbols)]);
    let grid = [0, 0, 0, KERNEL_ADDRESS, 0].map(u64::to_le_bytes).concat();
    let grids = grid.repeat(running.is_some().into());
    let dump = elf(&[(STRINGS, 0, b"\0"), (MODULE, 0, &module), (GRIDS, 40, &grids)]);
    std::fs::write(file, dump).unwrap();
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
