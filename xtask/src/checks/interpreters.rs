//! The command's reading of Python frames, on each version of CPython.

use super::command::pytest;
use crate::arch::Arch;
use crate::{command, install};
use anyhow::Result;
use std::path::Path;
use xshell::Shell;

/// 3.9 stands for the versions that must give no frames.
const VERSIONS: [&str; 8] = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"];

/// conda-forge has each as a static executable, and as a shared library.
pub fn run(sh: &Shell, sim: &Path) -> Result<()> {
    let fetch = |version| install::cpython(sh, Arch::Host, version);
    let pythons = VERSIONS.into_iter().map(fetch).collect::<Result<Vec<_>>>()?;
    let pytest = pytest(sh, &command::build(sh)?, sim)?.args(["-k", "test_python_frames"]);
    Ok(pytest.env("CUDA_EVENT_PYTHONS", std::env::join_paths(pythons)?).run()?)
}
