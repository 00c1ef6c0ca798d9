//! Builds and packs the `cuda-event` command.

use crate::cargo::{cargo, executables};
use crate::target_dir;
use anyhow::Result;
use std::env::consts::ARCH;
use std::path::PathBuf;
use xshell::{Shell, cmd};

/// Returns the command, and the library that it needs beside it.
pub fn build(sh: &Shell, profile: &str) -> Result<[PathBuf; 2]> {
    let build = cargo(sh, &format!("build -q --locked -p cuda-event-run --profile {profile}"));
    let command = executables(build)?["cuda-event"].clone();
    let library = command.with_file_name("libcuda_event_run.so");
    Ok([command, library])
}

/// Writes an archive for machines with no Python, and returns its path.
pub fn archive(sh: &Shell, version: &str) -> Result<PathBuf> {
    let name = format!("cuda-event-{version}-{ARCH}-linux");
    let scratch = sh.create_temp_dir()?;
    let scratch = scratch.path();
    let folder = sh.create_dir(scratch.join(&name))?;
    let documents = ["docs/run.md", "LICENSE-APACHE", "LICENSE-MIT"].map(PathBuf::from);
    for file in build(sh, "release")?.into_iter().chain(documents) {
        sh.copy_file(file, &folder)?;
    }
    let output = target_dir().join("dist/command");
    sh.remove_path(&output)?;
    let archive = sh.create_dir(output)?.join(format!("{name}.tar.gz"));
    cmd!(sh, "tar --owner=0 --group=0 -czf {archive} -C {scratch} {name}").run()?;
    Ok(archive)
}
