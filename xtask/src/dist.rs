//! The files of a release, which are left in `target/dist`.

use crate::arch::Arch;
use crate::folders::{root, target_dir};
use crate::python::{self, Abi};
use crate::{command, manifest, notices};
use anyhow::Result;
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

pub fn folder() -> PathBuf {
    target_dir().join("dist")
}

pub fn wheel(sh: &Shell, arch: Arch, abi: Abi) -> Result<PathBuf> {
    // pyproject.toml packs every file with such a name as a licence.
    let notices = root().join(python::PACKAGE).join(notices::FILE);
    let packages = [python::PACKAGE, command::PACKAGE];
    sh.write_file(&notices, notices::text(sh, &packages, &arch.triple())?)?;
    let wheel = python::optimised_wheel(sh, arch, abi);
    sh.remove_path(notices)?;
    keep(sh, &wheel?, "wheel")
}

pub fn source(sh: &Shell) -> Result<PathBuf> {
    keep(sh, &python::sdist(sh)?, "source")
}

/// Writes the command's archive, for machines with no Python.
pub fn archive(sh: &Shell, arch: Arch) -> Result<PathBuf> {
    let version = manifest::read(sh, &["package", "version"])?;
    let name = format!("cuda-event-{version}-{}-linux", arch.name());
    let scratch = sh.create_temp_dir()?;
    let scratch = scratch.path();
    let contents = sh.create_dir(scratch.join(&name))?;
    sh.copy_file(command::build_optimised(sh, arch)?, &contents)?;
    let notices = notices::text(sh, &[command::PACKAGE], &arch.triple())?;
    sh.write_file(contents.join(notices::FILE), notices)?;
    for file in cmd!(sh, "git ls-files README.md CHANGELOG.md docs LICENSE-*").read()?.lines() {
        sh.write_file(contents.join(file), sh.read_binary_file(file)?)?;
    }
    let archive = scratch.join(format!("{name}.tar.gz"));
    cmd!(sh, "tar --owner=0 --group=0 -czf {archive} -C {scratch} {name}").run()?;
    keep(sh, &archive, "command")
}

fn keep(sh: &Shell, file: &Path, kind: &str) -> Result<PathBuf> {
    let kept = sh.create_dir(folder().join(kind))?.join(file.file_name().unwrap_or_default());
    sh.copy_file(file, &kept)?;
    Ok(kept)
}
