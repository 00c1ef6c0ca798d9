//! Checks of the Python package, as it is installed from a wheel.

use crate::cargo::{cargo, with_libraries};
use crate::folders::{root, target_dir};
use crate::install;
use crate::python::{self, PACKAGE};
use anyhow::Result;
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

const UVLOOP: &str = "uvloop==0.24.0";
const TOOLS: [&str; 3] = ["pytest==9.2.0", UVLOOP, "mypy==2.5.0"];
const OLDEST_PYTORCH: &str = "2.6.0";
const NEWEST_PYTORCH: &str = "2.13.0";
const FRAMEWORKS: &str =
    "transformers=5.17.0 accelerate=1.13.0 peft=0.18.1 lightning=2.6.6 tensorboard=2.20.0";
pub const PYTEST: [&str; 5] = ["-m", "pytest", "-q", "-p", "no:cacheprovider"];

pub fn run(sh: &Shell, sim: &Path) -> Result<()> {
    cargo(sh, &format!("clippy -q -p {PACKAGE} -- -D warnings")).run()?;
    let tools = tools(sh)?;
    let site = python::install_for_tests(sh)?;
    test(sh, &site, sim)?;

    let _there = sh.push_dir(PACKAGE);
    let _path = sh.push_env(
        "PYTHONPATH",
        std::env::join_paths([&site, &tools, &python::maturin_folder(sh)?])?,
    );
    let _cache = sh.push_env("MYPY_CACHE_DIR", target_dir().join("python/mypy"));
    cmd!(sh, "python3 -m mypy").run()?;
    let stubtest = "mypy.stubtest cuda_event._native --allowlist tests/not-in-stubs.txt";
    Ok(cmd!(sh, "python3 -m").args(stubtest.split(' ')).run()?)
}

pub fn tools(sh: &Shell) -> Result<PathBuf> {
    install::wheels_and_dependencies(sh, "python-tools", &TOOLS)
}

/// Runs the tests that need neither a GPU nor PyTorch on the package that is installed in `site`.
pub fn test(sh: &Shell, site: &Path, sim: &Path) -> Result<()> {
    let path = std::env::join_paths([site, &tools(sh)?])?;
    let _there = sh.push_dir(root().join(PACKAGE));
    let pytest = cmd!(sh, "python3 {PYTEST...} tests --ignore tests/gpu --ignore tests/pytorch");
    Ok(with_libraries(pytest.env("PYTHONPATH", path), &[sim])?.run()?)
}

/// The simulated driver stands in for the GPU, so CUDA graphs and generated kernels are not covered.
pub fn with_pytorch(sh: &Shell, sim: &Path) -> Result<()> {
    let site = python::install_for_tests(sh)?;
    let _there = sh.push_dir(PACKAGE);
    let _path = sh.push_env("PYTHONPATH", &site);
    let _command = sh.push_env("CUDA_EVENT_COMMAND", site.join("bin/cuda-event"));
    // PyPI's PyTorch would bring 3 GB of CUDA libraries.
    let python_with = |version: &str, others: &str| {
        let packages = format!("pytorch={version}=cpu*py311* {others}");
        install::conda_python(sh, &format!("pytorch-{version}"), &packages)
    };
    let oldest = python_with(OLDEST_PYTORCH, "")?;
    let newest = python_with(NEWEST_PYTORCH, FRAMEWORKS)?;
    for pytest in [
        cmd!(sh, "{oldest} {PYTEST...} tests/pytorch --ignore tests/pytorch/test_callbacks.py"),
        cmd!(sh, "{newest} {PYTEST...} tests/pytorch"),
        cmd!(sh, "{newest} {PYTEST...} ../cuda-event-run/tests/test_torchrun.py"),
    ] {
        with_libraries(pytest, &[sim])?.run()?;
    }
    Ok(())
}

/// The abi3 wheel does not install there, so pip builds the package from source, as a user's would.
pub fn free_threaded(sh: &Shell, sim: &Path) -> Result<()> {
    let interpreter = install::conda_python(sh, "free-threaded-3.14", "python-freethreading=3.14")?;
    let scratch = target_dir().join("python/free-threaded");
    let site = scratch.join("site");
    let _there = sh.push_dir(PACKAGE);
    python::pip_install(sh, &interpreter, ".", &site)?
        .arg(UVLOOP)
        .env("MATURIN_PEP517_ARGS", "--profile dev")
        .env("CARGO_TARGET_DIR", &scratch)
        .run()?;
    let _path = sh.push_env("PYTHONPATH", site);
    // Python turns the GIL back on if a module that needs it is imported.
    let has_no_gil = "import sys, cuda_event; sys.exit(sys._is_gil_enabled())";
    cmd!(sh, "{interpreter} -c {has_no_gil}").run()?;
    let others = ["gpu", "pytorch"].map(|folder| format!("--ignore=tests/{folder}"));
    Ok(with_libraries(cmd!(sh, "{interpreter} {PYTEST...} tests {others...}"), &[sim])?.run()?)
}
