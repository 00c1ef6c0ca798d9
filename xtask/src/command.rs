//! Builds the `cuda-event` command.

use crate::arch::Arch;
use crate::cargo::{cargo, executables};
use crate::glibc;
use anyhow::Result;
use std::path::PathBuf;
use xshell::{Cmd, Shell};

pub const PACKAGE: &str = "cuda-event-run";

/// Builds it as `cargo build` does, and returns its path.
pub fn build(sh: &Shell) -> Result<PathBuf> {
    build_with(cargo(sh, "build"))
}

/// Builds it as it is released: for an old glibc.
pub fn build_optimised(sh: &Shell, arch: Arch) -> Result<PathBuf> {
    build_with(glibc::cargo_build(sh, arch)?.arg("--release"))
}

fn build_with(build: Cmd<'_>) -> Result<PathBuf> {
    Ok(executables(build.args(["-q", "--locked", "--package", PACKAGE]))?["cuda-event"].clone())
}
