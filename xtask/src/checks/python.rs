//! Checks of the Python package, as it is installed from a wheel.

use crate::cargo::{cargo, with_libraries};
use crate::python::{self, PACKAGE};
use crate::{install, target_dir};
use anyhow::Result;
use std::path::Path;
use xshell::{Shell, cmd};

const TOOLS: [&str; 3] = ["pytest==9.2.0", "uvloop==0.24.0", "mypy==2.5.0"];
const PYTEST: [&str; 5] = ["-m", "pytest", "-q", "-p", "no:cacheprovider"];

pub fn run(sh: &Shell, sim: &Path) -> Result<()> {
    cargo(sh, &format!("clippy -q -p {PACKAGE} -- -D warnings")).run()?;
    let linters = install::linters(sh)?;
    let tools = install::wheels_and_dependencies(sh, "python-tools", &TOOLS)?;
    let site = python::install_for_tests(sh)?;

    let _there = sh.push_dir(PACKAGE);
    let _path = sh.push_env(
        "PYTHONPATH",
        std::env::join_paths([&site, &tools, &python::maturin_folder(sh)?])?,
    );
    let _cache = sh.push_env("MYPY_CACHE_DIR", target_dir().join("python/mypy"));
    cmd!(sh, "{linters}/ruff format --no-cache --check").run()?;
    cmd!(sh, "{linters}/ruff check --no-cache").run()?;
    cmd!(sh, "python3 -m mypy").run()?;
    cmd!(sh, "python3 -m mypy.stubtest cuda_event._native --allowlist tests/not-in-stubs.txt")
        .run()?;
    let pytest = cmd!(sh, "python3 {PYTEST...} tests --ignore tests/gpu --ignore tests/pytorch");
    Ok(with_libraries(pytest, &[sim])?.run()?)
}

/// The simulated driver stands in for the GPU, so CUDA graphs and generated kernels are not covered.
pub fn with_pytorch(sh: &Shell, sim: &Path) -> Result<()> {
    let interpreter = install::pytorch_for_cpu(sh)?;
    let site = python::install_for_tests(sh)?;
    let _there = sh.push_dir(PACKAGE);
    let pytest = cmd!(sh, "{interpreter} {PYTEST...} tests/pytorch").env("PYTHONPATH", site);
    Ok(with_libraries(pytest, &[sim])?.run()?)
}
