//! The command's reading of Python frames, on each version of CPython.

use super::command::pytest;
use crate::{command, install};
use anyhow::Result;
use std::path::Path;
use xshell::Shell;

/// Versions and their packages. 3.9 stands for the versions that must give no frames.
const PYTHONS: [(&str, &str); 8] = [
    ("3.9", "python=3.9=*_cpython"),
    ("3.10", "python=3.10"),
    ("3.11", "python=3.11"),
    ("3.12", "python=3.12"),
    ("3.13", "python=3.13=*_cp313"),
    ("3.13t", "python=3.13=*_cp313t"),
    ("3.14", "python=3.14=*_cp314"),
    ("3.14t", "python=3.14=*_cp314t"),
];

/// conda-forge has each as a static executable, and as a shared library.
pub fn run(sh: &Shell, sim: &Path) -> Result<()> {
    let fetch =
        |(version, package)| install::conda_python(sh, &format!("python-{version}"), package);
    let pythons = PYTHONS.into_iter().map(fetch).collect::<Result<Vec<_>>>()?;
    let pytest = pytest(sh, &command::build(sh, "dev")?, sim)?.args(["-k", "test_python_frames"]);
    Ok(pytest.env("CUDA_EVENT_PYTHONS", std::env::join_paths(pythons)?).run()?)
}
