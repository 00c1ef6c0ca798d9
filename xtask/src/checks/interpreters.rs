//! The command's reading of Python frames, on each version of CPython.

use super::python::{PYTEST, tools};
use crate::cargo::with_libraries;
use crate::folders::root;
use crate::{command, install};
use anyhow::Result;
use std::path::Path;
use xshell::{Shell, cmd};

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
    let tests = root().join("cuda-event-run/tests/test_python_frames.py");
    let pytest = cmd!(sh, "python3 {PYTEST...} {tests}")
        .env("PYTHONPATH", tools(sh)?)
        .env("CUDA_EVENT_COMMAND", command::build(sh, "dev")?)
        .env("CUDA_EVENT_PYTHONS", std::env::join_paths(pythons)?);
    Ok(with_libraries(pytest, &[sim])?.run()?)
}
