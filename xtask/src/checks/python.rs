//! Checks of the Python package, as it is installed from a wheel.

use super::installed;
use crate::arch::Arch;
use crate::cargo::{cargo, with_libraries};
use crate::folders::target_dir;
use crate::python::{self, Abi, FREE_THREADED, PACKAGE, PLAIN_TESTS, PYTEST, UVLOOP};
use crate::{dist, install};
use anyhow::Result;
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

const TOOLS: [&str; 3] = ["pytest==9.2.0", UVLOOP, "mypy==2.5.0"];
const OLDEST_PYTORCH: &str = "2.6.0";
const NEWEST_PYTORCH: &str = "2.13.0";
const FRAMEWORKS: &str =
    "transformers=5.17.0 accelerate=1.13.0 peft=0.18.1 lightning=2.6.6 tensorboard=2.20.0";

pub fn run(sh: &Shell, sim: &Path) -> Result<()> {
    cargo(sh, &format!("clippy -q -p {PACKAGE} -- -D warnings")).run()?;
    let tools = tools(sh)?;
    let site = python::install_for_tests(sh)?;
    let _there = sh.push_dir(PACKAGE);
    let _path = sh.push_env(
        "PYTHONPATH",
        std::env::join_paths([&site, &tools, &python::maturin_folder(sh)?])?,
    );
    with_libraries(cmd!(sh, "python3 {PYTEST...} {PLAIN_TESTS...}"), &[sim])?.run()?;
    let _cache = sh.push_env("MYPY_CACHE_DIR", target_dir().join("python/mypy"));
    cmd!(sh, "python3 -m mypy").run()?;
    let stubtest = "mypy.stubtest cuda_event._native --allowlist tests/not-in-stubs.txt";
    Ok(cmd!(sh, "python3 -m").args(stubtest.split(' ')).run()?)
}

pub fn tools(sh: &Shell) -> Result<PathBuf> {
    install::wheels_and_dependencies(sh, "python-tools", &TOOLS)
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
        install::conda_python(sh, Arch::Host, &format!("pytorch-{version}"), &packages)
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

pub fn free_threaded(sh: &Shell, sim: &Path) -> Result<()> {
    let interpreter = install::cpython(sh, Arch::Host, FREE_THREADED)?;
    let python = || cmd!(sh, "{interpreter}").env("LD_LIBRARY_PATH", sim);
    installed::wheel(sh, &python, &dist::wheel(sh, Arch::Host, Abi::FreeThreaded)?)?;
    Ok(())
}
