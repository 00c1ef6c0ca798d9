//! Builds released binaries for an old glibc, and checks that they need no newer one.

use crate::arch::Arch;
use crate::install;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use xshell::{Cmd, Shell, cmd};

/// The oldest glibc that released binaries run on is 2.17, as on CentOS 7.
const OLDEST_MINOR: u32 = 17;

fn zig_folder(sh: &Shell) -> Result<PathBuf> {
    install::wheels(sh, "zig", &["ziglang==0.15.2", "cargo-zigbuild==0.24.1"])
}

/// Zig is the linker, because it can link against the symbols of any glibc.
fn with_zig<'a>(sh: &Shell, command: Cmd<'a>) -> Result<Cmd<'a>> {
    Ok(command.env("CARGO_ZIGBUILD_ZIG_PATH", zig_folder(sh)?.join("ziglang/zig")))
}

/// Returns a `cargo build` for the oldest glibc.
pub fn cargo_build(sh: &Shell, arch: Arch) -> Result<Cmd<'_>> {
    install::cross_tools(sh, arch)?;
    let (tools, target) = (zig_folder(sh)?, format!("{}.2.{OLDEST_MINOR}", arch.triple()));
    with_zig(sh, cmd!(sh, "{tools}/bin/cargo-zigbuild build --target {target}"))
}

/// Makes a `maturin build` build for the oldest glibc.
pub fn for_maturin<'a>(sh: &Shell, build: Cmd<'a>, arch: Arch) -> Result<Cmd<'a>> {
    install::cross_tools(sh, arch)?;
    // Zig would link an unwinder of its own. When glibc ends a thread, as Python asks it to at
    // exit, it unwinds with the system's, and a mix of the two crashes.
    let compiler = arch.c_compiler();
    let unwinder = cmd!(sh, "{compiler} -print-file-name=libgcc_s.so.1").read()?;
    // That copy is only linked against, so it may need a newer glibc.
    let flags = format!("-Clink-arg={unwinder}\x1f-Clink-arg=-Wl,--allow-shlib-undefined");
    let build = build.args(["--zig", &format!("--compatibility=manylinux_2_{OLDEST_MINOR}")]);
    with_zig(sh, build.arg("--target").arg(arch.triple()).env("CARGO_ENCODED_RUSTFLAGS", flags))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unwinder {
    System,
    /// The command's library is preloaded, so it must not choose the program's `libgcc_s`.
    Own,
}

/// Checks that `binary` needs no newer glibc, loads with any size of page, and uses that unwinder.
pub fn check(sh: &Shell, binary: &Path, unwinder: Unwinder) -> Result<()> {
    let versions = cmd!(sh, "readelf --version-info {binary}").read()?;
    let needed = newest_minor(&versions)
        .with_context(|| format!("{} names no version of glibc", binary.display()))?;
    ensure!(
        needed <= OLDEST_MINOR,
        "{} needs glibc 2.{needed}, but must run on 2.{OLDEST_MINOR}",
        binary.display()
    );
    let headers = cmd!(sh, "readelf --file-header --segments --wide {binary}").read()?;
    ensure!(fits_every_page(&headers), "{} is not aligned for 64 KiB pages", binary.display());
    let found = if versions.contains("libgcc_s.so.1") { Unwinder::System } else { Unwinder::Own };
    ensure!(found == unwinder, "{} has the unwinder {found:?}", binary.display());
    Ok(())
}

/// Arm hosts such as Grace have larger pages than the emulator's.
fn fits_every_page(headers: &str) -> bool {
    let mut segments = headers.lines().filter(|line| line.trim_start().starts_with("LOAD"));
    !headers.contains("AArch64") || segments.all(|line| line.ends_with("0000"))
}

/// Returns the greatest N among the names such as `GLIBC_2.N` and `GLIBC_2.N.5`.
fn newest_minor(versions: &str) -> Option<u32> {
    let names = versions.split([' ', '(', ')', '\n']);
    names.filter_map(|name| name.strip_prefix("GLIBC_2.")?.split('.').next()?.parse().ok()).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        let versions = "4 (GLIBC_2.3.4)  5 (GLIBC_2.9)\n  Name: GLIBC_2.17  Flags: none";
        assert_eq!((newest_minor(versions), newest_minor("Name: GCC_3.0")), (Some(17), None));
    }

    #[test]
    fn only_arm_needs_large_pages() {
        let fits =
            |machine, last| fits_every_page(&format!("{machine}\n LOAD 0x10000\n LOAD {last}"));
        assert!(
            fits("AArch64", "0x10000") && !fits("AArch64", "0x1000") && fits("X86-64", "0x1000")
        );
    }

    #[test]
    fn a_program_that_was_linked_as_usual_is_refused() {
        let refusal =
            check(&Shell::new().unwrap(), &std::env::current_exe().unwrap(), Unwinder::System)
                .unwrap_err();
        assert!(refusal.to_string().contains("must run on 2.17"), "{refusal}");
    }
}
