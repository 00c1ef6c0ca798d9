//! Checks of the Python package, as it is installed from a wheel.

use crate::cargo::{cargo, with_libraries};
use crate::python::{self, PACKAGE};
use crate::{install, target_dir};
use anyhow::Result;
use std::path::Path;
use xshell::{Shell, cmd};

const TOOLS: [&str; 3] = ["pytest==9.2.0", "uvloop==0.24.0", "mypy==2.5.0"];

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
    cmd!(sh, "python3 -m mypy.stubtest cuda_event --allowlist tests/not-in-stubs.txt").run()?;
    let pytest = cmd!(sh, "python3 -m pytest -q -p no:cacheprovider tests --ignore tests/gpu");
    Ok(with_libraries(pytest, &[sim])?.run()?)
}
