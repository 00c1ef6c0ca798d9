//! Builds and packs the `cuda-event` command.

use crate::cargo::{cargo, executables};
use crate::folders::target_dir;
use crate::glibc;
use anyhow::Result;
use std::env::consts::ARCH;
use std::path::PathBuf;
use xshell::{Shell, cmd};

/// Returns the command's path. The release profile builds it for an old glibc.
pub fn build(sh: &Shell, profile: &str) -> Result<PathBuf> {
    let build = if profile == "release" { glibc::cargo_build(sh)? } else { cargo(sh, "build") };
    let build = build.args(["-q", "--locked", "--package=cuda-event-run", "--profile", profile]);
    Ok(executables(build)?["cuda-event"].clone())
}

/// Writes an archive for machines with no Python, and returns its path.
pub fn archive(sh: &Shell, version: &str) -> Result<PathBuf> {
    let name = format!("cuda-event-{version}-{ARCH}-linux");
    let scratch = sh.create_temp_dir()?;
    let scratch = scratch.path();
    let folder = sh.create_dir(scratch.join(&name))?;
    let documents = ["docs/run.md", "LICENSE-APACHE", "LICENSE-MIT"].map(PathBuf::from);
    for file in documents.into_iter().chain([build(sh, "release")?]) {
        sh.copy_file(file, &folder)?;
    }
    let output = target_dir().join("dist/command");
    sh.remove_path(&output)?;
    let archive = sh.create_dir(output)?.join(format!("{name}.tar.gz"));
    cmd!(sh, "tar --owner=0 --group=0 -czf {archive} -C {scratch} {name}").run()?;
    Ok(archive)
}
