//! Builds and installs the Python package.

use crate::folders::{root, target_dir};
use crate::{command, glibc, install};
use anyhow::{Context, Result, ensure};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use xshell::{Cmd, Shell, cmd};

pub const PACKAGE: &str = "cuda-event-py";

/// Builds a wheel with one of Cargo's profiles, and returns its path.
pub fn wheel(sh: &Shell, profile: &str) -> Result<PathBuf> {
    let build = maturin(sh)?.args(["build", "--quiet", "--locked", "--profile", profile]);
    let (build, output) = match profile {
        "release" => (glibc::for_maturin(sh, build)?, "dist/wheel"),
        _ => (build, "python/wheel"),
    };
    // maturin packs the folder of this name, as it does for build_backend.py.
    let data = root().join(PACKAGE).join("cuda_event._native.data");
    sh.copy_file(command::build(sh, profile)?, sh.create_dir(data.join("scripts"))?)?;
    let wheel = pack(sh, build, output);
    sh.remove_path(data)?;
    wheel
}

/// Installs an unoptimised wheel, and returns the folder to put on Python's path.
pub fn install_for_tests(sh: &Shell) -> Result<PathBuf> {
    let site = target_dir().join("python/site");
    pip_install(sh, "python3", wheel(sh, "dev")?, &site)?.run()?;
    Ok(site)
}

/// Returns a `PYTHONPATH` with `site`, and with what stands in for PyTorch on the simulated driver.
pub fn with_stand_in(site: &Path) -> Result<OsString> {
    let (stand_in, driver) = (root().join("ci/torch-stand-in"), root().join(PACKAGE).join("tests"));
    Ok(std::env::join_paths([site, &stand_in, &driver])?)
}

/// Builds the source distribution, and returns its path.
pub fn sdist(sh: &Shell) -> Result<PathBuf> {
    pack(sh, maturin(sh)?.arg("sdist"), "dist/source")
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

/// Runs `maturin` on the package, and returns the one file that it writes under `target/{output}`.
fn pack(sh: &Shell, maturin: Cmd<'_>, output: &str) -> Result<PathBuf> {
    let output = target_dir().join(output);
    sh.remove_path(&output)?;
    maturin.args(["-m", &format!("{PACKAGE}/Cargo.toml"), "-o"]).arg(&output).run()?;
    sh.read_dir(output)?.pop().context("maturin wrote nothing")
}

/// The command that installs `source` into `site`, which is emptied first.
pub fn pip_install<'a>(
    sh: &'a Shell,
    python: impl AsRef<Path>,
    source: impl AsRef<OsStr>,
    site: &Path,
) -> Result<Cmd<'a>> {
    sh.remove_path(site)?;
    let pip = cmd!(sh, "{python} -m pip install --quiet --no-cache-dir --target {site} {source}");
    Ok(pip.envs([("PIP_ROOT_USER_ACTION", "ignore"), ("PIP_DISABLE_PIP_VERSION_CHECK", "1")]))
}
