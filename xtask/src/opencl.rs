//! Installs the OpenCL drivers that need no GPU, and runs the OpenCL suite on them.

use crate::install::{has_library, system_package};
use anyhow::Result;
use std::path::Path;
use xshell::Shell;

/// Installs PoCL, unless there is some OpenCL driver already.
pub fn install_any_driver(sh: &Shell) -> Result<()> {
    let has_driver = sh.read_dir("/etc/OpenCL/vendors").is_ok_and(|drivers| !drivers.is_empty());
    if has_driver && has_library(sh, "libOpenCL.so.1") {
        return Ok(());
    }
    install_pocl(sh)
}

pub fn install_pocl(sh: &Shell) -> Result<()> {
    if Path::new("/etc/OpenCL/vendors/pocl.icd").is_file() && has_library(sh, "libOpenCL.so.1") {
        return Ok(());
    }
    let packages =
        ["pocl-opencl-icd ocl-icd-libopencl1", "pocl ocl-icd", "pocl ocl-icd", "pocl libOpenCL1"];
    system_package(sh, "PoCL (OpenCL on the CPU)", packages)
}
