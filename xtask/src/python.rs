//! Builds and installs the Python package.

use crate::arch::Arch;
use crate::folders::{root, target_dir};
use crate::{command, glibc, install};
use anyhow::{Context, Result, ensure};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use xshell::{Cmd, Shell, cmd};

pub const PACKAGE: &str = "cuda-event-py";
pub const UVLOOP: &str = "uvloop==0.24.0";
/// The package's tests that need neither a GPU nor PyTorch.
pub const PLAIN_TESTS: [&str; 3] = ["tests", "--ignore=tests/gpu", "--ignore=tests/pytorch"];
pub const PYTEST: [&str; 5] = ["-m", "pytest", "-q", "-p", "no:cacheprovider"];

/// The interpreters that a wheel is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Abi {
    /// Every version with a GIL.
    Stable,
    /// The stable ABI leaves out free-threaded Python, so this is for [`FREE_THREADED`] alone.
    FreeThreaded,
}

pub const FREE_THREADED: &str = "3.14t";

/// Builds a wheel as it is released, and returns its path.
pub fn optimised_wheel(sh: &Shell, arch: Arch, abi: Abi) -> Result<PathBuf> {
    let build = glibc::for_maturin(sh, maturin(sh)?.args(["build", "--release"]), arch)?;
    // maturin knows enough of this interpreter to build without it.
    let interpreter =
        (abi == Abi::FreeThreaded).then(|| format!("--interpreter=python{FREE_THREADED}"));
    wheel(sh, build.args(interpreter), &command::build_optimised(sh, arch)?)
}

fn wheel(sh: &Shell, build: Cmd<'_>, command: &Path) -> Result<PathBuf> {
    // maturin packs the folder of this name, as it does for build_backend.py.
    let data = root().join(PACKAGE).join("cuda_event._native.data");
    sh.copy_file(command, sh.create_dir(data.join("scripts"))?)?;
    let wheel = pack(sh, build.args(["--quiet", "--locked"]));
    sh.remove_path(data)?;
    wheel
}

/// Installs an unoptimised wheel, and returns the folder to put on Python's path.
pub fn install_for_tests(sh: &Shell) -> Result<PathBuf> {
    let site = target_dir().join("python/site");
    let wheel = wheel(sh, maturin(sh)?.args(["build", "--profile=dev"]), &command::build(sh)?)?;
    pip_install(sh, cmd!(sh, "python3"), wheel, &site)?.run()?;
    Ok(site)
}

/// Returns a `PYTHONPATH` with `site`, and with what stands in for PyTorch on the simulated driver.
pub fn with_stand_in(site: &Path) -> Result<OsString> {
    let (stand_in, driver) = (root().join("ci/torch-stand-in"), root().join(PACKAGE).join("tests"));
    Ok(std::env::join_paths([site, &stand_in, &driver])?)
}

/// Builds the source distribution, and returns its path.
pub fn sdist(sh: &Shell) -> Result<PathBuf> {
    pack(sh, maturin(sh)?.arg("sdist"))
}

/// Returns the folder that has maturin's module, and its program under `bin`.
pub fn maturin_folder(sh: &Shell) -> Result<PathBuf> {
    install::wheels(sh, "maturin", &["maturin==1.17.0"])
}

fn maturin(sh: &Shell) -> Result<Cmd<'_>> {
    let is_new_enough = "import sys; sys.exit(sys.version_info < (3, 10))";
    let tools = maturin_folder(sh)?;
    ensure!(
        install::succeeds(cmd!(sh, "python3 -c {is_new_enough}")),
        "the Python package needs python3 to be 3.10 or later"
    );
    Ok(cmd!(sh, "{tools}/bin/maturin"))
}

/// Runs `maturin` on the package, and returns the one file that it writes.
fn pack(sh: &Shell, maturin: Cmd<'_>) -> Result<PathBuf> {
    let output = target_dir().join("python/packed");
    sh.remove_path(&output)?;
    maturin.args(["-m", &format!("{PACKAGE}/Cargo.toml"), "-o"]).arg(&output).run()?;
    sh.read_dir(output)?.pop().context("maturin wrote nothing")
}

/// The command that installs `source` into `site`, which is emptied first.
pub fn pip_install<'a>(
    sh: &Shell,
    python: Cmd<'a>,
    source: impl AsRef<OsStr>,
    site: &Path,
) -> Result<Cmd<'a>> {
    sh.remove_path(site)?;
    let pip = python.args("-m pip install --quiet --no-cache-dir --target".split(' '));
    let pip = pip.arg(site).arg(source);
    Ok(pip.envs([("PIP_ROOT_USER_ACTION", "ignore"), ("PIP_DISABLE_PIP_VERSION_CHECK", "1")]))
}
