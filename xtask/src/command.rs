//! Builds and packs the `cuda-event` command.

use crate::cargo::{cargo, executables};
use crate::{glibc, target_dir};
use anyhow::Result;
use std::env::consts::ARCH;
use std::path::PathBuf;
use xshell::{Shell, cmd};

/// The command, and the library that it needs beside it.
pub const FILES: [&str; 2] = ["cuda-event", "libcuda_event_run.so"];

/// Returns the paths of [`FILES`]. The release profile builds them for an old glibc.
pub fn build(sh: &Shell, profile: &str) -> Result<[PathBuf; 2]> {
    let build = if profile == "release" { glibc::cargo_build(sh)? } else { cargo(sh, "build") };
    let build = build.args(["-q", "--locked", "--package=cuda-event-run", "--profile", profile]);
    let command = &executables(build)?["cuda-event"];
    Ok(FILES.map(|name| command.with_file_name(name)))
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
