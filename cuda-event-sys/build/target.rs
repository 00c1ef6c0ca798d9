//! Tells the libraries of the machine that we build for from those of other machines.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

/// ELF's numbers for the processors that CUDA 12 and 13 run on.
const ELF_MACHINES: [(u16, &str); 3] = [(62, "x86_64"), (183, "aarch64"), (21, "powerpc64")];

/// In the words of `cfg(target_arch)` and `cfg(target_os)`.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub arch: &'a str,
    pub os: &'a str,
}

impl Target<'_> {
    /// Whether this target can link the CUDA runtime in the folder `lib`.
    pub fn can_link(&self, lib: &Path) -> bool {
        if lib.join("cudart.lib").is_file() {
            return self.os == "windows" && (self.arch == "x86_64" || !lib.ends_with("x64"));
        }
        let files = fs::read_dir(lib).into_iter().flatten().flatten();
        let built_for = files
            .filter(|file| file.file_name().to_string_lossy().starts_with("libcudart.so"))
            .find_map(|file| elf_arch(&file.path()));
        self.os != "windows" && built_for.is_none_or(|arch| arch == self.arch)
    }
}

fn elf_arch(library: &Path) -> Option<&'static str> {
    let mut header = [0; 20];
    File::open(library).ok()?.read_exact(&mut header).ok()?;
    let [0x7f, b'E', b'L', b'F', .., low, high] = header else { return None };
    let machine = u16::from_le_bytes([low, high]);
    ELF_MACHINES.into_iter().find(|(number, _)| *number == machine).map(|(_, arch)| arch)
}
